//! Tracks operations from when they are posted until they complete.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use super::{Action, Operation};
use crate::tools::{ContextCounts, Counter};

/// How many of the program's puts, gets and atomics one operation of the fabric carries.
pub(crate) type OpCounts = [u32; 3];

/// Counts the operations of one context on one peer. All of these use one resource, and only the
/// thread that holds that resource changes the counts.
pub(crate) struct Completions {
    counts: Arc<Counts>,
    /// The counts of the operation that is being posted. Set this before each post.
    pub op_counts: OpCounts,
}

struct Counts {
    started: Counter,
    completed: Counter,
    context: Arc<ContextCounts>,
}

/// An operation that a fabric has accepted, and that counts as in flight until `complete` is
/// called.
pub(super) struct Started(Arc<Counts>, OpCounts);

fn add(counters: &[Counter], op_counts: OpCounts) {
    counters.iter().zip(op_counts).for_each(|(counter, count)| counter.add(count.into()));
}

impl Completions {
    pub fn new(context: Arc<ContextCounts>) -> Self {
        let (started, completed, op_counts) = Default::default();
        Self { counts: Arc::new(Counts { started, completed, context }), op_counts }
    }

    pub(super) fn start(&self) -> Started {
        self.counts.started.add(1);
        add(&self.counts.context.issued, self.op_counts);
        Started(self.counts.clone(), self.op_counts)
    }

    /// How many operations have started and not completed. What the completed operations have
    /// written is visible to the caller.
    pub fn in_flight(&self) -> u64 {
        self.counts.started.get() - self.counts.completed.get()
    }
}

impl Started {
    pub fn complete(self) {
        add(&self.0.context.completed, self.1);
        self.0.completed.add(1);
    }
}

/// A started operation whose pointers stay valid until the request is completed.
pub(super) struct Request {
    operation: Operation,
    started: Started,
}

impl Request {
    /// Counts the operation as in flight. Also returns the bytes that the operation sends: the
    /// source of a write, or the entries of a batch.
    ///
    /// # Safety
    ///
    /// The operation is [valid](Operation#validity) for as long as the request is used, and the
    /// bytes that it sends stay readable for `'a`. The source of a write that must be
    /// [copied at once](super::INJECT_BYTES) need only be readable for `'a`.
    pub unsafe fn start<'a>(
        operation: &'a Operation,
        completions: &Completions,
    ) -> (Self, &'a [u8]) {
        let (start, bytes) = match operation.action {
            Action::Write { from, bytes, .. } => (from, bytes),
            Action::Batch { entries, .. } => (entries.cast(), entries.len() * size_of::<u64>()),
            Action::Read { .. } | Action::Atomic { .. } => (std::ptr::dangling(), 0),
        };
        // SAFETY: the caller keeps these bytes readable and unchanged for `'a`.
        let payload = unsafe { std::slice::from_raw_parts(start, bytes) };
        (Self { operation: *operation, started: completions.start() }, payload)
    }

    pub fn operation(&self) -> &Operation {
        &self.operation
    }

    /// Copies the target's reply to where the operation wants its results. Returns false, and does
    /// nothing, if the reply is too short.
    pub fn deliver(&mut self, reply: &[u64]) -> bool {
        let (into, bytes, done) = match self.operation.action {
            Action::Read { into, bytes } => (into, bytes, None),
            Action::Atomic { old: Some(old), .. } => {
                (old.as_ptr(), self.operation.width as usize, None)
            }
            Action::Batch { results, done, .. } => {
                (results.cast(), results.len() * size_of::<u64>(), Some(done))
            }
            Action::Write { .. } | Action::Atomic { old: None, .. } => return true,
        };
        if bytes > size_of_val(reply) {
            return false;
        }
        // The owner of a batch may free its buffers once `done` is set, so forget the pointers.
        self.operation.action =
            Action::Write { from: std::ptr::dangling(), bytes: 0, signal: None };
        // SAFETY: the operation is valid, so `into` has room for `bytes`; `reply` has as many.
        unsafe { into.copy_from_nonoverlapping(reply.as_ptr().cast(), bytes) };
        if let Some(done) = done {
            // SAFETY: a batch's flag stays valid until it is set.
            unsafe { done.as_ref() }.store(true, Release);
        }
        true
    }

    pub fn complete(self) {
        self.started.complete();
    }
}
