//! Decides whether an idle PE can afford to yield its core.
//!
//! A peer that polls gives the core straight back. An unrelated busy program keeps the core for a
//! whole time slice, and a signal cannot end a yield as it would end a sleep. So a PE whose yields
//! keep starving it bans them for a while, and sleeps instead.
//!
//! Busy peers make yields slow too, but among them a yield is better than a sleep. They cause no
//! ban, because they leave this PE its share of the core, or this PE has no work meanwhile.

use std::time::{Duration, Instant};

/// A yield that takes longer than this has lost a time slice.
const SLOW: Duration = Duration::from_micros(500);
/// A PE is starved if it runs for less than its share of the core, divided by this.
const STARVED: u32 = 4;
const MOST_STRIKES: u32 = 6;
/// How many strikes a slow yield removes if it did not starve the PE. It does not remove all,
/// because time spent preempted looks like time spent running.
const STRIKES_FORGIVEN: u32 = 2;
/// The ban after `MOST_STRIKES` strikes. It doubles with each further strike, up to 256 ms.
const FIRST_BAN: Duration = Duration::from_millis(8);
const MOST_DOUBLINGS: u32 = 5;

pub(in crate::fabric) struct Yielder {
    pes_per_core: u32,
    /// Counts the slow yields that starved the PE although it had work between them.
    strikes: u32,
    /// Whether the PE has made progress since the last slow yield.
    made_progress: bool,
    /// When the last slow yield ended or, if that led to a ban, when the ban ends.
    free_from: Instant,
}

impl Yielder {
    pub fn new(pes_per_core: usize) -> Self {
        let (pes_per_core, free_from) = (pes_per_core as u32, Instant::now());
        Self { pes_per_core, strikes: 0, made_progress: false, free_from }
    }

    pub fn note_progress(&mut self) {
        self.made_progress = true;
    }

    /// Yields, unless yields are banned. Returns false if the caller should sleep instead.
    pub fn try_yield(&mut self) -> bool {
        let start = Instant::now();
        if start < self.free_from {
            return false;
        }
        std::thread::yield_now();
        self.note(start, Instant::now());
        true
    }

    fn note(&mut self, start: Instant, end: Instant) {
        if end - start < SLOW {
            return;
        }
        let is_starved = (start - self.free_from) * self.pes_per_core * STARVED < end - start;
        let had_work = std::mem::take(&mut self.made_progress);
        self.free_from = end;
        if !is_starved {
            self.strikes = self.strikes.saturating_sub(STRIKES_FORGIVEN);
        } else if had_work {
            self.strikes = (self.strikes + 1).min(MOST_STRIKES + MOST_DOUBLINGS);
            if let Some(excess) = self.strikes.checked_sub(MOST_STRIKES) {
                self.free_from += FIRST_BAN * (1 << excess);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLICE: Duration = Duration::from_millis(4);
    const STEP: Duration = Duration::from_micros(20);
    const RUN: Duration = Duration::from_secs(10);

    /// Simulates a PE that shares its core with two peers, and that alternates `work` and pauses.
    /// Until `busy_until`, each yield loses a time slice. Returns the total time lost, and when the
    /// PE last slept.
    fn run(work: Option<Duration>, busy_until: Duration) -> (Duration, Option<Duration>) {
        let mut yielder = Yielder::new(3);
        let (start, mut time, mut lost, mut slept) =
            (yielder.free_from, Duration::ZERO, Duration::ZERO, None);
        while time < RUN {
            if let Some(work) = work {
                time += work;
                yielder.note_progress();
            }
            if start + time < yielder.free_from {
                slept = Some(time);
            } else if time < busy_until {
                yielder.note(start + time, start + time + SLICE);
                (time, lost) = (time + SLICE, lost + SLICE);
            } else {
                yielder.note(start + time, start + time + STEP);
            }
            time += STEP;
        }
        (lost, slept)
    }

    #[test]
    fn a_busy_program_gets_few_slices() {
        let (lost, _) = run(Some(STEP), RUN);
        assert!(lost < RUN / 40, "{lost:?}");
    }

    #[test]
    fn yields_resume_soon_after_it_ends() {
        let (_, slept) = run(Some(STEP), RUN / 2);
        assert!(slept.is_some_and(|it| it < RUN / 2 + Duration::from_millis(300)), "{slept:?}");
    }

    #[test]
    fn a_ban_alone_stops_a_yield() {
        assert!(Yielder::new(1).try_yield());
        assert!(!Yielder { free_from: Instant::now() + RUN * 100, ..Yielder::new(1) }.try_yield());
    }

    #[test]
    fn busy_peers_ban_no_yield() {
        assert_eq!(run(Some(SLICE / 2), RUN).1, None);
        assert_eq!(run(None, RUN).1, None);
    }
}
