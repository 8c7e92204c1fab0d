//! [`CheckedAllocator`], which reports a program's allocations to the meter.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use super::limits::Limits;
use super::meter;
use super::plan::{Hosting, MemoryPlan, Peers, Request};
use crate::{Result, Settings};

/// The greatest alignment that `malloc` gives. With a greater one, the system's allocator touches
/// the memory that it zeroes or moves.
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
/// buffers. An allocation that would pass a limit ends the job with a message that names the limit,
/// where the kernel would have killed a PE. The process exits with status 1, even if its PEs are
/// threads, and even in `try_reserve`. Memory counts once it is allocated, touched or not.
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

/// Counts a block that the system has just allocated, and that nothing has touched yet.
#[inline]
fn counted(block: *mut u8, bytes: usize) -> *mut u8 {
    if block.is_null() {
        meter::refused(bytes)
    } else {
        meter::count(bytes)
    }
    block
}

// SAFETY: every block comes from `System` and goes back to it, with the caller's layout. The meter
// touches no block, and never unwinds.
unsafe impl GlobalAlloc for CheckedAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller passes a layout whose size is not zero.
        counted(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if layout.align() > MALLOC_ALIGN {
            meter::expect_copy(layout.size());
        }
        // SAFETY: the caller passes a layout whose size is not zero.
        counted(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        let may_copy = bytes > layout.size() && layout.size() <= MOST_COPIED_BYTES;
        if may_copy || layout.align() > MALLOC_ALIGN {
            meter::expect_copy(layout.size().min(bytes));
        }
        // SAFETY: `System` allocated the block with this layout, and the caller passes a new size
        // that is not zero and does not overflow at this alignment.
        let moved = unsafe { System.realloc(block, layout, bytes) };
        counted(moved, if may_copy { bytes } else { bytes.abs_diff(layout.size()) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `System` allocated the block with this layout.
        unsafe { System.dealloc(block, layout) };
        meter::count(layout.size());
    }
}
