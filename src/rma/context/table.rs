//! The table of a PE's contexts, through which a thread reaches contexts other than the one that it
//! has called: to send their batches, or to quiet them all.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::ThreadId;

use slab::Slab;

use super::pool::Pool;
use super::poster::Poster;
use super::stream::Stream;
use crate::Settings;
use crate::fabric::BiasedLock;
use crate::rma::progress::{PeState, Waiter};

/// The thread that may use a context.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::rma) enum Owner {
    /// The thread that drives the progress engine. In a C program, which thread that is may change.
    PeThread,
    /// One other thread.
    Thread(ThreadId),
    /// The context can pass between threads.
    AnyThread,
}

/// The part of a context that every thread of the PE can reach.
pub(super) struct TableEntry {
    pub stream: BiasedLock<Stream>,
    pub resource: usize,
    pub owner: Owner,
    /// [`Stream::has_unsent`] when the stream was last unlocked. Reading this copy does not
    /// interrupt the stream's owner, as locking the stream would.
    pub has_unsent: AtomicBool,
}

impl TableEntry {
    /// Runs `body` on this entry's stream, which the calling thread has locked.
    #[inline]
    pub fn run<R>(
        &self,
        stream: &mut Stream,
        waiter: &mut Waiter,
        body: impl FnOnce(&mut Stream, &mut Poster) -> R,
    ) -> R {
        // Only the PE's own thread drives the simulator. A context that may move to another thread
        // must therefore never be left with an operation in flight.
        let is_synchronous = waiter.pe_state.job.is_simulated && self.owner == Owner::AnyThread;
        // If the job fails in `body`, unwinding frees the buffers that results would go to.
        let mut stream = scopeguard::guard(stream, Stream::abandon);
        let result =
            body(&mut stream, &mut Poster { waiter, resource: self.resource, is_synchronous });
        self.has_unsent.store(scopeguard::ScopeGuard::into_inner(stream).has_unsent(), Relaxed);
        result
    }
}

pub(in crate::rma) struct ContextTable {
    pub pe_state: Arc<PeState>,
    pool: Mutex<Pool>,
    /// Every context that is not closed, including any that the program has leaked.
    entries: Mutex<Slab<Arc<TableEntry>>>,
    /// The number of contexts that are batching. It stays 0 in a job within one node.
    pub(super) batching: AtomicUsize,
}

impl ContextTable {
    pub fn new(pe_state: Arc<PeState>, settings: &Settings) -> Self {
        let pool = Mutex::new(Pool::new(pe_state.clone(), settings));
        Self { pe_state, pool, entries: Mutex::default(), batching: 0.into() }
    }

    pub fn pool(&self) -> MutexGuard<'_, Pool> {
        self.pool.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn entries(&self) -> MutexGuard<'_, Slab<Arc<TableEntry>>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
