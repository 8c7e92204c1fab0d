//! The memory that loads and stores reach: a PE's own, and that of its node.
#![allow(unsafe_code)]

use std::fs::File;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use rustix::thread::futex;

use super::control::Control;
use super::segment::Segment;
use super::{AbortHandle, Completions, Gateway, Job, Operation, Region, TryAgain};
use crate::Error;

/// One PE's part of its machine's segment.
#[derive(Clone)]
pub(super) struct Home {
    pub segment: Arc<Segment>,
    pub index: usize,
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
    pub unsafe fn apply_at(&self, index: usize, operation: &Operation) {
        // SAFETY: the caller's terms.
        if !unsafe { operation.apply(|region| self.segment.base(index, region)) } {
            return;
        }
        let doorbell = &self.segment.controls()[index].doorbell.0;
        if (!operation.is_watched() || doorbell.is_asleep()) && doorbell.ring() {
            // Should this fail, the sleeper wakes by its timeout.
            let _ = futex::wake(&doorbell.0, futex::Flags::empty(), 1);
        }
    }

    pub fn control(&self) -> &Control {
        &self.segment.controls()[self.index]
    }
}

pub(super) struct Near {
    pub job: Job,
    pub home: Home,
    /// The ranks that have a part of the segment, ascending; `None` if all have.
    pub neighbours: Option<Vec<usize>>,
    /// Of those, the ones to use it with. It is less than all where nodes are pretended.
    pub mapped: Range<usize>,
    pub ending: AbortHandle,
}

impl Near {
    fn index_of(&self, pe: usize) -> Option<usize> {
        self.neighbours.as_ref().map_or(Some(pe), |ranks| ranks.binary_search(&pe).ok())
    }
}

impl Gateway for Near {
    fn map(&self, pe: usize, region: Region) -> Option<NonNull<u8>> {
        let index = self.index_of(pe).filter(|_| self.mapped.contains(&pe))?;
        Some(self.home.segment.base(index, region))
    }

    unsafe fn apply(&self, operation: &Operation) {
        let index = self.index_of(operation.pe).expect("other PEs are the network's");
        // SAFETY: the caller's terms.
        unsafe { self.home.apply_at(index, operation) };
    }

    fn heap_file(&self) -> (&File, usize) {
        self.home.segment.heap_file(self.home.index)
    }

    /// Only the simulator has PEs in the segment that are on other nodes and no network to them.
    unsafe fn post(
        &self,
        _: usize,
        operation: &Operation,
        done: &Completions,
    ) -> Result<(), TryAgain> {
        // SAFETY: the caller's terms.
        unsafe { self.apply(operation) };
        done.start().complete();
        Ok(())
    }

    fn serve(&self) {
        if let Some(error) = self.ending.verdict() {
            self.abort(error);
        }
    }

    fn abort(&self, error: Error) -> ! {
        self.ending.abort(error.on(self.job.rank))
    }
}
