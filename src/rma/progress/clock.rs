//! Divides the time of the engine's steps between the performance variables for waiting and for
//! progress.

use std::cell::Cell;
use std::time::Instant;

use crate::fabric::WaitKind;
use crate::tools::{Activity, Counter, PeCounts};

/// The time of the last reading.
pub(super) struct Clock(Cell<Instant>);

impl Clock {
    pub fn new() -> Self {
        Self(Cell::new(Instant::now()))
    }

    /// Adds the time since the last reading to `counter`. With `None`, that time is discarded.
    fn charge(&self, counter: Option<&Counter>) {
        let now = Instant::now();
        let time = now - self.0.replace(now);
        counter.inspect(|counter| counter.add(time.as_nanos() as u64));
    }

    /// Runs `pause` and then `work`, which returns whether anything moved.
    ///
    /// `idle` is the kind of wait, or `None` if the PE is busy. `work` is timed only if the PE
    /// `has_work`, and a fruitless poll by a program that is not blocked reads no clock at all.
    #[inline]
    pub fn time_step(
        &self,
        counts: &PeCounts,
        idle: Option<WaitKind>,
        pause: impl FnOnce(),
        has_work: bool,
        work: impl FnOnce() -> bool,
    ) {
        if idle == Some(WaitKind::Free) {
            pause();
            work();
            return;
        }
        // The program's own code has run since the last step.
        if idle == Some(WaitKind::Polling) {
            self.charge(None);
        }
        let waiting = idle.map(|_| &counts.waiting);
        let activity = if idle.is_some() { Activity::Waiting } else { Activity::Progress };
        counts.activity.set(activity as u64);
        pause();
        self.charge(waiting);
        let has_moved = work();
        if has_work {
            self.charge(waiting.filter(|_| !has_moved).or(Some(&counts.progress)));
        }
        counts.activity.set(Activity::Running as u64);
    }
}
