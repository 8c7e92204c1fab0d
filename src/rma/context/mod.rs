//! Contexts: what posts a PE's operations, counts them, and waits for them.

mod batcher;
mod channel;
mod clock;
mod default;
mod held;
mod lease;
mod made;
mod maker;
mod pe_state;
mod pool;
mod stream;
mod via;
mod window;

pub(super) use batcher::{Batcher, Place};
pub(crate) use channel::SignalChannel;
pub(crate) use default::Runtime;
pub use made::{Context, Private, Serialized, Shared, Threading};
pub use maker::Contexts;
pub(super) use pe_state::PeState;
pub use pool::Resource;
pub(super) use via::Via;
pub(super) use window::Window;
