//! Puts and gets on a symmetric array, through any context.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::slice;

use bytemuck::Pod;

use super::Signal;
use crate::fabric::AccessWidth;
use crate::rma::context::{LocalBuffer, Span};
use crate::rma::progress::PeState;

/// A handle to a [`Symmetric`](super::Symmetric) array that other threads can use. Pass it to
/// [`Context::access`](crate::rma::Context::access).
#[derive(Clone, Copy)]
pub struct View<'a, T> {
    pub(super) pe_state: &'a PeState,
    /// For `'a`, `len` elements are allocated at this offset in the heap, and no PE has a plain slice
    /// of them.
    pub(super) offset: usize,
    pub(super) len: usize,
    pub(super) element: PhantomData<fn() -> T>,
}

opaque_debug!([T] View<'_, T>, |this| len: this.len);

/// The operations on a symmetric array, through one context. A [`Symmetric`](super::Symmetric)
/// dereferences to the `Access` of the default context.
///
/// PEs may race on an array without harm to memory safety. `put`, `get` and the atomics never see
/// half of an element whose size equals its alignment and is at most 8 bytes, such as a `u64`. Other
/// elements, and slices, may be seen half written.
///
/// No method is collective. A PE or an index out of range ends the job, or the
/// [query](crate::Pe::query) if there is one.
///
/// ```
/// windrow::run_threads(2, |pe| {
///     let (array, other) = (pe.alloc::<u32>(3)?, 1 - pe.rank());
///     array.put_slice(other, 0, &[1, 2]);
///     array.add(other, 2, 3);
///     pe.quiet();
///     let mut all = [0; 3];
///     array.get_slice(other, 0, &mut all);
///     assert_eq!(all, [1, 2, 3]);
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
pub struct Access<'a, T> {
    /// The empty span at the array's first element.
    pub(super) start: Span<'a>,
    pub(super) view: View<'a, T>,
}

opaque_debug!([T] Access<'_, T>, |this| len: this.view.len);

impl<'a, T: Pod> Access<'a, T> {
    const WIDTH: AccessWidth = AccessWidth::of::<T>();

    /// `heap_start` is `RawContext::heap_start`. An array of another job is a misuse.
    #[inline(always)]
    #[track_caller]
    pub(in crate::rma) fn new(heap_start: &Span<'a>, view: View<'a, T>) -> Self {
        view.belongs_to(heap_start.pe_state);
        // SAFETY: the span is empty, and starts at an array in this job's heap.
        Self { start: unsafe { heap_start.select(view.offset, 0, Self::WIDTH) }, view }
    }

    /// The number of elements on each PE.
    pub fn len(&self) -> usize {
        self.view.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.view.len == 0
    }

    /// A handle to the array that other threads can use, each through its own context.
    #[inline]
    pub fn view(&self) -> View<'_, T> {
        self.view
    }

    /// Stores one element. The store has taken effect after the next quiet.
    #[inline]
    #[track_caller]
    pub fn put(&self, pe: usize, index: usize, value: T) {
        let source = LocalBuffer::source(slice::from_ref(&value));
        if !self.try_span(index, 1).is_some_and(|span| span.transfer_mapped(pe, source)) {
            self.put_slowly(pe, index, value);
        }
    }

    /// Takes the element by value, so that the fast path can keep the element in a register.
    #[cold]
    #[track_caller]
    fn put_slowly(&self, pe: usize, index: usize, value: T) {
        self.put_slice(pe, index, &[value]);
    }

    /// Loads one element.
    #[inline]
    #[track_caller]
    pub fn get(&self, pe: usize, index: usize) -> T {
        let mut value = [T::zeroed()];
        let into = LocalBuffer::destination(&mut value);
        match self.try_span(index, 1).is_some_and(|span| span.transfer_mapped(pe, into)) {
            true => value[0],
            false => self.get_slowly(pe, index),
        }
    }

    #[cold]
    #[track_caller]
    fn get_slowly(&self, pe: usize, index: usize) -> T {
        let mut value = [T::zeroed()];
        self.get_slice(pe, index, &mut value);
        value[0]
    }

    /// Stores elements from `index` on. The stores have taken effect after the next quiet.
    #[inline(always)]
    #[track_caller]
    pub fn put_slice(&self, pe: usize, index: usize, from: &[T]) {
        self.span(index, from.len()).transfer(pe, LocalBuffer::source(from));
    }

    /// As [`Access::put_slice`], and then updates a word on the same PE. A PE that sees the signal
    /// with [`Access::wait_until`] sees the elements too.
    #[track_caller]
    pub fn put_with_signal(&self, pe: usize, index: usize, from: &[T], signal: Signal<'_>) {
        signal.put(self.span(index, from.len()), pe, LocalBuffer::source(from));
    }

    /// Loads elements from `index` on.
    #[inline(always)]
    #[track_caller]
    pub fn get_slice(&self, pe: usize, index: usize, into: &mut [T]) {
        self.span(index, into.len()).transfer(pe, LocalBuffer::destination(into));
    }

    /// A pointer to a PE's elements, for direct loads and stores; `None` if that PE is on another node.
    ///
    /// The pointer is valid until the array is dropped or resized. Any access that may race with
    /// another must be atomic, with a width equal to the alignment of `T`, up to 8 bytes.
    #[track_caller]
    pub fn as_ptr(&self, pe: usize) -> Option<NonNull<[T]>> {
        Some(NonNull::slice_from_raw_parts(self.start.address_on(pe)?.cast(), self.view.len))
    }

    /// The span of `count` elements from `index`, or `None` if they are out of range.
    #[inline(always)]
    pub(super) fn try_span(&self, index: usize, count: usize) -> Option<Span<'a>> {
        // For one element, this compiles to one comparison.
        let len = self.view.len;
        let is_inside = if index < len { count <= len - index } else { index == len && count == 0 };
        // SAFETY: the elements are in the view's array, which every PE accesses in this width.
        is_inside.then(|| unsafe {
            self.start.select(index * size_of::<T>(), count * size_of::<T>(), Self::WIDTH)
        })
    }

    /// The span of `count` elements from `index`. Elements out of range are a misuse.
    #[inline(always)]
    #[track_caller]
    pub(in crate::rma) fn span(&self, index: usize, count: usize) -> Span<'a> {
        let Some(span) = self.try_span(index, count) else {
            out_of_range(self.view.pe_state, index, count, self.view.len)
        };
        span
    }
}

impl<T> View<'_, T> {
    /// Reports a misuse unless the array is of this PE's job.
    #[inline(always)]
    #[track_caller]
    pub(in crate::rma) fn belongs_to(&self, pe_state: &PeState) {
        if !std::ptr::eq(self.pe_state, pe_state) {
            pe_state.misuse(format_args!("used a symmetric array of another job"));
        }
    }
}

#[cold]
#[track_caller]
fn out_of_range(pe_state: &PeState, index: usize, count: usize, len: usize) -> ! {
    pe_state.misuse(format_args!(
        "index {index} with length {count} is out of range in a symmetric array of {len}"
    ))
}
