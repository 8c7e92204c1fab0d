//! Every random choice of a run. A seed first decides how often each kind of trouble comes, as a
//! bug that needs much of one kind often needs little of another.

/// How a fabric can be unhelpful.
#[derive(Clone, Copy)]
pub(super) enum Trouble {
    /// It says "try again".
    Refusal,
    /// It keeps an operation until its source polls.
    Holding,
    /// It carries out only a part of a transfer.
    Splitting,
    /// It reads a conveyor's buffer, and counts it as complete, long before it lands.
    EarlyCompletion,
    /// It lets other PEs run after a call.
    Preemption,
    /// It takes a thousand times as long to deliver a packet, or to let a PE run again.
    Delay,
    Stall,
}

pub(super) struct Weather {
    random: fastrand::Rng,
    /// For each trouble, in how many of 1,024 cases it comes.
    rates: [u16; 7],
    /// The usual most ticks for a packet to arrive, and for a PE to run again.
    latency: u64,
    slowness: u64,
    /// The most operations that a PE may have under way.
    pub window: usize,
}

impl Weather {
    pub fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let (common, rare) = ([0, 16, 128, 512], [0, 1, 8, 64]);
        // A PE that spins on a word must give way some time, or its peers could never write there.
        let choices = [common, common, common, common, [16, 64, 512, 1024], rare, rare];
        Self {
            rates: choices.map(|rates| rates[random.usize(..rates.len())]),
            latency: 1 << random.u32(..12),
            slowness: 1 << random.u32(..8),
            window: [1, 8, 256, usize::MAX][random.usize(..4)],
            random,
        }
    }

    pub fn brings(&mut self, trouble: Trouble) -> bool {
        self.random.u16(..1024) < self.rates[trouble as usize]
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.random.usize(..bound)
    }

    /// The ticks until a packet arrives.
    pub fn transit(&mut self) -> u64 {
        let most = if self.brings(Trouble::Delay) { self.long() } else { self.latency };
        self.random.u64(1..=most)
    }

    /// The ticks until a PE runs again.
    pub fn pause(&mut self) -> u64 {
        let most = if self.brings(Trouble::Stall) { self.long() } else { self.slowness };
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
