//! One simulated PE's fabric. The PEs of a node map each other, as they do on a cluster.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::fiber::Suspender;
use super::weather::Trouble;
use super::{SimulatedTraffic, World};
use crate::fabric::ending::Verdict;
use crate::fabric::launch::Launcher;
use crate::fabric::near::{Home, Near};
use crate::fabric::segment::Segment;
use crate::fabric::{
    AbortHandle, Action, Address, Completions, Fabric, Gateway, Job, Operation, Region, TryAgain,
    Wait, WaitKind,
};
use crate::{Error, Result};

/// A PE that only posts serves its peers at one in so many operations.
const POSTS_PER_POLL: usize = 8;
/// A poll shows peers nothing new, so it is less often a chance to give way than a post is.
const POLLS_PER_CHANCE: usize = 16;
/// A PE's clock gains this at each reading, as no time passes while it runs. A tick is a
/// nanosecond.
const READING: Duration = Duration::from_micros(10);

pub(super) struct Port {
    job: Job,
    segment: Arc<Segment>,
    world: Rc<RefCell<World>>,
    ending: AbortHandle,
    fiber: Suspender,
    /// Whether anything has moved since the PE last called `poll`.
    moved: Cell<bool>,
    readings: Cell<Duration>,
    /// The operations that it has started.
    started: Cell<u64>,
    /// The last places in its node that it has read.
    reads: Cell<[Option<(usize, Address)>; 4]>,
}

impl Port {
    pub fn new(
        job: Job,
        segment: Arc<Segment>,
        world: Rc<RefCell<World>>,
        verdict: Verdict,
        fiber: Suspender,
    ) -> Self {
        let (moved, readings, started, reads) = Default::default();
        Self {
            job,
            segment,
            world,
            ending: AbortHandle::Threads(verdict),
            fiber,
            moved,
            readings,
            started,
            reads,
        }
    }

    fn is_near(&self, pe: usize) -> bool {
        pe / self.job.pes_per_node == self.job.rank / self.job.pes_per_node
    }

    fn end_if_failed(&self) {
        if let Some(error) = self.ending.verdict() {
            self.abort(error);
        }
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
            world.schedule.run_later(self.job.rank);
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
        if network.kills(self.job.rank, self.started.get(), schedule) {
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
        if network.poll(self.job.rank, schedule) {
            self.moved.set(true);
            schedule.note_progress(self.job.rank);
        }
    }
}

impl Fabric for Port {
    fn job(&self) -> Job {
        self.job
    }

    /// No seed decides when other threads run, so their operations skip the network.
    fn gateway(&self) -> Arc<dyn Gateway> {
        let Job { rank, pes_per_node, .. } = self.job;
        let (home, first) = (Home::new(self.segment.clone(), rank), rank - rank % pes_per_node);
        let (mapped, ending) = (first..first + pes_per_node, self.ending.clone());
        Arc::new(Near { job: self.job, home, neighbours: None, mapped, ending })
    }

    unsafe fn apply(&self, operation: &Operation) {
        self.before_operation();
        // SAFETY: the caller's terms.
        unsafe { self.world.borrow().network.home(operation.pe).apply(operation) };
        if self.is_rereading(operation) {
            let reason = "keeps reading a word";
            self.idle(Wait { kind: WaitKind::Polling, reason, peers: &Vec::new }, 0);
            return self.serve();
        }
        self.world.borrow_mut().schedule.wake(operation.pe);
        self.after_operation();
    }

    fn map(&self, pe: usize, region: Region) -> Option<NonNull<u8>> {
        self.is_near(pe).then(|| self.segment.base(pe, region))
    }

    unsafe fn post(
        &self,
        operation: &Operation,
        done: &Completions,
    ) -> std::result::Result<(), TryAgain> {
        self.before_operation();
        {
            let World { schedule, network, .. } = &mut *self.world.borrow_mut();
            // SAFETY: the caller's terms; every call ends a PE if there is a verdict.
            unsafe { network.post(self.job.rank, operation, done, schedule) }?;
        }
        self.after_operation();
        Ok(())
    }

    fn poll(&self) -> bool {
        self.end_if_failed();
        self.serve();
        if self.is_one_in(POLLS_PER_CHANCE) {
            self.perhaps_give_way();
        }
        self.moved.take()
    }

    fn doorbell(&self) -> u32 {
        self.segment.controls()[self.job.rank].doorbell.0.read()
    }

    fn idle(&self, wait: Wait, _: u32) {
        self.end_if_failed();
        let (rank, mut world) = (self.job.rank, self.world.borrow_mut());
        if !world.network.has_work(rank) && world.schedule.parks(rank, wait.kind) {
            drop(world);
            self.give_way(Some(wait));
        }
    }

    fn now(&self) -> Duration {
        self.readings.update(|time| time + READING);
        Duration::from_nanos(self.world.borrow().schedule.now) + self.readings.get()
    }

    fn traffic(&self) -> Option<SimulatedTraffic> {
        Some(self.world.borrow().network.traffic(self.job.rank))
    }

    fn note_progress(&self) {
        self.world.borrow_mut().schedule.note_progress(self.job.rank);
    }

    unsafe fn release(&self, region: Region, bytes: Range<usize>) {
        // SAFETY: the caller's terms.
        unsafe { self.segment.release(self.job.rank, region, bytes) }
    }

    fn prefer_huge_pages(&self, _: Range<usize>) {}

    fn finish(&self, _: &dyn Launcher) -> Result<()> {
        self.world.borrow_mut().finished += 1;
        while self.world.borrow().finished < self.job.pes {
            self.idle(
                Wait { kind: WaitKind::Blocked, reason: "has returned", peers: &Vec::new },
                0,
            );
            self.poll();
        }
        Ok(())
    }

    fn abort(&self, error: Error) -> ! {
        self.ending.abort(error.on(self.job.rank))
    }
}
