//! Counts the operations of one context on one peer.

use std::sync::Arc;

use crate::tools::{ContextCounts, Counter};

/// The program's puts, gets and atomics that one operation of the fabric stands for.
pub(crate) type OpCounts = [u32; 3];

/// All its operations use one resource, and only the thread that has that changes the counts.
pub(crate) struct Completions {
    counts: Arc<Counts>,
    /// Of the operation that is being posted.
    pub op_counts: OpCounts,
}

struct Counts {
    started: Counter,
    completed: Counter,
    context: Arc<ContextCounts>,
}

/// An operation that a fabric has taken.
pub(super) struct Started(Arc<Counts>, OpCounts);

fn add(counters: &[Counter], op_counts: OpCounts) {
    counters.iter().zip(op_counts).for_each(|(counter, count)| counter.add(count.into()));
}

impl Completions {
    pub fn new(context: Arc<ContextCounts>) -> Self {
        let (started, completed, op_counts) = Default::default();
        Self { counts: Arc::new(Counts { started, completed, context }), op_counts }
    }

    pub(super) fn start(&self) -> Started {
        self.counts.started.add(1);
        add(&self.counts.context.issued, self.op_counts);
        Started(self.counts.clone(), self.op_counts)
    }

    /// What the other operations have written is visible.
    pub fn in_flight(&self) -> u64 {
        self.counts.started.get() - self.counts.completed.get()
    }
}

impl Started {
    pub fn complete(self) {
        add(&self.0.context.completed, self.1);
        self.0.completed.add(1);
    }
}
