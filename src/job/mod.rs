//! The two ways into a job: `run` and its like own the process or its threads, and a [`Job`] is owned
//! by its host program.

mod owned;
mod run;

pub use owned::Job;
pub(crate) use run::end_job_on_panic;
pub use run::{launched, run, run_hosted, run_threads, run_threads_with, run_with};
