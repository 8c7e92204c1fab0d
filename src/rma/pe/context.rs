//! The contexts that a program makes, and the marker types that say which threads may use them.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;
use send_wrapper::SendWrapper;

use crate::rma::context::{
    ContextState, ContextTable, EngineRef, Members, Owner, RawContext, Resource,
};
use crate::rma::progress::Progress;
use crate::rma::{Access, Scope, Team, View};
use crate::tools::Monitor;

mod sealed {
    pub trait Rules {
        #[doc(hidden)]
        const IS_SEND: bool;
        #[doc(hidden)]
        const IS_SYNC: bool;
    }
}

/// Which threads may use a [`Context`]: [`Private`], [`Serialized`] or [`Shared`].
pub trait Threading: sealed::Rules {}

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident($marker:ty): $is_send:literal, $is_sync:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $kind(PhantomData<$marker>);
        impl Threading for $kind {}
        impl sealed::Rules for $kind {
            const IS_SEND: bool = $is_send;
            const IS_SYNC: bool = $is_sync;
        }
    )*};
}

kinds! {
    /// Only the thread that made the context: it is neither `Send` nor `Sync`.
    ///
    /// ```compile_fail,E0277
    /// windrow::run(|pe| {
    ///     let context = pe.world().contexts().private();
    ///     std::thread::scope(|threads| _ = threads.spawn(move || context.quiet()));
    ///     Ok(())
    /// });
    /// ```
    Private(*const ()): false, false;
    /// One thread at a time: the context is `Send`, but not `Sync`.
    ///
    /// ```compile_fail,E0277
    /// windrow::run(|pe| {
    ///     let context = pe.world().contexts().serialized();
    ///     std::thread::scope(|threads| _ = threads.spawn(|| context.quiet()));
    ///     Ok(())
    /// });
    /// ```
    Serialized(Cell<()>): true, false;
    /// Any threads at once. Operations on another node take a lock.
    Shared(()): true, true;
}

/// An independent stream of puts, gets and atomics: a fence or a quiet on one context does not affect
/// another. Give each communicating thread its own.
///
/// A context names PEs by their ranks in the team whose [`contexts`](Team::contexts) made it. To
/// complete its operations, call [`Context::quiet`] or drop the context; a barrier does not complete
/// them. No method is collective. A rank out of range, or an array of another job, ends the job. On
/// the PE's own thread in a [query](crate::Pe::query), such a misuse ends only the query.
///
/// ```
/// windrow::run_threads(2, |pe| {
///     let counts = pe.alloc::<u64>(1)?;
///     let (contexts, view) = (pe.world().contexts(), counts.view());
///     std::thread::scope(|threads| {
///         for _ in 0..3 {
///             threads.spawn(|| {
///                 let context = contexts.private();
///                 context.access(view).add(0, 0, 5);
///             });
///         }
///     });
///     pe.world().barrier()?;
///     assert_eq!(counts.get(0, 0), 30);
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
pub struct Context<'a, K: Threading = Private> {
    pub(super) state: ContextState,
    /// `None` if the context is detached from the PE's thread.
    pe_thread: Option<Arc<PeThreadParts<'a>>>,
    kind: PhantomData<K>,
}

/// The parts of a PE that a context can use only while it is on the PE's own thread.
pub(super) struct PeThreadParts<'a> {
    team: SendWrapper<&'a Team>,
    engine: SendWrapper<&'a Progress>,
}

impl<'a> PeThreadParts<'a> {
    pub fn of(team: &'a Team) -> Self {
        Self { team: SendWrapper::new(team), engine: SendWrapper::new(&team.runtime.progress) }
    }
}

impl<K: Threading> Drop for Context<'_, K> {
    /// After a failure of the job the operations may never complete, and so the context keeps its resource.
    fn drop(&mut self) {
        self.raw().pe_state().wait_in_drop(|| {
            self.raw().set_batching(false);
            self.raw().complete_all();
            // SAFETY: the context is being dropped, so nothing uses it again.
            unsafe { self.state.close() };
        });
    }
}

opaque_debug!([K: Threading] Context<'_, K>, |this| rank: this.rank(), size: this.size());

impl<'a, K: Threading> Context<'a, K> {
    /// Opens a context that shares `resource`; or with `None`, on a resource from the pool.
    pub(super) fn open(
        table: &Arc<ContextTable>,
        members: &Members,
        resource: Option<usize>,
        pe_thread: Option<Arc<PeThreadParts<'a>>>,
    ) -> Self {
        let owner = match &pe_thread {
            _ if K::IS_SEND => Owner::AnyThread,
            Some(parts) if parts.engine.valid() => Owner::PeThread,
            _ => Owner::Thread(std::thread::current().id()),
        };
        // SAFETY: `K` makes the context `Sync` only if `IS_SYNC` is set, and a `RawContext` that is
        // made from the context is neither `Send` nor `Sync`.
        let state =
            unsafe { ContextState::open(table, members.clone(), resource, owner, !K::IS_SYNC) };
        Self { state, pe_thread, kind: PhantomData }
    }

    #[inline]
    pub(in crate::rma) fn raw(&self) -> RawContext<'_> {
        let engine = self.pe_thread.as_ref().map(|parts| EngineRef::IfOnPeThread(&parts.engine));
        RawContext { state: &self.state, engine: engine.unwrap_or(EngineRef::Detached) }
    }

    /// The operations of a symmetric array, on this context.
    #[inline]
    #[track_caller]
    pub fn access<'b, T: Pod>(&'b self, array: impl Into<View<'b, T>>) -> Access<'b, T> {
        Access::new(&self.raw().heap_start(), array.into())
    }

    /// This PE's rank in the context's team.
    pub fn rank(&self) -> usize {
        self.state.members.rank
    }

    /// The number of PEs in the context's team.
    pub fn size(&self) -> usize {
        self.state.members.size
    }

    /// The context's team, on the PE's own thread; `None` on any other.
    pub fn team(&self) -> Option<&'a Team> {
        self.pe_thread.as_ref().filter(|parts| parts.team.valid()).map(|parts| *parts.team)
    }

    /// The context's network resource, or `None` if the job is within one node and needs none.
    pub fn resource(&self) -> Option<Resource> {
        (!self.state.pe_state.job.all_mapped).then(|| self.state.resource())
    }

    /// The context's performance variables.
    pub fn monitor(&self) -> &Monitor {
        &self.state.monitor
    }

    /// As [`Pe::fence`](crate::Pe::fence).
    #[inline]
    pub fn fence(&self) {
        self.raw().fence();
    }

    /// As [`Pe::quiet`](crate::Pe::quiet).
    #[inline]
    pub fn quiet(&self) {
        self.raw().quiet();
    }

    /// As [`Pe::quiet_pes`](crate::Pe::quiet_pes).
    #[track_caller]
    pub fn quiet_pes(&self, pes: &[usize]) {
        self.raw().quiet_pes(pes);
    }

    /// As [`Pe::start_batch`](crate::Pe::start_batch).
    pub fn start_batch(&self) {
        self.raw().set_batching(true);
    }

    /// As [`Pe::stop_batch`](crate::Pe::stop_batch).
    pub fn stop_batch(&self) {
        self.raw().set_batching(false);
    }

    /// As [`Pe::scope`](crate::Pe::scope).
    pub fn scope<'env, R>(&'env self, body: impl FnOnce(&Scope<'env>) -> R) -> R {
        Scope::run(self.raw(), body)
    }
}
