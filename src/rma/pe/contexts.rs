//! Makes contexts, on any thread.

use std::sync::Arc;

use super::context::PeThreadParts;
use super::{Context, Private, Serialized, Shared, Threading};
use crate::rma::context::{ContextTable, Members};
use crate::rma::progress::ThreadGuard;
use crate::rma::team::Team;

/// Makes [`Context`]s for a team. Any thread may use it, and none of its calls is collective.
///
/// Each context gets a [`Resource`](crate::rma::Resource) of its own, up to the setting
/// `context-resources`. Further contexts share the least used resources.
///
/// Drop this value when you have made your contexts. While it exists, another thread may still
/// communicate for the PE, so a deadlock is only reported as a stall and does not end the job.
///
/// ```
/// windrow::run_threads(4, |pe| {
///     let (array, [row, _]) = (pe.alloc::<usize>(1)?, pe.world().split_2d(2, Default::default())?);
///     let context = row.contexts().sharing_default().private();
///     context.access(&array).put(1 - row.rank(), 0, pe.rank());
///     context.quiet();
///     row.barrier()?;
///     assert_eq!(array.get(pe.rank(), 0), pe.rank() ^ 1);
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
pub struct Contexts<'a> {
    table: &'a Arc<ContextTable>,
    members: &'a Members,
    /// `None` if the contexts are detached from the PE's thread.
    pe_thread: Option<Arc<PeThreadParts<'a>>>,
    /// The resource that all the contexts share, if they only translate ranks.
    resource: Option<usize>,
    _thread_guard: ThreadGuard,
}

opaque_debug!(Contexts<'_>);

impl Team {
    /// Returns a factory for contexts that name PEs by their ranks in this team.
    pub fn contexts(&self) -> Contexts<'_> {
        Contexts {
            table: self.runtime.contexts(),
            members: &self.members,
            pe_thread: Some(Arc::new(PeThreadParts::of(self))),
            resource: None,
            _thread_guard: ThreadGuard::new(&self.runtime.pe_state),
        }
    }
}

impl<'a> Contexts<'a> {
    /// Makes later contexts share the default context's resource. Use this if you want a context only
    /// to name PEs by their ranks in a team. Each context still completes its own operations.
    #[must_use]
    pub fn sharing_default(self) -> Self {
        Self { resource: Some(0), ..self }
    }

    /// As [`Contexts::sharing_default`], with the resource of another context, of any team. A
    /// context of another job ends the job. On the PE's own thread in a [query](crate::Pe::query), that
    /// misuse ends only the query.
    #[must_use]
    #[track_caller]
    pub fn sharing<K: Threading>(self, other: &Context<'_, K>) -> Self {
        if !other.raw().is_of(&self.table.pe_state) {
            self.table.pe_state.misuse(format_args!("used a context of another job"));
        }
        Self { resource: Some(other.state.resource().index), ..self }
    }

    /// Makes contexts that never drive the progress engine, for a PE whose threads share the engine.
    pub(in crate::rma) fn detached(self) -> Self {
        Self { pe_thread: None, ..self }
    }

    /// A context that stays on this thread.
    pub fn private(&self) -> Context<'a, Private> {
        self.make()
    }

    /// A context that any thread may use, one at a time.
    pub fn serialized(&self) -> Context<'a, Serialized> {
        self.make()
    }

    /// A context that threads may use at once.
    pub fn shared(&self) -> Context<'a, Shared> {
        self.make()
    }

    fn make<K: Threading>(&self) -> Context<'a, K> {
        Context::open(self.table, self.members, self.resource, self.pe_thread.clone())
    }
}
