//! The operations that a tool can intercept, and how a tool passes one down the stack.

use std::marker::PhantomData;
use std::sync::Arc;

use super::Tool;

/// A kind of operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// A put or a signal, on any context or communication queue.
    Put,
    /// A get, on any context or communication queue.
    Get,
    /// An atomic, on any context or communication queue.
    Atomic,
    /// A fence or a quiet.
    Order,
    /// A wait on the PE's own symmetric memory, or for a lock.
    Wait,
    /// One step of a collective. Allocating, and starting or finishing a session, also take such
    /// steps.
    Collective,
    /// A buffer of items or replies leaves a conveyor or queue, on any hop.
    Flush,
}

pub(super) const KINDS: usize = Kind::Flush as usize + 1;

/// An operation that is about to start.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Operation<'a> {
    /// The kind of operation.
    pub kind: Kind,
    /// A description for people, such as `put` or `waits in a barrier`.
    pub name: &'a str,
    /// The target's rank in the job, if the operation has exactly one target.
    pub peer: Option<usize>,
    /// The number of items in a buffer, or of blocks in a put or get; 1 for an atomic.
    pub items: u64,
    /// The bytes of data that the operation moves.
    pub bytes: u64,
}

impl<'a> Operation<'a> {
    #[inline]
    pub(crate) fn plain(kind: Kind, name: &'a str) -> Self {
        Self { kind, name, peer: None, items: 0, bytes: 0 }
    }

    #[inline]
    pub(crate) fn transfer(kind: Kind, peer: usize, items: usize, bytes: usize) -> Self {
        let name = match kind {
            Kind::Put => "put",
            Kind::Get => "get",
            Kind::Atomic => "atomic",
            _ => "buffer",
        };
        Self { kind, name, peer: Some(peer), items: items as u64, bytes: bytes as u64 }
    }
}

/// The rest of the stack: the later tools that want an operation, and then the library.
pub struct Next<'a> {
    pub(super) layers: &'a [Arc<dyn Tool>],
    pub(super) operation: &'a Operation<'a>,
    pub(super) library: &'a mut dyn FnMut(),
}

opaque_debug!(Next<'_>, |next| operation: next.operation);

/// Proof that [`Next::call`] was called, so that no tool can lose an operation.
#[derive(Debug)]
pub struct Done<'a>(PhantomData<&'a mut &'a ()>);

impl<'a> Next<'a> {
    /// Performs the operation. A non-blocking operation has only started when this call returns.
    ///
    /// Do not hold a lock across this call: other operations may be intercepted on the same thread
    /// before it returns.
    pub fn call(self) -> Done<'a> {
        match self.layers.split_first() {
            Some((tool, layers)) => _ = tool.operation(self.operation, Next { layers, ..self }),
            None => (self.library)(),
        }
        Done(PhantomData)
    }
}
