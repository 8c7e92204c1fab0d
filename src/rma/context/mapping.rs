//! Finds a peer's heap with one multiplication: the fast path of puts, gets and atomics.
#![allow(unsafe_code)]

use super::Members;
use crate::fabric::Region;
use crate::rma::progress::PeState;

/// The addresses of one heap offset on a run of consecutive ranks, whose heaps lie at even steps in
/// this process. The run includes this PE, unless the fast path is off: then the run is empty.
#[derive(Clone, Copy)]
pub(super) struct PeerMapping {
    first_rank: usize,
    count: usize,
    /// The address in the heap of `first_rank`.
    start: *mut u8,
    /// The distance to the next rank's heap. It wraps if the heaps descend.
    step: usize,
    /// The address in this PE's heap, also if the run is empty.
    pub own: *mut u8,
}

// SAFETY: a mapping only computes addresses, and the heaps belong to no thread.
unsafe impl Send for PeerMapping {}
// SAFETY: a mapping is never changed through a shared reference.
unsafe impl Sync for PeerMapping {}

impl PeerMapping {
    /// The longest such run among the members, at offset 0.
    pub fn new(pe_state: &PeState, members: &Members) -> Self {
        let Members { rank: own, size, .. } = *members;
        let heap =
            |rank| (rank < size).then(|| pe_state.fabric.map(members.pe_of(rank), Region::Heap))?;
        let gap =
            |rank: usize| Some(heap(rank + 1)?.addr().get().wrapping_sub(heap(rank)?.addr().get()));
        let step = gap(own).or_else(|| gap(own.checked_sub(1)?));
        let continues = |rank: &usize| step.is_some() && gap(*rank) == step;
        let first_rank = own - (0..own).rev().take_while(continues).count();
        let run = 1 + (first_rank..size).take_while(continues).count();
        let count = if pe_state.has_fast_path { run } else { 0 };
        let [start, own] =
            [first_rank, own].map(|rank| heap(rank).expect("the run is mapped").as_ptr());
        Self { first_rank, count, start, step: step.unwrap_or(0), own }
    }

    /// The same ranks, `offset` bytes further into each heap.
    #[inline(always)]
    pub fn shifted(self, offset: usize) -> Self {
        Self { start: self.start.wrapping_add(offset), own: self.own.wrapping_add(offset), ..self }
    }

    /// The address on `rank`, if `rank` is in the run.
    #[inline(always)]
    pub fn get(&self, rank: usize) -> Option<*mut u8> {
        let index = rank.wrapping_sub(self.first_rank);
        (index < self.count).then(|| self.start.wrapping_add(index.wrapping_mul(self.step)))
    }
}
