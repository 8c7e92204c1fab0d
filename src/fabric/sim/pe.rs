//! One simulated PE's fabric. The PEs of a node map each other, as they do on a cluster.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use send_wrapper::SendWrapper;

use super::World;
use super::fault_model::Disruption;
use super::fiber::Suspender;
use crate::Result;
use crate::fabric::launch::Launcher;
use crate::fabric::node::Node;
use crate::fabric::{
    Action, Address, Completions, Fabric, Idler, Operation, SimulatedTraffic, TryAgain, Wait,
    WaitKind,
};

/// A PE that only posts serves its peers after one operation in this many, on average.
const POSTS_PER_POLL: usize = 8;
/// One poll in this many may yield. A poll shows peers nothing new, so it yields less often than a
/// post.
const POLLS_PER_YIELD_POINT: usize = 16;
/// Each reading advances a PE's clock by this much, as no simulated time passes while a PE runs. A
/// tick of the schedule is a nanosecond.
const CLOCK_STEP: Duration = Duration::from_micros(10);

/// One simulated PE's fabric.
///
/// No seed decides when threads other than the simulator's run. So their operations skip the
/// network, take effect at once, and leave the schedule as it is.
pub(super) struct Sim {
    node: Arc<Node>,
    pe: SendWrapper<SimulatedPe>,
}

/// The part of a simulated PE that only the simulator's thread uses.
struct SimulatedPe {
    node: Arc<Node>,
    world: Rc<RefCell<World>>,
    fiber: Suspender,
    /// Whether the network has done anything for the PE since it last called `poll`.
    moved: Cell<bool>,
    /// How far the PE's readings have moved its clock ahead of the schedule.
    skew: Cell<Duration>,
    /// How many operations the PE has started.
    started: Cell<u64>,
    /// The last few addresses in its node that the PE has read, each with its target.
    reads: Cell<[Option<(usize, Address)>; 4]>,
}

impl Sim {
    pub fn new(node: Node, world: Rc<RefCell<World>>, fiber: Suspender) -> Self {
        let (node, (moved, skew, started, reads)) = (Arc::new(node), Default::default());
        let pe = SimulatedPe { node: node.clone(), world, fiber, moved, skew, started, reads };
        Self { node, pe: SendWrapper::new(pe) }
    }

    /// `None` on any thread but the simulator's.
    fn pe(&self) -> Option<&SimulatedPe> {
        self.pe.valid().then(|| &*self.pe)
    }
}

impl SimulatedPe {
    /// Lets other PEs run, until the schedule comes back to this PE. `wait` is for deadlock
    /// reports.
    fn yield_now(&self, wait: Option<Wait>) {
        self.fiber.suspend();
        while self.world.borrow().wait_query.is_some() {
            if let Some(text) = wait.as_ref().map(Wait::describe) {
                self.world.borrow_mut().wait_query = Some(text);
            }
            self.fiber.suspend();
        }
        self.node.abort_if_failed();
    }

    fn maybe_yield(&self) {
        let mut world = self.world.borrow_mut();
        if world.schedule.model.injects(Disruption::Preemption) {
            world.schedule.run_later(self.node.job.rank);
            drop(world);
            self.yield_now(None);
        }
    }

    /// Whether an operation only reads one of the last few addresses that this PE has read.
    fn is_rereading(&self, operation: &Operation) -> bool {
        let Action::Read { .. } = operation.action else { return false };
        let (place, mut recent) = (Some((operation.pe, operation.at)), self.reads.get());
        if recent.contains(&place) {
            return true;
        }
        recent.rotate_right(1);
        recent[0] = place;
        self.reads.set(recent);
        false
    }

    fn is_one_in(&self, cases: usize) -> bool {
        self.world.borrow_mut().schedule.model.below(cases) == 0
    }

    /// Ends the PE if the job has failed, or if the injected fault kills it now.
    fn before_operation(&self) {
        self.node.abort_if_failed();
        let mut world = self.world.borrow_mut();
        let World { schedule, network, .. } = &mut *world;
        if network.kills(self.node.job.rank, self.started.get(), schedule) {
            drop(world);
            let wait = Wait { kind: WaitKind::Blocked, reason: "is dead", peers: &Vec::new };
            self.yield_now(Some(wait));
            unreachable!("a dead PE is resumed only to end");
        }
    }

