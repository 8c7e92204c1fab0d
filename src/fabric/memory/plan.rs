//! Works out a PE's share of memory and the sizes of its regions, from the limits of all PEs.

use std::collections::BTreeMap;

use super::limits::{Limit, Limits, Pool, Source};
use crate::error::size;
use crate::fabric::Region;
use crate::fabric::shm::{Layout, REGION_ALIGN};
use crate::settings::MOST_BYTES;
use crate::{Error, ErrorKind, Result};

const DEFAULT_ARENA_BYTES: usize = 1 << 30;
/// The default sizes if the provider pins memory, which commits all of it whether it is used or
/// not.
const PINNED_HEAP_BYTES: usize = 512 << 20;
const PINNED_ARENA_BYTES: usize = 128 << 20;
/// Room for the mailboxes of the world and shared teams, added to the arena size of the settings.
pub(crate) const ARENA_EXTRA_BYTES: usize = 10 << 20;
/// A heap is a multiple of this, so that one block of the heap's nominal size fits with its padding.
const HEAP_UNIT: usize = 4096;

/// What the PEs of a job are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Hosting {
    Processes,
    /// Threads of one process, whose stacks exist already.
    Threads,
    /// Fibers of one process, each of which is yet to get a stack of this size.
    Fibers {
        stack_bytes: usize,
    },
}

impl Hosting {
    /// What a PE takes beside its data: its stack, its mailboxes, and the kernel's tables.
    pub(super) fn overhead(self) -> usize {
        if self == Self::Processes { 1 << 20 } else { 128 << 10 }
    }
}

/// PEs of one machine that take from the same pools, with the least of their limits.
pub(in crate::fabric) struct Peers {
    pub limits: Limits,
    pub count: usize,
    /// The number of all PEs on their machine.
    pub local_pes: usize,
}

/// Sorts a job's PEs into [`Peers`], so that start-up keeps one record of limits for each machine
/// and cgroup, and not one for each PE.
#[derive(Default)]
pub(in crate::fabric) struct PeerGroups(BTreeMap<u64, Vec<Peers>>);

impl PeerGroups {
    pub fn add(&mut self, machine: u64, limits: Limits) {
        let groups = self.0.entry(machine).or_insert_with(|| Vec::with_capacity(1));
        match groups.iter_mut().find(|group| group.limits.has_pools_of(&limits)) {
            Some(group) => {
                group.limits.merge(&limits);
                group.count += 1;
            }
            None => groups.push(Peers { limits, count: 1, local_pes: 0 }),
        }
    }

    pub fn into_peers(self) -> Vec<Peers> {
        let machines = self.0.into_values().flat_map(|groups| {
            let local_pes = groups.iter().map(|group| group.count).sum();
            groups.into_iter().map(move |group| Peers { local_pes, ..group })
        });
        machines.collect()
    }
}

/// What the settings and the provider ask of a job's memory.
#[derive(Clone, Copy)]
pub(in crate::fabric) struct Request {
    /// The sizes of the heap and the arena; `None` for a default.
    pub sizes: [Option<usize>; 2],
    /// Extra heap, for a C program's global variables.
    pub globals_bytes: usize,
    pub is_pinned: bool,
    pub hosting: Hosting,
}

/// The bytes that a limit leaves for one PE.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Share {
    pub bytes: usize,
    pub limit: Limit,
}

/// The memory of each PE. A plan is the same on every PE of a job.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MemoryPlan {
    /// The least share that any limit leaves any PE, for private and symmetric memory together.
    pub share: Share,
    /// The part of `share` that can be private memory. Under a limit on the process, the heap and the
    /// arena are mapped already, or do not count.
    pub private: Share,
    /// The least share of the memory that was free at start-up, in a machine or a cgroup.
    pub(super) free: Share,
    /// Whether a PE can use memory that the other PEs of its machine leave unused. That is not so
    /// if those PEs are in different cgroups with limits of their own.
    pub(super) is_pooled: bool,
    pub(super) hosting: Hosting,
    /// The sizes of the heap and the arena.
    sizes: [usize; 2],
    /// For the heap and the arena: the limit that decided the size, if a limit did.
    sized_by: [Option<Limit>; 2],
}

