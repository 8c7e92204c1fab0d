//! What one PE can do to another's memory, and how that is done to memory at hand.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use super::shm::Partition;
use super::{Address, Region, batch, signal};

/// The width of every access to some memory that PEs share. Racing accesses are defined only if
/// they are atomic and of one width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AccessWidth {
    One = 1,
    Two = 2,
    Four = 4,
    Eight = 8,
}

impl AccessWidth {
    /// Each at the index of its logarithm.
    pub const ALL: [Self; 4] = [Self::One, Self::Two, Self::Four, Self::Eight];

    /// The widest width that both of these are multiples of.
    #[inline]
    pub fn fitting(offset: usize, bytes: usize) -> Self {
        Self::ALL[(offset | bytes | 8).trailing_zeros() as usize]
    }

    /// The widest width that divides both the size and the alignment of `T`.
    pub const fn of<T>() -> Self {
        match align_of::<T>() {
            1 => Self::One,
            2 => Self::Two,
            4 => Self::Four,
            _ => Self::Eight,
        }
    }
}

/// Runs `$body` with `$cell` and `$word` naming the atomic and plain integers of a width.
macro_rules! with_width {
    ($width:expr, $cell:ident, $word:ident, $body:expr) => {
        match $width {
            AccessWidth::One => with_width!(@ AtomicU8, u8, $cell, $word, $body),
            AccessWidth::Two => with_width!(@ AtomicU16, u16, $cell, $word, $body),
            AccessWidth::Four => with_width!(@ AtomicU32, u32, $cell, $word, $body),
            AccessWidth::Eight => with_width!(@ AtomicU64, u64, $cell, $word, $body),
        }
    };
    (@ $atomic:ty, $plain:ty, $cell:ident, $word:ident, $body:expr) => {{
        type $cell = $atomic;
        type $word = $plain;
        $body
    }};
}

/// Copies of more grains than this are left to the C library.
const MOST_LOOPED_WORDS: usize = 8;

/// The C library's `memcpy`, which the compiler cannot see to be that. All that it can do to shared
/// memory, relaxed atomics of any one width could do too, with values that are mixed in a race.
///
/// # Safety
///
/// As for [`store`] or [`load`].
#[inline(always)]
unsafe fn copy_opaquely(to: *mut u8, from: *const u8, bytes: usize) {
    static COPY: unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> *mut c_void =
        libc::memcpy;
    // SAFETY: the caller's terms.
    unsafe { (&raw const COPY).read_volatile()(to.cast(), from.cast(), bytes) };
}

/// Copies private bytes into shared memory.
///
/// # Safety
///
/// Both are valid for `bytes`, a multiple of the width. `shared` is aligned to the width, and
/// whatever races with this is atomic and of the same width.
#[inline(always)]
pub(crate) unsafe fn store(shared: *mut u8, private: *const u8, bytes: usize, width: AccessWidth) {
    if bytes > MOST_LOOPED_WORDS * width as usize {
        // SAFETY: the caller's terms.
        return unsafe { copy_opaquely(shared, private, bytes) };
    }
    with_width!(width, Cell, Word, {
        for index in 0..bytes / size_of::<Word>() {
            // SAFETY: the caller's terms; `index` stays below `bytes`.
            unsafe {
                let word = private.cast::<Word>().add(index).read_unaligned();
                Cell::from_ptr(shared.cast::<Word>().add(index)).store(word, Relaxed);
            }
        }
    })
}

/// Copies shared memory into private bytes.
///
/// # Safety
///
/// As for [`store`].
#[inline(always)]
pub(crate) unsafe fn load(shared: *mut u8, private: *mut u8, bytes: usize, width: AccessWidth) {
    if bytes > MOST_LOOPED_WORDS * width as usize {
        // SAFETY: the caller's terms.
        return unsafe { copy_opaquely(private, shared, bytes) };
    }
    with_width!(width, Cell, Word, {
        for index in 0..bytes / size_of::<Word>() {
            // SAFETY: the caller's terms; `index` stays below `bytes`.
            unsafe {
                let word = Cell::from_ptr(shared.cast::<Word>().add(index)).load(Relaxed);
                private.cast::<Word>().add(index).write_unaligned(word);
            }
        }
    })
}

/// An update of one word. Operands are cut to the word's width.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Atomic {
    Add(u64),
    And(u64),
    Or(u64),
    Xor(u64),
    Swap(u64),
    CompareSwap { expected: u64, new: u64 },
    Min(u64),
    Max(u64),
    SignedMin(u64),
    SignedMax(u64),
}

