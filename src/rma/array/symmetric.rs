//! An array in the symmetric heap: how an array is made, lent as a slice, resized and freed.
#![allow(unsafe_code)]

use std::any::type_name;
use std::marker::PhantomData;
use std::ops::Deref;
use std::panic::{self, AssertUnwindSafe};
use std::slice;

use bytemuck::Pod;

use super::{Access, View};
use crate::Result;
use crate::fabric::{REGION_ALIGN, Region, panic_error};
use crate::rma::{Block, Call, Origin, Team, type_fingerprint};

/// An array of the same length on every PE, which any PE can read and write: see [`Access`].
///
/// Dropping the array communicates nothing; its memory is reused once every PE has dropped it.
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
    /// The view's length is zero while any PE may hold a plain slice, so that every bounds check fails.
    access: Access<'pe, T>,
    world: &'pe Team,
    /// The bytes beyond the elements are zero.
    block: Block,
    align: usize,
    origin: Origin,
}

opaque_debug!([T] Symmetric<'_, T>, |this| len: this.access.view.len);

impl<'pe, T> Deref for Symmetric<'pe, T> {
    type Target = Access<'pe, T>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.access
    }
}

impl<'a, T: Pod> From<&'a Symmetric<'_, T>> for View<'a, T> {
    #[inline]
    fn from(array: &'a Symmetric<'_, T>) -> Self {
        array.view()
    }
}

impl<'pe, T: Pod> Symmetric<'pe, T> {
    #[track_caller]
    pub(in crate::rma) fn new(world: &'pe Team, len: usize, align: usize) -> Result<Self> {
        Self::aligned_within(world, len, align, REGION_ALIGN)
    }

    /// `most` is the largest possible alignment: every PE's heap starts on a multiple of `most`.
    #[track_caller]
    pub(in crate::rma) fn aligned_within(
        world: &'pe Team,
        len: usize,
        align: usize,
        most: usize,
    ) -> Result<Self> {
        let _caller = world.enter();
        let ([layout, name], element, size) =
            (type_fingerprint::<T>(), type_name::<T>(), size_of::<T>());
        let aligned = if align > 1 { format!(", aligned to {align}") } else { String::new() };
        let call = Call {
            what: "allocates a symmetric array",
            arguments: &[layout, name, len as u64, align as u64],
            text: format_args!(" of {len} x {element} ({size} bytes each){aligned}"),
        };
        if !align.is_power_of_two() || align.max(align_of::<T>()) > most {
            let (align, most) = (align.max(align_of::<T>()), crate::error::size(most));
            let message = format!("an alignment is a power of two up to {most}, not {align}");
            return world.reject(&call, message);
        }
        let (bytes, align) = (len.saturating_mul(size_of::<T>()), align.max(align_of::<T>()));
        let block = world.reserve_aligned(&call, Region::Heap, bytes, align)?;
        let (pe_state, offset) = (&world.runtime.pe_state, block.bytes.start);
        let view = View { pe_state, offset, len, element: PhantomData };
        let access = Access::new(&world.runtime.context().heap_start(), view);
        Ok(Self { access, world, block, align, origin: world.origin() })
    }

    /// Collective: lends each PE its own elements as a plain slice, between two barriers that
    /// complete the operations of every context.
    ///
    /// `body` may use conveyors, collectives and other arrays. If the call fails before `body` runs, the
    /// array stays as it is. A failed [query](crate::Pe::query) keeps the array's length, and whatever
    /// `body` has written. Outside a query, the array's length becomes 0 if `body` panics or the
    /// closing barrier fails, because a peer might still be using its slice.
    ///
    /// This call cannot tell that `body` has returned an error. So if other PEs may be waiting for this
    /// one inside `body`, pass the error to [`Pe::fail_query`](crate::Pe::fail_query) first.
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
    /// `body` cannot use the array itself:
    ///
    /// ```compile_fail,E0502
    /// windrow::run(|pe| {
    ///     let mut array = pe.alloc::<u32>(1)?;
    ///     array.with_local(|own| own[0] = array.get(0, 0))
    /// });
    /// ```
    #[track_caller]
    pub fn with_local<R>(&mut self, body: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        let (len, world) = (self.len(), self.world);
        self.withdraw("enters with_local", len)?;
        // SAFETY: every PE has completed its operations on the array, and its handle refuses new
        // operations until the second barrier. The block is aligned, and any bytes are a `T`.
        let own = unsafe { slice::from_raw_parts_mut(self.start.own_address().cast(), len) };
        let Some(query) = world.runtime.progress.query() else {
            let result = body(own);
            self.barrier("leaves with_local", len, len)?;
            self.access.view.len = len;
            return Ok(result);
        };
        let result = panic::catch_unwind(AssertUnwindSafe(|| body(own)));
        if let Err(payload) = &result {
            world.runtime.pe_state.fabric.abort_if_failed();
            query.cancel(panic_error(&**payload, ""), false);
        }
        let left = self.barrier("leaves with_local", len, len);
        if let Err(error) = &left {
            // A peer may have got this error inside its `body`, and so still have its slice. That peer
            // will fail to leave too, as the query is now cancelled.
            query.cancel(error.clone(), false);
            let _ = world.runtime.progress.check_query();
            query.barrier(&format!("leaves with_local on array {}", self.origin.number()));
        }
        self.access.view.len = len;
        let result = result.unwrap_or_else(|payload| panic::resume_unwind(payload));
        left.map(|()| result)
    }

