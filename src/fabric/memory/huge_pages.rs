//! Transparent huge pages for large private tables, which saves most of their page faults and TLB misses.

use rustix::mm::{Advice, madvise};

/// A smaller table would waste too much of its last huge page.
const LEAST_BYTES: usize = 4 << 20;

/// Asks the kernel for huge pages for the whole capacity of `table`. Call this before the pages are touched.
/// The request is only a hint.
#[allow(unsafe_code)]
pub(crate) fn prefer_huge_pages<T>(table: &mut Vec<T>) {
    let (address, bytes) = (table.as_mut_ptr().cast::<u8>(), table.capacity() * size_of::<T>());
    if bytes >= LEAST_BYTES {
        // Advice for a part of the allocator's mapping would split the mapping, and then `realloc` must copy.
        let before = address.addr() % rustix::param::page_size();
        // SAFETY: this advice changes no byte and no mapping's permissions, whichever pages it names.
        let _ = unsafe {
            madvise(address.wrapping_sub(before).cast(), before + bytes, Advice::LinuxHugepage)
        };
    }
}

/// As `Vec::with_capacity`, with [`prefer_huge_pages`].
pub(crate) fn large_vec<T>(capacity: usize) -> Vec<T> {
    let mut table = Vec::with_capacity(capacity);
    prefer_huge_pages(&mut table);
    table
}

/// As `Vec::reserve`, with [`prefer_huge_pages`].
#[inline(always)]
pub(crate) fn reserve_large<T>(table: &mut Vec<T>, more: usize) {
    if table.capacity() - table.len() < more {
        table.reserve(more);
        prefer_huge_pages(table);
    }
}
