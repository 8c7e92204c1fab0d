//! Counts the memory that a job has allocated, and ends the job before the kernel has to.
//!
//! The meter counts memory when it is allocated, and so before it is touched. A process's private
//! memory is what the kernel says the process has mapped, which includes the allocator's waste and
//! the memory of C libraries. Its symmetric memory is the sum of its blocks, with the page tables that
//! reach them. Each process adds its total to a counter in the segment.
//!
//! Asking the kernel takes microseconds. So each reading grants a *credit* of bytes, which counts as
//! allocated already, and the next reading comes when allocations have used the credit up.
//!
//! A simulated job touches only a small part of its buffers, so there the meter counts the segment's
//! resident pages, between the simulator's steps.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use rustix::param::page_size;

use super::limits::{Limit, Source, Usage, process_limit};
use super::plan::{Hosting, MemoryPlan};
use crate::error::size;
use crate::fabric::Region;
use crate::fabric::launch::abort::{AbortHandle, exit_with};
use crate::fabric::shm::Segment;
use crate::{Error, ErrorKind};

const LEAST_CREDIT: usize = 64 << 10;
const MOST_CREDIT: usize = 16 << 20;
/// Kept free under a limit on the process, for stacks and for the message.
const PROCESS_MARGIN: usize = 2 << 20;
/// Kept free of a machine's or a cgroup's memory, with a 32nd of that memory: for the launcher, the
/// program's code, and the page tables of private memory.
const POOL_MARGIN: usize = 8 << 20;

/// The bytes that may be allocated or freed before the next reading.
static CREDIT: AtomicIsize = AtomicIsize::new(0);
/// The steps that the simulator may take before the next reading.
static STEPS: AtomicUsize = AtomicUsize::new(usize::MAX);
/// Whether the program allocates through a `CheckedAllocator`.
static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
/// The meter of the job that this process joined last.
static METER: Mutex<Option<Meter>> = Mutex::new(None);

thread_local! {
    /// Whether this thread has locked `METER`, so that its allocations must not lock it again.
    static IS_LOCKED: Cell<bool> = const { Cell::new(false) };
}

struct Meter {
    segment: Weak<Segment>,
    plan: MemoryPlan,
    rank: usize,
    abort_handle: AbortHandle,
    /// The process's private mappings that were untouched when the job started, such as stacks.
    untouched: usize,
    /// The least private memory to count, because a C library is expected to take that much.
    least_private: usize,
    /// What the process takes beside its private mappings and its blocks.
    overhead: usize,
    /// This process's part of the segment's counter.
    published: usize,
}

/// What the job needs, and what a limit allows.
struct Excess {
    /// The subject of the message.
    who: &'static str,
    needed: usize,
    allowed: usize,
    limit: Limit,
}

/// Calls `body` with the lock held, unless this thread holds the lock already.
fn locked<R>(body: impl FnOnce(&mut Option<Meter>) -> Option<R>) -> Option<R> {
    if IS_LOCKED.replace(true) {
        return None;
    }
    let result = body(&mut METER.lock().unwrap_or_else(PoisonError::into_inner));
    IS_LOCKED.set(false);
    result
}

/// What the meter needs to know of a PE.
pub(in crate::fabric) struct Pe<'a> {
    pub plan: &'a MemoryPlan,
    pub segment: &'a Arc<Segment>,
    pub rank: usize,
    /// The number of PEs that this PE reaches with loads and stores.
    pub mapped_pes: usize,
    /// Whether a provider commits both regions whole, so that blocks add nothing.
    pub is_pinned: bool,
    pub abort_handle: &'a AbortHandle,
}

impl Pe<'_> {
    /// Starts to count the memory of the PE's process, if the allocator is installed.
    pub fn start(&self) {
        if !IS_INSTALLED.load(Relaxed) {
            return;
        }
        let (plan, segment, rank) = (*self.plan, Arc::downgrade(self.segment), self.rank);
        let pinned = Region::ALL.iter().filter(|_| self.is_pinned).map(|&it| plan.bytes(it));
        let each = plan.hosting.overhead() + pinned.sum::<usize>();
        let overhead = match plan.hosting {
            // A peer's two regions each take a page in the upper levels of the page table.
            Hosting::Processes => each + self.mapped_pes * 2 * page_size(),
            _ => each * self.segment.controls().len(),
        };
        let started = locked(|meter| {
            // The PEs of one process share a meter.
            if meter.as_ref().is_some_and(|meter| meter.segment.ptr_eq(&segment)) {
                return None;
            }
            let (usage, abort_handle) = (Usage::now()?, self.abort_handle.clone());
            let untouched = usage.data.saturating_sub(usage.anonymous);
            *meter = Some(Meter {
                segment,
                plan,
                rank,
                abort_handle,
                untouched,
                least_private: 0,
                overhead,
                published: 0,
            });
            Some(())
        });
        started.inspect(|()| check(0));
    }

    /// Counts a change in the length of one of the PE's blocks.
    pub fn count_block(&self, region: Region, old_len: usize, new_len: usize) {
        if self.is_pinned || !IS_INSTALLED.load(Relaxed) {
            return;
        }
        // Each process has page tables of its own, for all the copies of a block that it reaches.
        let copies = if self.plan.hosting == Hosting::Processes { self.mapped_pes } else { 1 };
        let cost = |len: usize| match region {
            Region::Heap => len + copies * (page_tables(len) + len.min(page_size())),
            // A PE reaches only its own links in a peer's conveyor.
            Region::Arena => len + page_tables(len) + len.min(copies * 2 * page_size()),
        };
        let (old, new) = (cost(old_len), cost(new_len));
        self.segment.block_bytes.fetch_add(new.wrapping_sub(old), Relaxed);
        spend(new.abs_diff(old));
    }
}

