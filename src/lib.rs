//! Windrow moves billions of small messages between the processes of a parallel job, by sorting
//! them into large buffers. As in MPI, every process runs the same program and has a rank. A process
//! is called a *PE* (processing element).
//!
//! This program counts words. Each word goes to the PE that owns it:
//!
//! ```
//! use windrow::containers::Counter;
//!
//! fn main() -> windrow::Result<()> {
//!     windrow::run(|pe| {
//!         let mut counts = Counter::<String>::new(pe.world())?;
//!         for word in "to be or not to be".split(' ') {
//!             counts.add(word);
//!         }
//!         println!("PE {} sees {:?}", pe.rank(), counts.top(2)?);
//!         Ok(())
//!     })
//! }
//! ```
//!
//! Start it with `windrow run -n 4 PROGRAM`, `mpiexec` or `srun`.
//!
//! Most programs need only containers. Otherwise take the first row that fits:
//!
//! | You want to | Use |
//! |---|---|
//! | count, look up, group, join, sort or cluster by key | [`containers`] |
//! | search a graph, or compute a value for each vertex | [`graph`] |
//! | send one stream of fixed-size items, whose receivers send nothing further | a [`Conveyor`] |
//! | ask many small questions, and get the answers in order | a [`RequestReply`] |
//! | run your own code on the PE that owns the data | a [`queue`] |
//! | update many words on PEs that are busy with other work | a [`CommQueue`](queue::CommQueue) |
//! | move large blocks, send one urgent word, or take a lock | the puts, gets and atomics of [`rma`] |
//!
//! [`io`] reads and writes text files and tables, a [`Team`] has the collectives, and [`tools`] show why
//! a run is slow.
//!
//! [`run`] joins the job that a launcher started. In a test, call [`run_threads`], which runs a whole
//! job inside one process. In a service, keep a [`Job`], which survives a [query](Pe::query) that fails.
//!
//! The folder `docs` has the manual, which starts with `tutorial.md`.

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!("Windrow runs on 64-bit Linux");

/// Runs as doctests the examples in those pages of the manual that no module includes.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/architecture.md")]
    struct Architecture;
    #[doc = include_str!("../docs/choosing.md")]
    struct Choosing;
    #[doc = include_str!("../docs/cluster.md")]
    struct Cluster;
    #[doc = include_str!("../docs/embedding.md")]
    struct Embedding;
    #[doc = include_str!("../docs/library.md")]
    struct Library;
    #[doc = include_str!("../docs/openshmem.md")]
    struct Openshmem;
    #[doc = include_str!("../docs/porting.md")]
    struct Porting;
    #[doc = include_str!("../docs/simulator.md")]
    struct Simulator;
    #[doc = include_str!("../docs/tuning.md")]
    struct Tuning;
    #[doc = include_str!("../docs/tutorial.md")]
    struct Tutorial;
}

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
