//! The operations of one context on other nodes: which wait in batches, and which are under way.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Batcher, Place};
use crate::fabric::{
    Action, Atomic, BatchedOp, Completions, ENTRY_BYTES, Entry, OpCounts, Operation, Region,
    TryAgain,
};
use crate::rma::Volume;
use crate::tools::ContextCounts;

/// Batches are flushed after so many words, which bounds their memory however many PEs there are.
const MOST_BATCHED_WORDS: usize = 1 << 20;
const ROOM: &str = "waits for room in the network";
const COMPLETION: &str = "waits for its puts, gets and atomics to complete";

/// How a context reaches the network, from the thread that is using it.
pub(in crate::rma) trait Driver {
    /// # Safety
    ///
    /// As for `Fabric::post`.
    unsafe fn try_post(&self, operation: &Operation, done: &Completions) -> Result<(), TryAgain>;

    /// One turn of a wait. It performs no duties, which would post more.
    fn await_network(&self, reason: &str, peers: &dyn Fn() -> Vec<usize>);

    /// Notes that the thread has got somewhere.
    fn note_progress(&self);

    /// Whether an operation must be complete before its post returns.
    fn is_synchronous(&self) -> bool {
        false
    }
}

/// By PE. One that has nothing under way may be missing.
struct Flights(BTreeMap<usize, Completions>, Arc<ContextCounts>);

impl Flights {
    /// # Safety
    ///
    /// As for `Fabric::post`.
    unsafe fn post(&mut self, driver: &dyn Driver, operation: &Operation, tally: OpCounts) {
        let pe = operation.pe;
        let done = self.0.entry(pe).or_insert_with(|| Completions::new(self.1.clone()));
        done.op_counts = tally;
        driver.note_progress();
        // SAFETY: the caller's terms.
        while unsafe { driver.try_post(operation, done) }.is_err() {
            driver.await_network(ROOM, &|| vec![pe]);
        }
        while driver.is_synchronous() && done.in_flight() > 0 {
            driver.await_network(COMPLETION, &|| vec![pe]);
        }
        driver.note_progress();
    }

    fn awaited(&self) -> Vec<usize> {
        self.0.iter().filter(|(_, done)| done.in_flight() > 0).map(|(&pe, _)| pe).collect()
    }

    fn are_complete(&mut self) -> bool {
        while let Some(first) = self.0.first_entry().filter(|it| it.get().in_flight() == 0) {
            first.remove();
        }
        self.0.is_empty()
    }
}

pub(in crate::rma) struct Stream {
    flights: Flights,
    batcher: Batcher,
    /// Those added since all batches were last seen to be on their way.
    batched_words: usize,
    pub is_batching: bool,
    /// Whether the program has posted anything outside a batch since the last quiet.
    has_unbatched: bool,
    /// Whether a fence rests on the order of batches, which the next other operation would break.
    is_fenced: bool,
}

// SAFETY: its pointers are to what posters keep valid until they have waited for the operation, and
// those lend nothing that is tied to a thread.
unsafe impl Send for Stream {}

/// The entry that does the same as an operation, if there is one.
///
/// # Safety
///
/// The source of a write can be read.
#[inline(always)]
unsafe fn entry_for(operation: &Operation) -> Option<(Entry<'_>, Option<Place>)> {
    let (op, place) = match operation.action {
        Action::Write { from, bytes: bytes @ ..=ENTRY_BYTES, signal: None } => {
            // SAFETY: the caller's terms.
            (BatchedOp::Write(unsafe { std::slice::from_raw_parts(from, bytes) }), None)
        }
        Action::Read { into, bytes: bytes @ ..=ENTRY_BYTES } => {
            (BatchedOp::Read { bytes }, Some(Place { into, bytes }))
        }
        Action::Atomic { op, old } if !matches!(op, Atomic::CompareSwap { .. }) => {
            let place =
                old.map(|old| Place { into: old.as_ptr(), bytes: operation.width as usize });
            (BatchedOp::Atomic { op, fetches: old.is_some() }, place)
        }
        _ => return None,
    };
    Some((Entry { offset: operation.at.offset, width: operation.width, op }, place))
}

