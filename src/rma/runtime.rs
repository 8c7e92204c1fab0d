//! The state of a PE that only the PE's own thread uses. Teams, conveyors and queues all share it.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use super::context::{ContextState, ContextTable, EngineRef, Members, Owner, RawContext};
use super::progress::{PeState, Progress};
use crate::fabric::{Fabric, Job, Wait};
use crate::{Error, Result, Settings};

/// Symmetric state that outlives a query, and that a failed query may leave half changed.
pub(super) trait Recoverable {
    /// Resets this PE's part. Every PE has left the query, and nothing is in flight.
    fn reset(&self);

    /// Called once every PE has reset its part.
    fn resume(&self) {}
}

pub(crate) struct Runtime {
    pub job: Job,
    pub pe_state: Arc<PeState>,
    pub progress: Progress,
    pub(super) default_context: ContextState,
    /// The least memory that this PE's conveyors take once each link has been used.
    pub buffer_bytes: Cell<usize>,
    /// The number of this PE's live queues.
    pub queues: Cell<usize>,
    /// Whether a queue's handlers, or the closures of a conveyor or a reduction, are running. Those run at
    /// different times on different PEs, so they may make no collective call.
    pub is_in_handler: Cell<bool>,
    /// Whether messages name the lines of collective calls. A C program's lines are not known.
    pub has_call_sites: Cell<bool>,
    recoverables: RefCell<Vec<Weak<dyn Recoverable>>>,
}

impl Runtime {
    pub(super) fn new(fabric: Arc<dyn Fabric>, settings: &Settings) -> Result<Self> {
        let pe_state = Arc::new(PeState::new(fabric, settings)?);
        let (job, table) = (pe_state.job, Arc::new(ContextTable::new(pe_state.clone(), settings)));
        #[allow(unsafe_code)]
        // SAFETY: a `Runtime` is not `Sync`, and neither is a `RawContext` that is made from it.
        let default_context = unsafe {
            ContextState::open(&table, Members::world(&job), Some(0), Owner::PeThread, true)
        };
        Ok(Self {
            job,
            progress: Progress::new(pe_state.clone()),
            pe_state,
            default_context,
            buffer_bytes: Cell::new(0),
            queues: Cell::new(0),
            is_in_handler: Cell::new(false),
            has_call_sites: Cell::new(true),
            recoverables: RefCell::default(),
        })
    }

    /// Has `state` reset after each failed query, for as long as `state` lives.
    pub(super) fn add_recoverable(&self, state: &Rc<impl Recoverable + 'static>) {
        let mut all = self.recoverables.borrow_mut();
        all.retain(|other| other.strong_count() > 0);
        all.push(Rc::downgrade(state) as _);
    }

    pub(super) fn recoverables(&self) -> Vec<Rc<dyn Recoverable>> {
        self.recoverables.borrow().iter().filter_map(Weak::upgrade).collect()
    }

    /// Marks the PE as running handlers, until the result is dropped.
    #[inline]
    pub fn enter_handlers(&self) -> impl Sized {
        scopeguard::guard(self.is_in_handler.replace(true), |outer| self.is_in_handler.set(outer))
    }

    /// The default context.
    #[inline(always)]
    pub fn context(&self) -> RawContext<'_> {
        RawContext { state: &self.default_context, engine: EngineRef::Direct(&self.progress) }
    }

    /// The table of all the PE's contexts.
    pub(super) fn contexts(&self) -> &Arc<ContextTable> {
        &self.default_context.table
    }

    /// One iteration of a polling loop: sends batches, and takes a step of the progress engine.
    pub fn poll(&self, wait: Wait) {
        self.context().poll(wait);
    }

    /// Ends the query, or else the job, for a broken contract, naming the user's line.
    #[cold]
    #[track_caller]
    pub fn misuse(&self, what: fmt::Arguments<'_>) -> ! {
        self.pe_state.misuse(what)
    }

    /// Ends the job.
    pub fn abort(&self, error: Error) -> ! {
        self.pe_state.fabric.abort(error)
    }
}
