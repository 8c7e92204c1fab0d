//! Brings the PEs of a job together: it finds their machines, shares a segment on each, and
//! connects them if there are several nodes.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use bytemuck::{Pod, Zeroable};
use rustix::process::Pid;
use rustix::thread::futex;

use super::launch::abort::is_dead;
use super::launch::machine::{self, Machine};
use super::launch::placement::Placement;
use super::launch::{Kind, Launcher, failure};
use super::node::Node;
use super::ofi::{self, Ofi, Provider};
use super::shm::{Layout, Segment};
use super::{AbortHandle, Fabric, Job};
use crate::settings::FabricChoice;
use crate::{Error, ErrorKind, Result, Settings};

pub(super) const DEFAULT_ARENA_BYTES: usize = 1 << 30;
/// The defaults where a provider pins memory, so that it is all taken whether used or not.
const PINNED_HEAP_BYTES: usize = 512 << 20;
const PINNED_ARENA_BYTES: usize = 128 << 20;
/// Room for the mailboxes of the world and shared teams, on top of what is asked for.
pub(crate) const ARENA_EXTRA_BYTES: usize = 10 << 20;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// A PE's first card. The settings are PE 0's for the whole job, and zero where it has none.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Hello {
    version: u64,
    machine: Machine,
    fabric: u32,
    /// Not zero if nodes that are only pretended must make do with shared memory.
    lacks_libfabric: u32,
    pes_per_node: usize,
    heap_bytes: usize,
    globals_bytes: usize,
    arena_bytes: usize,
    /// Zero if there is no progress thread.
    timeout_ms: u64,
}

/// A PE's second card.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Whereabouts {
    pid: i32,
    /// Of the segment, on a machine's first PE.
    descriptor: i32,
    /// Stands for the provider and the sizes, which all must share.
    terms: u64,
}

fn given(setting: usize) -> Option<usize> {
    (setting > 0).then_some(setting)
}

impl Hello {
    fn new(settings: &Settings, pes: usize) -> Self {
        let pes_per_node = settings.pes_per_node.map_or(0, |count| count.min(pes));
        let lacks_libfabric = (1..pes).contains(&pes_per_node)
            && settings.fabric == FabricChoice::Auto
            && !ofi::is_installed();
        let timeout = settings.network_timeout.unwrap_or(DEFAULT_TIMEOUT);
        Self {
            version: machine::hash(env!("CARGO_PKG_VERSION")),
            machine: Machine::here(),
            fabric: settings.fabric as u32,
            lacks_libfabric: lacks_libfabric.into(),
            pes_per_node,
            heap_bytes: settings.symmetric_size.unwrap_or(0),
            globals_bytes: settings.globals_bytes,
            arena_bytes: settings.arena_size.unwrap_or(0),
            timeout_ms: if settings.no_progress_thread { 0 } else { timeout.as_millis() as u64 },
        }
    }

    /// The size of the blocks of ranks within which PEs of one machine use shared memory.
    fn shared_block(&self, pes: usize, one_machine: bool) -> Result<usize> {
        let asks_for = |choice: FabricChoice| self.fabric == choice as u32;
        if asks_for(FabricChoice::Ofi) {
            Ok(1)
        } else if asks_for(FabricChoice::Shm) && !one_machine {
            let message = "the PEs are on several machines, so --fabric shm cannot join them";
            Err(Error::new(ErrorKind::Setting, message))
        } else if asks_for(FabricChoice::Shm) || self.lacks_libfabric != 0 {
            Ok(pes)
        } else {
            Ok(given(self.pes_per_node).unwrap_or(pes))
        }
    }
}

/// Collective: joins a job.
pub(crate) fn join(launcher: &dyn Launcher, settings: &Settings) -> Result<Arc<dyn Fabric>> {
    if settings.simulates() {
        let message = "--fabric sim runs all PEs in one process, so no launcher can start them; \
                       start a kernel by itself, or call windrow::run_threads";
        return Err(Error::new(ErrorKind::Setting, message));
    } else if settings.sim_fault.is_some() {
        return Err(Error::new(ErrorKind::Setting, "sim-fault needs the fabric sim"));
    }
    let (node, network) = join_machine(launcher, settings)?;
    let segment = node.segment.clone();
    let fabric: Arc<dyn Fabric> = match network {
        Some((provider, timeout)) => Arc::new(Ofi::connect(node, provider, launcher, timeout)?),
        None => Arc::new(node),
    };
    if launcher.kind() == Kind::Foreign {
        await_neighbours(&segment);
    }
    Ok(fabric)
}

