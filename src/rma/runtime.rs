//! The state of a PE that only the PE's own thread uses. Teams, conveyors and queues all share it.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

use super::context::{ContextState, ContextTable, EngineRef, Members, Owner, RawContext};
use super::progress::{PeState, Progress};
use crate::fabric::{Fabric, Job, Wait};
use crate::{Error, Result, Settings};

pub(crate) struct Runtime {
    pub job: Job,
    pub pe_state: Arc<PeState>,
    pub progress: Progress,
    pub(super) default_context: ContextState,
    /// The least memory that this PE's conveyors take once each link has been used.
    pub buffer_bytes: Cell<usize>,
    /// The number of this PE's live queues.
    pub queues: Cell<usize>,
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
        let (progress, (buffer_bytes, queues)) =
            (Progress::new(pe_state.clone()), Default::default());
        Ok(Self { job, pe_state, progress, default_context, buffer_bytes, queues })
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

    /// Ends the job for a broken contract, naming the user's line.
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
