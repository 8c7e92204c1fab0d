//! Contexts: streams of puts, gets and atomics on bytes, each ordered and completed by itself.
//!
//! The default context and the user's contexts are the same thing, a [`ContextState`]. A thread
//! uses a context through a [`RawContext`], and names symmetric memory by a [`Span`]. Typed arrays
//! and the C library are both thin layers over those two types.

mod batcher;
mod local;
mod mapping;
mod members;
mod pool;
mod poster;
mod raw;
mod span;
mod state;
mod stream;
mod table;

pub(super) use batcher::{Batcher, ResultSlot};
pub use local::LocalBuffer;
pub(crate) use members::{Members, Nodes};
pub use pool::Resource;
pub(super) use poster::CheckedOperation;
pub(super) use raw::EngineRef;
pub use raw::RawContext;
pub use span::{Blocks, Span};
pub(super) use state::ContextState;
pub(super) use table::{ContextTable, Owner};
