//! Moves bytes between PEs, and is the only layer that waits, reads a clock or ends the job.
//!
//! # What a fabric may do
//!
//! The layers above assume no more than this, though shared memory gives more:
//!
//! - [`Fabric::post`] may say "try again".
//! - An operation may make no headway until both its source and its target [poll](Fabric::poll).
//! - Operations take effect in any order, also between one pair of PEs, and a write may land in
//!   pieces. A piece is a whole number of the operation's width.
//! - A batch, or the source of a write, may be read at any time until it lands; but see
//!   [`INJECT_BYTES`].
//!
//! It promises that a signal takes effect after the data of its own write, and then rings the
//! target's [doorbell](Fabric::doorbell); and that an operation counts as complete only once it has
//! taken effect. There are two exceptions. A write that is [awaited](Operation::is_awaited) may count
//! as soon as its source has been read. One that is [watched](Operation::is_watched) rings only a PE
//! that seems to sleep.

mod batch;
mod biased;
mod completions;
mod control;
mod deadlock;
mod ending;
mod foreign;
mod gateway;
mod idle;
pub(crate) mod launch;
mod machine;
mod near;
mod ofi;
mod operation;
mod placement;
mod segment;
mod shm;
mod signal;
mod sim;
mod start;
mod wait;
mod yielding;

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic;
use std::time::Duration;

pub(crate) use batch::{BATCH_WORDS, BatchedOp, ENTRY_BYTES, Entry};
pub(crate) use biased::{Biased, Guard};
pub(crate) use completions::{Completions, OpCounts};
pub(crate) use ending::{AbortHandle, panic_error};
pub(crate) use gateway::Gateway;
pub(crate) use idle::ThreadIdler;
pub(crate) use machine::hash;
pub use ofi::describe_network;
pub(crate) use operation::{AccessWidth, Action, Operation, Signal, load, store};
pub use operation::{Atomic, SignalOp};
pub(crate) use segment::{REGION_ALIGN, heap_align};
pub(crate) use signal::take_flags;
pub use sim::SimulatedTraffic;
pub(crate) use sim::simulate;
pub(crate) use start::{ARENA_EXTRA_BYTES, join};
pub(crate) use wait::{Wait, WaitKind, report_stall};

use crate::Error;

/// A write to the heap of up to this many bytes is copied as it is posted.
pub(crate) const INJECT_BYTES: usize = 8 << 10;

/// A stretch of memory that every PE has and that its peers can reach. It starts on a page, zeroed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Region {
    /// Users' symmetric arrays.
    Heap,
    /// The library's own buffers, out of reach of any user's address.
    Arena,
}

impl Region {
    /// Each at the index that it casts to.
    pub const ALL: [Self; 2] = [Self::Heap, Self::Arena];
}

/// A place in the memory of some PE.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Address {
    pub region: Region,
    pub offset: usize,
}

/// What is fixed about a job once it has started. All but `rank` is the same on every PE.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Job {
    pub rank: usize,
    pub pes: usize,
    /// Consecutive PEs that count as a node; the last node may have fewer.
    pub pes_per_node: usize,
    /// Whether every PE maps the memory of every other.
    pub all_mapped: bool,
    /// Whether PEs take turns, and give way only in calls of the fabric. Loads and stores of
    /// symmetric memory then go through those too, so that a PE which spins on a word does.
    pub is_simulated: bool,
    pub heap_bytes: usize,
    pub arena_bytes: usize,
    /// One PE's share of its machine's memory.
    pub memory_bytes: usize,
    pub fabric: &'static str,
    /// libfabric's, if the job uses it.
    pub provider: Option<&'static str>,
}

/// The fabric has no room for the operation now; poll, and post it again.
#[derive(Debug)]
pub(crate) struct TryAgain;

/// One PE's way to its peers, for its own thread.
#[allow(unsafe_code)]
pub(crate) trait Fabric {
    fn job(&self) -> Job;

    fn gateway(&self) -> Arc<dyn Gateway>;

    /// Where a PE's region lies in this process, for as long as the fabric lives, if loads and
    /// stores reach it. They always reach a PE's own, and if A maps B then B maps A.
    fn map(&self, pe: usize, region: Region) -> Option<NonNull<u8>>;

    /// Carries out an operation on a PE that is mapped.
    ///
    /// # Safety
    ///
    /// As for [`Operation::apply`].
    unsafe fn apply(&self, operation: &Operation);

    /// Starts an operation on any other PE. It counts in `completions` until it has taken effect.
    ///
    /// # Safety
    ///
    /// The operation meets the terms of [`Operation::apply`] until it lands or [`Fabric::abort`]
    /// is called, and names a PE of the job.
    unsafe fn post(&self, operation: &Operation, completions: &Completions)
    -> Result<(), TryAgain>;

    /// Moves operations along, and says whether any moved.
    fn poll(&self) -> bool;

    /// A count that changes after each signal to this PE.
    fn doorbell(&self) -> u32;

    /// Lets others run. It may sleep, briefly, if the doorbell still reads `seen`.
    fn idle(&self, wait: Wait<'_>, seen: u32);

    /// The time since this PE joined.
    fn now(&self) -> Duration;

    /// What this PE has sent, if the fabric counts that.
    fn traffic(&self) -> Option<SimulatedTraffic> {
        None
    }

    /// Notes that this PE has got somewhere since it last idled.
    fn note_progress(&self);

    /// Zeroes part of this PE's region, and gives its pages back to the system.
    ///
    /// # Safety
    ///
    /// The range is inside the region, and no PE is using it.
    unsafe fn release(&self, region: Region, bytes: Range<usize>);

    /// Backs part of this PE's heap with huge pages, if it can. The contents stay as they are.
    fn prefer_huge_pages(&self, bytes: Range<usize>);

    /// Collective: lets go of the network, once every PE has finished its program and is quiet.
    fn finish(&self, launcher: &dyn launch::Launcher) -> crate::Result<()>;

    /// Ends the whole job. Of several errors, one is reported.
    fn abort(&self, error: Error) -> !;
}
