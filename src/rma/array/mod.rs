//! Typed symmetric arrays. This layer checks indices, and turns elements into spans of bytes.

mod access;
mod atomic;
mod lock;
mod scope;
mod signal;
mod strided;
mod symmetric;
mod watch;

pub use access::{Access, View};
pub use atomic::{Scalar, Update, Word};
pub use lock::{LockGuard, Locks};
pub use scope::Scope;
pub use signal::Signal;
pub use strided::Strides;
pub use symmetric::Symmetric;
pub use watch::{Compare, Watch};
