//! The default context: it posts a PE's operations, counts them, and keeps things moving in a wait.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use super::clock::Clock;
use super::stream::{Driver, Stream};
use super::{PeState, Via, Window};
use crate::fabric::{
    Action, Completions, Fabric, Job, OpCounts, Operation, Region, TryAgain, Wait, WaitKind,
};
use crate::rma::{Members, Progress, ProgressHook};
use crate::tools::{ContextCounts, Monitor, Object};
use crate::{Error, ErrorKind, Result, Settings};

pub(crate) struct Runtime {
    pub progress: Rc<Progress>,
    pub job: Job,
    pub pe_state: PeState,
    pub(in crate::rma) heaps: Window,
    /// The least memory that this PE's conveyors take once each link has been used.
    pub buffer_bytes: Cell<usize>,
    /// Its queues, whose handlers run only in their own calls.
    pub queues: Cell<usize>,
    pub(in crate::rma) counts: Arc<ContextCounts>,
    pub(in crate::rma) monitor: Monitor,
    clock: Clock,
    pub(super) stream: RefCell<Stream>,
    /// The doorbell at the last pause. All that it counts has been polled for since.
    seen: Cell<u32>,
    /// Lets other threads have the PE between the turns of a wait, where threads share it.
    pub(in crate::rma) give_way: Cell<Option<fn()>>,
}

impl Runtime {
    pub(in crate::rma) fn new(fabric: Arc<dyn Fabric>, settings: &Settings) -> Result<Self> {
        let job = fabric.job();
        let pe_state = PeState::new(job, fabric.clone(), settings)?;
        let counts = Arc::<ContextCounts>::default();
        Ok(Self {
            job,
            monitor: pe_state.monitor.register(Object::Context(counts.clone())),
            clock: Clock::new(),
            heaps: Window::of(&pe_state, &Members::world(&job)),
            pe_state,
            progress: Rc::new(Progress::new(fabric)),
            buffer_bytes: Cell::new(0),
            queues: Cell::new(0),
            stream: RefCell::new(Stream::new(job.rank, counts.clone())),
            counts,
            seen: Cell::new(0),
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
        unsafe { self.post_for(operation, OpCounts::default()) }
    }

    /// The same, for one that stands for some of the program's.
    ///
    /// # Safety
    ///
    /// As for [`Via::perform`].
    pub(in crate::rma) unsafe fn post_for(&self, operation: &Operation, tally: OpCounts) {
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
        unsafe { self.progress.fabric.apply(operation) };
        // A load is no headway: it may be a poll.
        if !matches!(operation.action, Action::Read { .. }) {
            self.progress.note_progress();
        }
    }

    /// Whether loads and stores reach a PE of the job.
    pub(in crate::rma) fn maps(&self, pe: usize) -> bool {
        self.progress.fabric.map(pe, Region::Heap).is_some()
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
        self.progress.note_progress();
        loop {
            if let Some(value) = ready() {
                self.progress.note_progress();
                return value;
            }
            self.step(Wait { kind: WaitKind::Blocked, reason, peers });
        }
    }

    /// One turn of a waiting loop: pauses if the last turn got nowhere, then moves what can move.
    pub fn poll(&self, wait: Wait) {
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
        self.turn(wait, &self.progress.duties.borrow());
    }

    #[inline]
    fn turn(&self, wait: Wait, duties: &[Rc<dyn ProgressHook>]) {
        let doorbell = self.progress.doorbell();
        let is_stirred = (self.seen.replace(doorbell) != doorbell) | self.progress.stirred.take();
        let held = (!is_stirred).then_some(wait.kind);
        let idle = |kind| {
            self.progress.fabric.idle(
                &mut self.progress.idler.borrow_mut(),
                Wait { kind, ..wait },
                doorbell,
            )
        };
        let pause = || match held {
            Some(WaitKind::Blocked) if self.pe_state.has_company() => {
                idle(WaitKind::BlockedWithThreads)
            }
            Some(WaitKind::Polling) if self.pe_state.has_company() => idle(WaitKind::Free),
            Some(kind) => idle(kind),
            None => self.progress.fabric.note_progress(&mut self.progress.idler.borrow_mut()),
        };
        let has_work = !(self.job.all_mapped && duties.is_empty());
        self.clock.turn(self.pe_state.monitor.counts(), held, pause, has_work, || {
            self.progress.poll_fabric();
            duties.iter().for_each(|duty| duty.make_progress());
            self.progress.stirred.get()
        });
    }

    pub(in crate::rma) fn perform_duties(&self) {
        self.progress.duties.borrow().iter().for_each(|duty| duty.make_progress());
    }

    pub(in crate::rma) fn awaited(&self) -> Vec<usize> {
        self.stream.borrow().awaited()
    }

    /// Drops all duties, which hold this context, and says whether there were any.
    pub(in crate::rma) fn drop_duties(&self) -> bool {
        !self.progress.duties.take().is_empty()
    }

    pub(in crate::rma) fn report_fault(&self) {
        if let Some(fault) = self.progress.fault.get() {
            self.abort(Error::new(ErrorKind::Misuse, fault));
        }
    }

    /// Ends the job for a broken contract, naming the user's line.
    #[cold]
    #[track_caller]
    pub fn misuse(&self, what: fmt::Arguments<'_>) -> ! {
        self.pe_state.misuse(what)
    }

    pub fn abort(&self, error: Error) -> ! {
        self.progress.fabric.abort(error)
    }
}

impl Driver for Runtime {
    unsafe fn try_post(
        &self,
        operation: &Operation,
        done: &Completions,
    ) -> std::result::Result<(), TryAgain> {
        // SAFETY: the caller's terms.
        unsafe { self.progress.fabric.post(0, operation, done) }
    }

    fn await_network(&self, reason: &str, peers: &dyn Fn() -> Vec<usize>) {
        self.turn(Wait { kind: WaitKind::Blocked, reason, peers }, &[]);
    }

    fn note_progress(&self) {
        self.progress.stirred.set(true);
    }
}
