//! Puts and gets on a symmetric array, through any context.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::ptr::NonNull;

use bytemuck::Pod;

use super::Signal;
use crate::fabric::{self, AccessWidth, Action, Address, INJECT_BYTES, Operation, Region};
use crate::rma::context::{PeState, Via, Window};
use crate::tools::{Calls, Kind};

/// Names a [`Symmetric`](super::Symmetric) array to other threads, which reach it with
/// [`Context::access`](crate::rma::Context::access).
#[derive(Clone, Copy)]
pub struct View<'a, T> {
    pub(super) pe_state: &'a PeState,
    /// The heap has room for `len` elements from here.
    pub(super) offset: usize,
    pub(super) len: usize,
    pub(super) element: PhantomData<fn() -> T>,
}

impl<T> fmt::Debug for View<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("View").field("len", &self.len).finish_non_exhaustive()
    }
}

/// The operations on a symmetric array, through one context. A [`Symmetric`](super::Symmetric)
/// derefs to those of the default context.
///
/// PEs may race on an array without harm to memory safety. Elements that are as wide as they are
/// aligned, up to 8 bytes, never tear in `put`, `get` and the atomics; others, and slices, may be
/// seen half written.
///
/// No method is collective. A PE or an index out of range ends the job.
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
    /// At the first element.
    window: Window,
    pub(super) view: View<'a, T>,
    pub(super) via: Via<'a>,
    /// This thread's, as an access stays on it.
    calls: &'a Calls,
}

impl<T> fmt::Debug for Access<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Access").field("len", &self.view.len).finish_non_exhaustive()
    }
}

#[inline(always)]
pub(super) fn write<T>(from: &[T]) -> Action {
    Action::Write { from: from.as_ptr().cast(), bytes: size_of_val(from), signal: None }
}

#[inline(always)]
pub(super) fn read<T>(into: &mut [T]) -> Action {
    Action::Read { bytes: size_of_val(into), into: into.as_mut_ptr().cast() }
}

impl<'a> Access<'a, ()> {
    /// To no elements, at the start of the heap: all that depends on the context alone.
    #[inline]
    pub(super) fn blank(via: Via<'a>) -> Self {
        let view = View { pe_state: via.pe_state(), offset: 0, len: 0, element: PhantomData };
        Self { window: via.window(), view, via, calls: via.calls() }
    }

    /// The same context's access to an array.
    #[inline(always)]
    #[track_caller]
    pub(super) fn to<T: Pod>(&self, view: View<'a, T>) -> Access<'a, T> {
        let Self { window, via, calls, .. } = *self;
        let access = Access { window: window.shifted(view.offset), view, via, calls };
        access.belongs_to(self.view.pe_state);
        access
    }
}

impl<'a, T: Pod> Access<'a, T> {
    pub(in crate::rma) const WIDTH: AccessWidth = AccessWidth::of::<T>();

    #[inline]
    #[track_caller]
    pub(in crate::rma) fn new(via: Via<'a>, view: View<'a, T>) -> Self {
        Access::blank(via).to(view)
    }

    /// The number of elements on each PE.
    pub fn len(&self) -> usize {
        self.view.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.view.len == 0
    }

    /// A name for the array that other threads can be given.
    #[inline]
    pub fn view(&self) -> View<'_, T> {
        self.view
    }

    /// Stores one element. It has taken effect after the next quiet.
    #[inline]
    #[track_caller]
    pub fn put(&self, pe: usize, index: usize, value: T) {
        match self.mapped(pe, index) {
            // SAFETY: the element is in the array, which all PEs access in this width.
            Some(element) => unsafe {
                self.count(Kind::Put, 1);
                fabric::store(element, (&raw const value).cast(), size_of::<T>(), Self::WIDTH);
            },
            None => self.put_far(pe, index, value),
        }
    }

    #[cold]
    #[track_caller]
    fn put_far(&self, pe: usize, index: usize, value: T) {
        self.put_slice(pe, index, &[value]);
    }

