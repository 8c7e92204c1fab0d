//! Arrays in the symmetric heap, and puts and gets on them.
#![allow(unsafe_code)]

use std::any::type_name;
use std::marker::PhantomData;
use std::slice;

use bytemuck::Pod;

use super::block::BLOCK_ALIGN;
use super::window::Window;
use super::{Block, Call, Context, Signal, Team, type_terms};
use crate::Result;
use crate::fabric::{self, Action, Address, Grain, INJECT_BYTES, Operation, Region};

/// An array of the same length on every PE, which any PE can read and write.
///
/// PEs may race on it without harm to memory safety: it is only ever copied with relaxed atomics,
/// as wide as `T` is aligned, up to 8 bytes. An element wider than that may be seen half written.
/// For plain slices, see [`Symmetric::with_local`].
///
/// A PE or an index out of range ends the job. Dropping the array communicates nothing; its memory
/// is reused once every PE has dropped it.
///
/// ```
/// let firsts = windrow::run_threads(2, |pe| {
///     let array = pe.alloc::<f64>(8)?;
///     array.put(1 - pe.rank(), 0, pe.rank() as f64 + 0.5);
///     pe.world().barrier()?;
///     Ok(array.get(pe.rank(), 0))
/// })?;
/// assert_eq!(firsts, [1.5, 0.5]);
/// # windrow::Result::Ok(())
/// ```
pub struct Symmetric<'pe, T> {
    team: &'pe Team,
    /// At the first element.
    window: Window,
    /// Has room for `len` elements.
    block: Block,
    /// Zero while any PE may hold a plain slice, which makes every bounds check refuse.
    len: usize,
    element: PhantomData<T>,
}

impl<'pe, T: Pod> Symmetric<'pe, T> {
    pub(super) const GRAIN: Grain = Grain::of::<T>();

    pub(super) fn new(team: &'pe Team, len: usize) -> Result<Self> {
        const { assert!(align_of::<T>() <= BLOCK_ALIGN, "elements may be aligned to 128 at most") };
        let [layout, name] = type_terms::<T>();
        let call = Call {
            what: "allocates a symmetric array",
            terms: &[layout, name, len as u64],
            text: format_args!(" of {len} x {} ({} bytes each)", type_name::<T>(), size_of::<T>()),
        };
        let block = team.reserve(&call, Region::Heap, len.saturating_mul(size_of::<T>()))?;
        let window = team.context.heaps.shifted(block.bytes.start);
        Ok(Self { team, window, block, len, element: PhantomData })
    }

