//! The counters behind the performance variables. The library's layers write them, and any thread
//! may read them.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use thread_local::ThreadLocal;

use super::watermark::Watermark;

/// A counter that only one thread writes at a time, so an update needs no lock and no atomic
/// read-modify-write.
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

/// One counter each for puts, gets and atomics, indexed by `Kind as usize`.
pub(crate) type ByKind = [Counter; 3];

/// The operations that one thread has called on a context.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Calls {
    /// Operations that completed inside the call, by loads and stores.
    pub on_node: ByKind,
    /// Operations that go through the fabric.
    pub off_node: ByKind,
    pub bytes: ByKind,
}

#[derive(Default)]
pub(crate) struct ContextCounts {
    /// The calls on a context that one thread uses at a time.
    pub calls: Calls,
    /// The calls on a context that threads use concurrently.
    pub calls_by_thread: ThreadLocal<Calls>,
    /// Operations posted to the fabric. Only the thread that holds the context's resource writes
    /// this field and `completed`.
    pub issued: ByKind,
    /// Posted operations that have taken effect at their targets.
    pub completed: ByKind,
}

impl ContextCounts {
    /// Adds up one counter over all threads.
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
    pub handlers: Counter,
}

/// The counters of a conveyor or queue, for each hop. `variables.rs` describes every counter.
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
    /// `contexts`, `resources` and `sharing` are written under the lock of the resource pool.
    pub contexts: Counter,
    pub resources: Counter,
    pub sharing: Counter,
    pub waiting: Counter,
    pub progress: Counter,
    pub activity: Counter,
    pub spill_peak: Watermark,
}
