//! The fabric of one machine, where every PE maps the memory of every other.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustix::thread::futex;

use super::control::Control;
use super::deadlock::Watch;
use super::idle::{Idler, Pause};
use super::segment::Segment;
use super::{Completions, Ending, Fabric, Job, Operation, Region, TryAgain, Wait};
use crate::Error;

pub(crate) struct Shm {
    job: Job,
    segment: Arc<Segment>,
    ending: Ending,
    /// Whether the machine's PEs outnumber the cores that they may use.
    crowded: bool,
    idler: RefCell<Idler>,
    watch: RefCell<Watch>,
}

impl Shm {
    pub(super) fn new(job: Job, segment: Arc<Segment>, ending: Ending, crowded: bool) -> Self {
        let (idler, watch) = Default::default();
        let shm = Self { job, segment, ending, crowded, idler, watch };
        // The count wraps within the first rings of every job, so that path cannot rot unseen.
        shm.control().doorbell.0.0.fetch_sub(64, Relaxed);
        shm
    }

    fn control(&self) -> &Control {
        &self.segment.controls()[self.job.rank]
    }

    pub(super) fn ring(&self, pe: usize) {
        let doorbell = &self.segment.controls()[pe].doorbell.0;
        if doorbell.ring() {
            // Should this fail, the sleeper wakes by its timeout.
            let _ = futex::wake(&doorbell.0, futex::Flags::empty(), 1);
        }
    }
}

impl Fabric for Shm {
    fn job(&self) -> Job {
        self.job
    }

    fn map(&self, pe: usize, region: Region) -> Option<NonNull<u8>> {
        Some(self.segment.base(pe, region))
    }

    unsafe fn post(&self, operation: &Operation, done: &Completions) -> Result<(), TryAgain> {
        // SAFETY: the caller's terms.
        if unsafe { operation.apply(|region| self.segment.base(operation.pe, region)) } {
            self.ring(operation.pe);
        }
        done.fetch_add(1, Relaxed);
        Ok(())
    }

    fn poll(&self) -> bool {
        self.ending.check();
        false
    }

    fn doorbell(&self) -> u32 {
        self.control().doorbell.0.read()
    }

    fn idle(&self, wait: Wait, seen: u32) {
        let (mut idler, mut watch) = (self.idler.borrow_mut(), self.watch.borrow_mut());
        let pause = idler.next(wait, self.crowded);
        if !matches!(pause, Pause::Sleep { .. }) {
            watch.clear(&self.control().stall);
        }
        match pause {
            Pause::Spin => std::hint::spin_loop(),
            Pause::Yield => std::thread::yield_now(),
            Pause::Sleep { time, idle_for } => {
                let controls = self.segment.controls();
                if let Some(deadlock) = watch.poll(controls, self.job.rank, wait, idle_for) {
                    self.abort(deadlock);
                }
                let timeout = futex::Timespec { tv_sec: 0, tv_nsec: time.subsec_nanos().into() };
                self.control().doorbell.0.sleep(seen, |word, value| {
                    // Woken, timed out or interrupted: the caller polls again all the same.
                    let _ = futex::wait(word, futex::Flags::empty(), value, Some(&timeout));
                });
            }
        }
        idler.resume(wait);
    }

    fn stir(&self) {
        self.idler.borrow_mut().reset();
        self.watch.borrow_mut().clear(&self.control().stall);
    }

    unsafe fn release(&self, region: Region, bytes: Range<usize>) {
        // SAFETY: the caller's terms.
        unsafe { self.segment.release(self.job.rank, region, bytes) }
    }

    fn prefer_huge_pages(&self, bytes: Range<usize>) {
        self.segment.prefer_huge_pages(self.job.rank, bytes);
    }

    fn abort(&self, error: Error) -> ! {
        self.ending.abort(error.on(self.job.rank))
    }
}
