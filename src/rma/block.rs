//! Collective allocation: a block lies at the same offset on every member of its team.
//!
//! Dropping a block only retires it, as peers may still be using it. It is freed by the first
//! collective allocation at which every member has retired it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use rangemap::RangeSet;

use super::{Call, Context, Reduce, Team};
use crate::error::size;
use crate::fabric::Region;
use crate::{Error, ErrorKind, Result};

/// Blocks start on multiples of this, so that no two share a pair of cache lines.
pub(super) const BLOCK_ALIGN: usize = 128;

/// The free parts of one PE's regions, which are all zero.
pub(super) struct Space([RangeSet<usize>; 2]);

impl Space {
    pub fn new(heap: Range<usize>, arena: Range<usize>) -> Self {
        let aligned = |free: Range<usize>| free.start.next_multiple_of(BLOCK_ALIGN)..free.end;
        Self([heap, arena].map(|free| RangeSet::from_iter([aligned(free)])))
    }

    fn of(&mut self, region: Region) -> &mut RangeSet<usize> {
        &mut self.0[region as usize]
    }

    /// The lowest offset, not below `least`, with `bytes` free.
    fn first_fit(&mut self, region: Region, least: usize, bytes: usize) -> Option<usize> {
        let mut gaps = self.of(region).iter().map(|gap| gap.start.max(least)..gap.end);
        gaps.find(|gap| gap.len() >= bytes).map(|gap| gap.start)
    }
}

/// A team's blocks that this PE has retired, as `[region, start, end]`.
pub(super) type Ledger = BTreeSet<[usize; 3]>;

/// Memory that is reserved on every member of a team.
pub(crate) struct Block {
    pub context: Rc<Context>,
    ledger: Rc<RefCell<Ledger>>,
    region: Region,
    pub bytes: Range<usize>,
}

impl Drop for Block {
    fn drop(&mut self) {
        self.ledger.borrow_mut().insert([self.region as usize, self.bytes.start, self.bytes.end]);
    }
}

impl Team {
    /// Reserves zeroed memory. The terms of `call` must fix `bytes`.
    pub(crate) fn reserve(&self, call: &Call<'_>, region: Region, bytes: usize) -> Result<Block> {
        self.meet(call)?;
        self.reclaim()?;
        let padded = bytes.max(1).checked_next_multiple_of(BLOCK_ALIGN).unwrap_or(usize::MAX);
        // Members' arenas differ once they are in different teams, so look until all agree.
        let mut start = 0;
        loop {
            let own =
                self.space.borrow_mut().first_fit(region, start, padded).unwrap_or(usize::MAX);
            let mut bounds = [own, !own];
            self.reduce(Reduce::Max, &mut bounds)?;
            start = bounds[0];
            if start == usize::MAX {
                return Err(self.refusal(region, bytes));
            } else if start == !bounds[1] {
                break;
            }
        }
        self.space.borrow_mut().of(region).remove(start..start + padded);
        let (context, ledger) = (self.context.clone(), self.ledger.clone());
        Ok(Block { context, ledger, region, bytes: start..start + padded })
    }

    /// Frees the blocks that every member has retired. A collective must follow before their reuse.
    pub(super) fn reclaim(&self) -> Result<()> {
        let mut count = [self.ledger.borrow().len()];
        self.broadcast(0, &mut count)?;
        if count == [0] {
            return Ok(());
        }
        let mut blocks = Vec::from_iter(self.ledger.borrow().iter().copied());
        blocks.resize(count[0], [0; 3]);
        self.broadcast(0, &mut blocks)?;
        let retired = |block| u8::from(self.ledger.borrow().contains(block));
        let mut by_all = Vec::from_iter(blocks.iter().map(retired));
        self.context.quiet();
        self.reduce(Reduce::And, &mut by_all)?;
        for (block, _) in blocks.iter().zip(by_all).filter(|&(_, by_all)| by_all == 1) {
            let (region, bytes) = (Region::ALL[block[0]], block[1]..block[2]);
            self.ledger.borrow_mut().remove(block);
            #[allow(unsafe_code)]
            // SAFETY: no member has a handle to the block, or an operation on its way there.
            unsafe {
                self.context.fabric.release(region, bytes.clone());
            }
            self.space.borrow_mut().of(region).insert(bytes);
        }
        Ok(())
    }

    fn refusal(&self, region: Region, bytes: usize) -> Error {
        let free = self.space.borrow_mut().of(region).iter().map(Range::len).max().unwrap_or(0);
        let (what, setting) = match region {
            Region::Heap => ("symmetric memory", "SHMEM_SYMMETRIC_SIZE"),
            Region::Arena => ("conveyor buffers", "WINDROW_ARENA_SIZE"),
        };
        let (bytes, free) = (size(bytes), size(free));
        let message = format!("asked for {bytes} of {what} and {free} is free; raise {setting}");
        Error::new(ErrorKind::Memory, message).on(self.context.job.rank)
    }
}
