//! The control blocks through which the PEs of one machine wake and watch each other.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use rustix::thread::futex;

use crate::Error;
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
    /// In the machine's first block: the first failure of an owned job.
    pub failure: SharedFailure,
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

/// An error that one PE of the machine writes, once, and that all read.
#[repr(C)]
pub(crate) struct SharedFailure {
    is_claimed: AtomicU8,
    /// The length of the encoded error; zero until `bytes` is written.
    len: AtomicU16,
    bytes: [AtomicU8; 1024],
}

impl SharedFailure {
    /// Stores as much of the error as fits, unless another error came first.
    pub fn set(&self, error: &Error) {
        if self.is_claimed.swap(1, Relaxed) == 0 {
            let bytes = error.encode();
            self.bytes.iter().zip(&bytes).for_each(|(cell, &byte)| cell.store(byte, Relaxed));
            self.len.store(bytes.len().min(self.bytes.len()) as u16, Release);
        }
    }

    pub fn get(&self) -> Option<Error> {
        let len @ 1.. = self.len.load(Acquire) else { return None };
        let bytes = self.bytes.iter().take(len.into()).map(|cell| cell.load(Relaxed));
        Some(Error::decode(&Vec::from_iter(bytes)))
    }
}
