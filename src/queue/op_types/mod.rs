//! The typed half of a queue: the traits that a program's ops implement, lists of op types, and the
//! loops that run handlers on a received buffer.

mod bytes_op;
mod list;
mod op;
mod op_type;
mod outbox;
mod request;

pub use bytes_op::{BytesOp, WithBytes};
pub use list::{Has, HasBytes, Ops};
pub(super) use list::{List, describe_all};
pub use op::Op;
pub(super) use op_type::{FixedSize, OpType, describe_fixed};
pub use outbox::Outbox;
pub use request::{Asking, Request};
