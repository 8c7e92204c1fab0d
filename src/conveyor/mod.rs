//! Conveyors: queues that sort small items into a buffer for each destination, and route the
//! buffers over one to three hops.
//!
//! [`Conveyor`] carries items one way, and [`RequestReply`] brings back a reply to each.
//!
#![doc = include_str!("../../docs/conveyor.md")]

mod batch;
mod buffer;
mod counters;
mod elastic;
mod engine;
mod interface;
mod item;
mod lanes;
mod links;
mod one_way;
mod options;
mod plan;
mod prefetch;
mod pull;
mod push;
mod receiver;
mod relay;
mod rendezvous;
mod replies;
mod reply_order;
mod ring;
mod route;
mod sender;
mod sort;
mod stage;
mod two_way;
pub(crate) mod untyped;
#[cfg(target_arch = "x86_64")]
mod wide;

// The interface on which queues are built.
pub(crate) use buffer::{TAG_BYTES, read_record};
pub(crate) use counters::PerfCounters;
pub(crate) use engine::{Engine, ItemType};
pub(crate) use lanes::GROUP;
pub(crate) use receiver::ReceiveBuffer;

pub use batch::Batch;
pub use engine::State;
pub use item::Item;
pub use one_way::Conveyor;
pub use options::{Options, Shape, Statistics};
pub use prefetch::prefetch;
pub use two_way::RequestReply;
