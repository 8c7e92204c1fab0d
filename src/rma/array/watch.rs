//! Waits and tests on a PE's own words.
#![allow(unsafe_code)]

use std::fmt;
use std::sync::atomic::{Ordering, fence};

use super::{Access, Word};
use crate::fabric::{hash, load};

const POLLS: &str = "tests words of its own";

/// How a wait or a test compares a word with a value.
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

impl Compare {
    #[inline]
    fn holds<T: Ord>(self, word: T, value: T) -> bool {
        match self {
            Self::Equal => word == value,
            Self::NotEqual => word != value,
            Self::Less => word < value,
            Self::LessOrEqual => word <= value,
            Self::Greater => word > value,
            Self::GreaterOrEqual => word >= value,
        }
    }
}

/// A PE that sees a word change by these sees all that was put before the change.
impl<T: Word> Access<'_, T> {
    /// Blocks until this PE's element at `index` compares so with `value`, and returns it.
    ///
    /// A signal wakes the PE's own thread at once. Otherwise, one that has waited long may sleep on
    /// for up to 2 ms.
    #[track_caller]
    pub fn wait_until(&self, index: usize, compare: Compare, value: T) -> T {
        self.wait_for("waits in wait_until", index, compare, value)
    }

    #[track_caller]
    pub(super) fn wait_for(&self, reason: &str, index: usize, compare: Compare, value: T) -> T {
        let word = self.own_word(index);
        self.via.wait(reason, || word.load_if(compare, value))
    }

    /// Whether this PE's element at `index` compares so with `value`. It never blocks, and a loop of
    /// tests keeps the PE's communication going.
    #[track_caller]
    pub fn test(&self, index: usize, compare: Compare, value: T) -> bool {
        let holds = self.own_word(index).load_if(compare, value).is_some();
        if holds {
            self.via.advance()
        } else {
            self.via.progress(POLLS)
        }
        holds
    }

    /// Conditions on several of this PE's elements: that each `index` compares so with its `value`.
    /// An index out of range ends the job.
    #[track_caller]
    pub fn watch(
        &self,
        compare: Compare,
        pairs: impl IntoIterator<Item = (usize, T)>,
    ) -> Watch<'_, T> {
        let (pairs, first) = (Vec::from_iter(pairs), self.own());
        self.address(pairs.iter().map(|&(index, _)| index).max().unwrap_or(0), pairs.len().min(1));
        Watch { array: self, first, compare, pairs }
    }

    #[track_caller]
    fn own_word(&self, index: usize) -> OwnWord<T> {
        self.address(index, 1);
        OwnWord(self.own().wrapping_add(index))
    }
}

/// An element of an array that is borrowed for as long as this is used.
struct OwnWord<T>(*mut T);

impl<T: Word> OwnWord<T> {
    #[inline]
    fn load_if(&self, compare: Compare, value: T) -> Option<T> {
        let mut word = value;
        // SAFETY: the element is in an array, which all PEs access in this width.
        unsafe { load(self.0.cast(), (&raw mut word).cast(), size_of::<T>(), Access::<T>::WIDTH) };
        fence(Ordering::Acquire);
        compare.holds(word, value).then_some(word)
    }
}

/// Conditions from [`Access::watch`]. With none, every wait returns at once.
///
/// ```
/// use windrow::rma::Compare;
///
/// // PE 0 takes the others' messages in the order that they come.
/// windrow::run_threads(4, |pe| {
///     let arrived = pe.alloc::<u64>(4)?;
///     arrived.signal_set(pe.rank(), 1).send(0);
///     let mut missing = Vec::from_iter((0..4).filter(|_| pe.rank() == 0));
///     while let Some(from) = arrived.watch(Compare::Equal, missing.iter().map(|&it| (it, 1))).wait_any() {
///         missing.retain(|&other| other != from);
///     }
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
#[must_use]
pub struct Watch<'a, T> {
    array: &'a Access<'a, T>,
    first: *mut T,
    compare: Compare,
    /// The indices are in range.
    pairs: Vec<(usize, T)>,
}

impl<T: fmt::Debug> fmt::Debug for Watch<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Watch")
            .field("compare", &self.compare)
            .field("pairs", &self.pairs)
            .finish_non_exhaustive()
    }
}

impl<T: Word> Watch<'_, T> {
    /// Blocks until each condition has held.
    pub fn wait_all(&self) {
        let mut pairs = self.pairs.iter().peekable();
        self.array.via.wait("waits for all of several words", || {
            while pairs.next_if(|pair| self.holds(pair)).is_some() {}
            pairs.peek().is_none().then_some(())
        });
    }

    /// Blocks until a condition holds, and returns its index. Over many calls, none that holds is
    /// passed over.
    pub fn wait_any(&self) -> Option<usize> {
        let start = self.start()?;
        Some(self.array.via.wait("waits for any of several words", || self.any(start)))
    }

    /// Blocks until a condition holds, and returns the indices of all that do.
    pub fn wait_some(&self) -> Vec<usize> {
        let look = || Some(self.some()).filter(|found| !found.is_empty() || self.pairs.is_empty());
        self.array.via.wait("waits for some of several words", look)
    }

    /// Whether every condition holds.
    pub fn test_all(&self) -> bool {
        self.array.via.progress(POLLS);
        self.pairs.iter().all(|pair| self.holds(pair))
    }

    /// As [`Watch::wait_any`], without blocking.
    pub fn test_any(&self) -> Option<usize> {
        self.array.via.progress(POLLS);
        self.any(self.start()?)
    }

    /// As [`Watch::wait_some`], without blocking.
    pub fn test_some(&self) -> Vec<usize> {
        self.array.via.progress(POLLS);
        self.some()
    }

    fn holds(&self, &(index, value): &(usize, T)) -> bool {
        OwnWord(self.first.wrapping_add(index)).load_if(self.compare, value).is_some()
    }

    /// Where to start a search. No pattern of calls keeps step with a hash.
    fn start(&self) -> Option<usize> {
        let search = self.array.view.pe_state.searches.fetch_add(1, Ordering::Relaxed);
        (hash(search) as usize).checked_rem(self.pairs.len())
    }

    fn any(&self, start: usize) -> Option<usize> {
        let (before, after) = self.pairs.split_at(start);
        after.iter().chain(before).find(|pair| self.holds(pair)).map(|&(index, _)| index)
    }

    fn some(&self) -> Vec<usize> {
        self.pairs.iter().filter(|pair| self.holds(pair)).map(|&(index, _)| index).collect()
    }
}
