//! Adds up the memory that a process has allocated, and compares the sum with the job's limits.
//!
//! Memory counts when it is allocated, and so before it is touched. A process's private memory is what
//! the kernel says the process has mapped, which includes the allocator's waste and the memory of C
//! libraries. Its symmetric memory is the sum of its blocks, with the page tables that reach them. Each
//! process adds its total to a counter in the machine's segment.
//!
//! A simulated job touches only a small part of its buffers, so there the segment's resident pages
//! count in place of the blocks.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustix::param::page_size;

use super::limits::{Limit, Source, Usage, process_limit};
use super::plan::{Hosting, MemoryPlan};
use crate::error::size;
use crate::fabric::Region;
use crate::fabric::shm::Segment;

const LEAST_CREDIT: usize = 64 << 10;
pub(super) const MOST_CREDIT: usize = 16 << 20;
/// Kept free under a limit on the process, for stacks and for the message.
const PROCESS_MARGIN: usize = 1 << 20;
/// Kept free of a machine's or a cgroup's memory, with a 32nd of that memory: for the launcher, the
/// program's code, and the page tables of private memory.
const POOL_MARGIN: usize = 8 << 20;

/// What decides the cost of a PE's memory.
pub(in crate::fabric) struct Pe<'a> {
    pub plan: &'a MemoryPlan,
    pub segment: &'a Arc<Segment>,
    /// The number of PEs that this PE reaches with loads and stores.
    pub mapped_pes: usize,
    /// Whether a provider commits both regions whole, so that blocks add nothing.
    pub is_pinned: bool,
}

impl Pe<'_> {
    /// The memory that a symmetric block of `len` bytes takes.
    pub(super) fn block_cost(&self, region: Region, len: usize) -> usize {
        // Each process has page tables of its own, for all the copies of a block that it reaches.
        let copies = if self.plan.hosting == Hosting::Processes { self.mapped_pes } else { 1 };
        match region {
            _ if self.is_pinned => 0,
            Region::Heap => len + copies * (page_tables(len) + len.min(page_size())),
            // A PE reaches only its own links in a peer's conveyor.
            Region::Arena => len + page_tables(len) + len.min(copies * 2 * page_size()),
        }
    }
}

/// The size of the page-table entries that map `bytes`.
fn page_tables(bytes: usize) -> usize {
    bytes / page_size() * size_of::<usize>()
}

/// What a reading is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    /// Memory without which the job ends.
    Vital,
    /// A block that the job can do without. Such a block must leave room for the job to go on.
    Refusable,
}

impl Need {
    /// The part of `allowed` that this need may fill.
    fn part_of(self, allowed: usize) -> usize {
        allowed - if self == Self::Refusable { allowed / 32 } else { 0 }
    }
}

/// What a process may do before its next reading.
#[derive(Clone, Copy)]
pub(super) struct Grant {
    /// The bytes that the process may allocate or free.
    pub credit: usize,
    /// The steps that the simulator may take.
    pub steps: usize,
}

/// What the job needs, and what a limit allows.
#[derive(Clone, Copy)]
pub(super) struct Excess {
    /// The subject and the verb of the message.
    who: &'static str,
    needed: usize,
    allowed: usize,
    limit: Limit,
}

impl fmt::Display for Excess {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [needed, allowed] = [self.needed, self.allowed].map(|bytes| size(bytes).to_string());
        let amount = if needed == allowed { "more than" } else { "at least" };
        write!(out, "{} {amount} {needed}, and {} leaves {allowed}", self.who, self.limit)
    }
}

/// The memory of one process of a job.
pub(super) struct Account {
    plan: MemoryPlan,
    /// The process's private mappings that were untouched when the job started, such as stacks.
    untouched: usize,
    /// The least private memory to count, because a C library is expected to take that much.
    least_private: usize,
    /// What the process takes beside its private mappings and its blocks.
    overhead: usize,
    /// This process's part of the segment's counter.
    published: usize,
}

