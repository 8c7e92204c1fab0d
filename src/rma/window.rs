//! The PEs whose heaps a multiplication finds: the fast path of puts, gets and atomics.

use crate::fabric::{Fabric, Region};

/// A run of PEs, this one among them, whose heaps are mapped at even steps. The simulator has none.
#[derive(Clone, Copy)]
pub(super) struct Window {
    first: usize,
    count: usize,
    /// A place in the heap of `first`.
    start: *mut u8,
    step: usize,
}

impl Window {
    /// The longest such run, at the start of the heaps.
    pub fn around_self(fabric: &dyn Fabric) -> Self {
        let job = fabric.job();
        let heap = |pe| (pe < job.pes).then(|| fabric.map(pe, Region::Heap)).flatten();
        let gap = |pe: usize| Some(heap(pe + 1)?.addr().get().wrapping_sub(heap(pe)?.addr().get()));
        let step = gap(job.rank).or_else(|| gap(job.rank.checked_sub(1)?));
        let continues = |pe: &usize| step.is_some() && gap(*pe) == step;
        let first = job.rank - (0..job.rank).rev().take_while(continues).count();
        let run = 1 + (first..job.pes).take_while(continues).count();
        let count = if job.is_simulated { 0 } else { run };
        let start = heap(first).expect("a PE maps its own memory").as_ptr();
        Self { first, count, start, step: step.unwrap_or(0) }
    }

    /// The same PEs, `offset` bytes further into each heap.
    pub fn shifted(self, offset: usize) -> Self {
        Self { start: self.start.wrapping_add(offset), ..self }
    }

    #[inline(always)]
    pub fn get(&self, pe: usize) -> Option<*mut u8> {
        let index = pe.wrapping_sub(self.first);
        (index < self.count).then(|| self.start.wrapping_add(index.wrapping_mul(self.step)))
    }
}