/// The size of the page-table entries that map `bytes`.
fn page_tables(bytes: usize) -> usize {
    bytes / page_size() * size_of::<usize>()
}

/// Notes that `bytes` have been allocated or freed. Returns whether that took a reading.
#[inline]
fn spend(bytes: usize) -> bool {
    let is_due = CREDIT.fetch_sub(bytes as isize, Relaxed) < bytes as isize;
    if is_due {
        check(0);
    }
    is_due
}

/// Notes that the allocator has allocated or freed `bytes`.
#[inline]
pub(super) fn count(bytes: usize) {
    if spend(bytes) {
        IS_INSTALLED.store(true, Relaxed);
    }
}

/// Ends the job unless there is room for a copy of `bytes`, which the allocator is about to make.
#[inline]
pub(super) fn expect_copy(bytes: usize) {
    if bytes as isize > CREDIT.load(Relaxed) {
        check(bytes);
    }
}

/// Counts `bytes` that a C library is about to take, and ends the job unless there is room for them.
/// A reading would see that memory only after the library had touched it.
pub(in crate::fabric) fn expect_foreign(bytes: usize) {
    let raised = locked(|meter| {
        let meter = meter.as_mut()?;
        meter.least_private = meter.least_private.max(meter.private(Usage::now()?)) + bytes;
        Some(())
    });
    raised.inspect(|()| check(0));
}

/// Notes a step of the simulator.
#[inline]
pub(in crate::fabric) fn count_step() {
    match STEPS.load(Relaxed) {
        0 => check(0),
        usize::MAX => {}
        steps => STEPS.store(steps - 1, Relaxed),
    }
}

/// Takes a reading, and ends the job unless there is room for `extra` bytes more.
#[cold]
fn check(extra: usize) {
    let failure = locked(|place| {
        CREDIT.store(MOST_CREDIT as isize, Relaxed);
        STEPS.store(usize::MAX, Relaxed);
        let meter = place.as_mut()?;
        let excess = meter.read(&*meter.segment.upgrade()?, extra)?;
        Some((place.take()?, excess))
    });
    if let Some((meter, Excess { who, needed, allowed, limit })) = failure {
        let [needed, allowed] = [needed, allowed].map(|bytes| size(bytes).to_string());
        let amount = if needed == allowed { "more than" } else { "at least" };
        meter.fail(format!("{who} {amount} {needed}, and {limit} leaves {allowed}"));
    }
}

/// Ends the job, if there is one, because the system has refused an allocation of `bytes`.
#[cold]
pub(super) fn refused(bytes: usize) {
    check(bytes);
    if let Some(meter) = locked(|place| place.take_if(|meter| meter.segment.strong_count() > 0)) {
        meter.fail(format!("the system refused {}", size(bytes)));
    }
}

impl Meter {
    /// The private memory that the process has touched, or has allocated since the job started.
    fn private(&self, usage: Usage) -> usize {
        usage.data.saturating_sub(self.untouched).max(usage.anonymous)
    }

    /// Publishes what the process needs with `extra` bytes more, and returns any excess over a limit.
    fn read(&mut self, segment: &Segment, extra: usize) -> Option<Excess> {
        let (usage, pes) = (Usage::now()?, segment.controls().len());
        let MemoryPlan { share, free, is_pooled, hosting, .. } = self.plan;
        let hosted = if hosting == Hosting::Processes { 1 } else { pes };
        let credit = (share.bytes.min(free.bytes) / 128 * hosted).clamp(LEAST_CREDIT, MOST_CREDIT);
        CREDIT.store(credit as isize, Relaxed);
        let private = self.private(usage);
        let extra = extra.saturating_add(credit + self.least_private.saturating_sub(private));
        for source in [Source::AddressSpace, Source::Data] {
            let limit = Limit { source, bytes: process_limit(source) };
            let (needed, allowed) = (
                usage.of(source).saturating_add(extra),
                limit.bytes.saturating_sub(PROCESS_MARGIN),
            );
            if needed > allowed {
                return Some(Excess { who: "the process needs", needed, allowed, limit });
            }
        }

        let pool = free.bytes.saturating_mul(pes);
        let allowed = (pool - pool / 32).saturating_sub(POOL_MARGIN);
        let fixed = (private + self.overhead).saturating_add(extra).min(usize::MAX / 2 / pes);
        let blocks = segment.block_bytes.load(Relaxed);
        let mut own = fixed + blocks;
        if matches!(hosting, Hosting::Fibers { .. }) && own > allowed {
            // In one step, one PE can touch its own blocks, and as much of its peers'.
            let step = 2 * blocks / pes + 1;
            own = fixed + blocks.min(segment.resident_bytes() + page_tables(blocks) + step);
            STEPS.store(allowed.saturating_sub(own) / step, Relaxed);
        }
        let change = own.wrapping_sub(std::mem::replace(&mut self.published, own));
        let all = segment.controls()[0].allocated.fetch_add(change, Relaxed).wrapping_add(change);
        let (who, needed, allowed) = match is_pooled {
            true => ("the job's PEs on this machine need", all, allowed),
            false => ("this PE needs", own, allowed / pes),
        };
        (needed > allowed).then_some(Excess { who, needed, allowed, limit: free.limit })
    }

    /// An allocator must not unwind, so this ends the process even if the PEs are threads.
    fn fail(self, cause: String) -> ! {
        let error = Error::new(ErrorKind::Memory, format!("out of memory: {cause}"));
        if self.plan.hosting == Hosting::Processes {
            self.abort_handle.fail(error.clone().on(self.rank));
        }
        exit_with(&error)
    }
}
