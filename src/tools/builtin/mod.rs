//! The tools that `WINDROW_TOOLS` can name. They use only the interface that a program's own tools
//! have.

mod phases;
mod profile;
mod reservoir;
mod sample;
mod trace;
mod traffic;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use profile::Profile;
pub use sample::Sample;
pub use trace::Trace;
pub use traffic::Traffic;

/// The format version of `profile.json` and `trace.json`.
const FORMAT: u32 = 1;

/// Locks a tool's state, ignoring poison: a panic ends the job, so half-updated state never reaches
/// a file.
fn lock<T>(state: &Mutex<T>) -> MutexGuard<'_, T> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
