//! The operations of one context on other nodes: those that wait in batches, and those in flight.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::Arc;

use super::poster::{Poster, WAITS_FOR_COMPLETION, WAITS_FOR_ROOM};
use super::{Batcher, CheckedOperation, ResultSlot};
use crate::fabric::{Action, Atomic, BatchedOp, Completions, ENTRY_BYTES, Entry, Region};
use crate::rma::limits::Volume;
use crate::tools::ContextCounts;

/// All batches are sent once this many words have been added to them, which bounds their memory
/// however many PEs there are.
const MOST_BATCHED_WORDS: usize = 1 << 20;

/// The operations that the fabric has taken and not completed.
struct InFlight {
    /// By target PE. A PE with no operation in flight may be missing.
    by_pe: BTreeMap<usize, Completions>,
    counts: Arc<ContextCounts>,
}

impl InFlight {
    fn post(&mut self, poster: &mut Poster, checked: CheckedOperation) {
        let entry = self.by_pe.entry(checked.operation.pe);
        poster.post(checked, entry.or_insert_with(|| Completions::new(self.counts.clone())));
    }

    fn is_empty(&mut self) -> bool {
        while let Some(first) = self.by_pe.first_entry().filter(|it| it.get().in_flight() == 0) {
            first.remove();
        }
        self.by_pe.is_empty()
    }
}

pub(super) struct Stream {
    in_flight: InFlight,
    batcher: Batcher,
    /// The words batched since the batcher was last seen with nothing unsent.
    batched_words: usize,
    /// Whether small operations go into batches.
    pub is_batching: bool,
    /// Whether the program has posted an operation outside a batch since the last quiet.
    has_unbatched: bool,
    /// Whether a fence relies on the order within batches. The next unbatched operation could
    /// overtake those batches, so it must quiet first.
    is_fenced: bool,
}

// SAFETY: the only pointers in a stream are to local buffers of plain data, which their owners keep
// valid until the operations complete, and which are tied to no thread.
unsafe impl Send for Stream {}

/// The batch entry that has the same effect as the operation, if the operation can be batched.
#[inline(always)]
fn entry_for(checked: &CheckedOperation) -> Option<(Entry<'_>, Option<ResultSlot>)> {
    let operation = &checked.operation;
    let (op, result) = match operation.action {
        Action::Write { from, bytes: bytes @ ..=ENTRY_BYTES, signal: None } => {
            // SAFETY: the source of a checked put is valid for reads of `bytes`.
            (BatchedOp::Write(unsafe { std::slice::from_raw_parts(from, bytes) }), None)
        }
        Action::Read { into, bytes: bytes @ ..=ENTRY_BYTES } => {
            (BatchedOp::Read { bytes }, Some(ResultSlot { into, bytes }))
        }
        Action::Atomic { op, old } if !matches!(op, Atomic::CompareSwap { .. }) => {
            let bytes = operation.width as usize;
            let result = old.map(|old| ResultSlot { into: old.as_ptr(), bytes });
            (BatchedOp::Atomic { op, fetches: old.is_some() }, result)
        }
        _ => return None,
    };
    Some((Entry { offset: operation.at.offset, width: operation.width, op }, result))
}

impl Stream {
    pub fn new(rank: usize, counts: Arc<ContextCounts>) -> Self {
        let in_flight = InFlight { by_pe: BTreeMap::new(), counts };
        let (batched_words, is_batching, has_unbatched, is_fenced) = Default::default();
        let batcher = Batcher::new(rank);
        Self { in_flight, batcher, batched_words, is_batching, has_unbatched, is_fenced }
    }

    /// Adds an operation to a batch, or else posts it.
    #[inline]
    pub fn post(&mut self, poster: &mut Poster, checked: CheckedOperation) {
        // Fences and batches do not apply to the library's own traffic, which goes to the arena.
        if checked.operation.at.region == Region::Heap {
            if self.is_batching && self.try_batch(poster, &checked) {
                return;
            } else if self.is_fenced {
                self.quiet(poster);
            }
            self.has_unbatched = true;
        }
        self.in_flight.post(poster, checked);
    }

    /// Returns false if the operation is of a kind that no batch can carry.
    #[inline]
    fn try_batch(&mut self, poster: &mut Poster, checked: &CheckedOperation) -> bool {
        let Some((entry, result)) = entry_for(checked) else { return false };
        let (pe, volume) = (checked.operation.pe, Volume { ops: 1, bytes: 0 });
        loop {
            let send = &mut |batch| self.in_flight.post(poster, batch);
            // SAFETY: the entry and its result slot come from a checked operation, whose memory
            // stays valid until the operation completes.
            if unsafe { self.batcher.try_add(pe, &entry, result, volume, send) } {
                break;
            }
            poster.wait_step(WAITS_FOR_ROOM, &|| vec![pe]);
        }
        self.batched_words += entry.words()[0];
        if self.batched_words > MOST_BATCHED_WORDS {
            self.flush(poster);
        }
        true
    }

    /// Sends each batch that can go without waiting, and stores the results that have come.
    /// Returns whether every batch is complete.
    pub fn try_flush(&mut self, poster: &mut Poster) -> bool {
        let is_complete =
            self.batcher.advance(true, &mut |batch| self.in_flight.post(poster, batch));
        if self.has_unsent() && !self.batcher.has_unsent() {
            self.batched_words = 0;
        }
        is_complete
    }

    /// Whether a batch may be unsent. This is false after a flush or a quiet.
    #[inline]
    pub fn has_unsent(&self) -> bool {
        self.batched_words > 0
    }

    /// Waits until every batch has been sent.
    pub fn flush(&mut self, poster: &mut Poster) {
        self.wait(poster, |stream, poster| stream.try_flush(poster) || !stream.has_unsent());
    }

    /// Waits until every operation is complete.
    pub fn quiet(&mut self, poster: &mut Poster) {
        self.wait(poster, |stream, poster| stream.try_flush(poster) && stream.in_flight.is_empty());
        (self.has_unbatched, self.is_fenced) = (false, false);
    }

    /// Waits until the operations on one PE are complete.
    pub fn quiet_pe(&mut self, poster: &mut Poster, pe: usize) {
        self.wait(poster, |stream, poster| {
            stream.try_flush(poster);
            !stream.batcher.has_operations_on(pe)
                && stream.in_flight.by_pe.get(&pe).is_none_or(|it| it.in_flight() == 0)
        });
    }

    /// Batches keep their order at each PE, so a fence between batched operations needs no wait.
    /// The fabric orders nothing else, so any other fence is a quiet.
    pub fn fence(&mut self, poster: &mut Poster) {
        if self.is_batching && !self.has_unbatched {
            self.is_fenced = true;
        } else {
            self.quiet(poster);
        }
    }

    /// For a job that has failed: stops writing results to the program's buffers.
    pub fn abandon(&mut self) {
        self.batcher.discard_results();
    }

    /// The PEs with operations in flight.
    pub fn awaited(&self) -> Vec<usize> {
        let by_pe = self.in_flight.by_pe.iter();
        by_pe.filter(|(_, completions)| completions.in_flight() > 0).map(|(&pe, _)| pe).collect()
    }

    fn wait(&mut self, poster: &mut Poster, is_over: impl Fn(&mut Self, &mut Poster) -> bool) {
        poster.waiter.note_progress();
        while !is_over(self, poster) {
            poster.wait_step(WAITS_FOR_COMPLETION, &|| self.awaited());
        }
    }
}
