//! Conveyors: queues that sort small items into a buffer for each destination, and route the
//! buffers over one to three hops.
//!
//! [`Conveyor`] carries items one way, and [`RequestReply`] brings back a reply to each.
//!
#![doc = include_str!("../../docs/conveyor.md")]

mod batch;
pub(crate) mod buffer;
pub(crate) mod counted;
pub(crate) mod elastic;
pub(crate) mod engine;
pub(crate) mod haul;
pub(crate) mod inlet;
mod item;
pub(crate) mod lanes;
mod links;
mod one_way;
mod options;
mod outlet;
mod plan;
mod prefetch;
mod pull;
mod push;
mod relay;
mod replies;
mod ring;
mod route;
mod sort;
mod stage;
mod trail;
mod two_way;
pub(crate) mod untyped;
#[cfg(target_arch = "x86_64")]
mod wide;

pub use batch::Batch;
pub use engine::State;
pub use item::Item;
pub use one_way::Conveyor;
pub use options::{Options, Shape, Statistics};
pub use prefetch::prefetch;
pub use two_way::RequestReply;
