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

use super::Maker;

/// The version of their JSON files.
const FORMAT: u32 = 1;

pub(crate) fn built_in() -> [Maker; 4] {
    [
        Maker::new("profile", Profile::start),
        Maker::new("trace", Trace::start),
        Maker::new("traffic", Traffic::start),
        Maker::new("sample", Sample::start),
    ]
}

/// A panic ends the job, so what it leaves behind is never written.
fn lock<T>(state: &Mutex<T>) -> MutexGuard<'_, T> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
