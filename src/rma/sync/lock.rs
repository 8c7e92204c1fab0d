//! The queue lock of Mellor-Crummey and Scott (MCS): the PEs that want the lock form a queue, and
//! each PE waits on a word in its own memory.

use std::sync::atomic::{Ordering, fence};

use crate::fabric::{Atomic, SignalOp};
use crate::rma::context::{LocalBuffer, Span};

/// The fields of a PE's node word. The successor is given by its ticket, and 0 means none.
const SUCCESSOR: u64 = GRANTED - 1;
const GRANTED: u64 = 1 << 30;
const CLAIMED: u64 = 1 << 31;

/// A lock in two symmetric words of 4 or 8 bytes each, which are zero while nobody wants the lock.
/// A PE's *ticket* is its rank plus one.
pub struct QueueLock<'a> {
    /// On the `home` PE: the ticket of the last PE in the queue.
    pub tail: Span<'a>,
    /// On each PE: that PE's node in the queue.
    pub node: Span<'a>,
    /// The rank of the PE that keeps the tail.
    pub home: usize,
}

impl QueueLock<'_> {
    /// Reserves this PE's node, which must come before [`QueueLock::acquire`]. Returns false if this
    /// PE already holds the lock or waits for it.
    pub fn claim(&self) -> bool {
        self.node.update_own(Atomic::CompareSwap { expected: 0, new: CLAIMED }) == 0
    }

    /// Whether this PE holds the lock or waits for it.
    pub fn is_claimed(&self) -> bool {
        self.node.load_own() & CLAIMED != 0
    }

    /// Joins the queue, and blocks until this PE has the lock. If the query is cancelled first, the
    /// PE gives up its claim instead.
    pub fn acquire(&self) {
        if let predecessor @ 1.. = self.update_tail(Atomic::Swap(self.ticket())) {
            self.notify(predecessor, self.ticket());
            if self.wait_for("waits for a lock", GRANTED).is_none() {
                self.abandon();
            }
        }
    }

    /// Gives up this PE's claim without telling any PE, which only a failed query may do.
    pub(in crate::rma) fn abandon(&self) {
        self.node.update_own(Atomic::Swap(0));
    }

    /// After a failed query: empties this PE's part of the queue. A PE that holds the lock keeps its
    /// claim, and must acquire the lock again once all PEs have made this call.
    pub(in crate::rma) fn reset(&self) {
        self.tail.update_own(Atomic::Swap(0));
        self.node.update_own(Atomic::And(CLAIMED));
    }

    /// Takes the lock if no PE holds it. This needs no [`QueueLock::claim`].
    pub fn try_acquire(&self) -> bool {
        if self.claim() {
            if self.update_tail(Atomic::CompareSwap { expected: 0, new: self.ticket() }) == 0 {
                return true;
            }
            self.node.update_own(Atomic::Swap(0));
        }
        self.node.context.progress("tries for a lock");
        false
    }

    /// Completes the context's operations, and hands the lock to the next PE in the queue.
    pub fn release(&self) {
        self.node.context.quiet();
        let leave = Atomic::CompareSwap { expected: self.ticket(), new: 0 };
        if (self.node.load_own() & SUCCESSOR != 0 || self.update_tail(leave) != self.ticket())
            && let Some(successor) = self.wait_for("waits to hand over a lock", SUCCESSOR)
        {
            self.notify(successor, GRANTED);
        }
        self.node.update_own(Atomic::Swap(0));
    }

    fn ticket(&self) -> u64 {
        self.node.context.state.members.rank as u64 + 1
    }

    /// Returns the ticket that the tail had.
    fn update_tail(&self, op: Atomic) -> u64 {
        let old = self.tail.fetch(self.home, op);
        fence(Ordering::Acquire);
        old
    }

    /// Sets `bits`, which are clear, in the node of the PE with this ticket. Only a signal wakes a
    /// sleeping PE at once, and only a word of 8 bytes can take a signal.
    fn notify(&self, ticket: u64, bits: u64) {
        let (rank, (_, node_bytes, _)) = (ticket as usize - 1, self.node.place());
        if node_bytes == 8 {
            let nothing = LocalBuffer::source::<u64>(&[]);
            self.node.put_with_signal(rank, nothing, &self.node, SignalOp::Add(bits));
            self.node.context.quiet_pes(&[rank]);
        } else {
            self.node.fetch(rank, Atomic::Or(bits));
        }
    }

    /// Blocks until this field of the PE's own node is not zero, and returns the field; or `None` if
    /// the query is cancelled first.
    fn wait_for(&self, reason: &str, field: u64) -> Option<u64> {
        let ready = || Some(self.node.load_own() & field).filter(|&it| it != 0);
        self.node.context.wait_unless_cancelled(reason, ready)
    }
}
