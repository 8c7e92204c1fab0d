//! What all the contexts and threads of a PE share.

use std::fmt;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use slab::Slab;

use super::lease::Record;
use super::pool::Pool;
use crate::fabric::{Fabric, Job, panic_error};
use crate::tools::{Kind, Monitor, Operation, Tools};
use crate::{Error, ErrorKind, Result, Settings};

pub(crate) struct PeState {
    pub job: Job,
    pub monitor: Monitor,
    pub tools: Tools,
    /// Whether operations within a node may pass the fabric, the tools and the counts of bytes by.
    pub(super) is_inlined: bool,
    pub(in crate::rma) gateway: Arc<dyn Fabric>,
    pub(super) stall_report: Duration,
    pool: Mutex<Pool>,
    /// Every context but the default, even one that was leaked.
    records: Mutex<Slab<Arc<Record>>>,
    /// Counts the contexts that are batching. It stays 0 in a job within one node.
    pub(super) batching: AtomicUsize,
    /// Counts the values of [`Company`].
    company: AtomicUsize,
    /// Counts the searches for any one of several words.
    pub(in crate::rma) searches: AtomicUsize,
}

/// Held by whatever lets another thread act for the PE, so that its waits are no deadlock.
pub(super) struct Company<'a>(&'a AtomicUsize);

impl Drop for Company<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Release);
    }
}

impl PeState {
    pub(super) fn new(job: Job, gateway: Arc<dyn Fabric>, settings: &Settings) -> Result<Self> {
        let (monitor, stall_report) =
            (Monitor::new(settings.counts_bytes), settings.stall_report());
        let pool = Mutex::new(Pool::new(gateway.clone(), &job, settings, monitor.clone()));
        let tools = Tools::start(job.rank, job.pes, &monitor, settings)?;
        let is_watched =
            [Kind::Put, Kind::Get, Kind::Atomic].into_iter().any(|kind| tools.want(kind));
        let is_inlined = !(job.is_simulated || is_watched || settings.counts_bytes);
        let (records, batching, company, searches) = Default::default();
        Ok(Self {
            job,
            monitor,
            tools,
            is_inlined,
            gateway,
            stall_report,
            pool,
            records,
            batching,
            company,
            searches,
        })
    }

    /// Runs `library` under the tools that want the operation.
    #[inline(always)]
    pub fn intercept<R>(&self, operation: Operation<'_>, library: impl FnOnce() -> R) -> R {
        if !self.tools.want(operation.kind) {
            return library();
        }
        let (mut library, mut result) = (Some(library), None);
        self.call_tools(&operation, &mut || result = library.take().map(|library| library()));
        result.expect("a tool has proved that it called the library")
    }

    /// The layers cannot go on from wherever a tool panics.
    #[cold]
    fn call_tools(&self, operation: &Operation<'_>, library: &mut dyn FnMut()) {
        panic::catch_unwind(AssertUnwindSafe(|| self.tools.intercept(operation, library)))
            .unwrap_or_else(|payload| self.gateway.abort(panic_error(&*payload, "")));
    }

    pub(super) fn pool(&self) -> MutexGuard<'_, Pool> {
        self.pool.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn records(&self) -> MutexGuard<'_, Slab<Arc<Record>>> {
        self.records.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(in crate::rma) fn reserve(&self, contexts: usize) {
        self.pool().reserve(contexts);
    }

    pub(in crate::rma) fn unreserve(&self, contexts: usize) {
        self.pool().unreserve(contexts);
    }

    pub(super) fn company(&self) -> Company<'_> {
        self.company.fetch_add(1, Relaxed);
        Company(&self.company)
    }

    pub(super) fn has_company(&self) -> bool {
        self.company.load(Acquire) > 0
    }

    /// Ends the job for a broken contract, naming the user's line.
    #[cold]
    #[track_caller]
    pub fn misuse(&self, what: fmt::Arguments<'_>) -> ! {
        let message = format!("{what} (at {})", Location::caller());
        self.gateway.abort(Error::new(ErrorKind::Misuse, message))
    }
}
