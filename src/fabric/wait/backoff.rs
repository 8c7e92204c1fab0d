//! The back-off of an idle thread: it spins, then yields, then sleeps.

use std::time::{Duration, Instant};

use super::WaitKind;

/// How long to spin: a running peer replies within this time. A PE that shares its core does not
/// spin.
const SPIN: Duration = Duration::from_micros(20);
const YIELD: Duration = Duration::from_micros(500);
/// How long to yield in a program's own polling loop, where a sleep would slow any small work
/// between the polls.
const POLLING_YIELD: Duration = Duration::from_millis(100);
/// A plain put rings no doorbell, so a sleeping PE polls at least this often.
const LONGEST_SLEEP: Duration = Duration::from_millis(2);
/// A program that takes this long between polls, `OWN_WORK_POLLS` times in a row, has work of its
/// own.
const OWN_WORK: Duration = Duration::from_micros(50);
const OWN_WORK_POLLS: u8 = 4;
/// A PE whose wait is `Free` yields once in this many polls.
const FREE_POLLS: u32 = 32;

pub(super) enum Pause {
    Spin,
    Yield,
    Sleep { time: Duration, idle_for: Duration },
}

#[derive(Default)]
pub(super) struct Backoff {
    /// When the PE began to wait for others; `None` after progress or a `Free` poll.
    since: Option<Instant>,
    /// When the PE was first seen to make no progress, in any kind of wait, and how long that had
    /// lasted at the last reading of the clock.
    stuck: Option<(Instant, Duration)>,
    is_reported: bool,
    /// When the last pause of a program's own loop ended.
    resumed: Option<Instant>,
    /// How many polls in a row came after a long gap. A few may be the scheduler's doing.
    slow_polls: u8,
    free_polls: u32,
}

impl Backoff {
    pub fn reset(&mut self) {
        (self.since, self.stuck, self.is_reported) = (None, None, false);
    }

    pub fn next(&mut self, kind: WaitKind, is_oversubscribed: bool) -> Pause {
        if kind == WaitKind::Free {
            (self.since, self.free_polls) = (None, (self.free_polls + 1) % FREE_POLLS);
            if self.free_polls > 0 {
                return Pause::Spin;
            }
            self.look(Some(OWN_WORK * FREE_POLLS));
            return Pause::Yield;
        }
        let now = self.look((kind == WaitKind::Polling).then_some(OWN_WORK));
        self.stuck.take_if(|_| matches!(kind, WaitKind::Idle | WaitKind::Threads));
        let yield_for = if kind == WaitKind::Polling { POLLING_YIELD } else { YIELD };
        match now - *self.since.get_or_insert(now) {
            idle_for if idle_for < SPIN && !is_oversubscribed => Pause::Spin,
            idle_for if idle_for < yield_for => Pause::Yield,
            idle_for => Pause::Sleep { time: LONGEST_SLEEP.min(idle_for / 8), idle_for },
        }
    }

    /// Reads the clock and updates `stuck`. A program that keeps taking longer than `own_work`
    /// between readings is busy, which resets the back-off.
    fn look(&mut self, own_work: Option<Duration>) -> Instant {
        let now = Instant::now();
        if let Some(own_work) = own_work {
            let away = self.resumed.is_some_and(|resumed| now - resumed > own_work);
            self.slow_polls = if away { self.slow_polls.saturating_add(1) } else { 0 };
            if self.slow_polls >= OWN_WORK_POLLS {
                self.reset();
            }
        }
        let (since, time) = self.stuck.get_or_insert((now, Duration::ZERO));
        *time = now - *since;
        now
    }

    pub fn resume(&mut self, kind: WaitKind) {
        if kind == WaitKind::Polling || kind == WaitKind::Free && self.free_polls == 0 {
            self.resumed = Some(Instant::now());
        }
    }

    /// Whether the PE has made no progress for `threshold`. True only once until the next progress.
    pub fn is_overdue(&mut self, threshold: Duration) -> bool {
        self.stuck.is_some_and(|(_, time)| time >= threshold)
            && !std::mem::replace(&mut self.is_reported, true)
    }
}
