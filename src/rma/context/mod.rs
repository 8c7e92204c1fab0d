//! Contexts: what posts a PE's operations, counts them, and waits for them.

mod batcher;
mod clock;
mod commons;
mod default;
mod held;
mod lease;
mod made;
mod maker;
mod passage;
mod pool;
mod stream;
mod via;
mod window;

pub(super) use batcher::{Batcher, Place};
pub(super) use commons::Commons;
pub(crate) use default::{DefaultContext, Duty};
pub use made::{Context, Private, Serialized, Shared, Threading};
pub use maker::Contexts;
pub(crate) use passage::Passage;
pub use pool::Resource;
pub(super) use via::Via;
pub(super) use window::Window;
