//! Queues of ops: a program says what an op does at its target, pushes ops, and calls `finish`.
//!
#![doc = include_str!("../../docs/queues.md")]

mod channel;
mod combining;
mod data_queue;
pub(crate) mod inbox;
mod item_queue;
mod messages;
mod op_types;
mod options;
mod progress;
mod pusher;
mod reset;
mod termination;

pub use channel::bytes::MAX_OP_BYTES;
pub use combining::{Combine, Combining};
pub use data_queue::Queue;
pub use item_queue::{ItemQueue, Items};
pub use messages::{Answered, Asked, Message, Question, Typed};
pub use op_types::{Asking, BytesOp, Has, HasBytes, Op, Ops, Outbox, Request, WithBytes};
pub use options::Options;
pub use pusher::Pusher;

pub use crate::rma::{CommPusher, CommQueue, Limits, Size, Update};