impl Atomic {
    /// A code below 15, and the operands.
    #[inline(always)]
    pub(super) fn encode(self) -> (u8, [u64; 2]) {
        match self {
            Self::Add(value) => (0, [value, 0]),
            Self::And(value) => (1, [value, 0]),
            Self::Or(value) => (2, [value, 0]),
            Self::Xor(value) => (3, [value, 0]),
            Self::Swap(value) => (4, [value, 0]),
            Self::CompareSwap { expected, new } => (5, [new, expected]),
            Self::Min(value) => (6, [value, 0]),
            Self::Max(value) => (7, [value, 0]),
            Self::SignedMin(value) => (8, [value, 0]),
            Self::SignedMax(value) => (9, [value, 0]),
        }
    }

    #[inline(always)]
    pub(super) fn decode(code: u8, [value, expected]: [u64; 2]) -> Option<Self> {
        Some(match code {
            0 => Self::Add(value),
            1 => Self::And(value),
            2 => Self::Or(value),
            3 => Self::Xor(value),
            4 => Self::Swap(value),
            5 => Self::CompareSwap { expected, new: value },
            6 => Self::Min(value),
            7 => Self::Max(value),
            8 => Self::SignedMin(value),
            9 => Self::SignedMax(value),
            _ => return None,
        })
    }

    /// Updates the word, and returns what it held.
    ///
    /// # Safety
    ///
    /// As for [`store`], of one width.
    #[inline(always)]
    #[allow(clippy::useless_conversion, reason = "it is needed for the other widths")]
    pub(crate) unsafe fn apply(self, shared: *mut u8, width: AccessWidth) -> u64 {
        with_width!(width, Cell, Word, {
            // SAFETY: the caller's terms.
            let cell = unsafe { Cell::from_ptr(shared.cast()) };
            let old = match self {
                Self::Add(value) => cell.fetch_add(value as Word, Relaxed),
                Self::And(value) => cell.fetch_and(value as Word, Relaxed),
                Self::Or(value) => cell.fetch_or(value as Word, Relaxed),
                Self::Xor(value) => cell.fetch_xor(value as Word, Relaxed),
                Self::Swap(value) => cell.swap(value as Word, Relaxed),
                Self::CompareSwap { expected, new } => {
                    let (Ok(old) | Err(old)) =
                        cell.compare_exchange(expected as Word, new as Word, Relaxed, Relaxed);
                    old
                }
                Self::Min(value) => cell.fetch_min(value as Word, Relaxed),
                Self::Max(value) => cell.fetch_max(value as Word, Relaxed),
                Self::SignedMin(value) => cell.update(Relaxed, Relaxed, |old| {
                    old.cast_signed().min((value as Word).cast_signed()).cast_unsigned()
                }),
                Self::SignedMax(value) => cell.update(Relaxed, Relaxed, |old| {
                    old.cast_signed().max((value as Word).cast_signed()).cast_unsigned()
                }),
            };
            u64::from(old)
        })
    }
}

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
    /// `old` is given one width, and need not be aligned.
    Atomic {
        op: Atomic,
        old: Option<NonNull<u8>>,
    },
    /// Its entries name their own places and grains. `done` is set once `results` is filled.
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
    /// Whether it sets a word of the arena, which its target watches without the doorbell's help.
    pub(super) fn is_watched(&self) -> bool {
        let Action::Write { signal: Some(Signal { at, op }), .. } = self.action else {
            return false;
        };
        at.region == Region::Arena && matches!(op, SignalOp::Set(_))
    }

    /// Whether it brings data and raises a flag, so that its target is sure to wait for it.
    pub(super) fn is_awaited(&self) -> bool {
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
        if has_signalled && (!self.is_watched() || target.control().doorbell.is_asleep()) {
            target.control().ring();
        }
    }

    /// # Safety
    ///
    /// As for [`Operation::apply`].
    #[inline(always)]
    pub(super) unsafe fn apply_one(&self, base: impl Fn(Region) -> NonNull<u8>) -> bool {
        // SAFETY: the caller's terms.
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
                        with_width!(
                            self.width,
                            _Cell,
                            Word,
                            old.cast().write_unaligned(value as Word)
                        );
                    }
                }
                Action::Batch { .. } => unreachable!("a batch holds no batch"),
            }
        }
        false
    }
}
