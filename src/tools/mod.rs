//! Performance variables, and a stack of tools that observe a PE's operations.
//!
#![doc = include_str!("../../docs/tools.md")]

mod atomic_file;
mod builtin;
mod counts;
mod file;
mod key;
mod message;
mod monitor;
mod operation;
mod remover;
mod stack;
mod tool;
mod variables;
mod watermark;

#[doc(hidden)]
pub use atomic_file::AtomicFile;
pub use builtin::{Profile, Sample, Trace, Traffic};
pub(crate) use counts::{
    Calls, ContextCounts, Counter, HopCounts, PeCounts, QueueCounts, TeamCounts,
};
pub use file::{ToolFile, spreadsheet_text};
pub use key::Key;
pub use message::{Flow, Message, Receipt, Value};
pub(crate) use monitor::Object;
pub use monitor::{Handle, Monitor};
pub use operation::{Done, Kind, Next, Operation};
pub(crate) use remover::Remover;
pub use stack::{Instance, Tools};
pub use tool::{Finish, Setup, Tool};
pub use variables::{Activity, Binding, Category, Class, Variable};
