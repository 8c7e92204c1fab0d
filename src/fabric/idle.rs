//! How a PE with nothing to do spends its time: it spins, then yields, then sleeps.

use std::time::{Duration, Instant};

use super::Wait;

/// A peer that is running answers within this time. A PE that shares its core does not spin.
const SPIN: Duration = Duration::from_micros(20);
const YIELD: Duration = Duration::from_micros(500);
/// Longer for a program's own loop, as a sleep would slow any small work between its polls.
const POLLING_YIELD: Duration = Duration::from_millis(100);
/// A plain put rings no doorbell, so a sleeper looks again at least this often.
const LONGEST_SLEEP: Duration = Duration::from_millis(2);
/// A program that takes this long between polls has work of its own.
const OWN_WORK: Duration = Duration::from_micros(50);
const OWN_WORK_POLLS: u8 = 4;
/// A PE that is not held up yields once in this many polls.
const FREE_POLLS: u32 = 32;

pub(super) enum Pause {
    Spin,
    Yield,
    Sleep { time: Duration, idle_for: Duration },
}

#[derive(Default)]
pub(super) struct Idler {
    /// When the PE was first seen idle, if it has been so ever since.
    since: Option<Instant>,
    /// When the last pause ended.
    resumed: Option<Instant>,
    /// The polls in a row before which the program took long. A few may be the scheduler's doing.
    absences: u8,
    free_polls: u32,
}

impl Idler {
    pub fn reset(&mut self) {
        self.since = None;
    }

    pub fn next(&mut self, wait: Wait, crowded: bool) -> Pause {
        if let Wait::Free = wait {
            self.reset();
            self.free_polls = (self.free_polls + 1) % FREE_POLLS;
            return if self.free_polls == 0 { Pause::Yield } else { Pause::Spin };
        }
        let now = Instant::now();
        if let Wait::Polling(_) = wait {
            let away = self.resumed.is_some_and(|resumed| now - resumed > OWN_WORK);
            self.absences = if away { self.absences.saturating_add(1) } else { 0 };
            if self.absences >= OWN_WORK_POLLS {
                self.reset();
            }
        }
        let yield_for = if let Wait::Polling(_) = wait { POLLING_YIELD } else { YIELD };
        match now - *self.since.get_or_insert(now) {
            idle_for if idle_for < SPIN && !crowded => Pause::Spin,
            idle_for if idle_for < yield_for => Pause::Yield,
            idle_for => Pause::Sleep { time: LONGEST_SLEEP.min(idle_for / 8), idle_for },
        }
    }

    pub fn resume(&mut self, wait: Wait) {
        if let Wait::Polling(_) = wait {
            self.resumed = Some(Instant::now());
        }
    }
}
