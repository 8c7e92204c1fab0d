//! What the C library is built on: the same layers, on bytes instead of types.
//!
//! This module is no part of the API, and changes with `capi/`.

pub use crate::conveyor::untyped::{ItemLayout, Untyped};
pub use crate::error::print_diagnostic;
use crate::fabric::launch::{self, Launcher, OnFailure};
use crate::fabric::{self, AbortHandle};
pub use crate::fabric::{Atomic, SignalOp};
pub use crate::queue::inbox::Inbox;
pub use crate::rma::raw::*;
use crate::{Error, Pe, Result, Settings};

/// A process's connection to its launcher, over which the process can join one job after another.
pub struct Process(Box<dyn Launcher>);

impl Process {
    /// Connects, which a process may do only once. With no launcher, each job has one PE. From now on
    /// a panic ends the job.
    pub fn connect() -> Result<Self> {
        let launcher = launch::connect(OnFailure::Exit)?;
        crate::job::end_job_on_panic(&*launcher);
        Ok(Self(launcher))
    }

    /// A handle with which any thread can end the job.
    pub fn job_abort(&self) -> JobAbort {
        let info = self.0.info();
        JobAbort { abort_handle: info.abort_handle.clone(), rank: info.rank, size: info.pes }
    }

    /// Collective: joins a job whose heap has `globals_bytes` more than the settings say.
    pub fn join(&self, globals_bytes: usize) -> Result<Pe> {
        let mut settings = Settings::from_env()?;
        settings.globals_bytes = globals_bytes.min(crate::settings::MOST_BYTES);
        let pe = Pe::new(fabric::join(&*self.0, &settings)?, &settings)?;
        pe.world().runtime.has_call_sites.set(false);
        pe.start_tools().map(|()| pe)
    }

    /// Collective: leaves the job that `pe` has joined.
    pub fn leave(&self, pe: &Pe) -> Result<()> {
        pe.finish(&*self.0)
    }

    /// Tells the launcher that the process is exiting, and has not failed.
    pub fn disconnect(self) -> Result<()> {
        self.0.disconnect()
    }
}

/// Ends the job, from any thread.
pub struct JobAbort {
    abort_handle: AbortHandle,
    /// This PE's number.
    pub rank: usize,
    /// The number of PEs.
    pub size: usize,
}

impl JobAbort {
    /// Ends the job with a message and status 1.
    pub fn fail(&self, error: Error) -> ! {
        self.abort_handle.abort(error.on(self.rank))
    }

    /// Ends the job with this status and no message.
    pub fn exit(&self, status: u8) -> ! {
        self.fail(Error::exit(status))
    }
}

/// Puts the name of the routine that failed in front of the error's message.
pub fn in_routine(error: Error, routine: impl std::fmt::Display) -> Error {
    error.prefixed(format_args!("{routine}: "))
}
