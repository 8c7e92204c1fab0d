//! A bounded sample of timed events that covers a whole run, however long the run turns out to be.
//!
//! This is priority sampling. An event's weight is the time that the event stands for: its own length,
//! and the gap since the previous event. Its priority is the weight divided by a random number in
//! (0, 1], and the highest priorities stay. So long events and isolated events always stay, and a dense
//! run of short events is thinned evenly.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

pub(super) struct Reservoir<T> {
    events: Vec<T>,
    /// The priority and the index in `events` of each event, with the lowest priority on top.
    priorities: BinaryHeap<Reverse<(u64, usize)>>,
    capacity: usize,
    offered: usize,
    last_end: Duration,
    random: fastrand::Rng,
}

impl<T> Reservoir<T> {
    pub fn new(capacity: usize) -> Self {
        let (events, priorities, offered, last_end) = Default::default();
        let random = fastrand::Rng::with_seed(1);
        Self { events, priorities, capacity, offered, last_end, random }
    }

    /// Offers an event that has just ended. `make` is called only if the event is kept for now.
    pub fn offer(&mut self, [start, end]: [Duration; 2], make: impl FnOnce() -> T) {
        let weight = end - start.min(std::mem::replace(&mut self.last_end, end));
        let priority = ((weight.as_nanos() + 1) as f64 / (1.0 - self.random.f64())) as u64;
        self.offered += 1;
        if self.events.len() < self.capacity {
            self.priorities.push(Reverse((priority, self.events.len())));
            self.events.push(make());
        } else if let Some(mut lowest) = self.priorities.peek_mut()
            && lowest.0.0 < priority
        {
            self.events[lowest.0.1] = make();
            lowest.0.0 = priority;
        }
    }

    /// The sample, in no order.
    pub fn kept(&self) -> &[T] {
        &self.events
    }

    pub fn offered(&self) -> usize {
        self.offered
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_is_even_over_time_and_has_every_long_or_isolated_event() {
        let (mut reservoir, mut now) = (Reservoir::new(1000), Duration::ZERO);
        for step in 0..100_000 {
            let [gap, length] = match step {
                31_234 => [0, 500],
                77_777 => [500, 0],
                _ => [1, 1],
            };
            let start = now + Duration::from_micros(gap);
            now = start + Duration::from_micros(length);
            reservoir.offer([start, now], || step);
        }
        let kept = reservoir.kept();
        assert_eq!((kept.len(), reservoir.offered()), (1000, 100_000));
        assert!(kept.contains(&31_234) && kept.contains(&77_777));
        for tenth in 0..10 {
            let count = kept.iter().filter(|&step| step / 10_000 == tenth).count();
            assert!((60..140).contains(&count), "{count} events in tenth {tenth}");
        }
    }
}
