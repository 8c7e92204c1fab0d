//! Reads every limit on a process's memory, into a record that the PEs exchange at start-up.

use std::fmt;
use std::io::Read;
use std::path::Path;

use bytemuck::{Pod, Zeroable};
use rustix::process::{Resource, getrlimit};

use super::cgroup;
use crate::Settings;
use crate::error::size;
use crate::fabric::launch::machine::hash;
use crate::fabric::shm::is_under_valgrind;

/// What sets a limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Source {
    Machine,
    Setting,
    Cgroup,
    AddressSpace,
    Valgrind,
    Data,
    FileSize,
}

/// A limit, as messages name it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Limit {
    pub(super) source: Source,
    pub(super) bytes: usize,
}

impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = size(self.bytes);
        match self.source {
            Source::Machine => write!(out, "the machine's {bytes} of memory"),
            Source::Setting => write!(out, "the WINDROW_MEMORY_LIMIT of {bytes}"),
            Source::Cgroup => write!(out, "the cgroup's memory limit of {bytes}"),
            Source::AddressSpace => {
                write!(out, "the limit of {bytes} on address space (ulimit -v)")
            }
            Source::Valgrind => write!(out, "valgrind's {bytes} of address space"),
            Source::Data => write!(out, "the limit of {bytes} on data (ulimit -d)"),
            Source::FileSize => write!(out, "the limit of {bytes} on file size (ulimit -f)"),
        }
    }
}

/// Memory that several PEs take from: a machine's or a cgroup's.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Pool {
    /// Equal for two PEs exactly if they take from the same pool. Zero if there is no pool.
    pub id: u64,
    pub bytes: usize,
    /// The part of `bytes` that no process held at start-up.
    pub free: usize,
}

/// A limit on one process.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ProcessLimit {
    /// `usize::MAX` if there is no limit.
    bytes: usize,
    /// The part of `bytes` that the process had used at start-up.
    used: usize,
}

const MOST_CGROUPS: usize = 3;
const POOL_SOURCES: [Source; 2 + MOST_CGROUPS] =
    [Source::Machine, Source::Setting, Source::Cgroup, Source::Cgroup, Source::Cgroup];
const PROCESS_SOURCES: [Source; 4] =
    [Source::AddressSpace, Source::Valgrind, Source::Data, Source::FileSize];
/// Valgrind manages 128 GiB of addresses, and keeps the upper half for itself.
const VALGRIND_BYTES: usize = 60 << 30;

/// All the limits of one PE.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(in crate::fabric) struct Limits {
    /// Indexed like `POOL_SOURCES`.
    pools: [Pool; POOL_SOURCES.len()],
    /// Indexed like `PROCESS_SOURCES`.
    process: [ProcessLimit; PROCESS_SOURCES.len()],
    /// The private memory that the PE held before it joined. The meter counts that memory, so it
    /// must not be missing from what is free as well.
    held: usize,
}

impl Limits {
    pub fn here(settings: &Settings) -> Self {
        Self::under(Path::new("/"), settings)
    }

    /// Reads /proc and the cgroups from the tree at `root`.
    pub(super) fn under(root: &Path, settings: &Settings) -> Self {
        let kernel = cgroup::read(root, "proc/sys/kernel/random/boot_id");
        let pool = |id, bytes, free| Pool { id: hash((&kernel, id)) | 1, bytes, free };
        let mut pools = [Pool::zeroed(); POOL_SOURCES.len()];
        if let Some(bytes) = settings.memory_limit {
            pools[1] = pool((0, 1), bytes, bytes);
        } else {
            let (total, free) = machine_memory(root);
            pools[0] = pool((0, 0), total, free);
            for (index, it) in cgroup::limited(root, total).into_iter().enumerate() {
                let mut new = pool(it.id, it.limit, it.limit.saturating_sub(it.used));
                let place = &mut pools[2 + index.min(MOST_CGROUPS - 1)];
                // Cgroups past the last place count as the outermost, with the least of their limits.
                if place.id != 0 {
                    (new.bytes, new.free) = (new.bytes.min(place.bytes), new.free.min(place.free));
                }
                *place = new;
            }
        }
        let usage = Usage::now().unwrap_or_default();
        let process = PROCESS_SOURCES
            .map(|source| ProcessLimit { bytes: process_limit(source), used: usage.of(source) });
        let held = cgroup::counter(&cgroup::read(root, "proc/self/status"), "RssAnon:");
        Self { pools, process, held: held.unwrap_or(0) << 10 }
    }

