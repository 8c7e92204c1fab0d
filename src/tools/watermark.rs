//! The highest value of a level, which each reader can restart without disturbing the others.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Time is divided into numbered *periods*: each restart, by any reader, begins a new one.
#[derive(Default)]
pub(crate) struct Watermark {
    /// The highest value that `History::peaks` does not include yet.
    recent: AtomicU64,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    period: u64,
    /// A period and its highest value, for each period that no later period has equalled. So periods
    /// ascend, and values descend.
    peaks: Vec<(u64, u64)>,
}

impl History {
    fn since(&self, first: u64) -> u64 {
        let older = self.peaks.partition_point(|&(period, _)| period < first);
        self.peaks.get(older).map_or(0, |&(_, value)| value)
    }
}

impl Watermark {
    #[inline]
    pub fn raise(&self, level: u64) {
        if level > self.recent.load(Relaxed) {
            self.recent.fetch_max(level, Relaxed);
        }
    }

    /// The highest value since the start of `period`.
    pub(super) fn since(&self, period: u64) -> u64 {
        let history = self.lock();
        history.since(period).max(self.recent.load(Relaxed))
    }

    /// Returns the highest value since the start of `period`, and sets `period` to a new period.
    pub(super) fn restart(&self, period: &mut u64) -> u64 {
        let history = &mut *self.lock();
        let recent = self.recent.swap(0, Relaxed);
        history.peaks.truncate(history.peaks.partition_point(|&(_, value)| value > recent));
        history.peaks.push((history.period, recent));
        history.period += 1;
        history.since(std::mem::replace(period, history.period))
    }

    fn lock(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reader_gets_the_peak_since_its_own_restart() {
        let (mark, mut random) = (Watermark::default(), fastrand::Rng::with_seed(1));
        let (mut periods, mut expected) = ([0; 3], [0; 3]);
        for _ in 0..2000 {
            let (reader, level) = (random.usize(..6), random.u64(..100));
            if reader < 3 {
                let peak = mark.restart(&mut periods[reader]);
                assert_eq!(peak, std::mem::take(&mut expected[reader]));
            } else {
                mark.raise(level);
                expected = expected.map(|peak| level.max(peak));
            }
            assert_eq!(periods.map(|period| mark.since(period)), expected);
        }
    }
}
