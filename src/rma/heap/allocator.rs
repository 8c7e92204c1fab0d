//! The free lists of a PE, and the retired blocks of one of its teams.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use rangemap::RangeSet;

use super::Block;
use crate::error::size;
use crate::fabric::Region;
use crate::rma::Runtime;
use crate::{Error, ErrorKind, Result};

/// Blocks start on multiples of this, so that no two share a pair of cache lines.
pub(in crate::rma) const BLOCK_ALIGN: usize = 128;

/// A block's `[region, start, end]`, as plain numbers that a team can broadcast.
type Extent = [usize; 3];

/// Why a PE cannot allocate a block.
pub(in crate::rma) enum Refusal {
    /// The region has no free range that is long enough.
    NoRoom,
    /// The block would pass a limit on memory.
    OverLimit(Error),
}

/// Allocates one team's blocks on this PE. The team and each of its blocks keep the allocator alive.
pub(in crate::rma) struct Allocator {
    pub runtime: Rc<Runtime>,
    /// The free ranges of each region, which hold only zeros. All teams of the PE share the lists.
    pub(super) free_lists: Rc<[RefCell<RangeSet<usize>>; 2]>,
    /// The team's blocks that this PE has dropped, each with its [`Block::dependents`].
    pub(super) retired: RefCell<BTreeMap<Extent, Vec<Extent>>>,
    /// The parent team's block that holds this team's mailboxes. A predefined team has no parent.
    parent_block: Option<Block>,
}

impl Allocator {
    /// The world team's allocator. No block will lie in the arena's first `reserved_bytes`.
    pub fn new(runtime: Rc<Runtime>, reserved_bytes: usize) -> Rc<Self> {
        let arena = reserved_bytes.next_multiple_of(BLOCK_ALIGN)..runtime.job.arena_bytes;
        let regions = [0..runtime.job.heap_bytes, arena];
        let free_lists = Rc::new(regions.map(|free| RefCell::new(RangeSet::from_iter([free]))));
        Rc::new(Self { runtime, free_lists, retired: RefCell::default(), parent_block: None })
    }

    /// The allocator of another team of this PE.
    pub fn for_team(&self, parent_block: Option<Block>) -> Rc<Self> {
        let (runtime, free_lists) = (self.runtime.clone(), self.free_lists.clone());
        Rc::new(Self { runtime, free_lists, retired: RefCell::default(), parent_block })
    }

    /// Offers `accept` the lowest free offset that is a multiple of `align` and not below `lowest`,
    /// or the reason why there is none. Returns a zeroed block at that offset if `accept` says yes.
    pub fn allocate_if(
        self: &Rc<Self>,
        region: Region,
        bytes: usize,
        align: usize,
        lowest: usize,
        accept: impl FnOnce(std::result::Result<usize, Refusal>) -> Result<bool>,
    ) -> Result<Option<Block>> {
        let (free, bytes) = (&self.free_lists[region as usize], padded(bytes));
        let aligned = |gap: &Range<usize>| gap.start.max(lowest).next_multiple_of(align)..gap.end;
        let gap = free.borrow().iter().map(aligned).find(|gap| gap.len() >= bytes);
        let Some(Range { start, .. }) = gap else {
            return accept(Err(Refusal::NoRoom)).map(|_| None);
        };
        // Count the block before the members agree, because any member may then touch this PE's copy.
        let node = self.runtime.pe_state.fabric.node();
        if let Err(error) = node.admit_block(region, bytes) {
            return accept(Err(Refusal::OverLimit(error))).map(|_| None);
        }
        // Take the range first: while `accept` waits, a tool or a thread may allocate in another team.
        free.borrow_mut().remove(start..start + bytes);
        if let refusal @ (Ok(false) | Err(_)) = accept(Ok(start)) {
            node.count_block(region, bytes, 0);
            free.borrow_mut().insert(start..start + bytes);
            return refusal.map(|_| None);
        }
        Ok(Some(Block::new(self.clone(), region, start..start + bytes)))
    }

    /// The blocks that this PE has dropped and that are not yet freed, in ascending order.
    pub fn retired(&self) -> Vec<Extent> {
        self.retired.borrow().keys().copied().collect()
    }

    /// Zeroes a retired block and its dependents, and returns their memory to the free lists.
    ///
    /// # Safety
    ///
    /// Every member of the team has retired `block`, and has completed its operations on the block.
    #[allow(unsafe_code)]
    pub unsafe fn free(&self, block: Extent) {
        let dependents = self.retired.borrow_mut().remove(&block).unwrap_or_default();
        for [region, start, end] in dependents.into_iter().chain([block]) {
            // SAFETY: the range came from the region's free list. No member has a handle to the block
            // or an operation in flight to it, and a dependent's handle would keep the block alive.
            unsafe { self.runtime.pe_state.fabric.release(Region::ALL[region], start..end) };
            self.runtime.pe_state.fabric.node().count_block(Region::ALL[region], end - start, 0);
            self.free_lists[region].borrow_mut().insert(start..end);
        }
    }

    /// The error for a request of `bytes` that did not fit.
    pub fn out_of_memory(&self, region: Region, bytes: usize) -> Error {
        let free = self.free_lists[region as usize].borrow().iter().map(Range::len).max();
        let (what, setting) = match region {
            Region::Heap => ("symmetric memory", "SHMEM_SYMMETRIC_SIZE"),
            Region::Arena => ("buffers for conveyors and teams", "WINDROW_ARENA_SIZE"),
        };
        let (bytes, free) = (size(bytes), size(free.unwrap_or(0)));
        let limit = self.runtime.job.memory.sized_by(region);
        let why = limit.map_or(String::new(), |it| format!(", whose default is set to fit {it}"));
        let message =
            format!("asked for {bytes} of {what} and {free} is free; raise {setting}{why}");
        Error::new(ErrorKind::Memory, message).on(self.runtime.job.rank)
    }
}

/// Leaves the blocks that the team never freed to the parent team.
impl Drop for Allocator {
    fn drop(&mut self) {
        let Some(parent_block) = &mut self.parent_block else { return };
        for (block, dependents) in self.retired.take() {
            parent_block.dependents.extend(dependents.into_iter().chain([block]));
        }
    }
}

/// The length of the block that holds `bytes`, or `usize::MAX` if that length overflows.
pub(super) fn padded(bytes: usize) -> usize {
    bytes.max(1).checked_next_multiple_of(BLOCK_ALIGN).unwrap_or(usize::MAX)
}