    /// Loads one element.
    #[inline]
    #[track_caller]
    pub fn get(&self, pe: usize, index: usize) -> T {
        let Some(element) = self.mapped(pe, index) else { return self.get_far(pe, index) };
        let mut value = T::zeroed();
        self.count(Kind::Get, 1);
        // SAFETY: the element is in the array, which all PEs access in this width.
        unsafe { fabric::load(element, (&raw mut value).cast(), size_of::<T>(), Self::WIDTH) };
        value
    }

    #[cold]
    #[track_caller]
    fn get_far(&self, pe: usize, index: usize) -> T {
        let mut value = [T::zeroed()];
        self.get_slice(pe, index, &mut value);
        value[0]
    }

    /// Stores elements from `index` on. They have taken effect after the next quiet.
    #[inline]
    #[track_caller]
    pub fn put_slice(&self, pe: usize, index: usize, from: &[T]) {
        // SAFETY: a short put is copied as it is posted, and a long one is waited for.
        unsafe { self.start_put(pe, index, from, size_of_val(from) > INJECT_BYTES) }
    }

    /// As [`Access::put_slice`], and then updates a word on the same PE. A PE that sees the signal
    /// with [`Access::wait_until`] sees the elements too.
    #[track_caller]
    pub fn put_with_signal(&self, pe: usize, index: usize, from: &[T], signal: Signal<'_>) {
        let waits = size_of_val(from) > INJECT_BYTES;
        // SAFETY: a short put is copied as it is posted, and a long one is waited for.
        unsafe { self.start_signalled_put(pe, index, from, signal, waits) }
    }

    /// Loads elements from `index` on.
    #[inline]
    #[track_caller]
    pub fn get_slice(&self, pe: usize, index: usize, into: &mut [T]) {
        // SAFETY: the get is complete before `into` is given back.
        unsafe { self.start_get(pe, index, into, true) }
    }

    /// A PE's elements, if loads and stores reach them: those of this PE and of its node.
    ///
    /// The pointer is good while the array lives unresized. Whatever may race with an access through
    /// it must be atomic, and as wide as `T` is aligned, up to 8 bytes.
    #[track_caller]
    pub fn as_ptr(&self, pe: usize) -> Option<NonNull<[T]>> {
        let first = self.first_on(self.via.pe_of(pe))?;
        Some(NonNull::slice_from_raw_parts(first, self.view.len))
    }

    /// The first element of a PE of the job.
    fn first_on(&self, pe: usize) -> Option<NonNull<T>> {
        let heap = self.view.pe_state.gateway.map(pe, Region::Heap)?;
        // SAFETY: the array is in the heap.
        Some(unsafe { heap.add(self.view.offset) }.cast())
    }

    /// This PE's first element.
    pub(super) fn own(&self) -> *mut T {
        self.first_on(self.view.pe_state.job.rank).expect("a PE maps its own memory").as_ptr()
    }

    /// # Safety
    ///
    /// Unless it `waits`, or is at most `INJECT_BYTES`, `from` stays as it is until the put is
    /// complete.
    #[inline]
    #[track_caller]
    unsafe fn start_put(&self, pe: usize, index: usize, from: &[T], waits: bool) {
        if !self.put_near(pe, index, from) {
            // SAFETY: the caller's terms.
            unsafe { self.post(pe, index, from.len(), write(from), waits) }
        }
    }

    /// Makes a put, unless it is not through the window.
    #[inline(always)]
    pub(super) fn put_near(&self, pe: usize, index: usize, from: &[T]) -> bool {
        let Some(first) = self.mapped_run(pe, index, from.len()) else { return false };
        self.count(Kind::Put, 1);
        // SAFETY: the elements are in the array, which all PEs access in this width.
        unsafe { fabric::store(first, from.as_ptr().cast(), size_of_val(from), Self::WIDTH) };
        true
    }

