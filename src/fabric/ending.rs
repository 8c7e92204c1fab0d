//! How a failure on one PE becomes the end of the job.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use super::Pmi;
use crate::{Error, ErrorKind};

/// The first failure of a job whose PEs are threads.
pub(crate) type Verdict = Arc<OnceLock<Error>>;

#[derive(Clone)]
pub(crate) enum Ending {
    /// The launcher is told, and kills the other processes.
    Processes(Arc<Pmi>),
    /// Threads cannot be killed: each unwinds when it next polls.
    Threads(Verdict),
}

impl Ending {
    pub fn abort(&self, error: Error) -> ! {
        match self {
            Self::Processes(launcher) => launcher.abort(&error),
            Self::Threads(verdict) => {
                let first = verdict.get_or_init(|| error).clone();
                // Unlike a panic, this prints nothing.
                std::panic::resume_unwind(Box::new(first))
            }
        }
    }

    /// Does not return if another PE has failed.
    pub fn check(&self) {
        if let Self::Threads(verdict) = self
            && let Some(error) = verdict.get()
        {
            self.abort(error.clone())
        }
    }
}

/// The error for a panic with this payload. `place` is empty or says where, as " at ...".
pub(crate) fn panic_error(payload: &(dyn Any + Send), place: &str) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
    Error::new(ErrorKind::Panic, format!("panicked{place}: {text}"))
}
