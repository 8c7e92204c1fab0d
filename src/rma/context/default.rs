//! The default context: it posts a PE's operations, counts them, and keeps things moving in a wait.
#![allow(unsafe_code)]

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::clock::Clock;
use super::stream::{Driver, Stream};
use super::{Commons, Via, Window};
use crate::fabric::{
    Action, Completions, Fabric, Hold, Job, Operation, Region, Tally, TryAgain, Wait,
};
use crate::rma::Members;
use crate::tools::{ContextCounts, Monitor, Object};
use crate::{Error, ErrorKind, Result, Settings};

/// Work that peers depend on, and that goes on whenever this PE waits. It runs no user's code.
pub(crate) trait Duty {
    fn perform(&self);
}

pub(crate) struct DefaultContext {
    pub(in crate::rma) fabric: Box<dyn Fabric>,
    pub job: Job,
    pub commons: Commons,
    pub(in crate::rma) heaps: Window,
    /// The least memory that this PE's conveyors take once each link has been used.
    pub buffer_bytes: Cell<usize>,
    /// Its queues, whose handlers run only in their own calls.
    pub queues: Cell<usize>,
    pub(in crate::rma) counts: Arc<ContextCounts>,
    pub(in crate::rma) monitor: Monitor,
    clock: Clock,
    pub(super) stream: RefCell<Stream>,
    /// Those of each queue, and of each open session of a conveyor.
    duties: RefCell<Vec<Rc<dyn Duty>>>,
    /// Whether this PE has done anything since it last paused.
    stirred: Cell<bool>,
    /// The doorbell at the last pause. All that it counts has been polled for since.
    seen: Cell<u32>,
    /// A misuse found by a `Drop`, which must not hide the error that caused it by ending the job.
    fault: OnceCell<String>,
    /// Lets other threads have the PE between the turns of a wait, where threads share it.
    pub(in crate::rma) give_way: Cell<Option<fn()>>,
}

impl DefaultContext {
    pub(in crate::rma) fn new(fabric: Box<dyn Fabric>, settings: &Settings) -> Result<Self> {
        let job = fabric.job();
        let commons = Commons::new(job, fabric.gateway(), settings)?;
        let counts = Arc::<ContextCounts>::default();
        Ok(Self {
            job,
            monitor: commons.monitor.register(Object::Context(counts.clone())),
            clock: Clock::new(),
            heaps: Window::of(&commons, &Members::world(&job)),
            commons,
            fabric,
            buffer_bytes: Cell::new(0),
            queues: Cell::new(0),
            stream: RefCell::new(Stream::new(job.rank, counts.clone())),
            counts,
            duties: RefCell::default(),
            stirred: Cell::new(true),
            seen: Cell::new(0),
            fault: OnceCell::new(),
            give_way: Cell::new(None),
        })
    }

    /// Hands an operation of the library's own to the fabric.
    ///
    /// # Safety
    ///
    /// As for [`Via::perform`].
    pub(in crate::rma) unsafe fn post(&self, operation: &Operation) {
        // SAFETY: the caller's terms.
        unsafe { self.post_for(operation, Tally::default()) }
    }

    /// The same, for one that stands for some of the program's.
    ///
    /// # Safety
    ///
    /// As for [`Via::perform`].
    pub(in crate::rma) unsafe fn post_for(&self, operation: &Operation, tally: Tally) {
        // SAFETY: the caller's terms.
        unsafe {
            match self.maps(operation.pe) {
                true => self.apply(operation),
                false => self.stream.borrow_mut().post(self, operation, tally),
            }
        }
    }

    /// # Safety
    ///
    /// As for [`Fabric::apply`].
    pub(in crate::rma) unsafe fn apply(&self, operation: &Operation) {
        // SAFETY: the caller's terms.
        unsafe { self.fabric.apply(operation) };
        // A load is no headway: it may be a poll.
        if !matches!(operation.action, Action::Read { .. }) {
            self.stir();
        }
    }

