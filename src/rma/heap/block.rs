//! The handle that keeps a range of symmetric memory allocated.

use std::ops::Range;
use std::rc::Rc;

use super::allocator::{Allocator, padded};
use crate::fabric::Region;
use crate::rma::Runtime;

/// Memory at the same offset on every member of a team. Every member's copy stays allocated for as
/// long as any member holds its `Block`.
pub(crate) struct Block {
    pub runtime: Rc<Runtime>,
    allocator: Rc<Allocator>,
    region: Region,
    /// Offsets in the region. Both ends are multiples of [`BLOCK_ALIGN`](super::BLOCK_ALIGN).
    pub bytes: Range<usize>,
    /// Retired blocks to free together with this block: if this block held a team's mailboxes, the
    /// blocks that the team left behind.
    pub(super) dependents: Vec<[usize; 3]>,
}

impl Block {
    pub(super) fn new(allocator: Rc<Allocator>, region: Region, bytes: Range<usize>) -> Self {
        let runtime = allocator.runtime.clone();
        let block = Self { runtime, allocator, region, bytes, dependents: Vec::new() };
        block.count_resize(0, block.bytes.len());
        block
    }

    /// Makes the block hold `bytes`, with zeros after its first `kept` bytes. Returns false and
    /// changes nothing if the memory after the block is taken.
    ///
    /// # Safety
    ///
    /// Every member makes this call with the same arguments and the same free list. No member
    /// accesses the block from the barrier before the calls until the barrier after them.
    #[allow(unsafe_code)]
    pub(in crate::rma) unsafe fn resize_in_place(&mut self, kept: usize, bytes: usize) -> bool {
        let Range { start, end } = self.bytes;
        let mut free = self.allocator.free_lists[self.region as usize].borrow_mut();
        let new_end = start.saturating_add(padded(bytes));
        if new_end > end {
            if free.get(&end).is_none_or(|gap| gap.end < new_end) {
                return false;
            }
            free.remove(end..new_end);
        } else if new_end < end {
            free.insert(new_end..end);
        }
        // SAFETY: the range lies in the block, which no member accesses during this call.
        unsafe { self.runtime.pe_state.fabric.release(self.region, start + kept.min(bytes)..end) };
        self.count_resize(end - start, new_end - start);
        self.runtime.pe_state.fabric.node().count_block(self.region, end - start, new_end - start);
        self.bytes.end = new_end;
        true
    }

    /// Zeroes this PE's copy of the block.
    ///
    /// # Safety
    ///
    /// No member has an operation in flight to the block. No member accesses the block from the barrier
    /// before this call until the barrier after it.
    #[allow(unsafe_code)]
    pub unsafe fn clear(&self) {
        // SAFETY: the block lies in its region, and no member accesses the block during this call.
        unsafe { self.runtime.pe_state.fabric.release(self.region, self.bytes.clone()) };
    }

    /// Updates the PE's performance variables. A length of zero stands for no block.
    fn count_resize(&self, old_len: usize, new_len: usize) {
        let counts = self.runtime.pe_state.monitor.counts();
        let used = if self.region == Region::Heap { &counts.heap } else { &counts.arena };
        used.add(new_len.wrapping_sub(old_len) as u64);
        if self.region == Region::Heap {
            counts.heap_peak.set(counts.heap_peak.get().max(used.get()));
            counts.allocations.add((old_len == 0).into());
            counts.frees.add((new_len == 0).into());
        }
    }
}

/// Retires the block.
impl Drop for Block {
    fn drop(&mut self) {
        self.count_resize(self.bytes.len(), 0);
        let extent = [self.region as usize, self.bytes.start, self.bytes.end];
        self.allocator.retired.borrow_mut().insert(extent, std::mem::take(&mut self.dependents));
    }
}
