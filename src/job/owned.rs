//! A job that its host program owns.

use std::cell::Cell;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe, Location};

use crate::error::print_diagnostic;
use crate::fabric::launch::{self, Host, Launcher, OnFailure};
use crate::fabric::{self, Fabric, panic_error};
use crate::{Error, ErrorKind, Pe, Result, Settings};

/// A handle to a job, for a program that must survive errors, such as a service. Join the job, run any
/// number of queries, and then finish.
///
/// Unlike [`run`](crate::run), a `Job` installs no panic hook and does not exit the process. If the
/// job fails, the call in progress and all later calls return the failure. A `Job` stays on the thread
/// that joined.
///
/// ```
/// use windrow::{Error, ErrorKind, Job, Settings};
///
/// let job = Job::join(&Settings::from_env()?)?;
/// let refused = job.query(|_| Err::<(), _>(Error::new(ErrorKind::Input, "no such vertex")));
/// assert!(refused.is_err() && job.failure().is_none());
/// assert_eq!(job.query(|pe| pe.world().sum(1))?, job.size());
/// job.finish()?;
/// # windrow::Result::Ok(())
/// ```
///
/// Dropping a job without [`finish`](Job::finish) fails the job on the other PEs.
pub struct Job {
    pe: Pe,
    launcher: Box<dyn Launcher>,
    /// Whether the host has been given the job's failure.
    is_reported: Cell<bool>,
    /// Whether the PE has got so far in `finish` that peers may be waiting in the launcher's barrier.
    is_finishing: bool,
}

opaque_debug!(Job, |this| rank: this.rank(), size: this.size());

impl Job {
    /// Collective: joins the job of the launcher that started this process, which a process can do
    /// once. With no launcher, starts a job of one PE.
    pub fn join(settings: &Settings) -> Result<Self> {
        Self::start(launch::connect(OnFailure::Return)?, settings)
    }

    /// Collective: joins a job of processes that your program has started, for example with MPI. The
    /// arguments are those of [`run_hosted`](crate::run_hosted), whose warning applies here too.
    /// `all_gather` is called only in this call and in [`Job::finish`].
    pub fn join_hosted(
        rank: usize,
        size: usize,
        all_gather: impl FnMut(&[u8], &mut [u8]) -> Result<()> + 'static,
        settings: &Settings,
    ) -> Result<Self> {
        Self::start(Box::new(Host::new(rank, size, all_gather, OnFailure::Return)?), settings)
    }

    fn start(launcher: Box<dyn Launcher>, settings: &Settings) -> Result<Self> {
        let info = launcher.info();
        let pe = Pe::new(fabric::join(&*launcher, settings)?, settings);
        let pe = pe.inspect_err(|error| info.abort_handle.fail(error.clone().on(info.rank)))?;
        let job = Self { pe, launcher, is_reported: Cell::new(false), is_finishing: false };
        job.fail_on_error(Pe::start_tools).map(|()| job)
    }

    /// This PE's number, from 0.
    pub fn rank(&self) -> usize {
        self.pe.rank()
    }

    /// The number of PEs in the job.
    pub fn size(&self) -> usize {
        self.pe.size()
    }

    /// Collective: as [`Pe::query`], and also returns a [failure](Job::failure) of the job.
    ///
    /// A query may return arrays, teams, conveyors and queues for later queries to use. Use them
    /// only inside queries: anywhere else, a failure of the job unwinds your code as a panic would.
    #[track_caller]
    pub fn query<'job, R, E: From<Error> + Display + 'static>(
        &'job self,
        body: impl FnOnce(&'job Pe) -> std::result::Result<R, E>,
    ) -> std::result::Result<R, E> {
        let site = Location::caller();
        self.catch_failure(|pe| pe.query_at(site, body))?
    }

    /// The failure that has ended the job, as far as this PE knows. While this is `None`, an error
    /// from [`Job::query`] has ended only that query.
    pub fn failure(&self) -> Option<Error> {
        self.fabric().failure().inspect(|_| self.is_reported.set(true))
    }

    /// Collective: waits for every PE to finish, and leaves the job.
    pub fn finish(mut self) -> Result<()> {
        self.fail_on_error(Pe::await_end)?;
        self.is_finishing = true;
        self.fail_on_error(|pe| pe.leave(&*self.launcher))?;
        self.launcher.finalize()
    }

    fn fabric(&self) -> &dyn Fabric {
        &*self.pe.world().runtime.pe_state.fabric
    }

    /// Runs `body`, unless the job has failed. A failure during `body` unwinds to here.
    fn catch_failure<'job, R>(&'job self, body: impl FnOnce(&'job Pe) -> R) -> Result<R> {
        let run = || self.failure().map_or_else(|| Ok(body(&self.pe)), Err);
        let outcome = panic::catch_unwind(AssertUnwindSafe(run));
        let outcome = outcome.unwrap_or_else(|payload| Err(panic_error(&*payload, "")));
        outcome.map_err(|error| self.fail(error))
    }

    /// Runs a step without which the job cannot go on.
    fn fail_on_error(&self, step: impl FnOnce(&Pe) -> Result<()>) -> Result<()> {
        self.catch_failure(step)?.map_err(|error| self.fail(error))
    }

    /// Ends the job on every PE, and returns the job's first failure.
    fn fail(&self, error: Error) -> Error {
        self.fabric().fail(error.clone());
        self.failure().unwrap_or(error)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if self.is_finishing {
            return;
        }
        // A failure outside a query unwinds with no message of its own.
        let is_unreported = std::thread::panicking() && !self.is_reported.get();
        if let Some(failure) = self.failure().filter(|_| is_unreported) {
            print_diagnostic("error", failure);
        }
        self.fail(Error::new(
            ErrorKind::Misuse,
            "dropped its job without finishing it; call Job::finish on every PE",
        ));
        // If this process now exits, the launcher must not kill peers that are still handling the
        // failure. A launcher that cannot be reached kills none.
        let _ = self.launcher.finalize();
    }
}
