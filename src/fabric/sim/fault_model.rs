//! The fault model, which makes every random choice of a run. The seed first decides how often each
//! kind of disruption happens, as a bug that needs much of one kind often needs little of another.

/// The ways in which a fabric may hinder a program.
#[derive(Clone, Copy)]
pub(super) enum Disruption {
    /// A post is answered with "try again".
    Refusal,
    /// An operation is held back until its source polls.
    Holding,
    /// Only a part of a transfer is carried out at a time.
    Splitting,
    /// A conveyor's buffer is read, and counted as complete, long before it lands.
    EarlyCompletion,
    /// Other PEs run after a call of the fabric.
    Preemption,
    /// A delivery takes a thousand times as long as usual; with `Stall`, a PE's pause does.
    Delay,
    Stall,
}

pub(super) struct FaultModel {
    random: fastrand::Rng,
    /// For each disruption, in how many of 1,024 cases it happens.
    rates: [u16; 7],
    /// The most ticks that a delivery takes without a `Delay`; `slowness` is the most that a PE
    /// pauses without a `Stall`.
    latency: u64,
    slowness: u64,
    /// The most operations that a PE may have in flight.
    pub window: usize,
}

impl FaultModel {
    pub fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let (common, rare) = ([0, 16, 128, 512], [0, 1, 8, 64]);
        // Preemption is never off: a PE that spins on a word must yield some time, or its peers
        // could never write to that word.
        let choices = [common, common, common, common, [16, 64, 512, 1024], rare, rare];
        Self {
            rates: choices.map(|rates| rates[random.usize(..rates.len())]),
            latency: 1 << random.u32(..12),
            slowness: 1 << random.u32(..8),
            window: [1, 8, 256, usize::MAX][random.usize(..4)],
            random,
        }
    }

    pub fn injects(&mut self, disruption: Disruption) -> bool {
        self.random.u16(..1024) < self.rates[disruption as usize]
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.random.usize(..bound)
    }

    /// The ticks until a delivery arrives.
    pub fn transit(&mut self) -> u64 {
        let most = if self.injects(Disruption::Delay) { self.long() } else { self.latency };
        self.random.u64(1..=most)
    }

    /// The ticks until a PE runs again.
    pub fn pause(&mut self) -> u64 {
        let most = if self.injects(Disruption::Stall) { self.long() } else { self.slowness };
        self.random.u64(1..=most)
    }

    /// The ticks until a fault is noticed.
    pub fn timeout(&mut self) -> u64 {
        self.random.u64(1..=self.long())
    }

    fn long(&self) -> u64 {
        1000 * self.latency.max(self.slowness)
    }
}
