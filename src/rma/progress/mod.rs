//! The progress engine: keeps a PE's communication moving while the PE waits or polls.
//!
//! Every wait in the library is a loop that tests a condition and then takes one *step* of the
//! engine. docs/architecture.md explains a step.

mod cancel;
mod clock;
mod engine;
mod pe_state;
mod waiter;

pub(crate) use cancel::{ActiveQuery, Epoch};
pub(crate) use engine::{Progress, ProgressHook};
pub use pe_state::ThreadCallbacks;
pub(crate) use pe_state::{PeState, ThreadGuard};
pub(crate) use waiter::Waiter;
