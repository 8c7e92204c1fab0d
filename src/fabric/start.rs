//! Start-up: finds the machines of a job's PEs, shares a segment on each machine, and connects the
//! network if there are several nodes.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use bytemuck::{Pod, Zeroable};
use rustix::process::Pid;
use rustix::thread::futex;

use super::launch::abort::{is_dead, when_dead};
use super::launch::machine::{self, Machine};
use super::launch::placement::Placement;
use super::launch::{LaunchInfo, Launcher, LauncherKind, cores, launch_error};
use super::memory::{Hosting, Limits, MemoryPlan, PeerGroups, Peers, Request};
use super::node::Node;
use super::ofi::{self, Ofi, Provider};
use super::shm::handover::{self, Ticket};
use super::shm::{Layout, Segment};
use super::{AbortHandle, Fabric, Job, Region, report_stall};
use crate::settings::{FabricChoice, MOST_BYTES};
use crate::{Error, ErrorKind, Result, Settings};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// The first record that each PE publishes. PE 0's settings hold for the whole job; a setting that
/// was not given is zero.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct StartupRecord {
    version: u64,
    machine: Machine,
    /// Zeroed if no PE will read it.
    limits: Limits,
    fabric: u32,
    /// Not zero if the settings split a machine into nodes but libfabric is missing, so that those
    /// nodes must use shared memory between them.
    lacks_libfabric: u32,
    pes_per_node: usize,
    heap_bytes: usize,
    globals_bytes: usize,
    arena_bytes: usize,
    /// The network timeout; zero if there is no progress thread.
    timeout_ms: u64,
}

/// The second record that each PE publishes: how to find its process, and its machine's segment.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SegmentHandle {
    pid: i32,
    /// The segment's file descriptor on a machine's first PE; -1 on the others.
    descriptor: i32,
    /// Where a machine's first PE hands out the segment's file.
    ticket: Ticket,
    /// A hash of the provider and the sizes, which must be equal on all PEs.
    config: u64,
}

fn nonzero(setting: usize) -> Option<usize> {
    (setting > 0).then_some(setting)
}

impl StartupRecord {
    fn new(settings: &Settings, &LaunchInfo { kind, rank, pes, .. }: &LaunchInfo) -> Self {
        let is_read = rank == 0 || matches!(kind, LauncherKind::Cluster | LauncherKind::Host);
        let pes_per_node = settings.pes_per_node.map_or(0, |count| count.min(pes));
        let lacks_libfabric = (1..pes).contains(&pes_per_node)
            && settings.fabric == FabricChoice::Auto
            && !ofi::is_installed(pes);
        let timeout = settings.network_timeout.unwrap_or(DEFAULT_TIMEOUT);
        Self {
            version: machine::hash(env!("CARGO_PKG_VERSION")),
            machine: Machine::here(),
            limits: if is_read { Limits::here(settings) } else { Limits::zeroed() },
            fabric: settings.fabric as u32,
            lacks_libfabric: lacks_libfabric.into(),
            pes_per_node,
            heap_bytes: settings.symmetric_size.unwrap_or(0),
            globals_bytes: settings.globals_bytes,
            arena_bytes: settings.arena_size.unwrap_or(0),
            timeout_ms: if settings.no_progress_thread { 0 } else { timeout.as_millis() as u64 },
        }
    }

