//! Waits and tests for all, any or some of several conditions on a PE's own words.

use std::sync::atomic::Ordering::Relaxed;

use crate::fabric::hash;
use crate::rma::context::RawContext;

/// Completes the sentence "PE 3 ..." for a program that tests words in a loop.
pub const TESTS_WORDS: &str = "tests words of its own";

/// Which of the conditions must hold. The C library's `enum` has the same values.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum Goal {
    /// Each condition, though not necessarily at the same time. No index is reported.
    All,
    /// One condition, whose index is reported. Over many calls, none that holds is passed over.
    Any,
    /// At least one condition. The index of each that holds is reported.
    Some,
}

/// Conditions with the indices `0..count`.
pub struct Conditions<'a, F> {
    context: RawContext<'a>,
    goal: Goal,
    count: usize,
    /// Whether the condition at an index holds, or `None` if that condition is excluded.
    holds: F,
    /// For `All`, the first condition that has not held yet. For `Any`, where the search starts.
    start: usize,
}

impl<'a, F: Fn(usize) -> Option<bool>> Conditions<'a, F> {
    /// `holds` says whether the condition at an index holds, or gives `None` to exclude the index.
    pub fn new(context: RawContext<'a>, goal: Goal, count: usize, holds: F) -> Self {
        // Hashing keeps a program's own pattern of calls from falling in step with the start.
        let random = || hash(context.pe_state().searches.fetch_add(1, Relaxed)) as usize;
        let start = if goal == Goal::Any && count > 0 { random() % count } else { 0 };
        Self { context, goal, count, holds, start }
    }

    /// Blocks until the goal is met or the query is cancelled, or not at all if every condition is
    /// excluded. `reason` completes the sentence "PE 3 ...".
    pub fn wait(mut self, reason: &str, mut report: impl FnMut(usize)) {
        let context = self.context;
        let is_empty = (0..self.count).all(|index| (self.holds)(index).is_none());
        let ready = || (is_empty || self.is_met(&mut report)).then_some(());
        context.wait_unless_cancelled(reason, ready);
    }

    /// Returns whether the goal is met, without polling.
    pub fn is_met(&mut self, mut report: impl FnMut(usize)) -> bool {
        let (start, count, holds) = (self.start, self.count, &self.holds);
        let mut holding = (start..count).chain(0..start).filter(|&at| holds(at) == Some(true));
        match self.goal {
            Goal::All => {
                self.start = (start..count).find(|&at| holds(at) == Some(false)).unwrap_or(count);
                self.start == count
            }
            Goal::Any => holding.next().map(report).is_some(),
            Goal::Some => holding.map(&mut report).count() > 0,
        }
    }
}

/// Finishes a test whose result is `holds`, and returns that. Polls only if the test has failed.
pub fn finish_test(context: RawContext<'_>, holds: bool) -> bool {
    match holds {
        true => context.try_flush(),
        false => context.progress(TESTS_WORDS),
    }
    holds
}
