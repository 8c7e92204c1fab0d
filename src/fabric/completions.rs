//! Counts the operations of one context on one peer.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// All its operations use one resource, and only the thread that has that changes the counts.
#[derive(Default)]
pub(crate) struct Completions(Arc<Counts>);

#[derive(Default)]
struct Counts {
    started: AtomicU64,
    completed: AtomicU64,
}

/// An operation that a fabric has taken.
pub(super) struct Started(Arc<Counts>);

impl Completions {
    pub(super) fn start(&self) -> Started {
        self.0.started.store(self.0.started.load(Relaxed) + 1, Relaxed);
        Started(self.0.clone())
    }

    /// What the other operations have written is visible.
    pub fn under_way(&self) -> u64 {
        self.0.started.load(Relaxed) - self.0.completed.load(Acquire)
    }
}

impl Started {
    pub fn complete(self) {
        self.0.completed.store(self.0.completed.load(Relaxed) + 1, Release);
    }
}
