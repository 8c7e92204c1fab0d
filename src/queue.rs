//! Queues of ops: a program says what an op does at its target, pushes ops, and calls `finish`.
//!
#![doc = include_str!("../docs/queues.md")]

pub use crate::conveyor::queue::{
    Asking, BytesOp, Combine, Combining, Has, HasBytes, ItemQueue, Items, MAX_OP_BYTES, Op, Ops,
    Options, Outbox, Pusher, Queue, Request, WithBytes,
};
pub use crate::rma::{CommPusher, CommQueue, Limits, Size, Update};
