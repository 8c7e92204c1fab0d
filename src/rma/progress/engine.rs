//! The engine of the PE's own thread: the doorbell, the progress hooks, the fault latch and the query.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::clock::Clock;
use super::{ActiveQuery, PeState};
use crate::fabric::{Idler, Wait, WaitKind};
use crate::{Error, ErrorKind, Result};

/// A program that polls this often and this long after its query was cancelled is taken to be in an
/// endless loop.
const MOST_FUTILE_POLLS: u32 = 100;
const MOST_FUTILE_TIME: Duration = Duration::from_secs(1);

/// Work that peers depend on, such as forwarding a conveyor's buffers. The engine runs every
/// registered hook at each step, whatever the PE is waiting for. A hook runs no user code.
pub(crate) trait ProgressHook {
    fn make_progress(&self);
}

pub(crate) struct Progress {
    pe_state: Arc<PeState>,
    hooks: RefCell<Vec<Rc<dyn ProgressHook>>>,
    /// Whether the PE has done any work since the last step began.
    has_progressed: Cell<bool>,
    /// The doorbell when the last step began. That step has polled for every signal counted here.
    last_doorbell: Cell<u32>,
    /// The first misuse that a `Drop` has found. Ending the job inside the `Drop` would hide the
    /// error that caused the drop, so the next wait reports the misuse.
    fault: RefCell<Option<String>>,
    query: RefCell<Option<Rc<dyn ActiveQuery>>>,
    /// When the program first polled in a cancelled query, and how often it has polled since.
    futile_polls: Cell<Option<(Duration, u32)>>,
    idler: RefCell<Idler>,
    clock: Clock,
}

impl Progress {
    pub fn new(pe_state: Arc<PeState>) -> Self {
        Self {
            idler: RefCell::new(pe_state.fabric.idler()),
            pe_state,
            hooks: RefCell::default(),
            has_progressed: Cell::new(true),
            last_doorbell: Cell::new(0),
            fault: RefCell::default(),
            query: RefCell::default(),
            futile_polls: Cell::new(None),
            clock: Clock::new(),
        }
    }

    /// One iteration of a waiting loop: pauses if nothing has happened since the last step, then
    /// polls the fabric and runs the hooks.
    pub(super) fn step(&self, wait: Wait) {
        if let Some(callbacks) = self.pe_state.thread_callbacks.get() {
            (callbacks.yield_lock)();
        }
        self.report_fault();
        if self.pe_state.poll_cancelled() {
            return self.step_cancelled(wait);
        }
        self.step_with(wait, &self.hooks.borrow());
    }

    /// A step in a cancelled query, where hooks must send nothing more.
    #[cold]
    fn step_cancelled(&self, wait: Wait) {
        self.query().inspect(|query| query.forward_notice());
        if matches!(wait.kind, WaitKind::Free | WaitKind::Polling) {
            self.note_futile_poll();
        }
        self.step_with(wait, &[]);
    }

    /// Counts a poll for something that a cancelled query will never bring, or a push that the query has
    /// dropped. All other PEs are waiting for this PE, so a program that keeps on is unwound to its query.
    #[cold]
    pub fn note_futile_poll(&self) {
        self.query().inspect(|query| query.forward_notice());
        let now = self.now();
        let (since, polls) = self.futile_polls.get().unwrap_or((now, 0));
        self.futile_polls.set(Some((since, polls.saturating_add(1))));
        // A build that cannot unwind must not lose its job to a long loop that would have ended.
        let can_unwind = cfg!(panic = "unwind") && !std::thread::panicking();
        if polls < MOST_FUTILE_POLLS || now - since < MOST_FUTILE_TIME || !can_unwind {
            // Each poll brings the end nearer, so the PE is not stalled.
            return self.note_progress();
        }
        let message = "kept polling in a query that had failed; call check_query in the loop";
        self.pe_state.raise(Error::new(ErrorKind::Misuse, message))
    }