    pub(super) fn has_pools_of(&self, other: &Self) -> bool {
        self.pools.map(|pool| pool.id) == other.pools.map(|pool| pool.id)
    }

    /// Adds a PE that has the same pools, and keeps the lower of each pair of limits.
    pub(super) fn merge(&mut self, other: &Self) {
        self.held += other.held;
        for (own, other) in self.pools.iter_mut().zip(other.pools) {
            (own.bytes, own.free) = (own.bytes.min(other.bytes), own.free.min(other.free));
        }
        for (own, other) in self.process.iter_mut().zip(other.process) {
            (own.bytes, own.used) = (own.bytes.min(other.bytes), own.used.max(other.used));
        }
    }

    pub(super) fn pools(&self) -> impl Iterator<Item = (Limit, Pool)> {
        let all = POOL_SOURCES.into_iter().zip(self.pools).filter(|(_, pool)| pool.id != 0);
        all.map(|(source, pool @ Pool { bytes, free, .. })| {
            (Limit { source, bytes }, Pool { free: bytes.min(free + self.held), ..pool })
        })
    }

    /// Each limit that is set on the process, and the bytes that the limit leaves.
    pub(super) fn of_process(&self) -> impl Iterator<Item = (Limit, usize)> {
        let all = PROCESS_SOURCES.into_iter().zip(self.process);
        all.filter(|(_, it)| it.bytes != usize::MAX).map(|(source, it)| {
            (Limit { source, bytes: it.bytes }, it.bytes.saturating_sub(it.used))
        })
    }
}

/// The machine's memory, and how much of it a program can get now, with the help of swap.
fn machine_memory(root: &Path) -> (usize, usize) {
    let text = cgroup::read(root, "proc/meminfo");
    let bytes = |name| cgroup::counter(&text, name).map(|kibibytes| kibibytes << 10);
    let total = bytes("MemTotal:").unwrap_or_else(|| {
        let info = rustix::system::sysinfo();
        info.totalram as usize * info.mem_unit as usize
    });
    let free = bytes("MemAvailable:").unwrap_or(total) + bytes("SwapFree:").unwrap_or(0);
    (total, free.min(total))
}

/// This process's limit from one of `PROCESS_SOURCES`, or `usize::MAX`.
pub(super) fn process_limit(source: Source) -> usize {
    let limit = match source {
        Source::AddressSpace => getrlimit(Resource::As).current,
        Source::Data => getrlimit(Resource::Data).current,
        Source::FileSize => getrlimit(Resource::Fsize).current,
        _ => is_under_valgrind().then_some(VALGRIND_BYTES as u64),
    };
    limit.map_or(usize::MAX, |bytes| bytes as usize)
}

/// The memory of this process, as the kernel counts it.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    /// All mappings.
    pub address_space: usize,
    /// The private, writable mappings, whether or not they have been touched.
    pub data: usize,
    /// The private pages that have been touched.
    pub anonymous: usize,
}

impl Usage {
    /// Allocates nothing, and takes a few microseconds.
    pub fn now() -> Option<Self> {
        let page = rustix::param::page_size();
        let mut text = [0; 160];
        let len = std::fs::File::open("/proc/self/statm").ok()?.read(&mut text).ok()?;
        let words = str::from_utf8(&text[..len]).ok()?.split_whitespace();
        let mut fields = words.map_while(|pages| Some(pages.parse::<usize>().ok()? * page));
        let (address_space, resident, shared) = (fields.next()?, fields.next()?, fields.next()?);
        let anonymous = resident.saturating_sub(shared);
        Some(Self { address_space, data: fields.nth(2)?, anonymous })
    }

    /// What counts against a limit on the process.
    pub fn of(self, source: Source) -> usize {
        match source {
            Source::AddressSpace => self.address_space,
            Source::Data => self.data,
            _ => 0,
        }
    }
}
