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
mod comm;
mod comm_pusher;
mod context;
mod handover;
mod heap;
mod limits;
mod pe;
mod progress;
pub(crate) mod raw;
mod team;
mod tooling;
mod tuning;

pub use array::{
    Access, Compare, LockGuard, Locks, Scalar, Scope, Signal, Strides, Symmetric, Update, View,
    Watch, Word,
};
pub use comm::CommQueue;
pub use comm_pusher::CommPusher;
pub use context::{Context, Contexts, Private, Resource, Serialized, Shared, Threading};
pub(crate) use context::{Runtime, SignalChannel};
pub(crate) use handover::{FunnelSender, run_funneled};
pub(crate) use heap::Block;
pub(crate) use limits::{Limiter, Volume};
pub use limits::{Limits, Size};
pub use pe::Pe;
pub(crate) use progress::{Progress, ProgressHook};
pub(crate) use team::{Call, Members, type_fingerprint};
pub use team::{Number, Reduce, Team, TeamConfig};
