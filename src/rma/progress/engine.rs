//! The engine of the PE's own thread: the doorbell, the progress hooks and the fault latch.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::PeState;
use super::clock::Clock;
use crate::fabric::{Idler, Wait, WaitKind};
use crate::{Error, ErrorKind};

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
    fault: OnceCell<String>,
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
            fault: OnceCell::new(),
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
        self.step_with(wait, &self.hooks.borrow());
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

    /// Records a misuse, which ends the job when the PE next waits.
    pub fn record_fault(&self, fault: impl Into<String>) {
        self.fault.get_or_init(|| fault.into());
    }

    /// Ends the job if a misuse has been recorded.
    pub fn report_fault(&self) {
        if let Some(fault) = self.fault.get() {
            self.pe_state.fabric.abort(Error::new(ErrorKind::Misuse, fault));
        }
    }
}
