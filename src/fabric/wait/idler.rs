//! The state of a thread that waits, and the pause that it takes after a poll that found no work.

use std::time::Duration;

use super::backoff::{Backoff, Pause};
use super::deadlock::{DeadlockDetector, Stall};
use super::yielding::Yielder;
use super::{Wait, WaitKind, report_stall};
use crate::fabric::shm::SharedStall;

/// How long a PE sleeps in place of a yield, while yields starve it.
const NAP: Duration = Duration::from_micros(50);

/// What a PE's own thread remembers between its polls of the fabric. The thread keeps this outside
/// the fabric, which all threads share, so that a poll needs no lock.
pub(crate) struct Idler {
    rank: usize,
    /// Whether the machine's PEs outnumber the cores that they may use.
    is_oversubscribed: bool,
    /// How long the PE may make no progress before it prints a warning.
    stall_report: Duration,
    backoff: Backoff,
    pub(in crate::fabric) yielder: Yielder,
    pub(in crate::fabric) detector: DeadlockDetector,
    /// With a network: the count of operations completed or served, as of the last poll.
    pub(in crate::fabric) last_progress: u64,
    /// With a network: until this time on the fabric's clock, the PE yields instead of sleeping.
    pub(in crate::fabric) awake_until: Duration,
}

impl Idler {
    pub(in crate::fabric) fn new(rank: usize, pes_per_core: usize, stall_report: Duration) -> Self {
        Self {
            rank,
            is_oversubscribed: pes_per_core > 1,
            stall_report,
            backoff: Backoff::default(),
            yielder: Yielder::new(pes_per_core),
            detector: DeadlockDetector::default(),
            last_progress: 0,
            awake_until: Duration::ZERO,
        }
    }

    /// Spins, yields, or calls `sleep` with the time to sleep and the PE's stall, if it is in one.
    /// `own` is where the PE publishes its stalls.
    pub(in crate::fabric) fn pause(
        &mut self,
        own: &SharedStall,
        wait: Wait,
        sleep: impl FnOnce(&mut Self, Duration, Option<Stall>),
    ) {
        let pause = self.backoff.next(wait.kind, self.is_oversubscribed);
        if self.backoff.is_overdue(self.stall_report) {
            report_stall(self.rank, self.stall_report, &wait.describe());
        }
        let idle_for =
            if let Pause::Sleep { idle_for, .. } = pause { idle_for } else { Duration::ZERO };
        let stall = self.detector.note_idle_poll(own, wait, idle_for);
        match pause {
            Pause::Spin => std::hint::spin_loop(),
            Pause::Yield if self.yielder.try_yield() => {}
            Pause::Yield => sleep(self, NAP, stall),
            Pause::Sleep { time, .. } => sleep(self, time, stall),
        }
        self.backoff.resume(wait.kind);
    }

    pub(in crate::fabric) fn note_progress(&mut self, own: &SharedStall) {
        self.backoff.reset();
        self.yielder.note_progress();
        self.detector.end_stall(own);
    }
}

/// The back-off of a thread other than the PE's own, which has no doorbell to sleep on.
#[derive(Default)]
pub(crate) struct ThreadIdler(Backoff);

impl ThreadIdler {
    /// Notes that the thread has made progress.
    pub fn note_progress(&mut self) {
        self.0.reset();
    }

    pub fn idle(&mut self, wait: Wait, rank: usize, stall_report: Duration) {
        // The thread may not have a core to itself, so it never spins.
        let pause =
            if wait.kind == WaitKind::Free { Pause::Yield } else { self.0.next(wait.kind, true) };
        if self.0.is_overdue(stall_report) {
            report_stall(rank, stall_report, &format!("has a thread that {}", wait.describe()));
        }
        match pause {
            Pause::Spin | Pause::Yield => std::thread::yield_now(),
            Pause::Sleep { time, .. } => std::thread::sleep(time),
        }
    }
}
