//! The communication queue, and the means for many threads to push to a queue.

mod funnel;
mod pusher;
mod queue;

pub(crate) use funnel::{FunnelSender, run_funneled};
pub use pusher::CommPusher;
pub use queue::{CommQueue, QueuedOp};
