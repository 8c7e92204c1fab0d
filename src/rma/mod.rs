//! The substrate: symmetric memory, one-sided operations and collectives, as OpenSHMEM has them.
//!
//! Start from [`Pe`], which allocates [`Symmetric`] arrays and has the world [`Team`].
//!
//! ```
//! use windrow::rma::Compare;
//!
//! // Each PE hands its right neighbour a greeting, and a signal that it is there.
//! let greetings = windrow::run_threads(3, |pe| {
//!     let (inbox, arrived) = (pe.alloc::<u32>(2)?, pe.alloc::<u64>(1)?);
//!     let right = (pe.rank() + 1) % pe.size();
//!     inbox.put_with_signal(right, 0, &[7, pe.rank() as u32], arrived.signal_set(0, 1));
//!     arrived.wait_until(0, Compare::Equal, 1);
//!     Ok(inbox.get(pe.rank(), 1))
//! })?;
//! assert_eq!(greetings, [2, 0, 1]);
//! # windrow::Result::Ok(())
//! ```

mod array;
mod channel;
mod comm_queue;
mod context;
mod heap;
mod limits;
mod owner;
mod pe;
mod progress;
mod query;
pub(crate) mod raw;
mod runtime;
mod sync;
mod team;

pub use array::{
    Access, Compare, LockGuard, Locks, Scalar, Scope, Signal, Strides, Symmetric, Update, View,
    Watch, Word,
};
pub(crate) use channel::SignalChannel;
pub use comm_queue::{CommPusher, CommQueue};
pub(crate) use comm_queue::{FunnelSender, run_funneled};
pub(crate) use context::Members;
pub use context::Resource;
pub(crate) use heap::Block;
pub(crate) use limits::{Limiter, Volume};
pub use limits::{Limits, Size};
pub use pe::{Context, Contexts, Pe, Private, Serialized, Shared, Threading};
pub(crate) use progress::{Epoch, ProgressHook};
pub(crate) use runtime::Runtime;
pub(crate) use team::{Call, Origin, TreePosition, max_children, type_fingerprint};
pub use team::{Number, Reduce, Team, TeamConfig};
