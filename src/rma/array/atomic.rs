//! Atomic updates of symmetric words.

use bytemuck::Pod;

use super::Access;
use crate::fabric::Atomic;
use crate::rma::context::LocalBuffer;

mod sealed {
    pub trait Bits {
        #[doc(hidden)]
        const SIGNED: bool;
        #[doc(hidden)]
        fn widen(self) -> u64;
        #[doc(hidden)]
        fn narrow(bits: u64) -> Self;
    }
}

/// A type that can be set and swapped atomically: a [`Word`], `f32` or `f64`.
pub trait Scalar: Pod + Send + Sync + sealed::Bits {}

/// An integer of 32 or 64 bits, on which all atomics work.
pub trait Word: Scalar + Ord {}

macro_rules! scalars {
    ($($scalar:ty: $bits:ty),*) => {$(
        const _: () = assert!(size_of::<$scalar>() == align_of::<$scalar>());
        impl Scalar for $scalar {}
        impl sealed::Bits for $scalar {
            const SIGNED: bool = <$bits>::MIN != 0;
            #[inline(always)]
            fn widen(self) -> u64 {
                bytemuck::cast::<Self, $bits>(self) as u64
            }
            #[inline(always)]
            fn narrow(bits: u64) -> Self {
                bytemuck::cast(bits as $bits)
            }
        }
    )*};
}

macro_rules! words {
    ($($word:ty),*) => {
        scalars!($($word: $word),*);
        $(impl Word for $word {})*
    };
}

words!(u32, u64, usize, i32, i64, isize);
scalars!(f32: u32, f64: u64);

/// An atomic update of a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Update<T> {
    /// Stores the value.
    Set(T),
    /// Adds the value, and wraps.
    Add(T),
    /// Adds 1, and wraps.
    Increment,
    /// Replaces the word by its bitwise and with the value.
    And(T),
    /// Replaces the word by its bitwise or with the value.
    Or(T),
    /// Replaces the word by its bitwise exclusive or with the value.
    Xor(T),
    /// Stores the value if the value is less than the word.
    Min(T),
    /// Stores the value if the value is greater than the word.
    Max(T),
}

impl<T: Word> Update<T> {
    #[inline(always)]
    pub(in crate::rma) fn atomic(self) -> Atomic {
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
        #[doc = concat!("Atomically ", $what, ". The update has taken effect after the next quiet.")]
        #[inline]
        #[track_caller]
        pub fn $plain(&self, pe: usize, index: usize, value: T) {
            self.atomic(pe, index, move || Atomic::$op(value.widen()), false);
        }

        #[doc = concat!("Atomically ", $what, ", and returns the old value.")]
        #[inline]
        #[track_caller]
        pub fn $fetching(&self, pe: usize, index: usize, value: T) -> T {
            self.atomic(pe, index, move || Atomic::$op(value.widen()), true)
        }
    )*};
}

/// Atomics do not order other operations: use a fence or a quiet for that. An atomic load is
/// [`get`](Access::get).
///
/// ```
/// let mut tickets = windrow::run_threads(3, |pe| Ok(pe.alloc::<u64>(1)?.fetch_add(0, 0, 1)))?;
/// tickets.sort();
/// assert_eq!(tickets, [0, 1, 2]);
/// # windrow::Result::Ok(())
/// ```
impl<T: Word> Access<'_, T> {
    updates! {
        Add: add, fetch_add, "adds `value` to an element, wrapping on overflow";
        And: and, fetch_and, "ands `value` into an element";
        Or: or, fetch_or, "ors `value` into an element";
        Xor: xor, fetch_xor, "xors `value` into an element";
    }

    /// Updates an element atomically. The update has taken effect after the next quiet.
    #[inline]
    #[track_caller]
    pub fn update(&self, pe: usize, index: usize, update: Update<T>) {
        self.atomic(pe, index, move || update.atomic(), false);
    }

    /// Updates an element atomically, and returns the old value.
    #[inline]
    #[track_caller]
    pub fn fetch_update(&self, pe: usize, index: usize, update: Update<T>) -> T {
        self.atomic(pe, index, move || update.atomic(), true)
    }

    /// Atomically stores `new` in an element if the element equals `expected`, and returns the old value.
    #[inline]
    #[track_caller]
    pub fn compare_swap(&self, pe: usize, index: usize, expected: T, new: T) -> T {
        let (expected, new) = (expected.widen(), new.widen());
        self.atomic(pe, index, move || Atomic::CompareSwap { expected, new }, true)
    }
}

impl<T: Scalar> Access<'_, T> {
    updates! {
        Swap: set, swap, "stores `value` in an element";
    }

    /// The result is the old value only if `fetches` is set. `op` is a closure for the reason that
    /// `Span::atomic` gives.
    #[inline(always)]
    #[track_caller]
    fn atomic(&self, pe: usize, index: usize, op: impl Fn() -> Atomic, fetches: bool) -> T {
        match self.try_span(index, 1).and_then(|word| word.atomic_mapped(pe, &op)) {
            Some(old) => T::narrow(old),
            None => self.atomic_slowly(pe, index, op(), fetches),
        }
    }

    #[cold]
    #[track_caller]
    fn atomic_slowly(&self, pe: usize, index: usize, op: Atomic, fetches: bool) -> T {
        let mut old = [T::zeroed()];
        self.span(index, 1).atomic(
            pe,
            || op,
            fetches.then_some(LocalBuffer::destination(&mut old)),
        );
        old[0]
    }
}
