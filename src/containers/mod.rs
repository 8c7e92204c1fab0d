//! Maps, sets, counters, bags, arrays and disjoint sets that are distributed over a team, and sorting.
//!
#![doc = include_str!("../../docs/containers.md")]

mod array;
mod bag;
mod counter;
mod disjoint_set;
mod finish;
mod forest;
mod layout;
mod map;
mod relational;
mod set;
mod shard;
mod slots;
mod sort;
mod stream;
mod values;

pub use crate::encoding::Plain;
pub use array::Array;
pub use bag::Bag;
pub use counter::Counter;
pub use disjoint_set::DisjointSet;
pub use finish::{Container, finish_all};
pub(crate) use forest::Forest;
pub(crate) use layout::SAMPLE_EDGES;
pub use layout::{Layout, Spread};
pub use map::{Map, Visits};
pub use relational::{group_by, join, top_k, unique};
pub use set::Set;
pub use shard::Shard;
pub use sort::Sorter;
pub(crate) use stream::{Stream, exchange};
