//! Queues of ops: a program says what an op does at its target, pushes ops, and calls `finish`.
//!
#![doc = include_str!("../../docs/queues.md")]

mod asking;
mod backlog;
mod bytes;
mod channel;
mod channels;
mod combine;
mod finish;
mod front;
pub(crate) mod inbox;
mod items;
mod kind;
mod list;
mod op;
mod options;
mod outbox;
mod places;
mod pusher;
mod table;
mod turn;

pub use asking::{Asking, Request};
pub use bytes::{BytesOp, MAX_OP_BYTES, WithBytes};
pub use combine::{Combine, Combining};
pub use front::Queue;
pub use items::{ItemQueue, Items};
pub use list::{Has, HasBytes, Ops};
pub use op::Op;
pub use options::Options;
pub use outbox::Outbox;
pub use pusher::Pusher;

pub use crate::rma::{CommPusher, CommQueue, Limits, Size, Update};
