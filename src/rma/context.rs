//! The default context: it posts a PE's operations, counts them, and keeps things moving in a wait.
#![allow(unsafe_code)]

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;
use std::panic::Location;
use std::rc::Rc;
use std::sync::atomic::{self, Ordering};
use std::time::Duration;

use super::window::Window;
use crate::fabric::{Action, Completions, Fabric, Hold, Job, Operation, Region, Wait};
use crate::{Error, ErrorKind};

/// Work that peers depend on, and that goes on whenever this PE waits. It runs no user's code.
pub(crate) trait Duty {
    fn perform(&self);
}

pub(crate) struct Context {
    pub(super) fabric: Box<dyn Fabric>,
    pub job: Job,
    pub(super) heaps: Window,
    /// The least memory that this PE's conveyors take once each link has been used.
    pub buffer_bytes: Cell<usize>,
    /// Operations posted so far. Never behind `completed`.
    posted: Cell<u64>,
    completed: Completions,
    /// Those of each queue, and of each open session of a conveyor.
    duties: RefCell<Vec<Rc<dyn Duty>>>,
    /// Whether this PE has done anything since it last paused.
    stirred: Cell<bool>,
    /// The doorbell at the last pause. All that it counts has been polled for since.
    seen: Cell<u32>,
    /// A misuse found by a `Drop`, which must not hide the error that caused it by ending the job.
    fault: OnceCell<String>,
}

impl Context {
    pub(super) fn new(fabric: Box<dyn Fabric>) -> Self {
        Self {
            job: fabric.job(),
            heaps: Window::around_self(&*fabric),
            fabric,
            buffer_bytes: Cell::new(0),
            posted: Cell::new(0),
            completed: Completions::default(),
            duties: RefCell::default(),
            stirred: Cell::new(true),
            seen: Cell::new(0),
            fault: OnceCell::new(),
        }
    }

    /// Hands an operation to the fabric.
    ///
    /// # Safety
    ///
    /// As for [`Fabric::post`].
    pub(super) unsafe fn post(&self, operation: &Operation) {
        // A load is no headway: it may be a poll.
        let is_load = matches!(operation.action, Action::Read { .. }) && self.maps(operation.pe);
        self.stirred.update(|stirred| stirred || !is_load);
        // SAFETY: the caller's terms.
        while unsafe { self.fabric.post(operation, &self.completed) }.is_err() {
            // No duties here: one of them may be the caller.
            self.await_network("waits for room in the network");
        }
        self.stirred.update(|stirred| stirred || !is_load);
        self.posted.set(self.posted.get() + 1);
    }

    /// Whether loads and stores reach a PE of the job.
    pub(super) fn maps(&self, pe: usize) -> bool {
        self.fabric.map(pe, Region::Heap).is_some()
    }

    /// Waits until all that this PE has posted has taken effect.
    pub(super) fn quiet(&self) {
        let is_quiet = || self.completed.load(Ordering::Acquire) == self.posted.get();
        self.stir();
        // Duties would post more, and the wait might never end.
        while !is_quiet() {
            self.await_network("waits for its puts, gets and atomics to complete");
        }
        atomic::fence(Ordering::SeqCst);
    }

    /// Orders what this PE has done to each peer's memory before what it does next.
    pub(super) fn fence(&self) {
        match self.job.all_mapped {
            true => atomic::fence(Ordering::Release),
            false => self.quiet(),
        }
    }

    fn await_network(&self, reason: &str) {
        self.pause(Wait { hold: Hold::Blocked, reason, peers: &|| self.awaited() });
        self.poll();
    }

    /// Blocks until `ready` gives a value. `reason` and `peers` are those of a [`Wait`].
    pub(super) fn wait<T>(
        &self,
        reason: &str,
        peers: &dyn Fn() -> Vec<usize>,
        mut ready: impl FnMut() -> Option<T>,
    ) -> T {
        self.report_fault();
        self.stir();
        loop {
            if let Some(value) = ready() {
                self.stir();
                return value;
            }
            self.progress(Wait { hold: Hold::Blocked, reason, peers });
        }
    }

    /// One turn of a waiting loop: pauses if the last turn got nowhere, then moves what can move.
    pub fn progress(&self, wait: Wait) {
        self.report_fault();
        self.pause(wait);
        self.poll();
        self.duties.borrow().iter().for_each(|duty| duty.perform());
    }

    fn pause(&self, wait: Wait) {
        let doorbell = self.doorbell();
        if (self.seen.replace(doorbell) != doorbell) | self.stirred.take() {
            self.fabric.stir();
        } else {
            self.fabric.idle(wait, doorbell);
        }
    }

    pub(super) fn poll(&self) {
        if self.fabric.poll() {
            self.stir();
        }
    }

    /// Notes that this PE has got somewhere, so that it does not pause at its next turn.
    pub fn stir(&self) {
        self.stirred.set(true);
    }

    /// A count that changes after each signal to this PE.
    pub fn doorbell(&self) -> u32 {
        self.fabric.doorbell()
    }

    pub(super) fn awaited(&self) -> Vec<usize> {
        self.fabric.awaited()
    }

    pub fn now(&self) -> Duration {
        self.fabric.now()
    }

    pub fn take_on(&self, duty: Rc<dyn Duty>) {
        self.duties.borrow_mut().push(duty);
    }

    pub fn relieve(&self, duty: &dyn Duty) {
        self.duties.borrow_mut().retain(|other| !std::ptr::addr_eq(Rc::as_ptr(other), duty));
    }

    /// Drops all duties, which hold this context, and says whether there were any.
    pub(super) fn drop_duties(&self) -> bool {
        !self.duties.take().is_empty()
    }

    /// Records a misuse, to end the job when this PE next waits.
    pub fn record_fault(&self, fault: impl Into<String>) {
        self.fault.get_or_init(|| fault.into());
    }

    pub(super) fn report_fault(&self) {
        if let Some(fault) = self.fault.get() {
            self.abort(Error::new(ErrorKind::Misuse, fault));
        }
    }

    /// Ends the job for a broken contract, naming the user's line.
    #[cold]
    #[track_caller]
    pub fn misuse(&self, what: fmt::Arguments<'_>) -> ! {
        self.abort(Error::new(ErrorKind::Misuse, format!("{what} (at {})", Location::caller())))
    }

    pub fn abort(&self, error: Error) -> ! {
        self.fabric.abort(error)
    }
}
