//! The handles that a program is given: its PE, and the contexts that it makes.

mod context;
mod contexts;
mod handle;
mod query;
mod settings;
mod tools;

pub use context::{Context, Private, Serialized, Shared, Threading};
pub use contexts::Contexts;
pub use handle::Pe;
