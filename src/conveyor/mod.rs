//! Conveyors: all-to-all channels that sort small items into a buffer for each destination, and
//! route the buffers over one to three hops.
//!
//! [`Conveyor`] carries items one way, and [`RequestReply`] brings back a reply to each.
//!
#![doc = include_str!("../../docs/conveyor.md")]

// The folders, lowest layer first. A folder imports only from folders listed before it.
//
//   link/    moves buffers between two PEs, and knows nothing of routes
//   route/   chooses the hops and the buffer sizes, and finds an item's next link
//   sort/    the inner loops, which copy items into and out of buffers
//   hop/     decides when a buffer is sent, and forwards buffers from hop to hop
//   engine/  a whole conveyor and its sessions, with no item type
//
// `one_way`, `two_way`, `untyped` and `crate::queue` are fronts, which call the engine's methods.

mod batch;
mod counters;
mod engine;
mod hop;
mod item;
mod layout;
mod link;
mod loop_back;
mod one_way;
mod options;
#[doc(hidden)]
pub mod plain_data;
mod prefetch;
mod pull;
mod route;
mod sort;
mod two_way;
pub(crate) mod untyped;

pub use batch::Batch;
pub use engine::State;
pub use item::Item;
pub use one_way::Conveyor;
pub use options::{Options, Shape, Statistics};
pub use prefetch::prefetch;
pub use two_way::RequestReply;

// The interface on which queues are built.
pub(crate) use counters::PerfCounters;
pub(crate) use engine::Engine;
pub(crate) use hop::ReceiveBuffer;
pub(crate) use item::ItemType;
pub(crate) use layout::{TAG_BYTES, read_record};
pub(crate) use sort::GROUP;
