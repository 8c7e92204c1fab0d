//! Collective allocation: a block lies at the same offset on every member of its team.
//!
//! Dropping a block only retires it, as peers may still be using it. It is freed by the first
//! collective allocation at which every member has retired it. What a team leaves retired when it is
//! dropped is freed with its mailboxes, which are a block of its parent.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use rangemap::RangeSet;

use super::{Call, Reduce, Team};
use crate::error::size;
use crate::fabric::Region;
use crate::rma::Runtime;
use crate::{Error, ErrorKind, Result};

/// Blocks start on multiples of this, so that no two share a pair of cache lines.
pub(super) const BLOCK_ALIGN: usize = 128;

/// The free parts of one PE's regions, which are all zero.
pub(super) struct Space {
    free: [RangeSet<usize>; 2],
}

impl Space {
    pub fn new(heap: Range<usize>, arena: Range<usize>) -> Self {
        let aligned = |free: Range<usize>| free.start.next_multiple_of(BLOCK_ALIGN)..free.end;
        Self { free: [heap, arena].map(|free| RangeSet::from_iter([aligned(free)])) }
    }

    fn of(&mut self, region: Region) -> &mut RangeSet<usize> {
        &mut self.free[region as usize]
    }

    /// Takes `bytes` at the lowest multiple of `align` that is not below `least`.
    fn take(
        &mut self,
        region: Region,
        least: usize,
        bytes: usize,
        align: usize,
    ) -> Option<Range<usize>> {
        let free = self.of(region);
        let gaps = free.iter().map(|gap| gap.start.max(least).next_multiple_of(align)..gap.end);
        let start = { gaps }.find(|gap| gap.len() >= bytes)?.start;
        free.remove(start..start + bytes);
        Some(start..start + bytes)
    }
}

/// `[region, start, end]`.
type Extent = [usize; 3];

/// It lives as long as its team, or any block of that, does.
#[derive(Default)]
pub(super) struct Ledger {
    /// The team's blocks that this PE has retired, each with those that are freed with it.
    retired: RefCell<BTreeMap<Extent, Vec<Extent>>>,
    mailboxes: Option<Block>,
}

impl Ledger {
    pub fn new(mailboxes: Block) -> Self {
        Self { retired: RefCell::default(), mailboxes: Some(mailboxes) }
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        if let Some(mailboxes) = &mut self.mailboxes {
            let retired = self.retired.take().into_iter();
            mailboxes
                .heirs
                .extend(retired.flat_map(|(block, heirs)| heirs.into_iter().chain([block])));
        }
    }
}

/// Memory that is reserved on every member of a team.
pub(crate) struct Block {
    pub runtime: Rc<Runtime>,
    ledger: Rc<Ledger>,
    region: Region,
    pub bytes: Range<usize>,
    heirs: Vec<Extent>,
}

impl Block {
    /// Counts a change in its length.
    fn count(&self, old: usize, new: usize) {
        let counts = self.runtime.pe_state.monitor.counts();
        let used = if self.region == Region::Heap { &counts.heap } else { &counts.arena };
        used.add(new.wrapping_sub(old) as u64);
        if self.region == Region::Heap {
            counts.heap_peak.set(counts.heap_peak.get().max(used.get()));
            counts.allocations.add((old == 0).into());
            counts.frees.add((new == 0).into());
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.count(self.bytes.len(), 0);
        let extent = [self.region as usize, self.bytes.start, self.bytes.end];
        self.ledger.retired.borrow_mut().insert(extent, std::mem::take(&mut self.heirs));
    }
}

fn padded(bytes: usize) -> usize {
    bytes.max(1).checked_next_multiple_of(BLOCK_ALIGN).unwrap_or(usize::MAX)
}

#[allow(unsafe_code)]
impl Team {
    /// Reserves zeroed memory. The terms of `call` must fix `bytes`.
    pub(crate) fn reserve(&self, call: &Call<'_>, region: Region, bytes: usize) -> Result<Block> {
        self.reserve_aligned(call, region, bytes, BLOCK_ALIGN)
    }

