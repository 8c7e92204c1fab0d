//! What the engine and the waits know of a query: whether one is running, and whether it has been
//! cancelled. `rma/query` has the protocol.
#![allow(unsafe_code)]

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::thread::{self, ThreadId};

use super::PeState;
use crate::fabric::Region;
use crate::{Error, Result};

/// A PE's state in its current query, which any thread may read.
pub(super) struct QueryState {
    /// The offset in the arena of the word that a peer raises to cancel the query; zero outside a
    /// query.
    notice: AtomicUsize,
    /// Twice the number of queries that have failed, plus [`CANCELLED`].
    epoch: AtomicU64,
    /// The PE's own thread, which runs the queries.
    thread: ThreadId,
}

/// Set in the epoch once the PE has cancelled its query, or has seen the notice. Until then, every
/// call of the library has kept its promises.
const CANCELLED: u64 = 1;

impl QueryState {
    pub fn new() -> Self {
        Self { notice: 0.into(), epoch: 0.into(), thread: thread::current().id() }
    }
}

/// The time between two failed queries, which is the same on all PEs. What was in flight in an earlier
/// epoch is lost.
#[derive(Clone, Copy)]
pub(crate) struct Epoch(u64);

/// The running query, as the layers below `rma/query` call it. Only the PE's own thread has one.
pub(crate) trait ActiveQuery {
    /// Cancels the query with this PE's own error, unless the query is cancelled already. A
    /// provisional error gives way to this PE's next error.
    fn cancel(&self, error: Error, is_provisional: bool);

    /// For a cancelled query: passes the notice on, if this PE has not done so.
    fn forward_notice(&self);

    /// For a cancelled query: waits for all PEs to stop, and returns the query's error. Returns `Ok`
    /// instead once `has_message` is true, so that the caller can complete its round of a collective.
    fn settle(&self, has_message: &dyn Fn() -> bool) -> Result<()>;

    /// For a cancelled query that has settled: a barrier of all PEs. `what` completes the sentence
    /// "PE 3 ...".
    fn barrier(&self, what: &str);
}

impl PeState {
    /// Starts a query whose notice is the word at this offset in the arena; or with 0, ends the query.
    pub(super) fn set_query(&self, notice: usize) {
        assert!(notice.is_multiple_of(8) && notice < self.job.arena_bytes / 8 * 8);
        self.query.notice.store(notice, Relaxed);
    }

    #[inline]
    pub fn is_in_query(&self) -> bool {
        self.query.notice.load(Relaxed) != 0
    }

    pub fn epoch(&self) -> Epoch {
        Epoch(self.query.epoch.load(Relaxed) & !CANCELLED)
    }

    /// Whether the PE knows of no query that has failed, or been cancelled, since `epoch` began.
    #[inline]
    pub fn is_current(&self, epoch: Epoch) -> bool {
        self.query.epoch.load(Relaxed) == epoch.0
    }

    pub(super) fn next_epoch(&self) {
        self.query.epoch.store(self.epoch().0 + 2, Relaxed);
    }

    /// Whether the PE knows that its query has been cancelled.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.query.epoch.load(Relaxed) & CANCELLED != 0
    }

    /// Marks the query as cancelled, and returns whether it was so already.
    pub(in crate::rma) fn mark_cancelled(&self) -> bool {
        self.query.epoch.fetch_or(CANCELLED, Relaxed) & CANCELLED != 0
    }

    /// As [`PeState::is_cancelled`], after a look for a peer's notice.
    #[inline]
    pub fn poll_cancelled(&self) -> bool {
        self.is_in_query() && self.poll_notice()
    }

    fn poll_notice(&self) -> bool {
        let Epoch(epoch) = self.epoch();
        let notice @ 1.. = self.query.notice.load(Acquire) else { return false };
        let arena = self.fabric.map(self.job.rank, Region::Arena).expect("a PE maps itself");
        // SAFETY: `set_query` checked that the word is aligned and inside the arena, which lives as
        // long as the fabric. The word is in a block of its own, which is only accessed atomically.
        let word = unsafe { AtomicU64::from_ptr(arena.add(notice).cast().as_ptr()) };
        // If the caller is not the PE's own thread, the query may have ended meanwhile.
        if word.load(Acquire) != 0 && self.is_in_query() {
            let _ = self.query.epoch.compare_exchange(epoch, epoch | CANCELLED, Relaxed, Relaxed);
        }
        self.is_cancelled()
    }

    /// For an error that a call cannot return: unwinds to the running query, which then fails. Ends the
    /// job if there is no query to unwind to.
    #[cold]
    pub fn raise(&self, error: Error) -> ! {
        if self.can_unwind() && thread::current().id() == self.query.thread {
            // Unlike a panic, this calls no hook and prints nothing.
            panic::resume_unwind(Box::new(error));
        }
        self.fabric.abort(error)
    }

    /// Whether the job can go on after this PE unwinds.
    pub(in crate::rma) fn can_unwind(&self) -> bool {
        cfg!(panic = "unwind") && self.is_in_query() && self.fabric.failure().is_none()
    }

    /// For a `Drop`: runs `wait`, which waits for the network, unless the job has failed or is about to.
    pub(in crate::rma) fn wait_in_drop(&self, wait: impl FnOnce()) {
        match thread::panicking() {
            false if self.fabric.failure().is_none() => wait(),
            // The job's failure is recorded, so the query finds that failure again.
            true if self.can_unwind() => _ = panic::catch_unwind(AssertUnwindSafe(wait)),
            _ => {}
        }
    }
}
