//! Sorts small operations into a batch for each target PE, which carries the batch out.
//!
//! Each target has at most one batch in flight while the next batch fills, so the operations on one
//! target keep their order.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Acquire;

use rustc_hash::FxSeededState;

use super::CheckedOperation;
use crate::fabric::{
    AccessWidth, Action, Address, BATCH_WORDS, Entry, OpCounts, Operation, Region,
};
use crate::rma::limits::Volume;

/// The local memory that gets the result of a batched get or fetching atomic.
#[derive(Clone, Copy)]
pub(in crate::rma) struct ResultSlot {
    pub into: *mut u8,
    pub bytes: usize,
}

/// Posts a batch.
type Post<'a> = &'a mut dyn FnMut(CheckedOperation);

#[derive(Default)]
struct Batch {
    entries: Vec<u64>,
    /// A slot for each entry that has a result, in the order of the entries.
    result_slots: Vec<ResultSlot>,
    result_words: usize,
    volume: Volume,
    counts: OpCounts,
}

/// A posted batch. Until `done` is set, the fabric may read the entries and write the results.
struct SentBatch {
    batch: Batch,
    results: Vec<u64>,
    done: Arc<AtomicBool>,
}

/// The batches for one PE.
#[derive(Default)]
struct Target {
    open: Batch,
    sent: Option<SentBatch>,
    /// The length of `open` at the last [`Batcher::advance`].
    last_len: usize,
}

impl Target {
    /// Stores the results of the sent batch if that is done. Returns whether no batch is in flight.
    fn collect(&mut self) -> bool {
        if let Some(sent) = self.sent.take_if(|sent| sent.done.load(Acquire)) {
            let mut rest = &sent.results[..];
            for ResultSlot { into, bytes } in sent.batch.result_slots {
                // SAFETY: `try_add` requires that the slot is still writable, and has reserved
                // `bytes` of the results for the slot.
                unsafe { into.copy_from_nonoverlapping(rest.as_ptr().cast(), bytes) };
                rest = &rest[bytes.div_ceil(8)..];
            }
        }
        self.sent.is_none()
    }

    /// Sends the open batch, unless it is empty or the previous batch is still in flight.
    fn try_send(&mut self, pe: usize, post: Post) {
        if !self.collect() || self.open.entries.is_empty() {
            return;
        }
        let next =
            Batch { entries: Vec::with_capacity(self.open.entries.len()), ..Batch::default() };
        let (batch, done) = (std::mem::replace(&mut self.open, next), Arc::default());
        let sent =
            self.sent.insert(SentBatch { results: vec![0; batch.result_words], batch, done });
        let action = Action::Batch {
            entries: &raw const sent.batch.entries[..],
            results: &raw mut sent.results[..],
            done: NonNull::from(&*sent.done),
        };
        let at = Address { region: Region::Heap, offset: 0 };
        let operation = Operation { pe, at, width: AccessWidth::Eight, action };
        // SAFETY: `try_add` requires valid entries, and a sent batch is freed only once it is done.
        let mut checked = unsafe { CheckedOperation::new(operation) };
        checked.counts = sent.batch.counts;
        post(checked);
    }
}

pub(in crate::rma) struct Batcher {
    /// The PEs on which some operation is not complete.
    targets: HashMap<usize, Target, FxSeededState>,
    /// Set once results are discarded. Later result slots would not line up with their results.
    is_discarding: bool,
}

impl Batcher {
    /// `rank` seeds the order of the targets, so that the PEs do not all send to the same peer first.
    pub fn new(rank: usize) -> Self {
        Self { targets: HashMap::with_hasher(FxSeededState::with_seed(rank)), is_discarding: false }
    }

    /// Adds an entry, which counts as `volume` until it is complete. If the open batch is full, that
    /// batch is sent first. Returns false, having added nothing, if the full batch cannot go yet.
    ///
    /// # Safety
    ///
    /// `pe` is a PE of the job. The entry names allocated memory in the heap, in that memory's access
    /// width. `result` is given exactly if the entry has a result, has the result's length, and
    /// stays writable in every later call of the batcher until the entry is complete.
    #[inline]
    pub unsafe fn try_add(
        &mut self,
        pe: usize,
        entry: &Entry<'_>,
        result: Option<ResultSlot>,
        volume: Volume,
        post: Post,
    ) -> bool {
        let (target, [words, results]) = (self.targets.entry(pe).or_default(), entry.words());
        if (target.open.entries.len() + words).max(target.open.result_words + results) > BATCH_WORDS
        {
            target.try_send(pe, post);
            if !target.open.entries.is_empty() {
                return false;
            }
        }
        let open = &mut target.open;
        entry.append_to(&mut open.entries);
        open.result_slots.extend(result.filter(|_| !self.is_discarding));
        open.counts[entry.op.kind() as usize] += volume.ops as u32;
        (open.result_words, open.volume) = (open.result_words + results, open.volume + volume);
        true
    }

    /// Discards all results that are still to come, because their slots are about to be freed.
    pub fn discard_results(&mut self) {
        self.is_discarding = true;
        for Target { open, sent, .. } in self.targets.values_mut() {
            open.result_slots.clear();
            sent.iter_mut().for_each(|sent| sent.batch.result_slots.clear());
        }
    }

    /// Whether some operation on `pe` was not complete at the last [`Batcher::advance`].
    pub fn has_operations_on(&self, pe: usize) -> bool {
        self.targets.contains_key(&pe)
    }

    /// Stores the results that have come, and sends batches where none is in flight: `all` of them,
    /// or else those that have not grown since the last call. Returns whether all are complete.
    pub fn advance(&mut self, all: bool, post: Post) -> bool {
        self.targets.retain(|&pe, target| {
            let len = target.open.entries.len();
            if std::mem::replace(&mut target.last_len, len) == len || all {
                target.try_send(pe, post);
            }
            !target.collect() || !target.open.entries.is_empty()
        });
        self.targets.is_empty()
    }

    pub fn has_unsent(&self) -> bool {
        self.targets.values().any(|target| !target.open.entries.is_empty())
    }

    /// The volume of the open batches and of the batches in flight.
    pub fn outstanding(&self) -> Volume {
        let sent = self.targets.values().filter_map(|target| Some(&target.sent.as_ref()?.batch));
        self.targets.values().map(|target| &target.open).chain(sent).map(|it| it.volume).sum()
    }
}

impl Drop for Batcher {
    /// Leaks the batches in flight, which the fabric may still be using.
    fn drop(&mut self) {
        let sent = self.targets.drain().filter_map(|(_, target)| target.sent);
        sent.filter(|sent| !sent.done.load(Acquire)).for_each(std::mem::forget);
    }
}