    /// Ranks are split into consecutive blocks of this size. Two PEs use shared memory if they are
    /// on one machine and in one block.
    fn shared_block(&self, pes: usize, one_machine: bool) -> Result<usize> {
        let asks_for = |choice: FabricChoice| self.fabric == choice as u32;
        if asks_for(FabricChoice::Ofi) {
            Ok(1)
        } else if asks_for(FabricChoice::Shm) && !one_machine {
            let message = "the PEs are on several machines, so --fabric shm cannot join them; use --fabric auto";
            Err(Error::new(ErrorKind::Setting, message))
        } else if asks_for(FabricChoice::Shm) || self.lacks_libfabric != 0 {
            Ok(pes)
        } else {
            Ok(nonzero(self.pes_per_node).unwrap_or(pes))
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
    let LaunchInfo { kind, rank, pes, .. } = *launcher.info();
    let is_foreign = matches!(kind, LauncherKind::Cluster | LauncherKind::Host);
    let stall_timer = (is_foreign && pes > 1).then(|| start_stall_timer(rank, settings));
    let (config, placement, peers) = agree(launcher, settings)?;
    drop(stall_timer);
    if kind == LauncherKind::Cluster && settings.binds() {
        cores::bind(placement.sharing_cores.0, placement.sharing_cores.1);
    }
    let one_machine = placement.local_ranks.is_none();
    let block = config.shared_block(pes, one_machine)?;
    let all_mapped = one_machine && block >= pes;
    let choose = || Provider::choose_for(settings, (rank, pes), placement.local_ranks.as_deref());
    let provider = (!all_mapped).then(choose).transpose()?;

    let is_pinned = provider.is_some_and(|provider| provider.pins());
    let request = Request {
        sizes: [config.heap_bytes, config.arena_bytes].map(nonzero),
        globals_bytes: config.globals_bytes,
        is_pinned,
        hosting: if kind == LauncherKind::Threads { Hosting::Threads } else { Hosting::Processes },
    };
    let memory = MemoryPlan::new(&peers, request);
    let network = if block == 1 { "ofi" } else { "shm+ofi" };
    let job = Job {
        rank,
        pes,
        pes_per_node: nonzero(config.pes_per_node).unwrap_or(placement.pes_per_node),
        all_mapped,
        is_simulated: false,
        heap_bytes: memory.bytes(Region::Heap),
        arena_bytes: memory.bytes(Region::Arena),
        memory,
        fabric: if all_mapped { "shm" } else { network },
        provider: provider.map(|provider| provider.name()),
    };
    let (segment, index) = share_segment(launcher, &job, block, placement.local_ranks.as_deref())?;
    launcher.info().abort_handle.share_failures(&segment);
    // Start the count just below its wrap-around, so that every job exercises the wrap.
    segment.controls()[index].doorbell.0.fetch_sub(64, Relaxed);
    let node = Node {
        job,
        segment: segment.clone(),
        index,
        local_ranks: placement.local_ranks,
        mapped: rank / block * block..pes.min((rank / block + 1) * block),
        is_pinned,
        abort_handle: launcher.info().abort_handle.clone(),
        pes_per_core: placement.pes_per_core,
        stall_report: settings.stall_report(),
        joined: Instant::now(),
    };
    node.start_meter();
    let timeout = (config.timeout_ms > 0).then(|| Duration::from_millis(config.timeout_ms));
    let fabric: Arc<dyn Fabric> = match provider {
        Some(provider) => Arc::new(Ofi::connect(node, provider, launcher, timeout)?),
        None => Arc::new(node),
    };
    if kind == LauncherKind::Cluster {
        await_local_pes(&segment);
    }
    Ok(fabric)
}

/// Reports a stall, unless the result is dropped in time. A launcher does not tell a PE that a peer
/// has exited before start-up, and the PE cannot tell such a peer from a late one.
fn start_stall_timer(rank: usize, settings: &Settings) -> impl Sized + use<> {
    let (time, (sender, receiver)) = (settings.stall_report(), mpsc::channel::<()>());
    let timer = std::thread::Builder::new().spawn(move || {
        if receiver.recv_timeout(time) == Err(RecvTimeoutError::Timeout) {
            let what = "waits for all PEs to join the job; one may have exited without joining";
            report_stall(rank, time, what);
        }
    });
    // Start-up needs other threads too, and reports the limit if a thread cannot be started.
    scopeguard::guard((sender, timer), |(sender, timer)| {
        drop(sender);
        let _ = timer.map(|timer| timer.join());
    })
}

/// Waits until every PE of the machine has had its last reply from the launcher. After start-up any
/// PE may end the job, and Hydra exits with a status of its own if it cannot reply to a PE.
fn await_local_pes(segment: &Segment) {
    let (started, all) = (&segment.controls()[0].started, segment.controls().len() as u32);
    if started.fetch_add(1, Relaxed) + 1 == all {
        futex::wake(started, futex::Flags::empty(), all).expect("the word is mapped");
    }
    while let count = started.load(Relaxed)
        && count < all
    {
        // The loop checks again whether the wait was woken, outdated or interrupted.
        let _ = futex::wait(started, futex::Flags::empty(), count, None);
    }
}

/// Collective: returns PE 0's settings, the placement of the PEs on machines, and their limits.
fn agree(
    launcher: &dyn Launcher,
    settings: &Settings,
) -> Result<(StartupRecord, Placement, Vec<Peers>)> {
    let LaunchInfo { kind, rank, pes, .. } = *launcher.info();
    let own = StartupRecord::new(settings, launcher.info());
    launcher.publish(&own)?;
    let first: StartupRecord = launcher.fetch(0)?;
    if first.version != own.version {
        return Err(launch_error(
            "PE 0 runs another version of Windrow; start the same binary on every node",
        ));
    }
    let sizes = [first.heap_bytes, first.globals_bytes, first.arena_bytes];
    if first.pes_per_node > pes || sizes.iter().any(|&bytes| bytes > MOST_BYTES) {
        return Err(launch_error("PE 0's settings arrived damaged"));
    }
    let together = |cores| {
        let all = Peers { limits: first.limits, count: pes, local_pes: pes };
        (Placement::together(rank, pes, cores), vec![all])
    };
    let (placement, peers) = match kind {
        LauncherKind::Threads => together(own.machine.cores),
        // `windrow run` binds each PE to a part of the launcher's own cores.
        LauncherKind::Windrow => together(machine::parents_cores().max(own.machine.cores)),
        LauncherKind::Cluster | LauncherKind::Host => {
            let (mut machines, mut groups) = (Vec::with_capacity(pes), PeerGroups::default());
            for StartupRecord { machine, limits, .. } in launcher.fetch_all()? {
                machines.push(machine);
                groups.add(machine.id, limits);
            }
            (Placement::discover(rank, &machines), groups.into_peers())
        }
    };
    Ok((first, placement, peers))
}

/// Collective: returns the machine's segment, and this PE's index in it. The machine's first PE
/// creates the segment, and hands its file to the others.
fn share_segment(
    launcher: &dyn Launcher,
    job: &Job,
    block: usize,
    local_ranks: Option<&[usize]>,
) -> Result<(Arc<Segment>, usize)> {
    let rank_at = |index: usize| local_ranks.map_or(index, |ranks| ranks[index]);
    let index =
        local_ranks.map_or(job.rank, |ranks| ranks.partition_point(|&rank| rank < job.rank));
    let layout = Layout {
        pes: local_ranks.map_or(job.pes, <[_]>::len),
        heap: job.heap_bytes,
        arena: job.arena_bytes,
        hash: machine::hash((format!("{:?}", Job { rank: 0, ..*job }), block, local_ranks)),
    };
    let segment = (index == 0).then(|| Segment::create(layout).map(Arc::new)).transpose()?;
    let (pid, ticket) = (rustix::process::getpid().as_raw_pid(), Ticket::random());
    let _server = match (segment.clone(), launcher.common_segment()) {
        (Some(segment), Some(common)) => {
            common.get_or_init(|| segment);
            None
        }
        (Some(segment), None) if layout.pes > 1 => {
            let send = move |client: &_| handover::send_file(client, segment.file());
            let server = ticket.listen().and_then(|listener| listener.serve(send));
            Some(server.map_err(|cause| handover_error("hand out", &cause))?)
        }
        _ => None,
    };
    let own = SegmentHandle {
        pid,
        descriptor: segment.as_ref().map_or(-1, |segment| segment.file().as_raw_fd()),
        ticket,
        config: machine::hash((job.pes, job.provider, job.heap_bytes, job.arena_bytes)),
    };
    launcher.publish(&own)?;
    if launcher.fetch::<SegmentHandle>(0)?.config != own.config {
        let provider = job.provider.unwrap_or("none");
        let message =
            format!("chose the provider {provider}, but PE 0 chose another; set WINDROW_PROVIDER");
        return Err(launch_error(message));
    }
    let segment = match segment.or_else(|| launcher.common_segment()?.get().cloned()) {
        Some(segment) => segment,
        None => {
            let file = receive_segment(launcher.fetch(rank_at(0))?)?;
            Arc::new(Segment::open(file, layout, index)?)
        }
    };
    if segment.controls()[index].taken.swap(1, Acquire) != 0 {
        return Err(launch_error("another process has joined the job with this PE's rank"));
    }
    segment.controls()[index].pid.store(pid, Release);
    if let (LauncherKind::Cluster | LauncherKind::Host, 2..) = (launcher.info().kind, layout.pes) {
        let (next, ranks) = ((index + 1) % layout.pes, (0..layout.pes).map(rank_at).collect());
        let SegmentHandle { pid, .. } = launcher.fetch(rank_at(next))?;
        watch_local_pe(&launcher.info().abort_handle, &segment, next, ranks, pid)?;
    }
    // The first PE must serve until all the others have the file.
    launcher.publish_bytes(&[])?;
    Ok((segment, index))
}

/// Gets the segment's file from the machine's first PE. The socket serves PEs in other user namespaces.
/// /proc serves PEs in other network namespaces, and root's PEs beside another user's.
fn receive_segment(SegmentHandle { pid, descriptor, ticket, .. }: SegmentHandle) -> Result<File> {
    let file = ticket.connect().and_then(|server| handover::receive_file(&server));
    file.or_else(|cause| {
        let file =
            File::options().read(true).write(true).open(format!("/proc/{pid}/fd/{descriptor}"));
        file.map_err(|_| handover_error("receive", &cause))
    })
}

fn handover_error(verb: &str, cause: &io::Error) -> Error {
    let hint = match cause.kind() {
        io::ErrorKind::ConnectionRefused => {
            "; the machine's first PE has ended, or is in another network namespace"
        }
        _ => "",
    };
    let cause = crate::ulimit::describe(cause);
    launch_error(format!("cannot {verb} the machine's shared memory: {cause}{hint}"))
}

/// Ends this PE if the local PE at `index`, whose process is `pid`, dies. Each PE watches the next
/// on its machine, so all of them end, even if the launcher is slow or absent.
fn watch_local_pe(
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
    let exit = exit.clone();
    when_dead(pid, move || {
        let Some(segment) = exit.segment() else { return };
        let unfinished = |pe: usize| segment.controls()[pe].finished.load(Acquire) == 0;
        if !unfinished(index) {
            return;
        }
        // The launcher may have killed the watched PE because another PE died, so name all dead
        // PEs.
        let mut cause = String::from("died or exited before the job was over");
        for (other, control) in segment.controls().iter().enumerate() {
            let pid = Pid::from_raw(control.pid.load(Acquire));
            if other != index && pid.is_some_and(is_dead) && unfinished(other) {
                cause += &format!(", as did PE {}", ranks[other]);
            }
        }
        AbortHandle::Process(exit).fail(launch_error(cause).on(ranks[index]));
    })
}
