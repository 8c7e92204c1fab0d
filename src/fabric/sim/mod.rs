//! A simulated network inside one process, which takes every liberty that a fabric's contract
//! allows.
//!
//! Each PE is a fiber on the calling thread, and yields to other PEs only inside a call of its
//! fabric. One seed makes every choice, so a run can be replayed exactly.

mod fault_model;
mod fiber;
mod network;
mod pe;
mod schedule;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use self::fiber::Fiber;
use self::network::SimulatedNetwork;
use self::pe::Sim;
use self::schedule::{Event, Schedule};
use super::launch::abort::FirstError;
use super::memory::{Hosting, Limits, MemoryPlan, Peers, Request, meter};
use super::node::Node;
use super::shm::{Layout, Segment};
use super::wait::deadlock;
use super::{AbortHandle, Fabric, Job, Region};
use crate::settings::Fault;
use crate::{Error, ErrorKind, Result, Settings};

/// Each PE's stack takes two of the 65,530 mappings that Linux allows a process by default.
const MOST_PES: usize = 16_384;
const DEFAULT_SEED: u64 = 1;
const DEFAULT_POLLS: usize = 2_000_000;

/// The state that all simulated PEs share. No PE keeps it borrowed while another PE runs.
struct World {
    schedule: Schedule,
    network: SimulatedNetwork,
    /// How many PEs' programs have returned.
    finished: usize,
    /// `Some` while a PE is resumed only to be asked what it waits for. The PE writes its answer
    /// here.
    wait_query: Option<String>,
}

/// Runs `pe` with each rank and that rank's fabric, and returns the results by rank, or the first
/// failure. `pe` must put its own failure into `first_error`, and must not unwind.
pub(crate) fn simulate<R>(
    pes: usize,
    settings: &Settings,
    first_error: &FirstError,
    pe: impl Fn(usize, Arc<dyn Fabric>) -> Result<R>,
) -> Result<Vec<R>> {
    let (job, seed) = (plan(pes, settings)?, settings.sim_seed.unwrap_or(DEFAULT_SEED));
    let layout = Layout { pes, heap: job.heap_bytes, arena: job.arena_bytes, hash: 0 };
    let segment = Arc::new(Segment::create(layout)?);
    let network = SimulatedNetwork::new(segment.clone(), settings.sim_fault);
    let schedule = Schedule::new(pes, seed, settings.sim_polls.unwrap_or(DEFAULT_POLLS));
    let world = World { schedule, network, finished: 0, wait_query: None };
    let (world, results) = (Rc::new(RefCell::new(world)), RefCell::new(BTreeMap::new()));
    let program = |rank: usize, fiber| {
        let first = rank - rank % job.pes_per_node;
        let node = Node {
            job: Job { rank, ..job },
            segment: segment.clone(),
            index: rank,
            local_ranks: None,
            mapped: first..first + job.pes_per_node,
            is_pinned: false,
            abort_handle: AbortHandle::Threads(first_error.clone()),
            pes_per_core: 1,
            stall_report: settings.stall_report(),
            joined: Instant::now(),
        };
        node.start_meter();
        let result = pe(rank, Arc::new(Sim::new(node, world.clone(), fiber)));
        results.borrow_mut().insert(rank, result);
    };
    fiber::with_fibers(pes, &program, |fibers| {
        if let Err(error) =
            drive(&world, fibers, first_error, settings.sim_steps.unwrap_or(u64::MAX))
        {
            first_error.get_or_init(|| error);
        }
        // After a failure, each PE that has not ended sees the error and unwinds.
        fibers.iter_mut().filter(|fiber| fiber.has_started()).for_each(|fiber| _ = fiber.resume());
    })?;
    if let Some(error) = first_error.get() {
        return Err(error.clone().adding(format_args!(" (sim-seed {seed})")));
    } else if settings.sim_fault.is_some() {
        let message = "the job was over before its sim-fault could strike; lower the fault's count of operations";
        return Err(Error::new(ErrorKind::Setting, message));
    }
    results.into_inner().into_values().collect()
}

fn plan(pes: usize, settings: &Settings) -> Result<Job> {
    let refuse = |message: String| Err(Error::new(ErrorKind::Setting, message));
    if pes > MOST_PES {
        return refuse(format!("the simulator runs up to {MOST_PES} PEs, not {pes}"));
    } else if let Some(stray) = settings.sim_fault.map(Fault::highest_pe).filter(|&pe| pe >= pes) {
        return refuse(format!("sim-fault names PE {stray}, in a job of {pes}"));
    }
    let pes_per_node = settings.pes_per_node.unwrap_or(1).min(pes);
    if let Some(Fault::Cut { pes: [one, other], .. }) = settings.sim_fault
        && one / pes_per_node == other / pes_per_node
    {
        return refuse(format!(
            "sim-fault cannot cut PE {one} from PE {other}, as they share a node"
        ));
    }
    let request = Request {
        sizes: [settings.symmetric_size, settings.arena_size],
        globals_bytes: 0,
        is_pinned: false,
        hosting: Hosting::Fibers { stack_bytes: fiber::stack_bytes() },
    };
    let all = Peers { limits: Limits::here(settings), count: pes, local_pes: pes };
    let memory = MemoryPlan::new(&[all], request);
    memory.check_overhead(pes)?;
    Ok(Job {
        rank: 0,
        pes,
        pes_per_node,
        all_mapped: pes_per_node == pes,
        is_simulated: true,
        heap_bytes: memory.bytes(Region::Heap),
        arena_bytes: memory.bytes(Region::Arena),
        memory,
        fabric: "sim",
        provider: None,
    })
}

/// Runs the job until all PEs have ended, or one has failed.
fn drive(
    world: &RefCell<World>,
    fibers: &mut [Fiber],
    first_error: &FirstError,
    most_steps: u64,
) -> Result<()> {
    let (mut running, mut steps) = (fibers.len(), 0);
    while running > 0 && first_error.get().is_none() {
        let next = world.borrow_mut().schedule.next();
        match next {
            Event::Run(_) if steps == most_steps => {
                return Err(describe_waits(
                    world,
                    fibers,
                    &format!("no end after {steps} steps (see sim-steps)"),
                ));
            }
            Event::Run(rank) => {
                steps += 1;
                meter::count_step();
                running -= usize::from(fibers[rank].resume());
            }
            Event::Arrive(rank, delivery) => {
                let World { schedule, network, .. } = &mut *world.borrow_mut();
                network.arrive(rank, delivery);
                schedule.wake(rank);
            }
            Event::Fail(error) => return Err(*error),
            Event::Deadlock { polls: None } => {
                return Err(describe_waits(world, fibers, "deadlock"));
            }
            Event::Deadlock { polls: Some(polls) } => {
                let finding =
                    format!("presumed deadlock, after {polls} polls to no effect (see sim-polls)");
                return Err(describe_waits(world, fibers, &finding));
            }
        }
    }
    Ok(())
}

/// Asks each PE what it waits for, and builds an error from the answers.
fn describe_waits(world: &RefCell<World>, fibers: &mut [Fiber], finding: &str) -> Error {
    let ask = |fiber: &mut Fiber| {
        world.borrow_mut().wait_query = Some("is running".into());
        if fiber.has_started() {
            fiber.resume();
        }
        world.borrow_mut().wait_query.take().unwrap_or_default().into_bytes()
    };
    deadlock::report_each(finding, fibers.iter_mut().map(ask))
}
