//! A fabric for tests that is as unhelpful as the contract allows.
//!
//! It maps no peer, says "try again", and leaves operations until their target polls. The target
//! then takes them in random order and in pieces, reading each source only as it goes.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Release;
use std::sync::{Arc, Mutex, MutexGuard};

use super::shm::Shm;
use super::{Action, Completions, Fabric, INJECT_BYTES, Job, Operation, Region, TryAgain, Wait};
use crate::Error;

pub(crate) struct InFlight {
    source: usize,
    /// What is left to do.
    operation: Operation,
    completions: Completions,
    /// The data of an injected write, which `operation` points into.
    _copy: Vec<u8>,
}

// SAFETY: the poster keeps the pointers valid, whichever thread follows them.
unsafe impl Send for InFlight {}

/// All operations that have not landed.
pub(crate) type Network = Arc<Mutex<Vec<InFlight>>>;

pub(crate) struct Laggard {
    shm: Shm,
    network: Network,
    random: RefCell<fastrand::Rng>,
}

impl Laggard {
    pub fn new(shm: Shm, network: Network, seed: u64) -> Self {
        let random = RefCell::new(fastrand::Rng::with_seed(seed ^ (shm.job().rank as u64) << 32));
        Self { shm, network, random }
    }

    fn network(&self) -> MutexGuard<'_, Vec<InFlight>> {
        self.network.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    fn below(&self, bound: usize) -> usize {
        self.random.borrow_mut().usize(..bound)
    }

    /// Splits off the tail of a write, so that its first bytes land last.
    fn piece(&self, operation: &mut Operation) -> Option<Operation> {
        let Action::Write { from, bytes, .. } = &mut operation.action else { return None };
        let grain = operation.grain as usize;
        if *bytes <= grain || self.below(2) == 0 {
            return None;
        }
        let kept = self.below(*bytes / grain) * grain;
        let (from, bytes) = (from.wrapping_add(kept), std::mem::replace(bytes, kept) - kept);
        let action = Action::Write { from, bytes, signal: None };
        let mut piece = Operation { action, ..*operation };
        piece.at.offset += kept;
        Some(piece)
    }
}

impl Fabric for Laggard {
    fn job(&self) -> Job {
        Job { all_mapped: false, ..self.shm.job() }
    }

    fn map(&self, pe: usize, region: Region) -> Option<NonNull<u8>> {
        self.shm.map(pe, region).filter(|_| pe == self.job().rank)
    }

    unsafe fn post(&self, operation: &Operation, done: &Completions) -> Result<(), TryAgain> {
        if operation.pe == self.job().rank {
            // SAFETY: the caller's terms.
            return unsafe { self.shm.post(operation, done) };
        }
        if self.below(4) == 0 {
            return Err(TryAgain);
        }
        let (mut operation, mut copy) = (*operation, Vec::new());
        if let Action::Write { from, bytes: bytes @ ..=INJECT_BYTES, .. } = &mut operation.action {
            // SAFETY: the caller's terms.
            copy.extend_from_slice(unsafe { std::slice::from_raw_parts(*from, *bytes) });
            *from = copy.as_ptr();
        }
        let (source, completions) = (self.job().rank, done.clone());
        self.network().push(InFlight { source, operation, completions, _copy: copy });
        self.shm.home().ring(operation.pe);
        Ok(())
    }

    fn poll(&self) -> bool {
        let mut network = self.network();
        // Under the lock, so that no buffer of a PE that has failed is touched.
        self.shm.poll();
        let mine = |&index: &usize| network[index].operation.pe == self.job().rank;
        let waiting: Vec<usize> = (0..network.len()).filter(mine).collect();
        if waiting.is_empty() {
            return false;
        }
        let index = waiting[self.below(waiting.len())];
        if let Some(piece) = self.piece(&mut network[index].operation) {
            // SAFETY: part of an operation whose poster met the terms.
            unsafe { self.shm.post(&piece, &Completions::default()) }.unwrap();
        } else {
            let last = network.swap_remove(index);
            // SAFETY: its poster met the terms.
            unsafe { self.shm.post(&last.operation, &Completions::default()) }.unwrap();
            last.completions.fetch_add(1, Release);
            self.shm.home().ring(last.source);
        }
        true
    }

    fn doorbell(&self) -> u32 {
        self.shm.doorbell()
    }

    fn idle(&self, wait: Wait, seen: u32) {
        self.shm.idle(wait, seen);
    }

    fn awaited(&self) -> Vec<usize> {
        Vec::new()
    }

    fn now(&self) -> std::time::Duration {
        self.shm.now()
    }

    fn stir(&self) {
        self.shm.stir();
    }

    unsafe fn release(&self, region: Region, bytes: Range<usize>) {
        // SAFETY: the caller's terms.
        unsafe { self.shm.release(region, bytes) }
    }

    fn prefer_huge_pages(&self, bytes: Range<usize>) {
        self.shm.prefer_huge_pages(bytes);
    }

    fn finish(&self, launcher: &dyn super::launch::Launcher) -> crate::Result<()> {
        self.shm.finish(launcher)
    }

    fn abort(&self, error: Error) -> ! {
        let _network = self.network();
        self.shm.abort(error)
    }
}

#[cfg(test)]
mod tests;
