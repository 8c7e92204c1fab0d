//! The memory ordering by which one PE hands memory to another and wakes it.
//!
//! tests/model.rs compiles this file against loom's atomics, so it names nothing else.

use super::atomic::Ordering::{Acquire, Relaxed, Release};
use super::atomic::{AtomicU32, AtomicU64};

/// Sets flags in a peer's word. All that this PE did before is visible to whoever takes them.
pub(crate) fn raise_flags(word: &AtomicU64, flags: u64) {
    word.fetch_or(flags, Release);
}

/// Clears the word, and returns the flags that were set.
#[inline]
pub(crate) fn take_flags(word: &AtomicU64) -> u64 {
    // The load keeps a quiet word's cache line shared.
    if word.load(Relaxed) == 0 { 0 } else { word.swap(0, Acquire) }
}

/// Counts the signals to one PE, above a lowest bit that says that the PE sleeps on this word.
#[repr(transparent)]
pub(crate) struct Doorbell(pub AtomicU32);

const ASLEEP: u32 = 1;

impl Doorbell {
    /// Announces a signal. If this says true, the caller must wake the owner.
    pub fn ring(&self) -> bool {
        let asleep = self.0.fetch_add(2, Release) & ASLEEP != 0;
        // Of many who ring, only the one that clears the bit pays for the system call.
        asleep && self.0.fetch_and(!ASLEEP, Relaxed) & ASLEEP != 0
    }

    pub fn is_asleep(&self) -> bool {
        self.0.load(Relaxed) & ASLEEP != 0
    }

    /// The count of rings, which wraps. The signals that it counts are visible.
    pub fn read(&self) -> u32 {
        self.0.load(Acquire) & !ASLEEP
    }

    /// Unless the count has moved on from `seen`, calls `sleep` with the word and the value that
    /// it may sleep on.
    pub fn sleep(&self, seen: u32, sleep: impl FnOnce(&AtomicU32, u32)) {
        if self.0.compare_exchange(seen, seen | ASLEEP, Relaxed, Relaxed).is_ok() {
            sleep(&self.0, seen | ASLEEP);
            self.0.fetch_and(!ASLEEP, Relaxed);
        }
    }
}