    /// # Safety
    ///
    /// As for [`Access::start_put`].
    #[track_caller]
    pub(super) unsafe fn start_signalled_put(
        &self,
        pe: usize,
        index: usize,
        from: &[T],
        signal: Signal<'_>,
        waits: bool,
    ) {
        let (bytes, signal) = (size_of_val(from), Some(signal.resolve(self.view.pe_state)));
        let action = Action::Write { from: from.as_ptr().cast(), bytes, signal };
        // SAFETY: the caller's terms; the signal's address is checked.
        unsafe { self.post(pe, index, from.len(), action, waits) }
    }

    /// # Safety
    ///
    /// Unless it `waits`, `into` is left alone until the get is complete.
    #[inline]
    #[track_caller]
    unsafe fn start_get(&self, pe: usize, index: usize, into: &mut [T], waits: bool) {
        if !self.get_near(pe, index, into) {
            // SAFETY: the caller's terms; any bytes are a `T`.
            unsafe { self.post(pe, index, into.len(), read(into), waits) }
        }
    }

    /// Makes a get, unless it is not through the window.
    #[inline(always)]
    pub(super) fn get_near(&self, pe: usize, index: usize, into: &mut [T]) -> bool {
        let Some(first) = self.mapped_run(pe, index, into.len()) else { return false };
        self.count(Kind::Get, 1);
        // SAFETY: the elements are in the array, and any bytes are a `T`.
        unsafe { fabric::load(first, into.as_mut_ptr().cast(), size_of_val(into), Self::WIDTH) };
        true
    }

    /// # Safety
    ///
    /// The action is on `count` elements, and its pointers stay valid until it is complete.
    #[inline(never)]
    #[track_caller]
    pub(super) unsafe fn post(
        &self,
        pe: usize,
        index: usize,
        count: usize,
        action: Action,
        waits: bool,
    ) {
        let (pe, at) = (self.via.pe_of(pe), self.address(index, count));
        let (kind, is_void) = match action {
            Action::Write { bytes, signal, .. } => (Kind::Put, bytes == 0 && signal.is_none()),
            Action::Read { bytes, .. } => (Kind::Get, bytes == 0),
            _ => (Kind::Atomic, false),
        };
        if is_void {
            return self.via.account(kind, pe, [1, 0], true, || {});
        }
        let operation = std::iter::once(Operation { pe, at, width: Self::WIDTH, action });
        // SAFETY: the caller's terms; the place is checked, and all PEs access it in this width.
        unsafe { self.via.perform((kind, pe), [1, count * size_of::<T>()], operation, waits) }
    }

    /// Counts operations that went through the window.
    #[inline(always)]
    pub(super) fn count(&self, kind: Kind, operations: usize) {
        self.calls.near[kind as usize].add(operations as u64);
    }

    /// The element, if it exists and is in the window.
    #[inline(always)]
    pub(in crate::rma) fn mapped(&self, pe: usize, index: usize) -> Option<*mut u8> {
        if index >= self.view.len {
            return None;
        }
        Some(self.window.get(pe)?.wrapping_add(index * size_of::<T>()))
    }

    /// The same, for the first of `count` elements.
    #[inline(always)]
    pub(super) fn mapped_run(&self, pe: usize, index: usize, count: usize) -> Option<*mut u8> {
        self.mapped(pe, index).filter(|_| count <= self.view.len - index)
    }

    /// The address of `count` elements from `index`. Ends the job unless they exist.
    #[inline]
    #[track_caller]
    pub(in crate::rma) fn address(&self, index: usize, count: usize) -> Address {
        let View { pe_state, offset, len, .. } = self.view;
        if index.checked_add(count).is_none_or(|end| end > len) {
            pe_state.misuse(format_args!(
                "index {index} with length {count} is out of range in a symmetric array of {len}"
            ));
        }
        Address { region: Region::Heap, offset: offset + index * size_of::<T>() }
    }

    #[inline]
    #[track_caller]
    pub(in crate::rma) fn belongs_to(&self, pe_state: &PeState) {
        if !std::ptr::eq(self.view.pe_state, pe_state) {
            pe_state.misuse(format_args!("used a symmetric array of another job"));
        }
    }
}
