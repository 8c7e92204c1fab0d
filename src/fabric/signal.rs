//! The flags and the doorbell by which one PE hands memory to another and wakes it.
//!
//! tests/model.rs compiles this file against loom's atomics, so the file imports nothing else.

use super::atomic::Ordering::{Acquire, Relaxed, Release};
use super::atomic::{AtomicU32, AtomicU64};

/// Sets flags in a peer's word. The PE that takes the flags sees all that this PE wrote before.
pub(crate) fn raise_flags(word: &AtomicU64, flags: u64) {
    word.fetch_or(flags, Release);
}

/// Clears the word, and returns the flags that were set.
#[inline]
pub(crate) fn take_flags(word: &AtomicU64) -> u64 {
    // Load first: a swap would take the cache line from the other cores even when no flag is set.
    if word.load(Relaxed) == 0 { 0 } else { word.swap(0, Acquire) }
}

/// Counts the signals to one PE, in all bits but the lowest. The lowest bit is set while the PE
/// sleeps on this word.
#[repr(transparent)]
pub(crate) struct Doorbell(pub AtomicU32);

const ASLEEP: u32 = 1;

impl Doorbell {
    /// Announces a signal. Returns true if the caller must wake the doorbell's PE.
    pub fn ring(&self) -> bool {
        let asleep = self.0.fetch_add(2, Release) & ASLEEP != 0;
        // If several PEs ring, only the one that clears the bit makes the system call.
        asleep && self.0.fetch_and(!ASLEEP, Relaxed) & ASLEEP != 0
    }

    pub fn is_asleep(&self) -> bool {
        self.0.load(Relaxed) & ASLEEP != 0
    }

    /// The count of rings, which wraps. The signals that have been counted are visible to the
    /// caller.
    pub fn read(&self) -> u32 {
        self.0.load(Acquire) & !ASLEEP
    }

    /// Calls `sleep` with the word and the value to wait on, unless the count differs from `seen`.
    pub fn sleep(&self, seen: u32, sleep: impl FnOnce(&AtomicU32, u32)) {
        if self.0.compare_exchange(seen, seen | ASLEEP, Relaxed, Relaxed).is_ok() {
            sleep(&self.0, seen | ASLEEP);
            self.0.fetch_and(!ASLEEP, Relaxed);
        }
    }
}
