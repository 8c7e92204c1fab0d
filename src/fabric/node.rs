//! What a PE knows of its job, and of the PEs that share its machine's memory.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::memory::{MemoryPlan, MeteredPe, meter};
use super::shm::{Partition, Segment};
use super::{AbortHandle, Region};
use crate::Result;

/// What is fixed about a job once it has started. All but `rank` is the same on every PE.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Job {
    pub rank: usize,
    pub pes: usize,
    /// How many consecutive PEs count as a node; the last node may have fewer.
    pub pes_per_node: usize,
    /// Whether every PE maps the memory of every other.
    pub all_mapped: bool,
    /// Whether PEs run one at a time, and switch only in calls of the fabric. Loads and stores of
    /// symmetric memory then call the fabric too, so that a PE which spins on a word lets others run.
    pub is_simulated: bool,
    pub heap_bytes: usize,
    pub arena_bytes: usize,
    /// One PE's share of memory, and the limits behind these two sizes.
    pub memory: MemoryPlan,
    /// The fabric's name, as users see it.
    pub fabric: &'static str,
    /// The libfabric provider, if the job uses libfabric.
    pub provider: Option<&'static str>,
}

/// One PE's view of its node: the state that every fabric has.
pub(crate) struct Node {
    pub(super) job: Job,
    pub(super) segment: Arc<Segment>,
    /// The index of this PE's partition in the segment.
    pub(super) index: usize,
    /// The ranks that have a partition of the segment, ascending; `None` if all ranks have.
    pub(super) local_ranks: Option<Vec<usize>>,
    /// This PE uses loads and stores only for local ranks in this range. The range leaves some out
    /// when the settings split a machine into several nodes.
    pub(super) mapped: Range<usize>,
    /// Whether a provider has pinned the regions' pages, so that they must not be replaced.
    pub(super) is_pinned: bool,
    pub(super) abort_handle: AbortHandle,
    /// The machine's PEs for each core that they may use, rounded up.
    pub(super) pes_per_core: usize,
    /// How long the PE may make no progress before it prints a warning.
    pub(super) stall_report: Duration,
    pub(super) joined: Instant,
}

impl Node {
    fn metered(&self) -> MeteredPe<'_> {
        let (plan, mapped_pes) = (&self.job.memory, self.mapped.len());
        MeteredPe { plan, segment: &self.segment, mapped_pes, is_pinned: self.is_pinned }
    }

    /// Starts to count this PE's memory, if the program has installed `CheckedAllocator`.
    pub(super) fn start_meter(&self) {
        meter::start(&self.metered(), self.job.rank, &self.abort_handle);
    }

    /// Counts a new block of this PE, unless a limit on memory leaves no room for the block.
    pub fn admit_block(&self, region: Region, len: usize) -> Result<()> {
        meter::admit_block(&self.metered(), region, len)
    }

    /// Counts a change in the length of one of this PE's blocks. A length of zero stands for no block.
    pub fn count_block(&self, region: Region, old_len: usize, new_len: usize) {
        meter::count_block(&self.metered(), region, old_len, new_len);
    }

    /// This PE's own memory.
    pub(super) fn partition(&self) -> Partition<'_> {
        self.segment.partition(self.index)
    }

    /// The memory of a PE of the job, if that PE is on this machine.
    pub(super) fn partition_of(&self, pe: usize) -> Option<Partition<'_>> {
        let index =
            self.local_ranks.as_ref().map_or(Some(pe), |ranks| ranks.binary_search(&pe).ok())?;
        Some(self.segment.partition(index))
    }
}