    /// Collective: makes every PE's handle refuse operations, and completes those under way. After an
    /// error the array is as it was: a round succeeds on all PEs or on none, so no PE has gone on to use
    /// a slice.
    #[track_caller]
    fn withdraw(&mut self, what: &str, new_len: usize) -> Result<()> {
        // A call from a handler unwinds here, while the array still has its length.
        let _caller = self.world.enter();
        let len = std::mem::take(&mut self.access.view.len);
        self.barrier(what, len, new_len).inspect_err(|_| self.access.view.len = len)
    }

    /// Collective: changes the length. The elements that are kept keep their values, and new ones
    /// are zero. If the heap has no room, or the PEs disagree on this call, every PE gets an error and
    /// the array stays as it is.
    ///
    /// ```
    /// windrow::run_threads(2, |pe| {
    ///     let mut array = pe.alloc::<u8>(1)?;
    ///     array.put(1, 0, 7);
    ///     array.resize(1000)?;
    ///     assert_eq!([array.get(1, 0), array.get(1, 999)], [7, 0]);
    ///     Ok(())
    /// })?;
    /// # windrow::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn resize(&mut self, len: usize) -> Result<()> {
        let (world, _caller) = (self.world, self.world.enter());
        let old = self.len();
        self.withdraw("resizes a symmetric array", len)?;
        world.reclaim().inspect_err(|_| self.access.view.len = old)?;
        let [kept, bytes] = [old, len].map(|len| len.saturating_mul(size_of::<T>()));
        world
            .check_growth(bytes.saturating_sub(kept))
            .inspect_err(|_| self.access.view.len = old)?;
        // SAFETY: every PE has completed its operations on the array, and its handle refuses new
        // operations until the barrier below. Every PE's heap has the same free ranges.
        if !unsafe { self.block.resize_in_place(kept, bytes) } {
            let moved = Self::aligned_within(world, len, self.align, self.align);
            let mut moved = moved.inspect_err(|_| self.access.view.len = old)?;
            // SAFETY: no PE can reach either array until the barrier below. An array moves only to
            // grow, so the new array has room for the `kept` bytes.
            unsafe {
                moved.start.own_address().copy_from_nonoverlapping(self.start.own_address(), kept)
            };
            moved.access.view.len = 0;
            *self = moved;
        }
        // All PEs are in this call, so only a failed query gives an error, and only once all have
        // stopped at this barrier.
        let resized = world.sync_on(&Call::plain("has resized a symmetric array"));
        self.access.view.len = len;
        resized
    }

    /// A barrier that completes the operations of every context of every PE.
    #[track_caller]
    fn barrier(&self, what: &str, len: usize, new_len: usize) -> Result<()> {
        let (_caller, offset, origin) = (self.world.enter(), self.block.bytes.start, self.origin);
        let arguments = [offset, len, new_len].map(|term| term as u64);
        let text = format_args!(" on the array {origin}, for {new_len} elements");
        self.world.runtime.context().complete_all_contexts();
        self.world.sync_on(&Call { what, arguments: &arguments, text })
    }

    /// Backs this PE's elements with huge pages where the system allows, which speeds up random
    /// access to a large array. The memory is allocated now, not when each page is first touched.
    pub fn prefer_huge_pages(&self) {
        self.world.runtime.pe_state.fabric.prefer_huge_pages(self.block.bytes.clone());
    }

    /// Collective: gives the array's memory back to the system now, not at the next allocation.
    #[track_caller]
    pub fn free(self) -> Result<()> {
        let (world, _caller) = (self.world, self.world.enter());
        drop(self);
        world.sync_on(&Call::plain("frees a symmetric array"))?;
        world.reclaim()
    }
}
