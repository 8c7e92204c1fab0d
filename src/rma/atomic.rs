//! Atomic updates of symmetric words, and waiting for a word to change.
#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::atomic::{Ordering, fence};

use bytemuck::Pod;

use super::Symmetric;
use crate::fabric::{Action, Atomic, load};

mod sealed {
    pub trait Bits {
        const SIGNED: bool;
        fn widen(self) -> u64;
        fn narrow(bits: u64) -> Self;
    }
}

/// An integer of 32 or 64 bits, on which atomics work.
pub trait Word: Pod + Ord + Send + Sync + sealed::Bits {}

macro_rules! words {
    ($($word:ty),*) => {$(
        const _: () = assert!(size_of::<$word>() == align_of::<$word>());
        impl Word for $word {}
        impl sealed::Bits for $word {
            const SIGNED: bool = <$word>::MIN != 0;
            #[inline(always)]
            fn widen(self) -> u64 {
                self as u64
            }
            #[inline(always)]
            fn narrow(bits: u64) -> Self {
                bits as Self
            }
        }
    )*};
}

words!(u32, u64, usize, i32, i64, isize);

/// How [`Symmetric::wait_until`] compares a word with a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compare {
    /// The word equals the value.
    Equal,
    /// The word differs from the value.
    NotEqual,
    /// The word is below the value.
    Less,
    /// The word is not above the value.
    LessOrEqual,
    /// The word is above the value.
    Greater,
    /// The word is not below the value.
    GreaterOrEqual,
}

/// An atomic update, for a [`CommQueue`](super::CommQueue).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Update<T> {
    /// Stores the value.
    Set(T),
    /// Adds the value, and wraps.
    Add(T),
    /// Adds 1, and wraps.
    Increment,
    /// Ands the value in.
    And(T),
    /// Ors the value in.
    Or(T),
    /// Xors the value in.
    Xor(T),
    /// Stores the value if it is less.
    Min(T),
    /// Stores the value if it is greater.
    Max(T),
}

impl<T: Word> Update<T> {
    #[inline(always)]
    pub(super) fn atomic(self) -> Atomic {
        match self {
            Self::Set(value) => Atomic::Swap(value.widen()),
            Self::Add(value) => Atomic::Add(value.widen()),
            Self::Increment => Atomic::Add(1),
            Self::And(value) => Atomic::And(value.widen()),
            Self::Or(value) => Atomic::Or(value.widen()),
            Self::Xor(value) => Atomic::Xor(value.widen()),
            Self::Min(value) if T::SIGNED => Atomic::SignedMin(value.widen()),
            Self::Max(value) if T::SIGNED => Atomic::SignedMax(value.widen()),
            Self::Min(value) => Atomic::Min(value.widen()),
            Self::Max(value) => Atomic::Max(value.widen()),
        }
    }
}

macro_rules! updates {
    ($($op:ident: $plain:ident, $fetching:ident, $what:literal;)*) => {$(
        #[doc = concat!("Atomically ", $what, ". It has taken effect after the next quiet or barrier.")]
        #[inline]
        #[track_caller]
        pub fn $plain(&self, pe: usize, index: usize, value: T) {
            self.update(pe, index, move || Atomic::$op(value.widen()), false);
        }

        #[doc = concat!("Atomically ", $what, ", and returns what it held.")]
        #[inline]
        #[track_caller]
        pub fn $fetching(&self, pe: usize, index: usize, value: T) -> T {
            self.update(pe, index, move || Atomic::$op(value.widen()), true)
        }
    )*};
}

/// Atomics order nothing else: use a fence or a quiet for that. For these types,
/// [`put`](Symmetric::put) and [`get`](Symmetric::get) never tear.
///
/// ```
/// let mut tickets = windrow::run_threads(3, |pe| Ok(pe.alloc::<u64>(1)?.fetch_add(0, 0, 1)))?;
/// tickets.sort();
/// assert_eq!(tickets, [0, 1, 2]);
/// # windrow::Result::Ok(())
/// ```
impl<T: Word> Symmetric<'_, T> {
    updates! {
        Add: add, fetch_add, "adds `value` to an element, which wraps";
        And: and, fetch_and, "ands `value` into an element";
        Or: or, fetch_or, "ors `value` into an element";
        Xor: xor, fetch_xor, "xors `value` into an element";
        Swap: set, swap, "stores `value` in an element";
    }

    /// Atomically stores `new` in an element if it equals `expected`, and returns what it held.
    #[inline]
    #[track_caller]
    pub fn compare_swap(&self, pe: usize, index: usize, expected: T, new: T) -> T {
        let (expected, new) = (expected.widen(), new.widen());
        self.update(pe, index, move || Atomic::CompareSwap { expected, new }, true)
    }

    /// Blocks until this PE's element at `index` compares so with `value`, and returns it.
    ///
    /// A signal wakes the PE at once. After a plain put or atomic, a PE that has waited long may
    /// sleep on for up to 2 ms.
    #[track_caller]
    pub fn wait_until(&self, index: usize, compare: Compare, value: T) -> T {
        let context = self.context();
        self.address(context.job.rank, index, 1);
        let holds = |word: &T| match compare {
            Compare::Equal => *word == value,
            Compare::NotEqual => *word != value,
            Compare::Less => *word < value,
            Compare::LessOrEqual => *word <= value,
            Compare::Greater => *word > value,
            Compare::GreaterOrEqual => *word >= value,
        };
        let (element, mut word) = (self.own().wrapping_add(index), value);
        let look = || {
            // SAFETY: the index is checked, and all PEs access the array in this grain.
            unsafe { load(element.cast(), (&raw mut word).cast(), size_of::<T>(), Self::GRAIN) };
            Some(word).filter(holds)
        };
        let word = context.wait("waits in wait_until", &Vec::new, look);
        fence(Ordering::Acquire);
        word
    }

    /// Returns what the element held, if `fetch` is set. `op` is made late, or the fast path would
    /// store it for the slow one, and a store keeps atomics from overlapping.
    #[inline(always)]
    #[track_caller]
    pub(super) fn update(
        &self,
        pe: usize,
        index: usize,
        op: impl Fn() -> Atomic,
        fetch: bool,
    ) -> T {
        T::narrow(match self.mapped(pe, index) {
            // SAFETY: the element is in the array, and is one grain wide.
            Some(element) => unsafe { op().apply(element, Self::GRAIN) },
            None => self.update_far(pe, index, op(), fetch),
        })
    }

    #[cold]
    #[track_caller]
    fn update_far(&self, pe: usize, index: usize, op: Atomic, fetch: bool) -> u64 {
        let (at, mut old) = (self.address(pe, index, 1), 0);
        // SAFETY: the address is checked, and `old` outlives the operation that is given it.
        unsafe {
            self.post(pe, at, Action::Atomic { op, old: fetch.then_some(NonNull::from(&mut old)) })
        };
        if fetch {
            self.complete(pe);
        }
        old
    }
}
