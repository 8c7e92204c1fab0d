//! Moves bytes between PEs. This is the only layer that waits, reads a clock or ends the job.
//!
//! [`Fabric`] is the transport. Its default methods use the shared memory of a machine (`shm`);
//! `ofi` adds libfabric between nodes, and `sim` simulates a network. `launch` connects the PEs at
//! start-up and ends them after a failure, and `wait` decides how an idle PE passes its time.
//! `memory` finds a PE's share of memory.
//!
//! # What a fabric may do
//!
//! The layers above assume no more than this, though shared memory gives more:
//!
//! - [`Fabric::post`] may say "try again".
//! - An operation may make no progress until both its source and its target [poll](Fabric::poll).
//! - Operations take effect in any order, also between one pair of PEs, and a write may land in
//!   pieces. A piece is a whole number of words of the operation's width.
//! - A batch, or the source of a write, may be read at any time until it lands; but see
//!   [`INJECT_BYTES`].
//!
//! A fabric promises that a signal takes effect after the data of its own write, and then rings the
//! target's [doorbell](Fabric::doorbell); and that an operation counts as complete only once it has
//! taken effect. There are two exceptions. A [flagged write](Operation::is_flagged_write) may count
//! as complete as soon as its source has been read. A signal that its target [polls
//! for](Operation::is_polled) rings the doorbell only if the target seems to be asleep.

mod access;
mod address;
mod batch;
mod biased;
#[cfg(target_arch = "x86_64")]
mod bulk_copy;
mod completions;
mod foreign;
mod interface;
pub(crate) mod launch;
mod memory;
mod node;
mod ofi;
mod operation;
mod shm;
mod signal;
mod sim;
mod start;
mod wait;

// signal.rs takes its atomics from its parent, so that a test can give it loom's.
use std::sync::atomic;

pub use access::Atomic;
pub(crate) use access::{AccessWidth, load, store};
pub(crate) use address::{Address, Region};
pub(crate) use batch::{BATCH_WORDS, BatchedOp, ENTRY_BYTES, Entry};
pub(crate) use biased::BiasedLock;
pub(crate) use completions::{Completions, OpCounts};
pub(crate) use interface::{Fabric, INJECT_BYTES, TryAgain};
pub use interface::{NetworkInfo, SimulatedTraffic};
pub(crate) use launch::abort::{AbortHandle, panic_error};
pub use launch::cores::core_shares;
pub(crate) use launch::machine::hash;
pub use memory::CheckedAllocator;
pub(crate) use memory::{ARENA_EXTRA_BYTES, large_vec, prefer_huge_pages, reserve_large};
pub(crate) use node::Job;
pub use ofi::describe_network;
pub(crate) use ofi::peer_bytes;
pub use operation::SignalOp;
pub(crate) use operation::{Action, Operation, Signal};
pub(crate) use shm::{REGION_ALIGN, heap_align};
pub(crate) use signal::take_flags;
pub(crate) use sim::simulate;
pub(crate) use start::join;
pub(crate) use wait::{Idler, ThreadIdler, Wait, WaitKind, report_stall};
