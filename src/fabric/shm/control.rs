//! The control blocks through which the PEs of one machine wake and watch each other.

use std::sync::atomic::{AtomicI32, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use rustix::thread::futex;

use crate::fabric::signal::Doorbell;

/// One PE's control block. It has only atomics, so zeroed memory is a valid block, and every PE of
/// the machine may hold a reference to it.
#[repr(C)]
pub(crate) struct Control {
    pub doorbell: CachePadded<Doorbell>,
    pub stall: SharedStall,
    /// Not zero once a process has claimed this block and its regions.
    pub taken: AtomicU8,
    /// Not zero once the PE may exit.
    pub finished: AtomicU8,
    /// In the machine's first block: how far the machine's PEs are with reporting a failure.
    pub failed: AtomicU8,
    /// In the machine's first block: one more than the status of a global exit, or zero if there is
    /// none.
    pub exit: AtomicU16,
    /// In the machine's first block: how many of the machine's PEs have finished start-up.
    pub started: AtomicU32,
    /// The id of the PE's process; zero until it has joined.
    pub pid: AtomicI32,
    /// In the machine's first block: the hash of the `Layout` that the segment was created with.
    pub layout_hash: AtomicU64,
    /// In the machine's first block: the bytes that the meters of the machine's processes have counted.
    pub allocated: AtomicUsize,
}

impl Control {
    /// Announces a signal to the block's PE, and wakes that PE if it sleeps.
    pub fn ring(&self) {
        if self.doorbell.ring() {
            // Should this fail, the sleeper wakes by its timeout.
            let _ = futex::wake(&self.doorbell.0, futex::Flags::empty(), 1);
        }
    }

    /// For the block's own PE: sleeps for up to `time`, unless the doorbell has moved from `seen`.
    pub fn sleep(&self, seen: u32, time: Duration) {
        let timeout = futex::Timespec::try_from(time).ok();
        self.doorbell.sleep(seen, |word, value| {
            // The caller polls again whether it was woken, timed out or interrupted.
            let _ = futex::wait(word, futex::Flags::empty(), value, timeout.as_ref());
        });
    }
}

/// What a PE that has long been idle publishes for deadlock detection. Only that PE writes here.
#[repr(C)]
pub(crate) struct SharedStall {
    /// The id of the stall that the PE is in; zero when it is not stalled.
    pub id: AtomicU64,
    /// How many of the PE's polls have found no work, over all its stalls.
    pub polls: AtomicU64,
    /// What the PE waits for, as text padded with zeros.
    pub reason: [AtomicU8; 64],
}
