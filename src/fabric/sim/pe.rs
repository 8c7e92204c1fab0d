//! One simulated PE's fabric. The PEs of a node map each other, as they do on a cluster.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use send_wrapper::SendWrapper;

use super::World;
use super::fiber::Suspender;
use super::weather::Trouble;
use crate::Result;
use crate::fabric::launch::Launcher;
use crate::fabric::node::Node;
use crate::fabric::{
    Action, Address, Completions, Fabric, Idler, Operation, SimulatedTraffic, TryAgain, Wait,
    WaitKind,
};

/// A PE that only posts serves its peers at one in so many operations.
const POSTS_PER_POLL: usize = 8;
/// A poll shows peers nothing new, so it is less often a chance to give way than a post is.
const POLLS_PER_CHANCE: usize = 16;
/// A PE's clock gains this at each reading, as no time passes while it runs. A tick is a
/// nanosecond.
const READING: Duration = Duration::from_micros(10);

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
    rank: usize,
    world: Rc<RefCell<World>>,
    fiber: Suspender,
    /// Whether anything has moved since the PE last called `poll`.
    moved: Cell<bool>,
    readings: Cell<Duration>,
    /// The operations that it has started.
    started: Cell<u64>,
    /// The last places in its node that it has read.
    reads: Cell<[Option<(usize, Address)>; 4]>,
}

impl Sim {
    pub fn new(node: Node, world: Rc<RefCell<World>>, fiber: Suspender) -> Self {
        let (rank, node) = (node.job.rank, Arc::new(node));
        let (moved, readings, started, reads) = Default::default();
        let pe =
            SimulatedPe { node: node.clone(), rank, world, fiber, moved, readings, started, reads };
        Self { node, pe: SendWrapper::new(pe) }
    }

    /// `None` on any thread but the simulator's.
    fn pe(&self) -> Option<&SimulatedPe> {
        self.pe.valid().then(|| &*self.pe)
    }
}

impl SimulatedPe {
    fn end_if_failed(&self) {
        self.node.serve();
    }

    /// Lets others run, until the schedule comes back to this PE.
    fn give_way(&self, wait: Option<Wait>) {
        self.fiber.suspend();
        while self.world.borrow().inquiry.is_some() {
            if let Some(text) = wait.as_ref().map(Wait::describe) {
                self.world.borrow_mut().inquiry = Some(text);
            }
            self.fiber.suspend();
        }
        self.end_if_failed();
    }

    fn perhaps_give_way(&self) {
        let mut world = self.world.borrow_mut();
        if world.schedule.weather.brings(Trouble::Preemption) {
            world.schedule.run_later(self.rank);
            drop(world);
            self.give_way(None);
        }
    }

    /// Whether an operation only reads one of the last few places that this PE has read.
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
        self.world.borrow_mut().schedule.weather.below(cases) == 0
    }

    /// Dies, if that is the fault that was asked for.
    fn before_operation(&self) {
        self.end_if_failed();
        let mut world = self.world.borrow_mut();
        let World { schedule, network, .. } = &mut *world;
        if network.kills(self.rank, self.started.get(), schedule) {
            drop(world);
            self.give_way(Some(Wait {
                kind: WaitKind::Blocked,
                reason: "is dead",
                peers: &Vec::new,
            }));
            unreachable!("a dead PE is resumed only to end");
        }
    }

    fn after_operation(&self) {
        self.note_progress();
        self.started.update(|count| count + 1);
        if self.is_one_in(POSTS_PER_POLL) {
            self.serve();
        }
        self.perhaps_give_way();
    }

    fn serve(&self) {
        let World { schedule, network, .. } = &mut *self.world.borrow_mut();
        if network.poll(self.rank, schedule) {
            self.moved.set(true);
            schedule.note_progress(self.rank);
        }
    }

    fn note_progress(&self) {
        self.world.borrow_mut().schedule.note_progress(self.rank);
    }

    fn poll(&self) -> bool {
        self.end_if_failed();
        self.serve();
        if self.is_one_in(POLLS_PER_CHANCE) {
            self.perhaps_give_way();
        }
        self.moved.take()
    }

    fn idle(&self, wait: Wait) {
        self.end_if_failed();
        let mut world = self.world.borrow_mut();
        if !world.network.has_work(self.rank) && world.schedule.parks(self.rank, wait.kind) {
            drop(world);
            self.give_way(Some(wait));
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
            unsafe { network.post(pe.rank, operation, completions, schedule) }?;
        }
        pe.after_operation();
        Ok(())
    }

    fn now(&self) -> Duration {
        self.pe().map_or(Duration::ZERO, |pe| {
            pe.readings.update(|time| time + READING);
            Duration::from_nanos(pe.world.borrow().schedule.now) + pe.readings.get()
        })
    }

    fn traffic(&self) -> Option<SimulatedTraffic> {
        self.pe().map(|pe| pe.world.borrow().network.traffic(pe.rank))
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
