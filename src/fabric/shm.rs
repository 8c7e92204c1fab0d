//! The fabric of one machine, whose PEs map each other's memory.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::{Duration, Instant};

use rustix::thread::futex;

use super::control::Control;
use super::deadlock::{Stalled, Watch};
use super::idle::{Idler, Pause};
use super::launch::Launcher;
use super::segment::Segment;
use super::{Completions, Ending, Fabric, Job, Operation, Region, TryAgain, Wait, report_stall};
use crate::Error;

/// One PE's part of its machine's segment.
#[derive(Clone)]
pub(super) struct Home {
    segment: Arc<Segment>,
    index: usize,
}

impl Home {
    pub fn new(segment: Arc<Segment>, index: usize) -> Self {
        Self { segment, index }
    }

    pub fn base(&self, region: Region) -> NonNull<u8> {
        self.segment.base(self.index, region)
    }

    pub fn len(&self, region: Region) -> usize {
        match region {
            Region::Heap => self.segment.sizes.heap,
            Region::Arena => self.segment.sizes.arena,
        }
    }

    /// Carries out an operation on this part, from any thread.
    ///
    /// # Safety
    ///
    /// As for [`Operation::apply`].
    pub unsafe fn apply(&self, operation: &Operation) {
        // SAFETY: the caller's terms.
        unsafe { self.apply_at(self.index, operation) }
    }

    /// # Safety
    ///
    /// As for [`Operation::apply`].
    unsafe fn apply_at(&self, index: usize, operation: &Operation) {
        // SAFETY: the caller's terms.
        if unsafe { operation.apply(|region| self.segment.base(index, region)) } {
            self.ring(index);
        }
    }

    /// Rings the doorbell of the part at `index`.
    fn ring(&self, index: usize) {
        let doorbell = &self.segment.controls()[index].doorbell.0;
        if doorbell.ring() {
            // Should this fail, the sleeper wakes by its timeout.
            let _ = futex::wake(&doorbell.0, futex::Flags::empty(), 1);
        }
    }

    fn control(&self) -> &Control {
        &self.segment.controls()[self.index]
    }
}

pub(crate) struct Shm {
    job: Job,
    home: Home,
    /// The ranks that have a part of the segment, ascending; `None` if all have.
    neighbours: Option<Vec<usize>>,
    /// Of those, the ones to use it with. It is less than all where nodes are pretended.
    mapped: Range<usize>,
    ending: Ending,
    /// Whether the machine's PEs outnumber the cores that they may use.
    crowded: bool,
    /// How long the PE may get nowhere before it says so.
    stall_report: Duration,
    joined: Instant,
    idler: RefCell<Idler>,
    watch: RefCell<Watch>,
}

impl Shm {
    pub(super) fn new(
        job: Job,
        home: Home,
        (neighbours, mapped): (Option<Vec<usize>>, Range<usize>),
        ending: Ending,
        crowded: bool,
        stall_report: Duration,
    ) -> Self {
        // The count wraps within the first rings of every job, so that path cannot rot unseen.
        home.control().doorbell.0.0.fetch_sub(64, Relaxed);
        let ((idler, watch), joined) = (Default::default(), Instant::now());
        Self { job, home, neighbours, mapped, ending, crowded, stall_report, joined, idler, watch }
    }

    pub(super) fn home(&self) -> &Home {
        &self.home
    }

    pub(super) fn ending(&self) -> &Ending {
        &self.ending
    }

    fn index_of(&self, pe: usize) -> Option<usize> {
        let index =
            self.neighbours.as_ref().map_or(Some(pe), |ranks| ranks.binary_search(&pe).ok());
        index.filter(|_| self.mapped.contains(&pe))
    }

    /// Spins or yields; or calls `sleep` with a time, and the PE's stall if it is in one.
    pub(super) fn idle_with(&self, wait: Wait, sleep: impl FnOnce(Duration, Option<Stalled>)) {
        let (pause, stall) =
            (self.idler.borrow_mut().next(wait.hold, self.crowded), &self.home.control().stall);
        if self.idler.borrow_mut().is_overdue(self.stall_report) {
            report_stall(self.job.rank, self.stall_report, &wait.describe());
        }
        let idle_for =
            if let Pause::Sleep { idle_for, .. } = pause { idle_for } else { Duration::ZERO };
        let stalled = self.watch.borrow_mut().poll(stall, wait, idle_for);
        match pause {
            Pause::Spin => std::hint::spin_loop(),
            Pause::Yield => std::thread::yield_now(),
            Pause::Sleep { time, .. } => sleep(time, stalled),
        }
        self.idler.borrow_mut().resume(wait.hold);
    }
}

impl Fabric for Shm {
    fn job(&self) -> Job {
        self.job
    }

    fn map(&self, pe: usize, region: Region) -> Option<NonNull<u8>> {
        Some(self.home.segment.base(self.index_of(pe)?, region))
    }

    unsafe fn post(&self, operation: &Operation, done: &Completions) -> Result<(), TryAgain> {
        let index = self.index_of(operation.pe).expect("other PEs are the network's");
        // SAFETY: the caller's terms.
        unsafe { self.home.apply_at(index, operation) };
        done.fetch_add(1, Relaxed);
        Ok(())
    }

    fn poll(&self) -> bool {
        self.ending.verdict().is_some_and(|error| self.abort(error))
    }

    fn doorbell(&self) -> u32 {
        self.home.control().doorbell.0.read()
    }

    fn idle(&self, wait: Wait, seen: u32) {
        self.idle_with(wait, |time, stalled| {
            if stalled.is_some() && self.job.rank == 0 {
                let deadlock = self.watch.borrow_mut().deadlock(self.home.segment.controls());
                if let Some(error) = deadlock {
                    self.abort(error);
                }
            }
            let timeout = futex::Timespec::try_from(time).ok();
            self.home.control().doorbell.0.sleep(seen, |word, value| {
                // Woken, timed out or interrupted: the caller polls again all the same.
                let _ = futex::wait(word, futex::Flags::empty(), value, timeout.as_ref());
            });
        });
    }

    fn awaited(&self) -> Vec<usize> {
        Vec::new()
    }

    fn now(&self) -> Duration {
        self.joined.elapsed()
    }

    fn stir(&self) {
        self.idler.borrow_mut().reset();
        self.watch.borrow_mut().clear(&self.home.control().stall);
    }

    unsafe fn release(&self, region: Region, bytes: Range<usize>) {
        // SAFETY: the caller's terms.
        unsafe { self.home.segment.release(self.home.index, region, bytes) }
    }

    fn prefer_huge_pages(&self, bytes: Range<usize>) {
        self.home.segment.prefer_huge_pages(self.home.index, bytes);
    }

    fn finish(&self, _: &dyn Launcher) -> crate::Result<()> {
        self.home.control().finished.store(1, Release);
        Ok(())
    }

    fn abort(&self, error: Error) -> ! {
        self.ending.abort(error.on(self.job.rank))
    }
}
