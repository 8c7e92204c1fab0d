//! The PEs whose heaps a multiplication finds: the fast path of puts, gets and atomics.
#![allow(unsafe_code)]

use super::PeState;
use crate::fabric::Region;
use crate::rma::Members;

/// A run of ranks, this PE's among them, whose heaps are mapped at even steps. It is empty if
/// operations are not inlined.
#[derive(Clone, Copy)]
pub(in crate::rma) struct Window {
    first: usize,
    count: usize,
    /// A place in the heap of `first`.
    start: *mut u8,
    /// Wraps, if the ranks run backward.
    step: usize,
}

// SAFETY: it only computes addresses, in memory that belongs to no thread.
unsafe impl Send for Window {}
// SAFETY: as above.
unsafe impl Sync for Window {}

impl Window {
    /// The longest such run, at the start of the heaps.
    pub fn of(pe_state: &PeState, members: &Members) -> Self {
        let Members { rank: own, size, .. } = *members;
        let heap = |rank| {
            (rank < size).then(|| pe_state.gateway.map(members.pe_of(rank), Region::Heap))?
        };
        let gap =
            |rank: usize| Some(heap(rank + 1)?.addr().get().wrapping_sub(heap(rank)?.addr().get()));
        let step = gap(own).or_else(|| gap(own.checked_sub(1)?));
        let continues = |rank: &usize| step.is_some() && gap(*rank) == step;
        let first = own - (0..own).rev().take_while(continues).count();
        let run = 1 + (first..size).take_while(continues).count();
        let count = if pe_state.is_inlined { run } else { 0 };
        let start = heap(first).expect("a PE maps its own memory").as_ptr();
        Self { first, count, start, step: step.unwrap_or(0) }
    }

    /// The same PEs, `offset` bytes further into each heap.
    #[inline]
    pub fn shifted(self, offset: usize) -> Self {
        Self { start: self.start.wrapping_add(offset), ..self }
    }

    #[inline(always)]
    pub fn get(&self, rank: usize) -> Option<*mut u8> {
        let index = rank.wrapping_sub(self.first);
        (index < self.count).then(|| self.start.wrapping_add(index.wrapping_mul(self.step)))
    }
}
