//! The operations that one PE can perform on another's memory, and their execution on mapped
//! memory.
#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::atomic::Ordering::Release;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::shm::Partition;
use super::{AccessWidth, Address, Atomic, Region, batch, load, signal, store};

/// What a signal does to its word.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum SignalOp {
    Set(u64),
    Add(u64),
    Raise(u64),
}

/// An update of an 8-byte word at a write's target, after the write's data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Signal {
    pub at: Address,
    pub op: SignalOp,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Action {
    Write {
        from: *const u8,
        bytes: usize,
        signal: Option<Signal>,
    },
    Read {
        into: *mut u8,
        bytes: usize,
    },
    /// `old` receives the word's old value, in `width` bytes. It need not be aligned.
    Atomic {
        op: Atomic,
        old: Option<NonNull<u8>>,
    },
    /// The entries have their own offsets and widths, so the operation's are unused. `done` is set
    /// once `results` is filled.
    Batch {
        entries: *const [u64],
        results: *mut [u64],
        done: NonNull<AtomicBool>,
    },
}

/// An action on the memory of one PE.
///
/// # Validity
///
/// An operation is *valid* while all of this holds:
///
/// - The bytes that it touches lie inside the target's region. Their offset and their length are
///   multiples of `width`; a signal's offset is a multiple of eight.
/// - Every access that races with it on those bytes is atomic and has the same width.
/// - The action's pointers may be read or written, as the action needs, for their whole length.
///   Nothing else writes to a source, or touches a destination.
/// - A batch's entries meet the first two points, and `results` has room for what they return.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operation {
    pub pe: usize,
    pub at: Address,
    pub width: AccessWidth,
    pub action: Action,
}

impl Operation {
    /// Whether the operation's signal sets a word of the arena. The target polls such a word, and
    /// needs the doorbell only to wake up.
    pub(super) fn is_polled(&self) -> bool {
        let Action::Write { signal: Some(Signal { at, op }), .. } = self.action else {
            return false;
        };
        at.region == Region::Arena && matches!(op, SignalOp::Set(_))
    }

    /// Whether the operation writes data and raises a flag, as a conveyor's buffer does. The target
    /// is sure to wait for such a write, so the source need not learn that it has landed.
    pub(super) fn is_flagged_write(&self) -> bool {
        matches!(
            self.action,
            Action::Write { bytes: 1.., signal: Some(Signal { op: SignalOp::Raise(_), .. }), .. }
        )
    }

    /// Carries the operation out on `target`, and rings the target's doorbell after a signal.
    ///
    /// # Safety
    ///
    /// The operation is [valid](Operation#validity) during the call.
    pub(super) unsafe fn apply(&self, target: Partition) {
        // SAFETY: a valid operation stays inside the target's regions, and its pointers are valid.
        let has_signalled = unsafe {
            if let Action::Batch { entries, results, done } = self.action {
                batch::apply(&*entries, target.base(Region::Heap), results.cast());
                return done.as_ref().store(true, Release);
            }
            self.apply_one(|region| target.base(region))
        };
        if has_signalled && (!self.is_polled() || target.control().doorbell.is_asleep()) {
            target.control().ring();
        }
    }

    /// Carries out an operation other than a batch on a target whose regions start at `base`.
    /// Returns whether the operation had a signal.
    ///
    /// # Safety
    ///
    /// The operation is [valid](Operation#validity) for those regions during the call.
    #[inline(always)]
    pub(super) unsafe fn apply_one(&self, base: impl Fn(Region) -> NonNull<u8>) -> bool {
        // SAFETY: a valid operation's addresses are aligned and inside their regions, its pointers
        // are valid, and it races only with atomics of its width.
        unsafe {
            let place = |at: Address| base(at.region).add(at.offset).as_ptr();
            match self.action {
                Action::Write { from, bytes, signal } => {
                    store(place(self.at), from, bytes, self.width);
                    let Some(Signal { at, op }) = signal else { return false };
                    let word = AtomicU64::from_ptr(place(at).cast());
                    match op {
                        SignalOp::Set(value) => word.store(value, Release),
                        SignalOp::Add(value) => _ = word.fetch_add(value, Release),
                        SignalOp::Raise(flags) => signal::raise_flags(word, flags),
                    }
                    return true;
                }
                Action::Read { into, bytes } => load(place(self.at), into, bytes, self.width),
                Action::Atomic { op, old } => {
                    let value = op.apply(place(self.at), self.width);
                    if let Some(old) = old {
                        match self.width {
                            AccessWidth::One => old.write(value as u8),
                            AccessWidth::Two => old.cast().write_unaligned(value as u16),
                            AccessWidth::Four => old.cast().write_unaligned(value as u32),
                            AccessWidth::Eight => old.cast().write_unaligned(value),
                        }
                    }
                }
                Action::Batch { .. } => unreachable!("a batch holds no batch"),
            }
        }
        false
    }
}
