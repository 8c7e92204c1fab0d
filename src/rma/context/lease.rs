//! A context other than the default, without the type that says which threads may use it.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use send_wrapper::SendWrapper;

use super::held::User;
use super::pe_state::{Company, PeState};
use super::stream::{Driver, Stream};
use super::{Runtime, Via, Window};
use crate::fabric::{BiasedLock, Completions, Operation, ThreadIdler, TryAgain, Wait, WaitKind};
use crate::rma::{Members, Team};
use crate::tools::{Calls, ContextCounts, Monitor, Object};

/// The part that other threads can reach, to quiet it or to send its batches.
pub(super) struct Record {
    /// Only the thread that has this uses the resource for the context.
    pub stream: BiasedLock<Stream>,
    pub resource: usize,
    pub user: User,
    /// What the stream said when it was last left. Reading this does not interrupt its user.
    pub holds_back: AtomicBool,
}

/// Where contexts come from.
#[derive(Clone)]
pub(super) struct Origin<'a> {
    pub pe_state: &'a PeState,
    pub members: &'a Members,
    /// Only the PE's own thread gets at it. `None` if the PE has no thread of its own.
    pub team: Option<Arc<SendWrapper<&'a Team>>>,
}

impl<'a> Origin<'a> {
    pub fn of(team: &'a Team) -> Self {
        let (pe_state, members) = (&team.runtime.pe_state, &team.members);
        Self { pe_state, members, team: Some(Arc::new(SendWrapper::new(team))) }
    }

    pub fn team(&self) -> Option<&'a Team> {
        self.team.as_ref().filter(|team| team.valid()).map(|team| ***team)
    }

    /// The PE's default context, if this is its thread.
    pub fn home(&self) -> Option<&'a Runtime> {
        self.team().map(|team| &*team.runtime)
    }
}

pub(in crate::rma) struct Lease<'a> {
    pub(super) origin: Origin<'a>,
    /// By rank in the team.
    pub(super) window: Window,
    pub(super) record: Arc<Record>,
    counts: Arc<ContextCounts>,
    pub(super) monitor: Monitor,
    is_exclusive: bool,
    /// Among the PE's records.
    key: usize,
    _company: Option<Company<'a>>,
}

impl<'a> Lease<'a> {
    /// # Safety
    ///
    /// The pool has given it the resource. If it `is_exclusive`, one thread uses it at a time.
    pub(super) unsafe fn new(
        origin: Origin<'a>,
        resource: usize,
        is_sendable: bool,
        is_exclusive: bool,
    ) -> Self {
        let pe_state = origin.pe_state;
        let counts = Arc::<ContextCounts>::default();
        let stream = BiasedLock::new(Stream::new(pe_state.job.rank, counts.clone()));
        stream.set_exclusive(is_exclusive && !pe_state.job.all_mapped);
        let user = match origin.home() {
            _ if is_sendable => User::Any,
            Some(_) => User::Home,
            None => User::Other(std::thread::current().id()),
        };
        let record = Arc::new(Record { stream, resource, user, holds_back: false.into() });
        Self {
            window: Window::of(pe_state, origin.members),
            key: pe_state.records().insert(record.clone()),
            _company: (user != User::Home).then(|| pe_state.company()),
            monitor: pe_state.monitor.register(Object::Context(counts.clone())),
            counts,
            is_exclusive,
            record,
            origin,
        }
    }

    /// Where this thread counts its calls.
    #[inline]
    pub(super) fn calls(&self) -> &Calls {
        if self.is_exclusive {
            &self.counts.calls
        } else {
            self.counts.calls_by_thread.get_or_default()
        }
    }

    #[inline]
    pub(super) fn with<R>(&self, body: impl FnOnce(&mut Stream, &Porter) -> R) -> R {
        // SAFETY: the terms of `new`; and nothing that is given the stream enters it again.
        let mut stream = unsafe { self.record.stream.lock_as_owner() };
        let result = body(&mut stream, &Porter::new(Via::Made(self), &self.record));
        self.record.holds_back.store(stream.holds_back(), Relaxed);
        result
    }

    /// One turn of a wait for something that peers do.
    pub(super) fn progress(&self, wait: Wait, idler: &mut ThreadIdler) {
        let pe_state = self.origin.pe_state;
        let has_moved = !pe_state.job.all_mapped
            && self.with(|stream, porter| {
                stream.advance(porter);
                porter.poll()
            });
        match self.origin.home() {
            Some(home) => {
                has_moved.then(|| home.note_progress());
                home.step(wait);
            }
            None => pe_state.pause_thread(wait, has_moved, idler),
        }
    }
}

impl Drop for Lease<'_> {
    /// After a failure the operations may never complete, and so the context keeps its resource.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            Via::Made(self).set_batching(false);
            Via::Made(self).quiet();
            self.origin.pe_state.records().remove(self.key);
            self.origin.pe_state.pool().leave(self.record.resource);
        }
    }
}

impl PeState {
    fn pause_thread(&self, wait: Wait, has_moved: bool, idler: &mut ThreadIdler) {
        if has_moved {
            return idler.note_progress();
        }
        self.gateway.serve();
        idler.idle(wait, self.job.rank, self.stall_report);
    }
}

impl Team {
    /// Waits for the operations of every context of this PE.
    pub(in crate::rma) fn quiet_all_contexts(&self) {
        let records = Vec::from_iter(self.runtime.pe_state.records().iter().map(|it| it.1.clone()));
        for record in records {
            record.stream.lock().quiet(&Porter::new(Via::Default(&self.runtime), &record));
        }
        self.runtime.quiet();
    }
}

/// The driver of a context whose stream this thread has.
pub(super) struct Porter<'a> {
    /// The context that the thread has called, which may be another.
    caller: Via<'a>,
    record: &'a Record,
    /// For a thread other than the PE's own, once it has had to wait.
    idler: RefCell<Option<ThreadIdler>>,
}

impl<'a> Porter<'a> {
    #[inline]
    pub fn new(caller: Via<'a>, record: &'a Record) -> Self {
        Self { caller, record, idler: RefCell::new(None) }
    }

    pub fn poll(&self) -> bool {
        // SAFETY: if the resource has a sole user, that is this context.
        unsafe { self.caller.pe_state().gateway.poll_resource(self.record.resource) }
    }
}

impl Driver for Porter<'_> {
    unsafe fn try_post(&self, operation: &Operation, done: &Completions) -> Result<(), TryAgain> {
        let pe_state = self.caller.pe_state();
        // SAFETY: the caller's terms; if the resource has a sole user, that is this context.
        unsafe {
            match pe_state.job.is_simulated.then(|| self.caller.home()).flatten() {
                Some(home) => home.try_post(operation, done),
                None => pe_state.gateway.post(self.record.resource, operation, done),
            }
        }
    }

    fn await_network(&self, reason: &str, peers: &dyn Fn() -> Vec<usize>) {
        let (wait, has_moved) = (Wait { kind: WaitKind::Blocked, reason, peers }, self.poll());
        match self.caller.home() {
            Some(home) if has_moved => home.note_progress(),
            Some(home) => home.await_network(reason, peers),
            None => {
                let mut idler = self.idler.borrow_mut();
                self.caller.pe_state().pause_thread(wait, has_moved, idler.get_or_insert_default());
            }
        }
    }

    fn note_progress(&self) {
        self.caller.home().inspect(|home| home.note_progress());
    }

    /// No other thread can drive the simulator, so a context must reach one with nothing under way.
    fn is_synchronous(&self) -> bool {
        self.caller.pe_state().job.is_simulated && self.record.user == User::Any
    }
}
