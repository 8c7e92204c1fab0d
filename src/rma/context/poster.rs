//! Hands a context's operations to the fabric, and polls for their completion.
#![allow(unsafe_code)]

use crate::fabric::{Completions, OpCounts, Operation, Wait, WaitKind};
use crate::rma::progress::Waiter;

pub(super) const WAITS_FOR_ROOM: &str = "waits for room in the network";
pub(super) const WAITS_FOR_COMPLETION: &str = "waits for its puts, gets and atomics to complete";

/// An operation that meets the fabric's safety requirements, so that posting it is safe.
pub(in crate::rma) struct CheckedOperation {
    pub(super) operation: Operation,
    /// The program's puts, gets and atomics that the operation stands for.
    pub(super) counts: OpCounts,
}

impl CheckedOperation {
    /// # Safety
    ///
    /// The operation names a PE of the job in which it is posted, and meets the requirements of
    /// `Fabric::post` from now until it completes or the job is aborted.
    #[inline(always)]
    pub unsafe fn new(operation: Operation) -> Self {
        Self { operation, counts: OpCounts::default() }
    }
}

/// A thread's use of one context's resource. A poster exists only while its thread holds the lock
/// of that context's stream. So if the resource is exclusive to the context, no other thread is
/// using the resource.
pub(super) struct Poster<'w, 'a> {
    pub waiter: &'w mut Waiter<'a>,
    pub resource: usize,
    /// Whether each operation must complete before its post returns.
    pub is_synchronous: bool,
}

impl Poster<'_, '_> {
    /// Posts an operation on another node, and waits for room in the fabric if there is none.
    pub fn post(&mut self, checked: CheckedOperation, completions: &mut Completions) {
        let (fabric, operation) = (&self.waiter.pe_state.fabric, &checked.operation);
        completions.op_counts = checked.counts;
        self.waiter.note_progress();
        // SAFETY: the operation is checked, and holding the stream's lock excludes any other user of
        // an exclusive resource.
        while unsafe { fabric.post(self.resource, operation, completions) }.is_err() {
            self.wait_step(WAITS_FOR_ROOM, &|| vec![operation.pe]);
        }
        while self.is_synchronous && completions.in_flight() > 0 {
            self.wait_step(WAITS_FOR_COMPLETION, &|| vec![operation.pe]);
        }
        self.waiter.note_progress();
    }

    /// Polls the resource, and says whether any operation moved. On the PE's own thread resource 0
    /// is left to the progress engine, which polls that resource at every step.
    pub fn poll(&mut self) -> bool {
        let Waiter { pe_state, engine, .. } = *self.waiter;
        // SAFETY: holding the stream's lock excludes any other user of an exclusive resource.
        let has_moved = (self.resource > 0 || engine.is_none())
            && unsafe { pe_state.fabric.poll_resource(self.resource) };
        if has_moved {
            self.waiter.note_progress();
        }
        has_moved
    }

    /// One iteration of a wait for the network. `reason` and `peers` are those of a [`Wait`].
    pub fn wait_step(&mut self, reason: &str, peers: &dyn Fn() -> Vec<usize>) {
        if !self.poll() {
            self.waiter.step_without_hooks(Wait { kind: WaitKind::Blocked, reason, peers });
        }
    }
}
