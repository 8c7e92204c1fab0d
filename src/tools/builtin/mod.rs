//! The tools that `WINDROW_TOOLS` names. They use only what a program's own tools can.

mod phases;
mod profile;
mod sample;
mod trace;
mod traffic;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use profile::Profile;
pub use sample::Sample;
pub use trace::Trace;
pub use traffic::Traffic;

/// The version of their JSON files.
const FORMAT: u32 = 1;

/// A panic ends the job, so what it leaves behind is never written.
fn lock<T>(state: &Mutex<T>) -> MutexGuard<'_, T> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
