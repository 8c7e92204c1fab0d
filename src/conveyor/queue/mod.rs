//! Data queues. Each op type has a conveyor of its own, whose one session lasts as long as the
//! queue.

mod asking;
mod backlog;
mod bytes;
mod channel;
mod channels;
mod combine;
mod finish;
mod front;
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
