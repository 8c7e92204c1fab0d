//! Sorts small operations into a batch for each PE, and sends those to be carried out there.
//!
//! A PE has one batch on its way at a time, while the next fills. So its operations keep their
//! order.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Acquire;

use rustc_hash::FxSeededState;

use crate::fabric::{
    AccessWidth, Action, Address, BATCH_WORDS, Entry, OpCounts, Operation, Region,
};
use crate::rma::Volume;

/// Where the result of an entry goes.
#[derive(Clone, Copy)]
pub(in crate::rma) struct Place {
    pub into: *mut u8,
    pub bytes: usize,
}

/// Posts a batch, which meets the terms of `Fabric::post`.
type Post<'a> = &'a mut dyn FnMut(&Operation, OpCounts);

#[derive(Default)]
struct Batch {
    entries: Vec<u64>,
    /// One for each entry that has a result.
    places: Vec<Place>,
    result_words: usize,
    load: Volume,
    tally: OpCounts,
}

/// A batch that the fabric may read, and whose results it may write, until `done` is set.
struct Flight {
    batch: Batch,
    results: Vec<u64>,
    done: Arc<AtomicBool>,
}

#[derive(Default)]
struct Lane {
    open: Batch,
    flight: Option<Flight>,
    /// The length of `open` at the last look for batches at rest.
    seen: usize,
}

impl Lane {
    /// Whether no batch is on its way, once that which has come back is dealt with.
    fn is_clear(&mut self) -> bool {
        if let Some(Flight { batch, results, .. }) = self.flight.take_if(|it| it.done.load(Acquire))
        {
            let mut rest = &results[..];
            for Place { into, bytes } in batch.places {
                // SAFETY: the terms of `try_add`, by which there is also a result for each place.
                unsafe { into.copy_from_nonoverlapping(rest.as_ptr().cast(), bytes) };
                rest = &rest[bytes.div_ceil(8)..];
            }
        }
        self.flight.is_none()
    }

    /// Sends the open batch, unless it is empty or has to wait for the last.
    fn send(&mut self, pe: usize, send: Post) {
        if !self.is_clear() || self.open.entries.is_empty() {
            return;
        }
        let next =
            Batch { entries: Vec::with_capacity(self.open.entries.len()), ..Batch::default() };
        let (batch, done) = (std::mem::replace(&mut self.open, next), Arc::default());
        let flight =
            self.flight.insert(Flight { results: vec![0; batch.result_words], batch, done });
        let action = Action::Batch {
            entries: &raw const flight.batch.entries[..],
            results: &raw mut flight.results[..],
            done: NonNull::from(&*flight.done),
        };
        let at = Address { region: Region::Heap, offset: 0 };
        // A flight is freed only when it is done.
        send(&Operation { pe, at, width: AccessWidth::Eight, action }, flight.batch.tally);
    }
}

pub(in crate::rma) struct Batcher {
    /// The PEs with operations that are not complete.
    lanes: HashMap<usize, Lane, FxSeededState>,
    /// Set once places have been forgotten: results no longer line up with any that are added.
    has_failed: bool,
}

impl Batcher {
    /// Each rank has an order of its own, so that not all send to the same peer first.
    pub fn new(rank: usize) -> Self {
        Self { lanes: HashMap::with_hasher(FxSeededState::with_seed(rank)), has_failed: false }
    }

    /// Adds an entry, which counts as `load` until it is complete. A batch that has no room for it
    /// is sent first; false if that has to wait.
    ///
    /// # Safety
    ///
    /// The entry names checked memory of a PE of the job, in its width. `place` is there just if the
    /// entry has a result, suits that, and can be written to in any later call of the batcher.
    #[inline]
    pub unsafe fn try_add(
        &mut self,
        pe: usize,
        entry: &Entry<'_>,
        place: Option<Place>,
        load: Volume,
        send: Post,
    ) -> bool {
        let (lane, [words, results]) = (self.lanes.entry(pe).or_default(), entry.words());
        if (lane.open.entries.len() + words).max(lane.open.result_words + results) > BATCH_WORDS {
            lane.send(pe, send);
            if !lane.open.entries.is_empty() {
                return false;
            }
        }
        let open = &mut lane.open;
        entry.append_to(&mut open.entries);
        open.places.extend(place.filter(|_| !self.has_failed));
        open.tally[entry.op.kind() as usize] += load.ops as u32;
        (open.result_words, open.load) = (open.result_words + results, open.load + load);
        true
    }

    /// Drops the results that are still to come, as their places are about to go.
    pub fn forget_places(&mut self) {
        self.has_failed = true;
        for Lane { open, flight, .. } in self.lanes.values_mut() {
            open.places.clear();
            flight.iter_mut().for_each(|flight| flight.batch.places.clear());
        }
    }

    /// Whether operations on this PE were not complete at the last advance.
    pub fn has_lane(&self, pe: usize) -> bool {
        self.lanes.contains_key(&pe)
    }

    /// Takes the results that have come, and sends each batch that can go: `all`, or those that
    /// have not grown since the last call. Returns whether every operation is complete.
    pub fn advance(&mut self, all: bool, send: Post) -> bool {
        self.lanes.retain(|&pe, lane| {
            let length = lane.open.entries.len();
            if std::mem::replace(&mut lane.seen, length) == length || all {
                lane.send(pe, send);
            }
            !lane.is_clear() || !lane.open.entries.is_empty()
        });
        self.lanes.is_empty()
    }

    pub fn has_unsent(&self) -> bool {
        self.lanes.values().any(|lane| !lane.open.entries.is_empty())
    }

    pub fn outstanding(&self) -> Volume {
        let flying = self.lanes.values().filter_map(|lane| lane.flight.as_ref());
        self.lanes.values().map(|lane| lane.open.load).chain(flying.map(|it| it.batch.load)).sum()
    }
}

impl Drop for Batcher {
    fn drop(&mut self) {
        // The fabric may still be using these.
        self.lanes.drain().for_each(|(_, lane)| std::mem::forget(lane.flight));
    }
}