    /// Whether loads and stores reach a PE of the job.
    pub(in crate::rma) fn maps(&self, pe: usize) -> bool {
        self.fabric.map(pe, Region::Heap).is_some()
    }

    /// Waits until all that was posted here has taken effect.
    pub(in crate::rma) fn quiet(&self) {
        Via::Default(self).quiet();
    }

    /// Blocks until `ready` gives a value. `reason` and `peers` are those of a [`Wait`].
    pub(in crate::rma) fn wait<T>(
        &self,
        reason: &str,
        peers: &dyn Fn() -> Vec<usize>,
        mut ready: impl FnMut() -> Option<T>,
    ) -> T {
        self.report_fault();
        Via::Default(self).send_batches();
        self.stir();
        loop {
            if let Some(value) = ready() {
                self.stir();
                return value;
            }
            self.step(Wait { hold: Hold::Blocked, reason, peers });
        }
    }

    /// One turn of a waiting loop: pauses if the last turn got nowhere, then moves what can move.
    pub fn progress(&self, wait: Wait) {
        Via::Default(self).offer_batches();
        self.step(wait);
    }

    /// The same, for a wait that has dealt with the batches of the other contexts.
    pub(super) fn step(&self, wait: Wait) {
        self.give_way.get().inspect(|give_way| give_way());
        self.report_fault();
        if self.stream.borrow().is_batching {
            self.stream.borrow_mut().advance(self);
        }
        self.turn(wait, &self.duties.borrow());
    }

    #[inline]
    fn turn(&self, wait: Wait, duties: &[Rc<dyn Duty>]) {
        let doorbell = self.doorbell();
        let is_stirred = (self.seen.replace(doorbell) != doorbell) | self.stirred.take();
        let held = (!is_stirred).then_some(wait.hold);
        let idle = |hold| self.fabric.idle(Wait { hold, ..wait }, doorbell);
        let pause = || match held {
            Some(Hold::Blocked) if self.commons.has_company() => idle(Hold::Accompanied),
            Some(Hold::Polling) if self.commons.has_company() => idle(Hold::Free),
            Some(hold) => idle(hold),
            None => self.fabric.stir(),
        };
        let has_work = !(self.job.all_mapped && duties.is_empty());
        self.clock.turn(self.commons.monitor.counts(), held, pause, has_work, || {
            self.poll();
            duties.iter().for_each(|duty| duty.perform());
            self.stirred.get()
        });
    }

    pub(in crate::rma) fn perform_duties(&self) {
        self.duties.borrow().iter().for_each(|duty| duty.perform());
    }

    pub(in crate::rma) fn poll(&self) {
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

    pub(in crate::rma) fn awaited(&self) -> Vec<usize> {
        self.stream.borrow().awaited()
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
    pub(in crate::rma) fn drop_duties(&self) -> bool {
        !self.duties.take().is_empty()
    }

    /// Records a misuse, to end the job when this PE next waits.
    pub fn record_fault(&self, fault: impl Into<String>) {
        self.fault.get_or_init(|| fault.into());
    }

    pub(in crate::rma) fn report_fault(&self) {
        if let Some(fault) = self.fault.get() {
            self.abort(Error::new(ErrorKind::Misuse, fault));
        }
    }

    /// Ends the job for a broken contract, naming the user's line.
    #[cold]
    #[track_caller]
    pub fn misuse(&self, what: fmt::Arguments<'_>) -> ! {
        self.commons.misuse(what)
    }

    pub fn abort(&self, error: Error) -> ! {
        self.fabric.abort(error)
    }
}

impl Driver for DefaultContext {
    unsafe fn try_post(
        &self,
        operation: &Operation,
        done: &Completions,
    ) -> std::result::Result<(), TryAgain> {
        // SAFETY: the caller's terms.
        unsafe { self.fabric.post(operation, done) }
    }

    fn await_network(&self, reason: &str, peers: &dyn Fn() -> Vec<usize>) {
        self.turn(Wait { hold: Hold::Blocked, reason, peers }, &[]);
    }

    fn stir(&self) {
        self.stirred.set(true);
    }
}