impl MemoryPlan {
    /// `job` has all PEs of the job.
    pub(in crate::fabric) fn new(job: &[Peers], request: Request) -> Self {
        let mut takers = BTreeMap::<u64, usize>::new();
        let pools = || job.iter().flat_map(|it| it.limits.pools().map(move |pool| (it, pool)));
        pools().for_each(|(peers, (_, pool))| *takers.entry(pool.id).or_default() += peers.count);
        let least = |bytes: fn(Pool) -> usize| {
            let shares = pools()
                .map(|(_, (limit, pool))| Share { bytes: bytes(pool) / takers[&pool.id], limit });
            let none = Share { bytes: 0, limit: Limit { source: Source::Machine, bytes: 0 } };
            shares.min_by_key(|share| share.bytes).unwrap_or(none)
        };
        let share = least(|pool| pool.bytes);
        let defaults = match request.is_pinned {
            true => {
                [PINNED_HEAP_BYTES.min(share.bytes / 2), PINNED_ARENA_BYTES.min(share.bytes / 8)]
            }
            false => [share.bytes.min(MOST_BYTES), DEFAULT_ARENA_BYTES],
        };
        let follows_share = request.sizes[0].is_none() && !request.is_pinned;
        let mut plan = Self {
            share,
            private: share,
            free: least(|pool| pool.free),
            is_pooled: pools().all(|(peers, (_, pool))| takers[&pool.id] >= peers.local_pes),
            hosting: request.hosting,
            sizes: request.sizes(defaults),
            sized_by: [follows_share.then_some(share.limit), None],
        };
        let process_limits =
            || job.iter().flat_map(|it| it.limits.of_process().map(|limit| (it.local_pes, limit)));
        let mut defaults = defaults;
        for (pes, (limit, left)) in process_limits() {
            let fitted = request.fit(defaults, pes, limit.source, left);
            for region in (0..2).filter(|&it| fitted[it] != defaults[it]) {
                plan.sized_by[region] = Some(limit);
            }
            defaults = fitted;
        }
        plan.sizes = request.sizes(defaults);
        for (pes, (limit, left)) in process_limits().filter(|it| it.1.0.source != Source::FileSize)
        {
            let private = left.saturating_sub(request.cost(defaults, pes, limit.source));
            let bytes = private / if request.hosting == Hosting::Processes { 1 } else { pes };
            // Valgrind's heap is in valgrind's own half of the addresses.
            if bytes < plan.private.bytes && limit.source != Source::Valgrind {
                plan.private = Share { bytes, limit };
            }
        }
        let bytes = plan.sizes.into_iter().fold(plan.private.bytes, usize::saturating_add);
        if bytes < share.bytes {
            plan.share = Share { bytes, ..plan.private };
        }
        plan
    }

    pub fn bytes(&self, region: Region) -> usize {
        self.sizes[region as usize]
    }

    /// The limit that decided a region's size, if a limit did.
    pub fn sized_by(&self, region: Region) -> Option<Limit> {
        self.sized_by[region as usize]
    }

    /// The most that a conveyor should take by default, so that several fit beside a PE's data.
    pub fn room_for_conveyor(&self) -> usize {
        let arena = self.sized_by(Region::Arena).map(|_| self.sizes[1] - ARENA_EXTRA_BYTES);
        // A simulation must not depend on the machine that runs it.
        let share = (!matches!(self.hosting, Hosting::Fibers { .. })).then_some(self.private.bytes);
        arena.into_iter().chain(share).min().map_or(usize::MAX, |bytes| bytes / 8)
    }

    /// Refuses a job whose PEs would not fit even with no data.
    pub(in crate::fabric) fn check_overhead(&self, pes: usize) -> Result<()> {
        // A process also relocates its program, and may load libfabric, before its meter starts.
        let needed =
            self.hosting.overhead() * if self.hosting == Hosting::Processes { 4 } else { 2 };
        let message = if self.free.bytes < needed {
            let (needed, bytes, limit) = (size(needed), size(self.free.bytes), self.free.limit);
            format!("each of {pes} PEs needs {needed} to start, and {limit} leaves {bytes}")
        } else if self.private.bytes < needed {
            let ([heap, arena], limit) = (self.sizes.map(size), self.private.limit);
            format!(
                "{pes} PEs, each with a stack, a heap of {heap} and an arena of {arena}, \
                 do not fit {limit}"
            )
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Memory, message))
    }
}

impl Request {
    /// The sizes of the heap and the arena, if these are the defaults.
    fn sizes(&self, defaults: [usize; 2]) -> [usize; 2] {
        let [heap, arena] = [0, 1].map(|region| self.sizes[region].unwrap_or(defaults[region]));
        [heap.max(1).next_multiple_of(HEAP_UNIT) + self.globals_bytes, arena + ARENA_EXTRA_BYTES]
    }

    /// How much of a limit on the process the job takes before it allocates anything, on a machine
    /// with `pes` PEs.
    fn cost(&self, defaults: [usize; 2], pes: usize, source: Source) -> usize {
        let [heap, arena] = self.sizes(defaults);
        let layout = Layout { pes, heap, arena, hash: 0 };
        let stacks = match self.hosting {
            Hosting::Fibers { stack_bytes } => stack_bytes.saturating_mul(pes),
            _ => 0,
        };
        match source {
            Source::FileSize => layout.total(),
            // The limit on data leaves out shared mappings.
            Source::Data => stacks,
            _ => layout.room().saturating_add(stacks),
        }
    }

    /// The defaults, cut to fit the bytes that a limit on the process has `left`.
    fn fit(&self, mut defaults: [usize; 2], pes: usize, source: Source, left: usize) -> [usize; 2] {
        let (cost, least) = (|sizes| self.cost(sizes, pes, source), [REGION_ALIGN; 2]);
        // Private memory needs addresses too. Defaults that leave it an eighth stay as they are, and
        // defaults that must be cut leave it half.
        let (tolerated, target) = match source {
            Source::Data => return defaults,
            Source::FileSize => (left, left),
            _ => (left - left / 8, cost(least).midpoint(left)),
        };
        if cost(defaults) <= tolerated {
            return defaults;
        }
        // The region that is cut next is the one that leaves the arena nearest a third of the heap.
        while cost(defaults) > target
            && let Some(region) = (0..2)
                .filter(|&it| self.sizes[it].is_none() && defaults[it] > REGION_ALIGN)
                .max_by_key(|&it| defaults[it] * [1, 3][it])
        {
            defaults[region] -= defaults[region] / 16;
        }
        defaults
    }
}
