//! What a context consists of, and how it is opened and closed.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::mapping::PeerMapping;
use super::poster::Poster;
use super::stream::Stream;
use super::table::TableEntry;
use super::{ContextTable, Members, Owner, Resource};
use crate::fabric::BiasedLock;
use crate::rma::progress::{PeState, ThreadGuard, Waiter};
use crate::tools::{Calls, ContextCounts, Monitor, Object};

pub(in crate::rma) struct ContextState {
    pub pe_state: Arc<PeState>,
    pub table: Arc<ContextTable>,
    /// The team whose ranks the context's operations name.
    pub members: Members,
    pub monitor: Monitor,
    pub(super) mapping: PeerMapping,
    pub(super) entry: Arc<TableEntry>,
    /// The index of `entry` in the table.
    key: usize,
    counts: Arc<ContextCounts>,
    /// Whether only one thread uses the context at a time, so that the context needs no lock.
    is_serialized: bool,
    _thread_guard: Option<ThreadGuard>,
}

impl ContextState {
    /// Opens a context that shares `resource`; or with `None`, on a resource from the pool.
    ///
    /// # Safety
    ///
    /// If the context `is_serialized`, no two threads use the context at the same time.
    pub unsafe fn open(
        table: &Arc<ContextTable>,
        members: Members,
        resource: Option<usize>,
        owner: Owner,
        is_serialized: bool,
    ) -> Self {
        let (pe_state, counts) = (table.pe_state.clone(), Arc::<ContextCounts>::default());
        let resource = table.pool().acquire(resource);
        let stream = BiasedLock::new(Stream::new(pe_state.job.rank, counts.clone()));
        stream.set_exclusive(is_serialized && !pe_state.job.all_mapped);
        let entry = Arc::new(TableEntry { stream, resource, owner, has_unsent: false.into() });
        let key = table.entries().insert(entry.clone());
        Self {
            monitor: pe_state.monitor.register(Object::Context(counts.clone())),
            mapping: PeerMapping::new(&pe_state, &members),
            _thread_guard: (owner != Owner::PeThread).then(|| ThreadGuard::new(&pe_state)),
            table: table.clone(),
            pe_state,
            members,
            entry,
            key,
            counts,
            is_serialized,
        }
    }

    /// Gives the context's resource back to the pool. The context must be quiet.
    ///
    /// # Safety
    ///
    /// The context is not used again, because the resource may become exclusive to another context.
    pub unsafe fn close(&self) {
        self.table.entries().remove(self.key);
        self.table.pool().release(self.entry.resource);
    }

    pub fn resource(&self) -> Resource {
        let index = self.entry.resource;
        Resource { index, contexts: self.table.pool().users[index] }
    }

    /// The counters that the calling thread adds its calls to.
    #[inline]
    pub(super) fn calls(&self) -> &Calls {
        if self.is_serialized {
            &self.counts.calls
        } else {
            self.counts.calls_by_thread.get_or_default()
        }
    }

    /// Locks the context's stream for `body`.
    #[inline]
    pub(super) fn with_stream<R>(
        &self,
        waiter: &mut Waiter,
        body: impl FnOnce(&mut Stream, &mut Poster) -> R,
    ) -> R {
        // SAFETY: the lock is biased only if the context is serialized, and then `open` requires
        // one thread at a time. No `body` runs a hook or user code, so none locks the stream again.
        let mut stream = unsafe { self.entry.stream.lock_as_owner() };
        self.entry.run(&mut stream, waiter, body)
    }
}
