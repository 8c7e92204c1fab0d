//! Windrow moves billions of small messages between the processing elements (PEs) of a parallel
//! job, by sorting them into large buffers.
//!
//! ```
#![doc = include_str!("../examples/histogram.rs")]
//! ```
//!
//! | Module | Has |
//! |---|---|
//! | [`containers`] | maps, counters, disjoint sets and sorting; most programs start here |
//! | [`io`] | each PE's share of the lines of text files |
//! | [`queue`] | queues of ops, with no loop to write |
//! | [`conveyor`] | push, pull and advance, on which those are built |
//! | [`rma`] | symmetric memory, puts, gets, atomics, contexts, teams and collectives |
//! | [`tools`] | performance variables, and tools that show why a run is slow |
//! | [`graph`] | a distributed sparse matrix, and its reader |
//!
//! [`run`] joins the job that a launcher started, and [`run_threads`] runs a whole job inside one
//! process, as a test needs. A service owns a [`Job`] instead, and survives a [query](Pe::query) that
//! fails.

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!("Windrow runs on 64-bit Linux");

/// Makes the examples in the manual run as doctests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/simulator.md")]
#[doc = include_str!("../docs/contexts.md")]
#[doc = include_str!("../docs/teams.md")]
#[doc = include_str!("../docs/openshmem.md")]
#[doc = include_str!("../docs/library.md")]
#[doc = include_str!("../docs/embedding.md")]
#[doc = include_str!("../docs/cluster.md")]
#[doc = include_str!("../docs/architecture.md")]
struct Manual;

#[macro_use]
mod opaque_debug;

pub mod containers;
pub mod conveyor;
mod encoding;
mod error;
mod fabric;
pub mod graph;
pub mod io;
mod job;
pub mod queue;
#[doc(hidden)]
pub mod raw;
pub mod rma;
mod settings;
pub mod tools;
#[doc(hidden)]
pub mod ulimit;

pub use bytemuck;
pub use conveyor::{Conveyor, RequestReply};
pub use encoding::Data;
pub use error::{Error, ErrorKind, Result};
#[doc(hidden)]
pub use fabric::core_shares;
pub use fabric::{CheckedAllocator, NetworkInfo, SimulatedTraffic, describe_network};
pub use io::read_lines;
pub use job::{Job, launched, run, run_hosted, run_threads, run_threads_with, run_with};
pub use queue::Queue;
pub use rma::{Pe, Team};
pub use settings::{Setting, Settings};
