//! What starts the PEs of a job, and lets them find each other.

pub(super) mod abort;
mod host;
pub(super) mod machine;
pub(super) mod placement;
mod pmi;
mod pmix;
mod threads;

use std::env;
use std::sync::Arc;

use bytemuck::Pod;

pub(crate) use self::host::Host;
pub(crate) use self::threads::ThreadJob;
use super::AbortHandle;
use super::shm::Segment;
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// `windrow run`: one machine, bound and watched by the launcher.
    Own,
    /// A cluster's launcher.
    Foreign,
    /// A program that has started its own processes.
    Host,
    Threads,
}

/// All that start-up needs: an all-gather of small cards, which each PE may read as it needs them.
pub(crate) trait Launcher {
    fn kind(&self) -> Kind;
    fn rank(&self) -> usize;
    fn size(&self) -> usize;
    fn abort_handle(&self) -> AbortHandle;

    /// Publishes this PE's card, and waits until all have. Cards are equally long; if they are
    /// empty, this is a barrier.
    fn share(&self, card: &[u8]) -> Result<()>;

    /// Copies a PE's card from the last `share`.
    fn read(&self, rank: usize, into: &mut [u8]) -> Result<()>;

    /// Tells the launcher that this PE's exit is no longer a failure.
    fn finalize(&self) -> Result<()> {
        Ok(())
    }

    /// The one mapping of the job's segment, where all PEs are in one process.
    fn common_segment(&self) -> Option<&std::sync::OnceLock<Arc<Segment>>> {
        None
    }
}

impl dyn Launcher + '_ {
    pub(super) fn share_card<T: Pod>(&self, card: &T) -> Result<()> {
        self.share(bytemuck::bytes_of(card))
    }

    pub(super) fn card<T: Pod>(&self, rank: usize) -> Result<T> {
        let mut card = T::zeroed();
        self.read(rank, bytemuck::bytes_of_mut(&mut card)).map(|()| card)
    }
}

pub(super) fn failure(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Launch, message)
}

/// Launchers carry text, and some cut it at a space.
fn decode(text: &str, into: &mut [u8], rank: usize) -> Result<()> {
    hex::decode_to_slice(text, into)
        .map_err(|_| failure(format!("PE {rank} runs another version of Windrow")))
}

fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some()
}

/// Whether a launcher started this process.
pub(crate) fn is_launched() -> bool {
    let slurm_tasks = env::var("SLURM_STEP_NUM_TASKS").is_ok_and(|tasks| tasks != "1");
    is_set("PMI_FD") || is_set("PMIX_RANK") || slurm_tasks
}

/// Connects to the launcher that started this process.
pub(crate) fn connect() -> Result<Box<dyn Launcher>> {
    if is_set("PMI_FD") {
        Ok(Box::new(pmi::Pmi::connect()?))
    } else if is_set("PMIX_RANK") {
        Ok(Box::new(pmix::Pmix::connect()?))
    } else {
        Err(failure(
            "srun gave its tasks no way to meet; add --mpi=pmi2 or --mpi=pmix \
             (or unset SLURM_STEP_NUM_TASKS, to make each task a job of its own)",
        ))
    }
}
