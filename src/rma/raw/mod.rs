//! The substrate by offsets in the heap and sizes in bytes, for the C library.

mod numbers;
mod port;
mod queued;

pub use numbers::{reduce, scan};
pub use port::{Blocks, Port, Transfer};
pub use queued::{queue_atomic, queue_transfer};

use super::{Contexts, Pe};

/// Has each turn of a wait of the PE call `give_way`, in which another thread may use the PE.
pub fn set_give_way(pe: &Pe, give_way: fn()) {
    pe.world().context.give_way.set(Some(give_way));
}

/// The same maker, whose contexts need no turn with the PE.
pub fn detached(contexts: Contexts<'_>) -> Contexts<'_> {
    contexts.detached()
}
