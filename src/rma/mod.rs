//! Symmetric memory, one-sided operations and collectives, as OpenSHMEM has them.
//!
//! Start from [`Pe`], which allocates [`Symmetric`] arrays and has the world [`Team`].
//!
#![doc = include_str!("../../docs/rma.md")]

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
