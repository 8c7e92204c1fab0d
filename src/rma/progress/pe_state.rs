//! The state that all threads of a PE share.

use std::fmt;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::cancel::QueryState;
use crate::fabric::{Fabric, Job, panic_error};
use crate::tools::{Kind, Monitor, Operation, Tools};
use crate::{Error, ErrorKind, Result, Settings};

pub(crate) struct PeState {
    pub job: Job,
    pub fabric: Arc<dyn Fabric>,
    pub monitor: Monitor,
    pub tools: Tools,
    /// Whether a put, get or atomic within a node may be a plain load or store. If false, the
    /// simulator, a tool or the byte counters must see each operation.
    pub has_fast_path: bool,
    /// How long a thread may be stuck before it warns.
    pub(super) stall_report: Duration,
    /// The number of live [`ThreadGuard`]s.
    thread_guards: AtomicUsize,
    /// Set only by the C library.
    pub thread_callbacks: OnceLock<ThreadCallbacks>,
    /// Counts the waits and tests for any one of several words, to vary where each search starts.
    pub searches: AtomicUsize,
    pub(super) query: QueryState,
}

/// For a program whose threads share the progress engine under a lock, as C programs do with
/// `SHMEM_THREAD_MULTIPLE`.
pub struct ThreadCallbacks {
    /// Called before each step of the engine: lets a thread that waits for the lock go first.
    pub yield_lock: fn(),
    /// Called at each step of a wait outside the lock: runs the progress hooks if the lock is free.
    pub run_hooks: fn(),
}

/// Held by each object through which another thread can act for the PE. While any guard lives, the
/// PE's waits are not taken for a deadlock.
pub(crate) struct ThreadGuard(Arc<PeState>);

impl ThreadGuard {
    pub fn new(pe_state: &Arc<PeState>) -> Self {
        pe_state.thread_guards.fetch_add(1, Relaxed);
        Self(pe_state.clone())
    }
}

impl Drop for ThreadGuard {
    fn drop(&mut self) {
        self.0.thread_guards.fetch_sub(1, Release);
    }
}

impl PeState {
    pub fn new(fabric: Arc<dyn Fabric>, settings: &Settings) -> Result<Self> {
        let (job, monitor) = (fabric.job(), Monitor::new(settings.counts_bytes));
        let tools = Tools::start(job.rank, job.pes, &monitor, settings)?;
        let is_watched =
            [Kind::Put, Kind::Get, Kind::Atomic].into_iter().any(|kind| tools.want(kind));
        Ok(Self {
            job,
            fabric,
            monitor,
            tools,
            has_fast_path: !(job.is_simulated || is_watched || settings.counts_bytes),
            stall_report: settings.stall_report(),
            thread_guards: 0.into(),
            thread_callbacks: OnceLock::new(),
            searches: 0.into(),
            query: QueryState::new(),
        })
    }

    pub(super) fn has_other_threads(&self) -> bool {
        self.thread_guards.load(Acquire) > 0
    }

    /// Runs `library`, which carries out `operation`, under the tools that intercept that kind.
    #[inline(always)]
    pub fn intercept<R>(&self, operation: Operation<'_>, library: impl FnOnce() -> R) -> R {
        if !self.tools.want(operation.kind) {
            return library();
        }
        let (mut library, mut result) = (Some(library), None);
        self.call_tools(&operation, &mut || result = library.take().map(|library| library()));
        result.expect("a tool has proved that it called the library")
    }

    /// A panic in a tool ends the job, because it leaves the operation half done. If `library` itself
    /// unwinds in a query, the tools see it return, and the unwinding goes on after them.
    #[cold]
    fn call_tools(&self, operation: &Operation<'_>, library: &mut dyn FnMut()) {
        let mut unwound = None;
        let mut library = || match panic::catch_unwind(AssertUnwindSafe(&mut *library)) {
            Err(payload) if !self.can_unwind() => panic::resume_unwind(payload),
            outcome => unwound = outcome.err(),
        };
        panic::catch_unwind(AssertUnwindSafe(|| self.tools.intercept(operation, &mut library)))
            .unwrap_or_else(|payload| self.fabric.abort(panic_error(&*payload, "")));
        if let Some(payload) = unwound {
            panic::resume_unwind(payload);
        }
    }

    /// [Raises](PeState::raise) an error for a broken contract, naming the user's line.
    #[cold]
    #[track_caller]
    pub fn misuse(&self, what: fmt::Arguments<'_>) -> ! {
        let message = format!("{what} (at {})", Location::caller());
        self.raise(Error::new(ErrorKind::Misuse, message))
    }
}