    /// A step that runs only these hooks.
    #[inline]
    pub(super) fn step_with(&self, wait: Wait, hooks: &[Rc<dyn ProgressHook>]) {
        let (PeState { fabric, job, monitor, .. }, doorbell) = (&*self.pe_state, self.doorbell());
        let is_busy =
            (self.last_doorbell.replace(doorbell) != doorbell) | self.has_progressed.take();
        let idle = (!is_busy).then_some(wait.kind);
        let pause = || {
            let idler = &mut *self.idler.borrow_mut();
            // While another thread may act for the PE, a wait is no evidence of a deadlock.
            let kind = match idle {
                None => return fabric.note_progress(idler),
                Some(WaitKind::Blocked) if self.pe_state.has_other_threads() => {
                    WaitKind::BlockedWithThreads
                }
                Some(WaitKind::Idle) if self.pe_state.has_other_threads() => WaitKind::Threads,
                Some(WaitKind::Polling) if self.pe_state.has_other_threads() => WaitKind::Free,
                Some(kind) => kind,
            };
            fabric.idle(idler, Wait { kind, ..wait }, doorbell);
        };
        let has_work = !(job.all_mapped && hooks.is_empty());
        self.clock.time_step(monitor.counts(), idle, pause, has_work, || {
            self.poll_fabric();
            hooks.iter().for_each(|hook| hook.make_progress());
            self.has_progressed.get()
        });
    }

    /// Lets the fabric move operations along, with no pause and no hooks.
    pub fn poll_fabric(&self) {
        if self.pe_state.fabric.poll(&mut self.idler.borrow_mut()) {
            self.note_progress();
        }
    }

    /// Runs the hooks once, with no pause.
    pub fn run_hooks(&self) {
        self.hooks.borrow().iter().for_each(|hook| hook.make_progress());
    }

    /// Notes that the PE has done some work, so that the next step does not pause.
    #[inline]
    pub fn note_progress(&self) {
        self.has_progressed.set(true);
    }

    /// A count that changes after each signal to this PE.
    pub fn doorbell(&self) -> u32 {
        self.pe_state.fabric.doorbell()
    }

    /// The time since the PE joined the job. On the simulator, this is simulated time.
    pub fn now(&self) -> Duration {
        self.pe_state.fabric.now()
    }

    pub fn register(&self, hook: Rc<dyn ProgressHook>) {
        self.hooks.borrow_mut().push(hook);
    }

    pub fn unregister(&self, hook: &dyn ProgressHook) {
        self.hooks.borrow_mut().retain(|other| !std::ptr::addr_eq(Rc::as_ptr(other), hook));
    }

    /// Drops every hook, and says whether there was any. A hook owns a reference to this engine, so
    /// a hook that stayed registered would leak both.
    pub fn unregister_all(&self) -> bool {
        !self.hooks.take().is_empty()
    }

    /// Records a misuse, which is reported when the PE next waits.
    pub fn record_fault(&self, fault: impl Into<String>) {
        self.fault.borrow_mut().get_or_insert_with(|| fault.into());
    }

    pub fn has_fault(&self) -> bool {
        self.fault.borrow().is_some()
    }

    /// If a misuse has been recorded, cancels the query; or outside a query, ends the job.
    #[inline]
    pub fn report_fault(&self) {
        if self.has_fault() {
            self.fail();
        }
    }

    #[cold]
    fn fail(&self) {
        let error = Error::new(ErrorKind::Misuse, self.fault.borrow().as_deref().unwrap_or(""));
        let Some(query) = self.query() else { self.pe_state.fabric.abort(error) };
        self.fault.take();
        query.cancel(error, true);
    }

    /// The query that the PE is in, if any.
    pub fn query(&self) -> Option<Rc<dyn ActiveQuery>> {
        self.query.borrow().clone()
    }

    /// Begins a query. `notice` is the offset in the arena of the word that peers raise to cancel it.
    pub fn begin_query(&self, query: Rc<dyn ActiveQuery>, notice: usize) {
        self.query.replace(Some(query));
        self.pe_state.set_query(notice);
    }

    /// Ends the query. A query that has failed takes all hooks, and any fault, with it.
    pub fn end_query(&self, has_failed: bool) {
        self.pe_state.set_query(0);
        if has_failed {
            self.unregister_all();
            self.fault.take();
            self.futile_polls.take();
            self.pe_state.next_epoch();
        }
        self.query.take();
    }

    /// Whether the query has been cancelled, for a call that may otherwise never poll the fabric.
    #[inline]
    pub fn poll_cancelled(&self) -> bool {
        self.pe_state.is_in_query() && {
            self.poll_fabric();
            self.pe_state.poll_cancelled()
        }
    }

    /// Returns the query's error, if the query has been cancelled.
    #[inline]
    pub fn check_query(&self) -> Result<()> {
        if self.pe_state.is_in_query() {
            self.report_fault();
            if self.pe_state.poll_cancelled() {
                return self.settle(&|| false);
            }
        }
        Ok(())
    }

    /// As [`ActiveQuery::settle`].
    #[cold]
    pub fn settle(&self, has_message: &dyn Fn() -> bool) -> Result<()> {
        self.query().expect("only a query is cancelled").settle(has_message)
    }
}