    fn after_operation(&self) {
        self.note_progress();
        self.started.update(|count| count + 1);
        if self.is_one_in(POSTS_PER_POLL) {
            self.serve();
        }
        self.maybe_yield();
    }

    fn serve(&self) {
        let World { schedule, network, .. } = &mut *self.world.borrow_mut();
        if network.poll(self.node.job.rank, schedule) {
            self.moved.set(true);
            schedule.note_progress(self.node.job.rank);
        }
    }

    fn note_progress(&self) {
        self.world.borrow_mut().schedule.note_progress(self.node.job.rank);
    }

    fn poll(&self) -> bool {
        self.node.abort_if_failed();
        self.serve();
        if self.is_one_in(POLLS_PER_YIELD_POINT) {
            self.maybe_yield();
        }
        self.moved.take()
    }

    fn idle(&self, wait: Wait) {
        self.node.abort_if_failed();
        let mut world = self.world.borrow_mut();
        if !world.network.has_work(self.node.job.rank)
            && world.schedule.parks(self.node.job.rank, wait.kind)
        {
            drop(world);
            self.yield_now(Some(wait));
        }
    }
}

impl Fabric for Sim {
    fn node(&self) -> &Node {
        &self.node
    }

    unsafe fn apply(&self, operation: &Operation) {
        let pe = self.pe().inspect(|pe| pe.before_operation());
        // SAFETY: the caller keeps the operation valid during the call.
        unsafe { self.node.apply(operation) };
        let Some(pe) = pe else { return };
        if pe.is_rereading(operation) {
            let reason = "keeps reading a word";
            pe.idle(Wait { kind: WaitKind::Polling, reason, peers: &Vec::new });
            return pe.serve();
        }
        pe.world.borrow_mut().schedule.wake(operation.pe);
        pe.after_operation();
    }

    unsafe fn post(
        &self,
        _resource: usize,
        operation: &Operation,
        completions: &Completions,
    ) -> std::result::Result<(), TryAgain> {
        let Some(pe) = self.pe() else {
            // SAFETY: the caller keeps the operation valid until it completes, on the next line.
            unsafe { self.node.apply(operation) };
            completions.start().complete();
            return Ok(());
        };
        pe.before_operation();
        {
            let World { schedule, network, .. } = &mut *pe.world.borrow_mut();
            // SAFETY: the caller keeps the operation valid until it completes or the PE aborts.
            // After an abort no PE polls, as each checks for a failure first.
            unsafe { network.post(self.node.job.rank, operation, completions, schedule) }?;
        }
        pe.after_operation();
        Ok(())
    }

    fn now(&self) -> Duration {
        self.pe().map_or(Duration::ZERO, |pe| {
            pe.skew.update(|time| time + CLOCK_STEP);
            Duration::from_nanos(pe.world.borrow().schedule.now) + pe.skew.get()
        })
    }

    fn traffic(&self) -> Option<SimulatedTraffic> {
        self.pe().map(|pe| pe.world.borrow().network.traffic(self.node.job.rank))
    }

    fn unacked_writes(&self) -> u64 {
        self.pe.world.borrow().network.unacked_writes(self.node.job.rank)
    }

    fn prefer_huge_pages(&self, _: Range<usize>) {}

    fn finish(&self, _: &dyn Launcher) -> Result<()> {
        let pe = &*self.pe;
        pe.world.borrow_mut().finished += 1;
        while pe.world.borrow().finished < self.node.job.pes {
            pe.idle(Wait { kind: WaitKind::Blocked, reason: "has returned", peers: &Vec::new });
            pe.poll();
        }
        Ok(())
    }

    fn poll(&self, _: &mut Idler) -> bool {
        self.pe.poll()
    }

    fn idle(&self, _: &mut Idler, wait: Wait, _seen: u32) {
        self.pe.idle(wait);
    }

    fn note_progress(&self, _: &mut Idler) {
        self.pe.note_progress();
    }
}
