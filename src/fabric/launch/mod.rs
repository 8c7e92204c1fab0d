//! Launchers: they start the PEs of a job, let them find each other, and end them after a failure.

pub(super) mod abort;
pub(super) mod cores;
mod environment;
mod host;
pub(super) mod machine;
mod mpi;
pub(super) mod placement;
mod pmi;
mod pmi2;
mod pmix;
mod relay;
mod store;
mod threads;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::Pod;

pub(crate) use self::abort::OnFailure;
use self::environment::Protocol;
pub(crate) use self::host::Host;
use self::pmi::Pmi;
use self::pmi2::Pmi2;
use self::pmix::Pmix;
use self::store::StoreLauncher;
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

    /// Collective: publishes this PE's record, for all PEs to fetch. All records have the same
    /// length; with empty records, this is a barrier.
    fn publish_bytes(&self, record: &[u8]) -> Result<()>;

    /// Copies a PE's record from the last `publish_bytes`.
    fn fetch_bytes(&self, rank: usize, into: &mut [u8]) -> Result<()>;

    /// Collective: copies all records from the last `publish_bytes`, in order of rank. A barrier
    /// must follow, because until then the PE may be serving its peers.
    fn fetch_all_bytes(&self, into: &mut [u8]) -> Result<()> {
        fetch_each(self, into)
    }

    /// Tells the launcher, now or as the process exits, that this PE's exit is no longer a failure.
    fn finalize(&self) -> Result<()> {
        Ok(())
    }

    /// As `finalize`, for a process that is exiting already.
    fn disconnect(&self) -> Result<()> {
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

    pub(super) fn fetch_all<T: Pod>(&self) -> Result<Vec<T>> {
        let mut records = vec![T::zeroed(); self.info().pes];
        self.fetch_all_bytes(bytemuck::cast_slice_mut(&mut records)).map(|()| records)
    }
}

/// Fetches every PE's record, one by one.
fn fetch_each(launcher: &(impl Launcher + ?Sized), into: &mut [u8]) -> Result<()> {
    let records = into.chunks_mut(into.len() / launcher.info().pes);
    records.enumerate().try_for_each(|(rank, record)| launcher.fetch_bytes(rank, record))
}

pub(super) fn launch_error(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Launch, message)
}

/// The launcher's protocol, unless the process is alone. Under Cray's launchers, rank 0's variables may
/// be those of an only task, and then `libpmi2` decides. If that library does not work, rank 0 runs
/// alone, but any other rank refuses to, and so the launch fails.
fn protocol() -> Option<Protocol> {
    environment::protocol().filter(|protocol| {
        !matches!(protocol, Protocol::Unnamed(_)) || environment::has_peers() || Pmi2::finds_peers()
    })
}

/// Whether a launcher started this process.
pub(crate) fn is_launched() -> bool {
    protocol().is_some()
}

/// Connects to the launcher that started this process. With no launcher, the process is a job of
/// one PE.
pub(crate) fn connect(on_failure: OnFailure) -> Result<Box<dyn Launcher>> {
    // A launcher serves one job to a process, over one connection.
    static CONNECTED: AtomicBool = AtomicBool::new(false);
    let Some(protocol) = protocol() else {
        return Ok(Box::new(host::alone(on_failure)?));
    };
    if CONNECTED.swap(true, Ordering::Relaxed) {
        let message = "windrow::run or Job::join was called twice in a process that a launcher started; join once, and run each phase with Job::query";
        return Err(Error::new(ErrorKind::Misuse, message));
    }
    let (store, info) = match protocol {
        // MPI will speak PMI-2 on the socket, and a connection carries only one protocol. But the
        // library may be another launcher's, which does not use the socket.
        Protocol::PmiSocket if Pmi2::is_loaded() && !environment::is_windrow_run() => {
            Pmi2::connect(on_failure).or_else(|_| Pmi::connect(on_failure))
        }
        Protocol::PmiSocket => Pmi::connect(on_failure),
        Protocol::PmiPort => Pmi::connect_to_port(on_failure),
        Protocol::Pmix => Pmix::connect(on_failure),
        Protocol::Unnamed(launcher) => {
            Pmi2::connect(on_failure).map_err(|cause| launcher.refusal(&cause))
        }
    }?;
    Ok(Box::new(StoreLauncher::new(store, info)?))
}