/// Waits until the launcher has given its last answer to every PE of the machine. From here on one
/// may end them all, and Hydra fails with a status of its own if it cannot answer a PE.
fn await_neighbours(segment: &Segment) {
    let (started, all) = (&segment.controls()[0].started, segment.controls().len() as u32);
    if started.fetch_add(1, Relaxed) + 1 == all {
        futex::wake(started, futex::Flags::empty(), all).expect("the word is mapped");
    }
    while let count = started.load(Relaxed)
        && count < all
    {
        // Woken, outdated or interrupted: it looks again all the same.
        let _ = futex::wait(started, futex::Flags::empty(), count, None);
    }
}

/// The provider that a job needs, and the timeout if it has progress threads.
type Network = (Provider, Option<Duration>);

fn join_machine(launcher: &dyn Launcher, settings: &Settings) -> Result<(Node, Option<Network>)> {
    let (rank, pes) = (launcher.rank(), launcher.size());
    let (terms, placement) = meet(launcher, settings)?;
    if launcher.kind() == Kind::Foreign && settings.binds() {
        machine::bind(placement.sharing_cores.0, placement.sharing_cores.1);
    }
    let one_machine = placement.neighbours.is_none();
    let block = terms.shared_block(pes, one_machine)?;
    let all_mapped = one_machine && block >= pes;
    let provider = (!all_mapped).then(|| Provider::choose(settings, one_machine)).transpose()?;

    let is_pinned = provider.is_some_and(|provider| provider.pins());
    let (heap, arena) = match is_pinned {
        true => (PINNED_HEAP_BYTES.min(placement.memory_bytes), PINNED_ARENA_BYTES),
        false => (placement.memory_bytes, DEFAULT_ARENA_BYTES),
    };
    let job = Job {
        rank,
        pes,
        pes_per_node: given(terms.pes_per_node).unwrap_or(placement.pes_per_node),
        all_mapped,
        is_simulated: false,
        heap_bytes: given(terms.heap_bytes).unwrap_or(heap) + terms.globals_bytes,
        arena_bytes: given(terms.arena_bytes).unwrap_or(arena) + ARENA_EXTRA_BYTES,
        memory_bytes: placement.memory_bytes,
        fabric: if all_mapped {
            "shm"
        } else if block == 1 {
            "ofi"
        } else {
            "shm+ofi"
        },
        provider: provider.map(|provider| provider.name()),
    };
    let (segment, index) = share_segment(launcher, &job, placement.neighbours.as_deref())?;
    // The count then wraps within the first rings of every job, so every test covers wrapping.
    segment.controls()[index].doorbell.0.fetch_sub(64, Relaxed);
    let node = Node {
        job,
        segment,
        index,
        local_ranks: placement.neighbours,
        mapped: rank / block * block..pes.min((rank / block + 1) * block),
        is_pinned,
        abort_handle: launcher.abort_handle(),
        pes_per_core: placement.pes_per_core,
        stall_report: settings.stall_report(),
        joined: Instant::now(),
    };
    let timeout = (terms.timeout_ms > 0).then(|| Duration::from_millis(terms.timeout_ms));
    Ok((node, provider.map(|provider| (provider, timeout))))
}

/// Collective: PE 0's settings, and where all are.
fn meet(launcher: &dyn Launcher, settings: &Settings) -> Result<(Hello, Placement)> {
    let (rank, pes) = (launcher.rank(), launcher.size());
    let own = Hello::new(settings, pes);
    launcher.share_card(&own)?;
    let first: Hello = launcher.card(0)?;
    if first.version != own.version {
        return Err(failure("PE 0 runs another version of Windrow"));
    }
    let together = |cores| Placement::together(rank, pes, first.machine.memory_bytes, cores);
    let placement = match launcher.kind() {
        Kind::Threads => together(own.machine.cores),
        // It leaves each PE a part of its own cores.
        Kind::Own => together(machine::parents_cores().max(own.machine.cores)),
        Kind::Foreign | Kind::Host => {
            let machines =
                (0..pes).map(|peer| launcher.card(peer).map(|hello: Hello| hello.machine));
            Placement::discover(rank, &machines.collect::<Result<Vec<_>>>()?)
        }
    };
    Ok((first, placement))
}