    /// The number of elements on each PE.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Stores one element. It has taken effect after the next quiet or barrier.
    #[inline]
    #[track_caller]
    pub fn put(&self, pe: usize, index: usize, value: T) {
        match self.mapped(pe, index) {
            // SAFETY: the element is in the array, which all PEs access in this grain.
            Some(element) => unsafe {
                fabric::store(element, (&raw const value).cast(), size_of::<T>(), Self::GRAIN);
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
        // SAFETY: the element is in the array, which all PEs access in this grain.
        unsafe { fabric::load(element, (&raw mut value).cast(), size_of::<T>(), Self::GRAIN) };
        value
    }

    #[cold]
    #[track_caller]
    fn get_far(&self, pe: usize, index: usize) -> T {
        let mut value = [T::zeroed()];
        self.get_slice(pe, index, &mut value);
        value[0]
    }

    /// Stores elements from `index` on. They have taken effect after the next quiet or barrier.
    #[track_caller]
    pub fn put_slice(&self, pe: usize, index: usize, from: &[T]) {
        self.put_and_let_go(pe, index, from, None);
    }

    /// As [`Symmetric::put_slice`], and then updates a word on the same PE. A PE that sees the
    /// signal with [`Symmetric::wait_until`] sees the elements too.
    #[track_caller]
    pub fn put_with_signal(&self, pe: usize, index: usize, from: &[T], signal: Signal<'_>) {
        self.put_and_let_go(pe, index, from, Some(signal));
    }

    /// Loads elements from `index` on.
    #[track_caller]
    pub fn get_slice(&self, pe: usize, index: usize, into: &mut [T]) {
        // SAFETY: the get is complete before `into` is given back.
        unsafe { self.start_get(pe, index, into) };
        self.complete(pe);
    }

    /// Collective: lends each PE its own elements as a plain slice, between two barriers.
    ///
    /// `body` may use conveyors, collectives and other arrays. If the PEs disagree on this call,
    /// or `body` unwinds, the array is left empty, as a peer might still hold its slice.
    ///
    /// ```
    /// windrow::run_threads(2, |pe| {
    ///     let mut array = pe.alloc::<u32>(100)?;
    ///     array.with_local(|own| own.fill(pe.rank() as u32))?;
    ///     assert_eq!(array.get(1, 99), 1);
    ///     Ok(())
    /// })?;
    /// # windrow::Result::Ok(())
    /// ```
    ///
    /// The array itself is out of reach meanwhile:
    ///
    /// ```compile_fail,E0502
    /// windrow::run(|pe| {
    ///     let mut array = pe.alloc::<u32>(1)?;
    ///     array.with_local(|own| own[0] = array.get(0, 0))
    /// });
    /// ```
    pub fn with_local<R>(&mut self, body: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        let (len, offset) = (std::mem::take(&mut self.len), self.block.bytes.start);
        let meet = |what| {
            let terms = [offset as u64, len as u64];
            let text = format_args!(" on the array at offset {offset}");
            self.team.meet(&Call { what, terms: &terms, text })
        };
        self.context().quiet();
        meet("enters with_local")?;
        // SAFETY: every PE has completed its operations on the array, and its handle refuses new
        // ones until all have met again. The block is aligned, and any bytes are a `T`.
        let result = body(unsafe { slice::from_raw_parts_mut(self.own(), len) });
        self.context().quiet();
        meet("leaves with_local")?;
        self.len = len;
        Ok(result)
    }

    /// Backs this PE's elements with huge pages where the system allows, which speeds up random
    /// access to a large array. All their memory is taken now, not when it is first touched.
    pub fn prefer_huge_pages(&self) {
        self.context().fabric.prefer_huge_pages(self.block.bytes.clone());
    }

    /// Collective: gives the array's memory back to the system now, not at the next allocation.
    pub fn free(self) -> Result<()> {
        let team = self.team;
        drop(self);
        team.meet(&Call::plain("frees a symmetric array"))?;
        team.reclaim()
    }

    #[track_caller]
    fn put_and_let_go(&self, pe: usize, index: usize, from: &[T], signal: Option<Signal<'_>>) {
        // SAFETY: a short put is copied as it is posted, and a long one is waited for.
        unsafe { self.start_put(pe, index, from, signal) };
        if size_of_val(from) > INJECT_BYTES {
            self.complete(pe);
        }
    }

    /// # Safety
    ///
    /// Unless it is at most `INJECT_BYTES`, `from` stays as it is until the put is complete.
    #[track_caller]
    pub(super) unsafe fn start_put(
        &self,
        pe: usize,
        at: usize,
        from: &[T],
        signal: Option<Signal>,
    ) {
        let (at, bytes) = (self.address(pe, at, from.len()), size_of_val(from));
        #[expect(clippy::manual_map, reason = "a closure would hide the caller's line")]
        let signal = match signal {
            Some(signal) => Some(signal.resolve(self.context(), pe)),
            None => None,
        };
        let from = from.as_ptr().cast();
        // SAFETY: the caller's terms; both addresses are checked.
        unsafe { self.post(pe, at, Action::Write { from, bytes, signal }) }
    }

    /// # Safety
    ///
    /// `into` is left alone until the get is complete.
    #[track_caller]
    pub(super) unsafe fn start_get(&self, pe: usize, index: usize, into: &mut [T]) {
        let (at, bytes) = (self.address(pe, index, into.len()), size_of_val(into));
        // SAFETY: the caller's terms; the address is checked, and any bytes are a `T`.
        unsafe { self.post(pe, at, Action::Read { into: into.as_mut_ptr().cast(), bytes }) }
    }

    /// # Safety
    ///
    /// `at` came from `address`, for the action's length, and its pointers stay valid.
    pub(super) unsafe fn post(&self, pe: usize, at: Address, action: Action) {
        // SAFETY: the caller's terms; all PEs access the array in this grain.
        unsafe { self.context().post(&Operation { pe, at, grain: Self::GRAIN, action }) }
    }

    /// Waits for this PE's operations on `pe`. Those on mapped memory are over at once.
    pub(super) fn complete(&self, pe: usize) {
        if !self.context().maps(pe) {
            self.context().quiet();
        }
    }

    /// This PE's first element.
    pub(super) fn own(&self) -> *mut T {
        let heap = self.context().fabric.map(self.context().job.rank, Region::Heap);
        heap.expect("a PE maps its own memory").as_ptr().wrapping_add(self.block.bytes.start).cast()
    }

    /// The element, if it exists and is in the window.
    #[inline(always)]
    pub(super) fn mapped(&self, pe: usize, index: usize) -> Option<*mut u8> {
        if index >= self.len {
            return None;
        }
        Some(self.window.get(pe)?.wrapping_add(index * size_of::<T>()))
    }

    /// The address of `count` elements from `index`. Ends the job unless they exist on `pe`.
    #[track_caller]
    pub(super) fn address(&self, pe: usize, index: usize, count: usize) -> Address {
        let (pes, len) = (self.context().job.pes, self.len);
        if pe >= pes {
            self.context().misuse(format_args!("PE {pe} is out of range in a job of {pes}"));
        } else if index.checked_add(count).is_none_or(|end| end > len) {
            self.context().misuse(format_args!(
                "index {index} with length {count} is out of range in a symmetric array of {len}"
            ));
        }
        Address { region: Region::Heap, offset: self.block.bytes.start + index * size_of::<T>() }
    }

    pub(super) fn context(&self) -> &Context {
        &self.block.context
    }

    #[track_caller]
    pub(super) fn belongs_to(&self, context: &Context) {
        if !std::ptr::eq(self.context(), context) {
            context.misuse(format_args!("used a symmetric array of another job"));
        }
    }
}
