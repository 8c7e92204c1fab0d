//! The contexts that a program makes, and the types that hold them to their threads.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;

use bytemuck::Pod;

use super::lease::Lease;
use super::{Resource, Via};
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
    /// Any threads at once. Those that use it for another node take turns.
    Shared(()): true, true;
}

/// A stream of puts, gets and atomics that is ordered and completed apart from all others.
///
/// It knows PEs by their ranks in the team whose [`contexts`](Team::contexts) made it. Barriers do
/// not complete its operations; [`Context::quiet`] does, and so does dropping it. No method is
/// collective. A rank out of range, or an array of another job, ends the job.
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
    pub(super) lease: Lease<'a>,
    kind: PhantomData<K>,
}

impl<K: Threading> fmt::Debug for Context<'_, K> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Context")
            .field("rank", &self.rank())
            .field("size", &self.size())
            .finish_non_exhaustive()
    }
}

impl<'a, K: Threading> Context<'a, K> {
    pub(super) fn new(lease: Lease<'a>) -> Self {
        Self { lease, kind: PhantomData }
    }

    #[inline]
    pub(in crate::rma) fn via(&self) -> Via<'_> {
        Via::Made(&self.lease)
    }

    /// The operations of a symmetric array, on this context.
    #[inline]
    #[track_caller]
    pub fn access<'b, T: Pod>(&'b self, array: impl Into<View<'b, T>>) -> Access<'b, T> {
        Access::new(self.via(), array.into())
    }

    /// This PE's rank in the context's team.
    pub fn rank(&self) -> usize {
        self.lease.origin.members.rank
    }

    /// The number of PEs in the context's team.
    pub fn size(&self) -> usize {
        self.lease.origin.members.size
    }

    /// The context's team, on the PE's own thread; `None` on any other.
    pub fn team(&self) -> Option<&'a Team> {
        self.lease.origin.team()
    }

    /// What the context was given. `None` if it needs nothing, as the job is within one node.
    pub fn resource(&self) -> Option<Resource> {
        let pe_state = self.lease.origin.pe_state;
        (!pe_state.job.all_mapped).then(|| pe_state.pool().describe(self.lease.record.resource))
    }

    /// The context's performance variables.
    pub fn monitor(&self) -> &Monitor {
        &self.lease.monitor
    }

    /// As [`Pe::fence`](crate::Pe::fence).
    #[inline]
    pub fn fence(&self) {
        self.via().fence();
    }

    /// As [`Pe::quiet`](crate::Pe::quiet).
    #[inline]
    pub fn quiet(&self) {
        self.via().asked_quiet();
    }

    /// As [`Pe::quiet_pes`](crate::Pe::quiet_pes).
    #[track_caller]
    pub fn quiet_pes(&self, pes: &[usize]) {
        self.via().quiet_pes(pes);
    }

    /// As [`Pe::start_batch`](crate::Pe::start_batch).
    pub fn start_batch(&self) {
        self.via().set_batching(true);
    }

    /// As [`Pe::stop_batch`](crate::Pe::stop_batch).
    pub fn stop_batch(&self) {
        self.via().set_batching(false);
    }

    /// As [`Pe::scope`](crate::Pe::scope).
    pub fn scope<'env, R>(&'env self, body: impl FnOnce(&Scope<'env>) -> R) -> R {
        Scope::run(self.via(), body)
    }
}
