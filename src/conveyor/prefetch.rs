//! Hints that memory will soon be needed.

/// Starts to fetch `slice[index]` into the cache. An index out of range is harmless.
///
/// A loop that applies a [`Batch`](super::Batch) to a table larger than the cache runs much faster
/// if it prefetches for the item some 16 to 32 places ahead.
///
/// ```
/// let (mut table, cells) = (vec![0_u64; 1000], [7, 900, 7]);
/// for (index, &cell) in cells.iter().enumerate() {
///     cells.get(index + 16).inspect(|&&later| windrow::conveyor::prefetch(&table, later));
///     table[cell] += 1;
/// }
/// assert_eq!(table[7], 2);
/// ```
#[inline(always)]
pub fn prefetch<T>(slice: &[T], index: usize) {
    prefetch_address(slice.as_ptr().wrapping_add(index));
}

#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub(super) fn prefetch_address<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults, whatever the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: `prfm` never faults and changes no memory, whatever the address.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}
