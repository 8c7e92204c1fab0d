//! The fabric of one machine, whose PEs map each other's memory.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::{Duration, Instant};

use rustix::thread::futex;

use super::deadlock::{Stalled, Watch};
use super::idle::{Idler, Pause};
use super::launch::Launcher;
use super::near::Near;
use super::yielding::Yielder;
use super::{Completions, Fabric, Gateway, Job, Operation, Region, TryAgain, Wait, report_stall};
use crate::Error;

/// The sleep that stands in for a yield while those starve the PE.
const NAP: Duration = Duration::from_micros(50);

pub(crate) struct Shm {
    pub(super) near: Arc<Near>,
    /// Whether the machine's PEs outnumber the cores that they may use.
    crowded: bool,
    /// How long the PE may get nowhere before it says so.
    stall_report: Duration,
    joined: Instant,
    idler: RefCell<Idler>,
    yielder: RefCell<Yielder>,
    watch: RefCell<Watch>,
}

impl Shm {
    pub(super) fn new(near: Near, pes_per_core: usize, stall_report: Duration) -> Self {
        // The count wraps within the first rings of every job, so that path cannot rot unseen.
        near.home.control().doorbell.0.0.fetch_sub(64, Relaxed);
        let ((idler, watch), joined) = (Default::default(), Instant::now());
        let (crowded, yielder) = (pes_per_core > 1, RefCell::new(Yielder::new(pes_per_core)));
        Self { near: Arc::new(near), crowded, stall_report, joined, idler, yielder, watch }
    }

    /// Spins or yields; or calls `sleep` with a time, and the PE's stall if it is in one.
    pub(super) fn idle_with(&self, wait: Wait, sleep: impl FnOnce(Duration, Option<Stalled>)) {
        let (pause, stall) = (
            self.idler.borrow_mut().next(wait.kind, self.crowded),
            &self.near.home.control().stall,
        );
        if self.idler.borrow_mut().is_overdue(self.stall_report) {
            report_stall(self.near.job.rank, self.stall_report, &wait.describe());
        }
        let idle_for =
            if let Pause::Sleep { idle_for, .. } = pause { idle_for } else { Duration::ZERO };
        let stalled = self.watch.borrow_mut().poll(stall, wait, idle_for);
        match pause {
            Pause::Spin => std::hint::spin_loop(),
            Pause::Yield if self.try_yield() => {}
            Pause::Yield => sleep(NAP, stalled),
            Pause::Sleep { time, .. } => sleep(time, stalled),
        }
        self.idler.borrow_mut().resume(wait.kind);
    }

    pub(super) fn try_yield(&self) -> bool {
        self.yielder.borrow_mut().try_yield()
    }
}

impl Fabric for Shm {
    fn job(&self) -> Job {
        self.near.job
    }

    fn gateway(&self) -> Arc<dyn Gateway> {
        self.near.clone()
    }

    fn map(&self, pe: usize, region: Region) -> Option<NonNull<u8>> {
        self.near.map(pe, region)
    }

    unsafe fn apply(&self, operation: &Operation) {
        // SAFETY: the caller's terms.
        unsafe { self.near.apply(operation) }
    }

    unsafe fn post(&self, _: &Operation, _: &Completions) -> Result<(), TryAgain> {
        unreachable!("every PE is mapped")
    }

    fn poll(&self) -> bool {
        self.near.serve();
        false
    }

    fn doorbell(&self) -> u32 {
        self.near.home.control().doorbell.0.read()
    }

    fn idle(&self, wait: Wait, seen: u32) {
        self.idle_with(wait, |time, stalled| {
            if stalled.is_some() && self.near.job.rank == 0 {
                let deadlock = self.watch.borrow_mut().deadlock(self.near.home.segment.controls());
                if let Some(error) = deadlock {
                    self.abort(error);
                }
            }
            let timeout = futex::Timespec::try_from(time).ok();
            self.near.home.control().doorbell.0.sleep(seen, |word, value| {
                // Woken, timed out or interrupted: the caller polls again all the same.
                let _ = futex::wait(word, futex::Flags::empty(), value, timeout.as_ref());
            });
        });
    }

    fn now(&self) -> Duration {
        self.joined.elapsed()
    }

    fn note_progress(&self) {
        self.idler.borrow_mut().reset();
        self.yielder.borrow_mut().note_progress();
        self.watch.borrow_mut().clear(&self.near.home.control().stall);
    }

    unsafe fn release(&self, region: Region, bytes: Range<usize>) {
        // SAFETY: the caller's terms.
        unsafe { self.near.home.segment.release(self.near.home.index, region, bytes) }
    }

    fn prefer_huge_pages(&self, bytes: Range<usize>) {
        self.near.home.segment.prefer_huge_pages(self.near.home.index, bytes);
    }

    fn finish(&self, _: &dyn Launcher) -> crate::Result<()> {
        self.near.home.control().finished.store(1, Release);
        Ok(())
    }

    fn abort(&self, error: Error) -> ! {
        self.near.abort(error)
    }
}
