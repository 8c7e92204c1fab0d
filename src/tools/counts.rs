//! The words behind the performance variables, which the layers write and any thread reads.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use thread_local::ThreadLocal;

/// One thread writes it at a time, so that needs no lock and no read-modify-write.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Acquire)
    }

    #[inline(always)]
    pub fn set(&self, value: u64) {
        self.0.store(value, Release);
    }

    #[inline(always)]
    pub fn add(&self, amount: u64) {
        self.set(self.0.load(std::sync::atomic::Ordering::Relaxed).wrapping_add(amount));
    }

    pub fn subtract(&self, amount: u64) {
        self.add(amount.wrapping_neg());
    }
}

/// For puts, gets and atomics, at the indices that their kinds cast to.
pub(crate) type ByKind = [Counter; 3];

/// What one thread has asked of a context.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Calls {
    /// Those that were over at once, and the others.
    pub near: ByKind,
    pub far: ByKind,
    pub bytes: ByKind,
}

#[derive(Default)]
pub(crate) struct ContextCounts {
    /// If one thread uses it at a time; and otherwise.
    pub calls: Calls,
    pub calls_by_thread: ThreadLocal<Calls>,
    /// Of the far ones. The thread that has the context's resource writes these.
    pub issued: ByKind,
    pub completed: ByKind,
}

impl ContextCounts {
    pub(super) fn sum(&self, pick: impl Fn(&Calls) -> &Counter) -> u64 {
        self.calls_by_thread.iter().chain([&self.calls]).map(|calls| pick(calls).get()).sum()
    }
}

#[derive(Default)]
pub(crate) struct HopCounts {
    pub sent: Counter,
    pub received: Counter,
    pub buffers: Counter,
    pub fill: Counter,
    pub room: Counter,
    pub stalls: Counter,
    pub spill: Counter,
    pub spilled: Counter,
}

pub(crate) type QueueCounts = [HopCounts; 3];

#[derive(Default)]
pub(crate) struct TeamCounts {
    pub steps: Counter,
    pub bytes: Counter,
}

#[derive(Default)]
pub(crate) struct PeCounts {
    pub heap: Counter,
    pub heap_peak: Counter,
    pub allocations: Counter,
    pub frees: Counter,
    pub arena: Counter,
    pub teams: Counter,
    /// These three are written under the lock of the pool.
    pub contexts: Counter,
    pub resources: Counter,
    pub sharing: Counter,
    pub waiting: Counter,
    pub progress: Counter,
    pub activity: Counter,
}
