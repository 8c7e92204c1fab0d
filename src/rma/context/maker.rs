//! Makes contexts, on any thread.
#![allow(unsafe_code)]

use std::fmt;

use super::lease::{Lease, Origin};
use super::pe_state::Company;
use super::{Context, Private, Serialized, Shared, Threading};
use crate::rma::Team;

/// Makes [`Context`]s for a team. Any thread may use it, and none of its calls is collective.
///
/// Each context gets a [`Resource`](super::Resource) of its own, up to the setting
/// `context-resources`. After that each gets one of those that are least used.
///
/// While this lives, another thread may yet act for the PE, so its waits are never taken for a
/// deadlock.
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
    origin: Origin<'a>,
    /// The resource that all its contexts share, if they are only to translate.
    resource: Option<usize>,
    _company: Company<'a>,
}

impl fmt::Debug for Contexts<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Contexts").finish_non_exhaustive()
    }
}

impl Team {
    /// The maker of contexts that know PEs by their ranks in this team.
    pub fn contexts(&self) -> Contexts<'_> {
        let origin = Origin::of(self);
        Contexts { _company: origin.pe_state.company(), origin, resource: None }
    }
}

impl<'a> Contexts<'a> {
    /// Has the contexts only translate ranks: they use the default context's resource, and take
    /// none. Each still completes its own operations.
    #[must_use]
    pub fn sharing_default(self) -> Self {
        Self { resource: Some(0), ..self }
    }

    /// As [`Contexts::sharing_default`], with the resource of another context, of any team. One of
    /// another job ends the job.
    #[must_use]
    #[track_caller]
    pub fn sharing<K: Threading>(self, other: &Context<'_, K>) -> Self {
        if !std::ptr::eq(other.lease.origin.pe_state, self.origin.pe_state) {
            self.origin.pe_state.misuse(format_args!("used a context of another job"));
        }
        Self { resource: Some(other.lease.record.resource), ..self }
    }

    /// Keeps the contexts from ever using the rest of the PE, which some other thread may have.
    pub(in crate::rma) fn detached(self) -> Self {
        Self { origin: Origin { team: None, ..self.origin }, ..self }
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
        let resource = match self.resource {
            Some(resource) => self.origin.pe_state.pool().join(resource),
            None => self.origin.pe_state.pool().take(),
        };
        // SAFETY: the resource is the pool's, and `K` makes the context `Sync` only if it says so.
        Context::new(unsafe { Lease::new(self.origin.clone(), resource, K::IS_SEND, !K::IS_SYNC) })
    }
}
