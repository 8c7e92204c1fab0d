//! Launchers: they start the PEs of a job, let them find each other, and end them after a failure.

pub(super) mod abort;
mod host;
pub(super) mod machine;
pub(super) mod placement;
mod pmi;
mod pmix;
mod threads;

use std::env;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::Pod;

pub(crate) use self::abort::OnFailure;
pub(crate) use self::host::Host;
pub(crate) use self::threads::ThreadJob;
use super::AbortHandle;
use super::shm::Segment;
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LauncherKind {
    /// `windrow run`, which starts all PEs on one machine, binds them and watches them.
    Windrow,
    /// A cluster's launcher, such as `srun` or `mpiexec`.
    Cluster,
    /// A program that has started its own processes.
    Host,
    Threads,
}

/// What a launcher has told a PE.
pub(crate) struct LaunchInfo {
    pub kind: LauncherKind,
    pub rank: usize,
    pub pes: usize,
    pub abort_handle: AbortHandle,
}

/// All that start-up needs of a launcher: an all-gather of small records, from which each PE
/// fetches only the records that it needs.
pub(crate) trait Launcher {
    fn info(&self) -> &LaunchInfo;

    /// Publishes this PE's record, and waits until all PEs have published theirs. All records have
    /// the same length; with empty records, this is a barrier.
    fn publish_bytes(&self, record: &[u8]) -> Result<()>;

    /// Copies a PE's record from the last `publish_bytes`.
    fn fetch_bytes(&self, rank: usize, into: &mut [u8]) -> Result<()>;

    /// Tells the launcher that this PE's exit is no longer a failure.
    fn finalize(&self) -> Result<()> {
        Ok(())
    }

    /// If all PEs are in one process: the place for the one mapping of the segment, which they
    /// share.
    fn common_segment(&self) -> Option<&std::sync::OnceLock<Arc<Segment>>> {
        None
    }
}

impl dyn Launcher + '_ {
    pub(super) fn publish<T: Pod>(&self, record: &T) -> Result<()> {
        self.publish_bytes(bytemuck::bytes_of(record))
    }

    pub(super) fn fetch<T: Pod>(&self, rank: usize) -> Result<T> {
        let mut record = T::zeroed();
        self.fetch_bytes(rank, bytemuck::bytes_of_mut(&mut record)).map(|()| record)
    }
}

pub(super) fn launch_error(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Launch, message)
}

/// Decodes a record from hexadecimal, which is used because launchers carry only text, and some cut
/// it at a space.
fn decode(text: &str, into: &mut [u8], rank: usize) -> Result<()> {
    hex::decode_to_slice(text, into)
        .map_err(|_| launch_error(format!("PE {rank} runs another version of Windrow")))
}

fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some()
}

/// Whether a launcher started this process.
pub(crate) fn is_launched() -> bool {
    let slurm_tasks = env::var("SLURM_STEP_NUM_TASKS").is_ok_and(|tasks| tasks != "1");
    is_set("PMI_FD") || is_set("PMIX_RANK") || slurm_tasks
}

/// Connects to the launcher that started this process. With no launcher, the process is a job of
/// one PE.
pub(crate) fn connect(on_failure: OnFailure) -> Result<Box<dyn Launcher>> {
    // A launcher serves one job to a process, over one connection.
    static CONNECTED: AtomicBool = AtomicBool::new(false);
    if !is_launched() {
        Ok(Box::new(host::alone(on_failure)?))
    } else if CONNECTED.swap(true, Ordering::Relaxed) {
        let message =
            "windrow::run or Job::join was called twice in a process that a launcher started";
        Err(Error::new(ErrorKind::Misuse, message))
    } else if is_set("PMI_FD") {
        Ok(Box::new(pmi::Pmi::connect(on_failure)?))
    } else if is_set("PMIX_RANK") {
        Ok(Box::new(pmix::Pmix::connect(on_failure)?))
    } else {
        Err(launch_error(
            "srun gave its tasks no way to meet; add --mpi=pmi2 or --mpi=pmix \
             (or unset SLURM_STEP_NUM_TASKS, to make each task a job of its own)",
        ))
    }
}
