//! The words by which the PEs of one machine wake and watch each other.

use std::sync::atomic::{AtomicI32, AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use super::signal::Doorbell;

/// Keeps a value off its neighbours' cache lines, which are fetched in pairs.
#[repr(C, align(128))]
pub(super) struct Padded<T>(pub T);

/// One PE's words. Only atomics, so any bytes are a valid value and any PE may hold a reference.
#[repr(C)]
pub(super) struct Control {
    pub doorbell: Padded<Doorbell>,
    pub stall: Stall,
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

/// What a PE that has long been idle tells its peers. Only that PE writes here.
#[repr(C)]
pub(super) struct Stall {
    /// Names the stall that the PE is in; zero when it is in none.
    pub id: AtomicU64,
    /// Times that the PE has looked in vain for something to do, over all its stalls.
    pub polls: AtomicU64,
    /// What it waits for, as text padded with zeros.
    pub reason: [AtomicU8; 64],
}