impl Stream {
    pub fn new(rank: usize, counts: Arc<ContextCounts>) -> Self {
        let flights = Flights(BTreeMap::new(), counts);
        let (batched_words, is_batching, has_unbatched, is_fenced) = Default::default();
        let batcher = Batcher::new(rank);
        Self { flights, batcher, batched_words, is_batching, has_unbatched, is_fenced }
    }

    /// # Safety
    ///
    /// As for `Fabric::post`.
    #[inline]
    pub unsafe fn post(&mut self, driver: &dyn Driver, operation: &Operation, tally: OpCounts) {
        // SAFETY: the caller's terms.
        unsafe {
            // The library's own traffic keeps an order of its own.
            if operation.at.region == Region::Heap {
                if self.is_batching
                    && let Some((entry, place)) = entry_for(operation)
                {
                    return self.batch(driver, operation.pe, &entry, place);
                } else if self.is_fenced {
                    self.quiet(driver);
                }
                self.has_unbatched = true;
            }
            self.flights.post(driver, operation, tally);
        }
    }

    /// # Safety
    ///
    /// As for [`Batcher::try_add`].
    #[inline]
    unsafe fn batch(
        &mut self,
        driver: &dyn Driver,
        pe: usize,
        entry: &Entry,
        place: Option<Place>,
    ) {
        // SAFETY: a batcher sends only sound batches.
        let mut send =
            |batch: &Operation, tally| unsafe { self.flights.post(driver, batch, tally) };
        // SAFETY: the caller's terms.
        while !unsafe {
            self.batcher.try_add(pe, entry, place, Volume { ops: 1, bytes: 0 }, &mut send)
        } {
            driver.await_network(ROOM, &|| vec![pe]);
        }
        self.batched_words += entry.words()[0];
        if self.batched_words > MOST_BATCHED_WORDS {
            self.send_all(driver);
        }
    }

    /// Sends each batch that can go, and takes results. Returns whether all batches are complete.
    pub fn advance(&mut self, driver: &dyn Driver) -> bool {
        // SAFETY: a batcher sends only sound batches.
        let mut send =
            |batch: &Operation, tally| unsafe { self.flights.post(driver, batch, tally) };
        let is_complete = self.batcher.advance(true, &mut send);
        if self.holds_back() && !self.batcher.has_unsent() {
            self.batched_words = 0;
        }
        is_complete
    }

    /// Whether a batch may be unsent. It is false after a quiet.
    #[inline]
    pub fn holds_back(&self) -> bool {
        self.batched_words > 0
    }

    /// Waits until every batch is on its way.
    pub fn send_all(&mut self, driver: &dyn Driver) {
        self.wait(driver, |this| this.advance(driver) || !this.holds_back());
    }

    pub fn quiet(&mut self, driver: &dyn Driver) {
        self.wait(driver, |this| this.advance(driver) && this.flights.are_complete());
        (self.has_unbatched, self.is_fenced) = (false, false);
    }

    /// Waits for the operations on one PE.
    pub fn complete(&mut self, driver: &dyn Driver, pe: usize) {
        self.wait(driver, |this| {
            this.advance(driver);
            !this.batcher.has_lane(pe)
                && this.flights.0.get(&pe).is_none_or(|it| it.in_flight() == 0)
        });
    }

    pub fn fence(&mut self, driver: &dyn Driver) {
        if self.is_batching && !self.has_unbatched {
            self.is_fenced = true;
        } else {
            self.quiet(driver);
        }
    }

    /// For a job that has failed: writes no more results.
    pub fn abandon(&mut self) {
        self.batcher.forget_places();
    }

    pub fn awaited(&self) -> Vec<usize> {
        self.flights.awaited()
    }

    fn wait(&mut self, driver: &dyn Driver, mut is_over: impl FnMut(&mut Self) -> bool) {
        driver.note_progress();
        while !is_over(self) {
            driver.await_network(COMPLETION, &|| self.awaited());
        }
    }
}
