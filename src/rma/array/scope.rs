//! Non-blocking operations, whose buffers stay borrowed until they are complete.
#![allow(unsafe_code)]

use std::any::Any;
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::slice;

use bytemuck::Pod;

use super::{Access, Scalar, Signal, Update, View, Word};
use crate::fabric::{Atomic, panic_error};
use crate::rma::context::{LocalBuffer, RawContext, Span};

/// Starts operations that are complete when [`Pe::scope`](crate::Pe::scope) returns.
///
/// No method is collective. A PE or an index out of range ends the job, or the
/// [query](crate::Pe::query) if there is one. So does a panic in the scope.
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
    /// Kept so that no operation has to look up the context's mapping and counters.
    heap_start: Span<'env>,
    /// Keeps `'env` from shrinking to a borrow that ends inside the scope.
    invariant: PhantomData<&'env mut &'env ()>,
}

opaque_debug!(Scope<'_>);

impl<'env> Scope<'env> {
    #[inline]
    pub(in crate::rma) fn run<R>(context: RawContext<'env>, body: impl FnOnce(&Self) -> R) -> R {
        let scope = Self { heap_start: context.heap_start(), invariant: PhantomData };
        // Unwinding would free buffers that the fabric still uses. An abort stops that use first.
        let run = || (body(&scope), context.quiet()).0;
        panic::catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|it| Self::unwind(context, it))
    }

    /// Goes on with a panic once the fabric has finished with the scope's buffers.
    #[cold]
    fn unwind(context: RawContext<'env>, payload: Box<dyn Any + Send>) -> ! {
        if context.pe_state().can_unwind()
            && panic::catch_unwind(AssertUnwindSafe(|| context.complete_all())).is_ok()
        {
            panic::resume_unwind(payload);
        }
        context.abort(panic_error(&*payload, ""))
    }

    /// The span of `count` elements from `index`, and the buffer for an operation on them.
    #[inline(always)]
    #[track_caller]
    fn prepare<T: Pod>(
        &self,
        array: View<'env, T>,
        (index, count): (usize, usize),
        buffer: LocalBuffer<'env>,
    ) -> (Span<'env>, LocalBuffer<'env>) {
        // SAFETY: the buffer is borrowed for `'env`, and `run` quiets the context or aborts the job
        // before `'env` ends.
        (Access::new(&self.heap_start, array).span(index, count), unsafe { buffer.non_blocking() })
    }

    #[inline(always)]
    #[track_caller]
    fn fetch<T: Scalar>(
        &self,
        array: View<'env, T>,
        pe: usize,
        index: usize,
        op: impl Fn() -> Atomic,
        old: &'env mut T,
    ) {
        let old = LocalBuffer::destination(slice::from_mut(old));
        let (word, old) = self.prepare(array, (index, 1), old);
        word.atomic(pe, op, Some(old));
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
        let (span, from) =
            self.prepare(array.into(), (index, from.len()), LocalBuffer::source(from));
        span.transfer(pe, from);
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
        let (span, from) =
            self.prepare(array.into(), (index, from.len()), LocalBuffer::source(from));
        signal.put(span, pe, from);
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
        let (span, into) =
            self.prepare(array.into(), (index, into.len()), LocalBuffer::destination(into));
        span.transfer(pe, into);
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
        self.fetch(array.into(), pe, index, move || update.atomic(), old);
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
        self.fetch(array.into(), pe, index, move || Atomic::Swap(value.widen()), old);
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
        let (expected, new) = (expected.widen(), new.widen());
        self.fetch(array.into(), pe, index, move || Atomic::CompareSwap { expected, new }, old);
    }
}
