//! Loads, stores and atomic updates of memory that PEs share, which are defined even in a race.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

/// The size in bytes of each access to some memory that PEs share. Racing accesses are defined only
/// if they are atomic and have the same width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AccessWidth {
    One = 1,
    Two = 2,
    Four = 4,
    Eight = 8,
}

impl AccessWidth {
    /// `ALL[n]` is the width of 2ⁿ bytes.
    pub const ALL: [Self; 4] = [Self::One, Self::Two, Self::Four, Self::Eight];

    /// The largest width that divides both `offset` and `bytes`.
    #[inline]
    pub const fn fitting(offset: usize, bytes: usize) -> Self {
        Self::ALL[(offset | bytes | 8).trailing_zeros() as usize]
    }

    /// The largest width that divides both the size and the alignment of `T`.
    pub const fn of<T>() -> Self {
        Self::fitting(0, align_of::<T>())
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

/// A copy of more words than this is left to the vector routines.
#[cfg(target_arch = "x86_64")]
const MOST_LOOPED_WORDS: usize = 8;

/// Copies private bytes into shared memory, with the effect of relaxed atomic stores.
///
/// # Safety
///
/// `shared` may be written and `private` read for `bytes`, which is a multiple of the width. The
/// two ranges are equal or disjoint. `shared` is aligned to the width, and every access that races
/// with the copy is atomic and has the same width.
#[inline(always)]
pub(crate) unsafe fn store(shared: *mut u8, private: *const u8, bytes: usize, width: AccessWidth) {
    #[cfg(target_arch = "x86_64")]
    if bytes > MOST_LOOPED_WORDS * width as usize {
        // SAFETY: the caller passes valid ranges of whole words, which are equal or disjoint. The
        // test above shows that they have over 8 bytes.
        return unsafe { super::bulk_copy::FASTEST(shared, private, bytes, width as usize) };
    }
    with_width!(width, Cell, Word, {
        for index in 0..bytes / size_of::<Word>() {
            // SAFETY: the word lies within `bytes`, for which both pointers are valid. `shared` is
            // aligned to the width, and races only with atomics of that width.
            unsafe {
                let word = private.cast::<Word>().add(index).read_unaligned();
                Cell::from_ptr(shared.cast::<Word>().add(index)).store(word, Relaxed);
            }
        }
    })
}

/// Copies shared memory into private bytes, with the effect of relaxed atomic loads.
///
/// # Safety
///
/// `shared` may be read and `private` written for `bytes`, which is a multiple of the width. The
/// two ranges are equal or disjoint. `shared` is aligned to the width, and every access that races
/// with the copy is atomic and has the same width.
#[inline(always)]
pub(crate) unsafe fn load(shared: *mut u8, private: *mut u8, bytes: usize, width: AccessWidth) {
    #[cfg(target_arch = "x86_64")]
    if bytes > MOST_LOOPED_WORDS * width as usize {
        // SAFETY: the caller passes valid ranges of whole words, which are equal or disjoint. The
        // test above shows that they have over 8 bytes.
        return unsafe { super::bulk_copy::FASTEST(private, shared, bytes, width as usize) };
    }
    with_width!(width, Cell, Word, {
        for index in 0..bytes / size_of::<Word>() {
            // SAFETY: the word lies within `bytes`, for which both pointers are valid. `shared` is
            // aligned to the width, and races only with atomics of that width.
            unsafe {
                let word = Cell::from_ptr(shared.cast::<Word>().add(index)).load(Relaxed);
                private.cast::<Word>().add(index).write_unaligned(word);
            }
        }
    })
}

/// An atomic update of one word. Operands are truncated to the word's width.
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
    /// The update's code on the wire, which is below 15, and its operands.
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

    /// Updates the word at `shared`, and returns its old value.
    ///
    /// # Safety
    ///
    /// `shared` points to a writable, aligned word of this width, and every access that races with
    /// the update is atomic and has the same width.
    #[inline(always)]
    #[allow(clippy::useless_conversion, reason = "it is needed for the other widths")]
    pub(crate) unsafe fn apply(self, shared: *mut u8, width: AccessWidth) -> u64 {
        with_width!(width, Cell, Word, {
            // SAFETY: the caller passes an aligned word that races only with atomics of its width.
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
