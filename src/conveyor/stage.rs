//! A buffer of the sender's own, in which it sorts small items before it copies them to a peer's slot.
//!
//! A slot's cache lines were last read by the peer. Where the two cores share no cache, small stores
//! win those lines back one at a time, which takes longer than the sorting. A stage stays in the
//! sender's cache, and the copy writes whole lines without fetching them.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use super::buffer::ITEM_ALIGN;

/// With more links, slots have left the caches by the time that they come back.
pub(super) const MOST_LINKS: usize = 16;
/// Larger items are written in whole lines anyway.
pub(super) const MOST_RECORD_BYTES: usize = 64;

/// Copies the lines that hold the first `bytes`.
///
/// # Safety
///
/// Both start on a line, have those lines, and are this thread's alone.
pub(super) unsafe fn unload(stage: NonNull<u8>, slot: NonNull<u8>, bytes: usize) {
    let bytes = bytes.next_multiple_of(ITEM_ALIGN);
    // Streaming stores go by way of main memory. That is too slow for a short buffer, which somebody
    // waits for, and needless where the processor's own string copy writes whole lines.
    #[cfg(target_arch = "x86_64")]
    if bytes >= 4096 && !is_x86_feature_detected!("ermsb") {
        use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};
        let (from, to) = (stage.cast::<__m128i>(), slot.cast::<__m128i>());
        // SAFETY: the caller's terms. After the fence these stores are ordered like any others.
        unsafe {
            for index in 0..bytes / size_of::<__m128i>() {
                _mm_stream_si128(to.add(index).as_ptr(), from.add(index).read());
            }
            return _mm_sfence();
        }
    }
    // SAFETY: the caller's terms.
    unsafe { slot.copy_from_nonoverlapping(stage, bytes) }
}
