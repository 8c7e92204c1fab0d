//! The substrate by offsets in the heap and sizes in bytes, for the C library.

mod numbers;
mod port;
mod queued;

pub use numbers::{reduce, scan};
pub use port::{Blocks, Port, Transfer};
pub use queued::{queue_atomic, queue_transfer};

use super::{Call, Contexts, Pe, Symmetric};
use crate::Result;
use crate::fabric::heap_align;

/// Has each turn of a wait of the PE call `give_way`, in which another thread may use the PE.
pub fn set_give_way(pe: &Pe, give_way: fn()) {
    pe.world().runtime.give_way.set(Some(give_way));
}

/// The same maker, whose contexts need no turn with the PE.
pub fn detached(contexts: Contexts<'_>) -> Contexts<'_> {
    contexts.detached()
}

/// Collective: gives back the memory of the arrays that all PEs have dropped. `what` completes
/// "PE 3 ...".
pub fn reclaim(pe: &Pe, what: &str) -> Result<()> {
    pe.world().sync_on(&Call::plain(what))?;
    pe.world().reclaim()
}

/// As [`Pe::alloc_aligned`], with the greater alignments that a PE can have if it is a process.
pub fn alloc(pe: &Pe, bytes: usize, align: usize) -> Result<Symmetric<'_, u8>> {
    Symmetric::aligned_within(
        pe.world(),
        bytes,
        align,
        heap_align(pe.world().runtime.job.heap_bytes),
    )
}

/// Forwards for the PE's queues and conveyors, as its own waits do.
pub fn perform_duties(pe: &Pe) {
    pe.world().runtime.perform_duties();
}
