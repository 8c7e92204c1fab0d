//! A buffer of the sender's own, in which it sorts small items before it copies them to a peer's
//! slot.
//!
//! A slot's cache lines were last read by the peer. Where the two cores share no cache, small
//! stores win those lines back one at a time, which takes longer than the sorting. A stage stays in
//! the sender's cache, and the copy writes whole lines without fetching them.

use crate::conveyor::layout::ITEM_ALIGN;

/// A hop with more links has no stages: its slots have left the caches when they come back.
pub(crate) const MOST_LINKS: usize = 16;
/// Larger records are not staged, as they are written in whole lines anyway.
pub(crate) const MOST_RECORD_BYTES: usize = 64;

/// Copies the cache lines that hold the first `bytes` of `stage`. Both slices are whole lines.
pub(super) fn copy(stage: &[u8], slot: &mut [u8], bytes: usize) {
    let bytes = bytes.next_multiple_of(ITEM_ALIGN);
    let (stage, slot) = (&stage[..bytes], &mut slot[..bytes]);
    // Streaming stores go by way of main memory. That is too slow for a short buffer, which a peer
    // is likely to be waiting for, and needless where the processor's string copy (ERMSB) writes
    // whole lines.
    #[cfg(target_arch = "x86_64")]
    if bytes >= 4096 && !is_x86_feature_detected!("ermsb") {
        use std::arch::x86_64::{_mm_sfence, _mm_stream_si128};
        let pairs = bytemuck::cast_slice_mut(slot).iter_mut().zip(bytemuck::cast_slice(stage));
        #[allow(unsafe_code)]
        // SAFETY: each store is to an aligned vector that is borrowed exclusively, and the fence
        // follows the stores before any other access to the slot.
        unsafe {
            pairs.for_each(|(to, from)| _mm_stream_si128(to, *from));
            return _mm_sfence();
        }
    }
    slot.copy_from_slice(stage);
}
