//! [`CheckedAllocator`], which reports a program's allocations to the meter.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use super::limits::Limits;
use super::meter;
use super::plan::{Hosting, MemoryPlan, Peers, Request};
use crate::{Result, Settings};

/// The greatest alignment that `malloc` gives. With a greater one, the system's allocator copies a
/// block whenever the block's size changes.
const MALLOC_ALIGN: usize = 16;
/// glibc moves a larger block by remapping its pages, with no copy.
const MOST_COPIED_BYTES: usize = 32 << 20;

/// The system's allocator, with a check that the job stays within its limits on memory.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: windrow::CheckedAllocator = windrow::CheckedAllocator::new();
///
/// windrow::run(|pe| pe.world().sum(vec![1_u64; 1000].len()))?;
/// # windrow::Result::Ok(())
/// ```
///
/// While a job runs, all the memory of its processes is counted: private memory, symmetric arrays and
/// buffers. Memory counts once it is allocated, touched or not. Where the kernel would have killed a PE,
/// a message names the limit:
///
/// - An array, a team, a conveyor or a queue that would pass a limit is an `Err` on every member.
/// - In a [`Job`](crate::Job), an allocation of 64 KiB or more fails with a warning. So `try_reserve`
///   returns an error, and an allocation that cannot fail aborts the process, as with any allocator.
/// - Any other allocation exits the process with status 1, even if its PEs are threads.
///
/// If a process runs several jobs at once, only the latest is checked.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct CheckedAllocator;

impl CheckedAllocator {
    /// The allocator, for a `static`.
    pub const fn new() -> Self {
        Self
    }

    /// For a launcher: refuses to start more processes than this machine has memory for.
    #[doc(hidden)]
    pub fn check_launch(pes: usize, settings: &Settings) -> Result<()> {
        let peers = Peers { limits: Limits::here(settings), count: pes, local_pes: pes };
        let sizes = [settings.symmetric_size, settings.arena_size];
        let hosting = Hosting::Processes;
        let request = Request { sizes, globals_bytes: 0, is_pinned: false, hosting };
        MemoryPlan::new(&[peers], request).check_overhead(pes)
    }
}

// SAFETY: every block comes from `System` and goes back to it, with the caller's layout. The meter
// touches no block, never unwinds, and calls `System` again only after `System` has returned null.
unsafe impl GlobalAlloc for CheckedAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `GlobalAlloc` is never given a layout whose size is zero.
        meter::allocate(layout.size(), || unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `GlobalAlloc` is never given a layout whose size is zero.
        meter::allocate(layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        let (old, is_over_aligned) = (layout.size(), layout.align() > MALLOC_ALIGN);
        let may_copy = is_over_aligned || (old < bytes && old <= MOST_COPIED_BYTES);
        let taken = if may_copy { bytes } else { bytes.saturating_sub(old) };
        // SAFETY: `System` allocated the block with this layout, and a call that fails leaves the block
        // as it is. `GlobalAlloc` is never given a size that is zero or overflows at this alignment.
        let moved = meter::allocate(taken, || unsafe { System.realloc(block, layout, bytes) });
        if bytes < old {
            meter::count(old - bytes);
        }
        moved
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `System` allocated the block with this layout.
        unsafe { System.dealloc(block, layout) };
        meter::count(layout.size());
    }
}