/// Collective: a machine's first PE makes its segment. The others open that through /proc, which
/// lets in only the same user.
fn share_segment(
    launcher: &dyn Launcher,
    job: &Job,
    neighbours: Option<&[usize]>,
) -> Result<(Arc<Segment>, usize)> {
    let rank_at = |index: usize| neighbours.map_or(index, |ranks| ranks[index]);
    let index = neighbours.map_or(job.rank, |ranks| ranks.partition_point(|&rank| rank < job.rank));
    let sizes = Layout {
        pes: neighbours.map_or(job.pes, <[_]>::len),
        heap: job.heap_bytes,
        arena: job.arena_bytes,
    };
    let original = (index == 0).then(|| Segment::create(sizes)).transpose()?;
    let mut segment =
        original.as_ref().map(|file| Segment::map(file, sizes, 0).map(Arc::new)).transpose()?;
    if let (Some(common), Some(segment)) = (launcher.common_segment(), &segment) {
        common.get_or_init(|| segment.clone());
    }
    let own = Whereabouts {
        pid: rustix::process::getpid().as_raw_pid(),
        descriptor: original.as_ref().map_or(-1, File::as_raw_fd),
        terms: machine::hash((job.pes, job.provider, job.heap_bytes, job.arena_bytes)),
    };
    launcher.share_card(&own)?;
    if launcher.card::<Whereabouts>(0)?.terms != own.terms {
        let provider = job.provider.unwrap_or("none");
        return Err(failure(format!(
            "chose the provider {provider}, and PE 0 another; set WINDROW_PROVIDER"
        )));
    }
    segment = segment.or_else(|| launcher.common_segment()?.get().cloned());
    let segment = match segment {
        Some(segment) => segment,
        None => {
            let Whereabouts { pid, descriptor, .. } = launcher.card(rank_at(0))?;
            let path = format!("/proc/{pid}/fd/{descriptor}");
            let file = File::options().read(true).write(true).open(&path);
            let file = file
                .map_err(|cause| failure(format!("cannot open shared memory {path}: {cause}")))?;
            Arc::new(Segment::map(&file, sizes, index)?)
        }
    };
    if segment.controls()[index].taken.swap(1, Acquire) != 0 {
        return Err(failure("another process has joined the job with this PE's rank"));
    }
    segment.controls()[index].pid.store(own.pid, Release);
    if let (Kind::Foreign | Kind::Host, 2..) = (launcher.kind(), sizes.pes) {
        let next = (index + 1) % sizes.pes;
        let Whereabouts { pid, .. } = launcher.card(rank_at(next))?;
        watch(
            &launcher.abort_handle(),
            &segment,
            next,
            (0..sizes.pes).map(rank_at).collect(),
            pid,
        )?;
    }
    // The original stays open until all have theirs.
    launcher.share(&[])?;
    Ok((segment, index))
}

/// Ends this PE if the next of its machine dies. Each watches one, so all end, however slow the
/// launcher is and even if there is none.
fn watch(
    abort_handle: &AbortHandle,
    segment: &Arc<Segment>,
    index: usize,
    ranks: Vec<usize>,
    pid: i32,
) -> Result<()> {
    let (AbortHandle::Process(exit), Some(pid)) = (abort_handle, Pid::from_raw(pid)) else {
        return Ok(());
    };
    if !exit.adopt(segment) {
        return Ok(());
    }
    exit.when_dead(pid, move |exit| {
        let Some(segment) = exit.segment() else { return };
        let unfinished = |pe: usize| segment.controls()[pe].finished.load(Acquire) == 0;
        if !unfinished(index) {
            return;
        }
        // The launcher may have killed that PE for the death of another, so all the dead are named.
        let mut cause = String::from("died or exited before the job was over");
        for (other, control) in segment.controls().iter().enumerate() {
            let pid = Pid::from_raw(control.pid.load(Acquire));
            if other != index && pid.is_some_and(is_dead) && unfinished(other) {
                cause += &format!(", as did PE {}", ranks[other]);
            }
        }
        AbortHandle::Process(exit).fail(failure(cause).on(ranks[index]));
    })
}
