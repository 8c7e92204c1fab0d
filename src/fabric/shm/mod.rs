//! The memory that the PEs of one machine share: their regions, and a control block for each PE.

mod bare_thread;
mod control;
pub(super) mod handover;
mod segment;

pub(super) use control::{Control, SharedStall};
pub(super) use segment::{Layout, Partition, is_under_valgrind};
pub(crate) use segment::{REGION_ALIGN, Segment, heap_align};