impl Account {
    /// `None` if the kernel does not show the process's memory.
    pub fn open(pe: &Pe<'_>) -> Option<Self> {
        let (plan, usage) = (*pe.plan, Usage::now()?);
        let pinned = Region::ALL.iter().filter(|_| pe.is_pinned).map(|&it| plan.bytes(it));
        let each = plan.hosting.overhead() + pinned.sum::<usize>();
        let overhead = match plan.hosting {
            // A peer's two regions each take a page in the upper levels of the page table.
            Hosting::Processes => each + pe.mapped_pes * 2 * page_size(),
            _ => each * pe.segment.controls().len(),
        };
        let untouched = usage.data.saturating_sub(usage.anonymous);
        Some(Self { plan, untouched, least_private: 0, overhead, published: 0 })
    }

    /// Counts `bytes` of private memory that the process has yet to map.
    pub fn expect_foreign(&mut self, bytes: usize) -> Option<()> {
        self.least_private = self.least_private.max(self.private(Usage::now()?)) + bytes;
        Some(())
    }

    /// The private memory that the process has touched, or has allocated since the job started.
    fn private(&self, usage: Usage) -> usize {
        usage.data.saturating_sub(self.untouched).max(usage.anonymous)
    }

    /// Publishes what the process needs with `extra` bytes more, unless that is past a limit. An excess
    /// is not published, so that other processes do not fail for it. Allocates nothing.
    pub fn read(
        &mut self,
        segment: &Segment,
        extra: usize,
        need: Need,
    ) -> Option<Result<Grant, Excess>> {
        let (usage, pes) = (Usage::now()?, segment.controls().len());
        let MemoryPlan { private: share, free, is_pooled, hosting, .. } = self.plan;
        let hosted = if hosting == Hosting::Processes { 1 } else { pes };
        let mut credit =
            (share.bytes.min(free.bytes) / 128 * hosted).clamp(LEAST_CREDIT, MOST_CREDIT);
        let private = self.private(usage);
        let extra = extra.saturating_add(self.least_private.saturating_sub(private));
        for source in [Source::AddressSpace, Source::Data] {
            let limit = Limit { source, bytes: process_limit(source) };
            let needed = usage.of(source).saturating_add(extra).saturating_add(LEAST_CREDIT);
            let allowed = need.part_of(limit.bytes.saturating_sub(PROCESS_MARGIN));
            if needed > allowed {
                return Some(Err(Excess { who: "the process needs", needed, allowed, limit }));
            }
            // Near the limit the credit shrinks, so that a block which fits is not refused.
            credit = credit.min(LEAST_CREDIT + (allowed - needed));
        }

        let pool = free.bytes.saturating_mul(pes);
        let allowed = need.part_of((pool - pool / 32).saturating_sub(POOL_MARGIN));
        let fixed = (private + self.overhead + credit).saturating_add(extra).min(usize::MAX / 2);
        let blocks = segment.block_bytes.load(Relaxed);
        let (mut own, mut steps) = (fixed + blocks, usize::MAX);
        if matches!(hosting, Hosting::Fibers { .. }) && own > allowed {
            // In one step, one PE can touch its own blocks, and as much of its peers'.
            let step = 2 * blocks / pes + 1;
            own = fixed + blocks.min(segment.resident_bytes() + page_tables(blocks) + step);
            steps = allowed.saturating_sub(own) / step;
        }
        let excess = |who, needed, allowed| Excess { who, needed, allowed, limit: free.limit };
        let outcome = if is_pooled {
            let with_own = |all: usize| all - self.published + own;
            let within = |all| Some(with_own(all)).filter(|&all| all <= allowed);
            let all = segment.controls()[0].allocated.fetch_update(Relaxed, Relaxed, within);
            all.map_err(|all| excess("the job's PEs on this machine need", with_own(all), allowed))
        } else if own > allowed / pes {
            Err(excess("this PE needs", own, allowed / pes))
        } else {
            Ok(own)
        };
        self.published = if outcome.is_ok() { own } else { self.published };
        Some(outcome.map(|_| Grant { credit, steps }))
    }
}
