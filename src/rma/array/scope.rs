//! Non-blocking operations, whose buffers stay borrowed until they are complete.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};

use bytemuck::Pod;

use super::access::{read, write};
use super::{Access, Scalar, Signal, Update, View, Word};
use crate::fabric::{Action, Atomic, panic_error};
use crate::rma::context::Via;

/// Starts operations that are complete when [`Pe::scope`](crate::Pe::scope) returns.
///
/// None is collective. A PE or an index out of range ends the job, and so does a panic in the scope.
///
/// ```
/// use windrow::rma::Update;
///
/// windrow::run_threads(2, |pe| {
///     let (array, other, mut old) = (pe.alloc::<u64>(3)?, 1 - pe.rank(), 9);
///     pe.scope(|scope| {
///         scope.put_slice(&array, other, 0, &[4, 5]);
///         scope.fetch_update(&array, other, 2, Update::Add(6), &mut old);
///     });
///     assert_eq!((array.get(other, 1), array.get(other, 2), old), (5, 6, 0));
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
///
/// A buffer cannot be touched until the scope ends:
///
/// ```compile_fail,E0503
/// windrow::run(|pe| {
///     let (array, mut into) = (pe.alloc::<u64>(1)?, [0]);
///     pe.scope(|scope| {
///         scope.get_slice(&array, 0, 0, &mut into);
///         into[0] += 1;
///     });
///     Ok(())
/// });
/// ```
pub struct Scope<'env> {
    /// What every operation would otherwise look up.
    blank: Access<'env, ()>,
    /// Keeps `'env` from shrinking to a borrow that ends inside the scope.
    invariant: PhantomData<&'env mut &'env ()>,
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Scope").finish_non_exhaustive()
    }
}

impl<'env> Scope<'env> {
    #[inline]
    pub(in crate::rma) fn run<R>(via: Via<'env>, body: impl FnOnce(&Self) -> R) -> R {
        let scope = Self { blank: Access::blank(via), invariant: PhantomData };
        // Unwinding would free buffers that the fabric still uses; an abort makes it let go first.
        let run = || (body(&scope), via.asked_quiet()).0;
        panic::catch_unwind(AssertUnwindSafe(run))
            .unwrap_or_else(|payload| via.abort(panic_error(&*payload, "")))
    }

    #[inline]
    #[track_caller]
    fn access<T: Pod>(&self, array: impl Into<View<'env, T>>) -> Access<'env, T> {
        self.blank.to(array.into())
    }

    /// It makes an access of its own. To be lent one, it would have the fast path store that.
    ///
    /// # Safety
    ///
    /// As for [`Access::post`].
    #[cold]
    #[inline(never)]
    #[track_caller]
    unsafe fn post<T: Pod>(
        &self,
        view: View<'env, T>,
        pe: usize,
        index: usize,
        count: usize,
        action: Action,
    ) {
        // SAFETY: the caller's terms.
        unsafe { self.access(view).post(pe, index, count, action, false) }
    }

    /// Starts [`Access::put_slice`].
    #[inline]
    #[track_caller]
    pub fn put_slice<T: Pod>(
        &self,
        array: impl Into<View<'env, T>>,
        pe: usize,
        index: usize,
        from: &'env [T],
    ) {
        let view = array.into();
        if !self.access(view).put_near(pe, index, from) {
            // SAFETY: `from` is borrowed until the scope has quieted this context.
            unsafe { self.post(view, pe, index, from.len(), write(from)) }
        }
    }

    /// Starts [`Access::put_with_signal`].
    #[track_caller]
    pub fn put_with_signal<T: Pod>(
        &self,
        array: impl Into<View<'env, T>>,
        pe: usize,
        index: usize,
        from: &'env [T],
        signal: Signal<'_>,
    ) {
        // SAFETY: `from` is borrowed until the scope has quieted this context.
        unsafe { self.access(array).start_signalled_put(pe, index, from, signal, false) }
    }

    /// Starts [`Access::get_slice`].
    #[inline]
    #[track_caller]
    pub fn get_slice<T: Pod>(
        &self,
        array: impl Into<View<'env, T>>,
        pe: usize,
        index: usize,
        into: &'env mut [T],
    ) {
        let view = array.into();
        if !self.access(view).get_near(pe, index, into) {
            // SAFETY: `into` is borrowed until the scope has quieted this context.
            unsafe { self.post(view, pe, index, into.len(), read(into)) }
        }
    }

    /// Starts [`Access::fetch_update`], whose result goes to `old`.
    #[inline]
    #[track_caller]
    pub fn fetch_update<T: Word>(
        &self,
        array: impl Into<View<'env, T>>,
        pe: usize,
        index: usize,
        update: Update<T>,
        old: &'env mut T,
    ) {
        // SAFETY: `old` is borrowed until the scope has quieted this context.
        unsafe { self.access(array).start_fetch(pe, index, update.atomic(), old) }
    }

    /// Starts [`Access::swap`], whose result goes to `old`.
    #[inline]
    #[track_caller]
    pub fn swap<T: Scalar>(
        &self,
        array: impl Into<View<'env, T>>,
        pe: usize,
        index: usize,
        value: T,
        old: &'env mut T,
    ) {
        // SAFETY: `old` is borrowed until the scope has quieted this context.
        unsafe { self.access(array).start_fetch(pe, index, Atomic::Swap(value.widen()), old) }
    }

    /// Starts [`Access::compare_swap`], whose result goes to `old`.
    #[inline]
    #[track_caller]
    pub fn compare_swap<T: Word>(
        &self,
        array: impl Into<View<'env, T>>,
        pe: usize,
        index: usize,
        expected: T,
        new: T,
        old: &'env mut T,
    ) {
        let op = Atomic::CompareSwap { expected: expected.widen(), new: new.widen() };
        // SAFETY: `old` is borrowed until the scope has quieted this context.
        unsafe { self.access(array).start_fetch(pe, index, op, old) }
    }
}
