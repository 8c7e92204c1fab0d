//! Collective allocation: the members agree on a new block's offset, and on which blocks to free.

use super::{Call, Reduce, Team};
use crate::fabric::Region;
use crate::rma::heap::{BLOCK_ALIGN, Block, Refusal};
use crate::{Error, Result};

/// What a member offers in place of an offset when it has no room.
const NO_ROOM: usize = usize::MAX;
/// What a member offers when it has room, but the block would pass a limit on memory.
const OVER_LIMIT: usize = NO_ROOM - 1;

impl Team {
    /// Collective: allocates zeroed memory at the same offset on every member. The arguments of
    /// `call` must determine `bytes`.
    pub(crate) fn reserve(&self, call: &Call<'_>, region: Region, bytes: usize) -> Result<Block> {
        self.reserve_aligned(call, region, bytes, BLOCK_ALIGN)
    }

    /// As [`Team::reserve`], at a multiple of `align`.
    pub(in crate::rma) fn reserve_aligned(
        &self,
        call: &Call<'_>,
        region: Region,
        bytes: usize,
        align: usize,
    ) -> Result<Block> {
        self.sync_on(call)?;
        self.reclaim()?;
        // Members' free lists differ once they belong to different teams. So each member offers its
        // lowest free offset, and all search again from the highest offer until the offers are equal.
        let (mut highest, mut excess) = (0, None);
        while highest < OVER_LIMIT {
            let block = self.allocator.allocate_if(region, bytes, align, highest, |offer| {
                let offer = offer.unwrap_or_else(|refusal| match refusal {
                    Refusal::NoRoom => NO_ROOM,
                    Refusal::OverLimit(error) => {
                        excess = Some(error);
                        OVER_LIMIT
                    }
                });
                // One reduction finds both extremes: the greatest `!offer` gives the lowest offer.
                let mut bounds = [offer, !offer];
                self.reduce(Reduce::Max, &mut bounds)?;
                highest = bounds[0];
                Ok(highest == !bounds[1])
            })?;
            if let Some(block) = block {
                self.allocations.update(|count| count + 1);
                return Ok(block);
            }
        }
        if highest == OVER_LIMIT {
            self.share_error(excess)?;
        }
        Err(self.allocator.out_of_memory(region, bytes))
    }

    /// Collective: fails on every member if `bytes` more of the heap would pass a limit on the memory
    /// of any member.
    pub(in crate::rma) fn check_growth(&self, bytes: usize) -> Result<()> {
        if !(1..=self.runtime.job.heap_bytes).contains(&bytes) {
            return Ok(());
        }
        let node = self.runtime.pe_state.fabric.node();
        let excess = node.admit_block(Region::Heap, bytes).err();
        let counted = if excess.is_none() { bytes } else { 0 };
        scopeguard::defer!(node.count_block(Region::Heap, counted, 0));
        self.share_error(excess)
    }

    /// Collective: fails on every member with the error of the lowest member that has one.
    fn share_error(&self, own: Option<Error>) -> Result<()> {
        match self.first_with_error(own.is_some())? {
            Some(root) => Err(self.broadcast_error(root, own)?),
            None => Ok(()),
        }
    }

    /// Collective: frees the blocks that every member has retired. Another collective must follow
    /// before their memory is used again, so that every member has zeroed its copy by then.
    #[allow(unsafe_code)]
    pub(in crate::rma) fn reclaim(&self) -> Result<()> {
        let mut blocks = if self.rank() == 0 { self.allocator.retired() } else { Vec::new() };
        let mut count = [blocks.len()];
        self.broadcast(0, &mut count)?;
        if count == [0] {
            return Ok(());
        }
        blocks.resize(count[0], [0; 3]);
        self.broadcast(0, &mut blocks)?;
        let own = self.allocator.retired();
        let mut is_retired =
            Vec::from_iter(blocks.iter().map(|block| u8::from(own.binary_search(block).is_ok())));
        // Only the default context operates on the arena.
        match blocks.iter().any(|block| block[0] == Region::Heap as usize) {
            true => self.runtime.context().complete_all_contexts(),
            false => self.runtime.context().complete_all(),
        }
        self.reduce_in_tree(Reduce::And, &mut is_retired)?;
        for (block, _) in blocks.into_iter().zip(is_retired).filter(|&(_, by_all)| by_all == 1) {
            // SAFETY: the reduction shows that every member had retired the block, and each member
            // completed its operations before it joined the reduction.
            unsafe { self.allocator.free(block) };
        }
        Ok(())
    }
}