    pub(in crate::rma) fn reserve_aligned(
        &self,
        call: &Call<'_>,
        region: Region,
        bytes: usize,
        align: usize,
    ) -> Result<Block> {
        self.sync_on(call)?;
        self.reclaim()?;
        let padded = padded(bytes);
        // Members' arenas differ once they are in different teams, so look until all agree.
        let mut start = 0;
        loop {
            // It is held while they talk, as a tool or a thread may allocate in another team.
            let own = self.space.borrow_mut().take(region, start, padded, align);
            let offer = own.as_ref().map_or(usize::MAX, |own| own.start);
            let mut bounds = [offer, !offer];
            self.reduce(Reduce::Max, &mut bounds)?;
            start = bounds[0];
            if own.is_some() && start == !bounds[1] {
                break;
            }
            self.space.borrow_mut().of(region).extend(own);
            if start == usize::MAX {
                return Err(self.refusal(region, bytes));
            }
        }
        let (runtime, ledger) = (self.runtime.clone(), self.ledger.clone());
        let block =
            Block { runtime, ledger, region, bytes: start..start + padded, heirs: Vec::new() };
        block.count(0, padded);
        Ok(block)
    }

    /// Makes a block of the heap hold `bytes`, with zeros beyond the `kept`, unless it would have to move.
    ///
    /// # Safety
    ///
    /// Every PE does the same, and none uses the block until they have met again.
    pub(in crate::rma) unsafe fn resize_in_place(
        &self,
        block: &mut Block,
        kept: usize,
        bytes: usize,
    ) -> bool {
        let (Range { start, end }, mut space) = (block.bytes.clone(), self.space.borrow_mut());
        let (free, new_end) = (space.of(Region::Heap), start.saturating_add(padded(bytes)));
        if new_end > end {
            if free.get(&end).is_none_or(|gap| gap.end < new_end) {
                return false;
            }
            free.remove(end..new_end);
        } else {
            free.extend((new_end < end).then_some(new_end..end));
        }
        // SAFETY: the caller's terms.
        unsafe { self.runtime.progress.fabric.release(Region::Heap, start + kept.min(bytes)..end) };
        block.count(end - start, new_end - start);
        block.bytes.end = new_end;
        true
    }

    /// Frees the blocks that every member has retired. A collective must follow before their reuse.
    pub(in crate::rma) fn reclaim(&self) -> Result<()> {
        let retired = &self.ledger.retired;
        let first = Vec::from_iter(retired.borrow().keys().copied().filter(|_| self.rank() == 0));
        let mut count = [first.len()];
        self.broadcast(0, &mut count)?;
        if count == [0] {
            return Ok(());
        }
        let mut blocks = first;
        blocks.resize(count[0], [0; 3]);
        self.broadcast(0, &mut blocks)?;
        let mut by_all =
            Vec::from_iter(blocks.iter().map(|it| u8::from(retired.borrow().contains_key(it))));
        match blocks.iter().any(|block| block[0] == Region::Heap as usize) {
            true => self.quiet_all_contexts(),
            false => self.runtime.quiet(),
        }
        self.reduce_in_tree(Reduce::And, &mut by_all)?;
        for (block, _) in blocks.iter().zip(by_all).filter(|&(_, by_all)| by_all == 1) {
            let heirs = retired.borrow_mut().remove(block).unwrap_or_default();
            for [region, start, end] in heirs.into_iter().chain([*block]) {
                // SAFETY: no member has a handle to the block, or an operation on its way there.
                unsafe { self.runtime.progress.fabric.release(Region::ALL[region], start..end) };
                self.space.borrow_mut().of(Region::ALL[region]).insert(start..end);
            }
        }
        Ok(())
    }

    fn refusal(&self, region: Region, bytes: usize) -> Error {
        let free = self.space.borrow_mut().of(region).iter().map(Range::len).max().unwrap_or(0);
        let (what, setting) = match region {
            Region::Heap => ("symmetric memory", "SHMEM_SYMMETRIC_SIZE"),
            Region::Arena => ("buffers for conveyors and teams", "WINDROW_ARENA_SIZE"),
        };
        let (bytes, free) = (size(bytes), size(free));
        let message = format!("asked for {bytes} of {what} and {free} is free; raise {setting}");
        Error::new(ErrorKind::Memory, message).on(self.runtime.job.rank)
    }
}
