//! Waits and tests on a PE's own words.

use super::{Access, Word};
use crate::rma::sync::{Conditions, Goal, TESTS_WORDS, finish_test};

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

/// A PE that sees a word change through these methods also sees all that was put before the change.
impl<T: Word> Access<'_, T> {
    /// Blocks until `compare` holds between this PE's element at `index` and `value`, and returns the
    /// element.
    ///
    /// A signal wakes the PE's own thread at once. After a plain put or an atomic, a thread that has
    /// waited long may sleep for up to 2 ms more. If the PE's [query](crate::Pe::query) fails, the call
    /// returns the element as it is.
    #[track_caller]
    pub fn wait_until(&self, index: usize, compare: Compare, value: T) -> T {
        let word = self.span(index, 1);
        let ready = || Some(T::narrow(word.load_own())).filter(|&word| compare.holds(word, value));
        let met = self.start.context.wait_unless_cancelled("waits in wait_until", ready);
        met.unwrap_or_else(|| T::narrow(word.load_own()))
    }

    /// Whether `compare` holds between this PE's element at `index` and `value`. A test never blocks,
    /// and a loop of tests keeps the PE's communication going.
    #[track_caller]
    pub fn test(&self, index: usize, compare: Compare, value: T) -> bool {
        finish_test(self.start.context, self.holds(index, compare, value))
    }

    /// Prepares to wait for several of this PE's elements. For each `(index, value)`, the condition is that `compare`
    /// holds between the element at the index and the value. An index out of range ends the job,
    /// or the [query](crate::Pe::query) if there is one.
    #[track_caller]
    pub fn watch(
        &self,
        compare: Compare,
        pairs: impl IntoIterator<Item = (usize, T)>,
    ) -> Watch<'_, T> {
        let pairs = Vec::from_iter(pairs);
        if let Some(last) = pairs.iter().map(|&(index, _)| index).max() {
            self.span(last, 1);
        }
        Watch { array: self, compare, pairs }
    }

    #[inline]
    #[track_caller]
    fn holds(&self, index: usize, compare: Compare, value: T) -> bool {
        compare.holds(T::narrow(self.span(index, 1).load_own()), value)
    }
}

/// Conditions from [`Access::watch`]. With no conditions, or once the PE's
/// [query](crate::Pe::query) has failed, every wait returns at once.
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
    compare: Compare,
    /// The indices are in range.
    pairs: Vec<(usize, T)>,
}

opaque_debug!([T: std::fmt::Debug] Watch<'_, T>, |this| compare: this.compare, pairs: this.pairs);

impl<T: Word> Watch<'_, T> {
    /// Blocks until each condition has been seen to hold. They need not all hold at the same time.
    pub fn wait_all(&self) {
        self.wait(Goal::All, "waits for all of several words");
    }

    /// Blocks until a condition holds, and returns its index. If several conditions keep holding,
    /// repeated calls return each of them sooner or later.
    pub fn wait_any(&self) -> Option<usize> {
        self.wait(Goal::Any, "waits for any of several words").pop()
    }

    /// Blocks until a condition holds, and returns the indices of all conditions that hold.
    pub fn wait_some(&self) -> Vec<usize> {
        self.wait(Goal::Some, "waits for some of several words")
    }

    /// Whether every condition holds.
    pub fn test_all(&self) -> bool {
        self.test(Goal::All).0
    }

    /// As [`Watch::wait_any`], without blocking.
    pub fn test_any(&self) -> Option<usize> {
        self.test(Goal::Any).1.pop()
    }

    /// As [`Watch::wait_some`], without blocking.
    pub fn test_some(&self) -> Vec<usize> {
        self.test(Goal::Some).1
    }

    /// Returns the indices that the goal reports.
    fn wait(&self, goal: Goal, reason: &str) -> Vec<usize> {
        let mut found = Vec::new();
        self.conditions(goal).wait(reason, |at| found.push(self.pairs[at].0));
        found
    }

    /// Returns whether the goal is met, and the indices that the goal reports. A test polls first,
    /// because the program may be waiting for the remaining conditions although some hold already.
    fn test(&self, goal: Goal) -> (bool, Vec<usize>) {
        let mut found = Vec::new();
        self.array.start.context.progress(TESTS_WORDS);
        (self.conditions(goal).is_met(|at| found.push(self.pairs[at].0)), found)
    }

    fn conditions(&self, goal: Goal) -> Conditions<'_, impl Fn(usize) -> Option<bool>> {
        Conditions::new(self.array.start.context, goal, self.pairs.len(), |at| {
            let (index, value) = self.pairs[at];
            Some(self.array.holds(index, self.compare, value))
        })
    }
}
