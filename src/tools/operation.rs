//! What a tool can intercept, and how it calls the layers below it.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::Tool;

/// A kind of operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// A put or a signal, of any context or communication queue.
    Put,
    /// A get, likewise.
    Get,
    /// An atomic, likewise.
    Atomic,
    /// A fence or a quiet.
    Order,
    /// A wait for words of the PE's own, or for a lock.
    Wait,
    /// One step of a collective. Allocating, and starting or finishing a session, take some too.
    Collective,
    /// A buffer of items or replies leaves a conveyor or queue, on any hop.
    Flush,
}

pub(super) const KINDS: usize = Kind::Flush as usize + 1;

/// An operation that is about to be made.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Operation<'a> {
    /// Its kind.
    pub kind: Kind,
    /// For people to read, such as `put` or `waits in a barrier`.
    pub name: &'a str,
    /// The PE that it goes to, by its number in the job, if there is just one.
    pub peer: Option<usize>,
    /// The items of a buffer, or the blocks of a put or get. It is 1 for an atomic.
    pub items: u64,
    /// The data that it moves.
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

impl fmt::Debug for Next<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Next").field("operation", &self.operation).finish_non_exhaustive()
    }
}

/// Proof that [`Next::call`] was called, so that no tool can lose an operation.
#[derive(Debug)]
pub struct Done<'a>(PhantomData<&'a mut &'a ()>);

impl<'a> Next<'a> {
    /// Makes the operation. A non-blocking one has only started when this returns.
    ///
    /// Others may be intercepted meanwhile on this same thread, so hold no lock across it.
    pub fn call(self) -> Done<'a> {
        match self.layers.split_first() {
            Some((tool, layers)) => _ = tool.operation(self.operation, Next { layers, ..self }),
            None => (self.library)(),
        }
        Done(PhantomData)
    }
}
