//! The words by which the PEs of one machine wake and watch each other.

use std::sync::atomic::{AtomicI32, AtomicU8, AtomicU16, AtomicU32, AtomicU64};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use rustix::thread::futex;

use crate::fabric::signal::Doorbell;

/// One PE's words. Only atomics, so any bytes are a valid value and any PE may hold a reference.
#[repr(C)]
pub(in crate::fabric) struct Control {
    pub doorbell: CachePadded<Doorbell>,
    pub stall: SharedStall,
    /// Not zero once a PE has made this its own.
    pub taken: AtomicU8,
    /// Not zero once the PE may exit.
    pub finished: AtomicU8,
    /// In the machine's first: not zero once one of its PEs has reported a failure.
    pub failed: AtomicU8,
    /// In the machine's first: one more than the status of a global exit; else zero.
    pub exit: AtomicU16,
    /// In the machine's first: how many of its PEs are through with start-up.
    pub started: AtomicU32,
    /// The id of the PE's process; zero until it has joined.
    pub pid: AtomicI32,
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

/// What a PE that has long been idle tells its peers. Only that PE writes here.
#[repr(C)]
pub(in crate::fabric) struct SharedStall {
    /// Names the stall that the PE is in; zero when it is in none.
    pub id: AtomicU64,
    /// Times that the PE has looked in vain for something to do, over all its stalls.
    pub polls: AtomicU64,
    /// What it waits for, as text padded with zeros.
    pub reason: [AtomicU8; 64],
}
