//! Divides the time of a PE's turns between waiting and progress.

use std::cell::Cell;
use std::time::Instant;

use crate::fabric::WaitKind;
use crate::tools::{Activity, Counter, PeCounts};

/// Holds when the last turn ended.
pub(super) struct Clock(Cell<Instant>);

impl Clock {
    pub fn new() -> Self {
        Self(Cell::new(Instant::now()))
    }

    /// Gives the time since the last reading to a counter, or to none.
    fn read(&self, counter: Option<&Counter>) {
        let now = Instant::now();
        let time = now - self.0.replace(now);
        counter.inspect(|counter| counter.add(time.as_nanos() as u64));
    }

    /// Takes a turn that has a pause if the PE is `held` up, and work if it `has_work`. `work` says
    /// whether it got anywhere. A poll of a PE that is free and has got nowhere reads no clock.
    #[inline]
    pub fn turn(
        &self,
        counts: &PeCounts,
        held: Option<WaitKind>,
        pause: impl FnOnce(),
        has_work: bool,
        work: impl FnOnce() -> bool,
    ) {
        if held == Some(WaitKind::Free) {
            pause();
            work();
            return;
        }
        // The program's own code has run since the last turn.
        if held == Some(WaitKind::Polling) {
            self.read(None);
        }
        let waiting = held.map(|_| &counts.waiting);
        counts
            .activity
            .set(if held.is_some() { Activity::Waiting } else { Activity::Progress } as u64);
        pause();
        self.read(waiting);
        let has_moved = work();
        if has_work {
            self.read(waiting.filter(|_| !has_moved).or(Some(&counts.progress)));
        }
        counts.activity.set(Activity::Running as u64);
    }
}
