//! The launcher of a job whose PEs are threads of this process.

use std::cell::Cell;
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::Duration;

use super::{LaunchInfo, Launcher, LauncherKind};
use crate::Result;
use crate::fabric::launch::abort::{AbortHandle, FirstError};
use crate::fabric::shm::Segment;

/// How often a thread that waits for the other PEs checks whether one has failed.
const FAILURE_CHECK: Duration = Duration::from_millis(5);

/// The records of one all-gather in order of rank, and how many of them have arrived.
type Round = (Vec<u8>, usize);

#[derive(Default)]
pub(crate) struct ThreadJob {
    pub pes: usize,
    pub first_error: FirstError,
    rounds: Mutex<Vec<Round>>,
    complete: Condvar,
    segment: OnceLock<Arc<Segment>>,
}

impl ThreadJob {
    pub fn new(pes: usize) -> Self {
        Self { pes, ..Self::default() }
    }

    pub fn launcher(&self, rank: usize) -> impl Launcher {
        let abort_handle = AbortHandle::Threads(self.first_error.clone());
        let info = LaunchInfo { kind: LauncherKind::Threads, rank, pes: self.pes, abort_handle };
        ThreadLauncher { job: self, info, rounds: Cell::new(0) }
    }
}

struct ThreadLauncher<'job> {
    job: &'job ThreadJob,
    info: LaunchInfo,
    /// How many records this PE has published.
    rounds: Cell<usize>,
}

impl Launcher for ThreadLauncher<'_> {
    fn info(&self) -> &LaunchInfo {
        &self.info
    }

    fn publish_bytes(&self, record: &[u8]) -> Result<()> {
        let (job, round) = (self.job, self.rounds.replace(self.rounds.get() + 1));
        let mut rounds = job.rounds.lock().expect("nothing panics under this lock");
        if rounds.len() == round {
            rounds.push((vec![0; record.len() * job.pes], 0));
        }
        rounds[round].0[self.info.rank * record.len()..][..record.len()].copy_from_slice(record);
        rounds[round].1 += 1;
        if rounds[round].1 == job.pes {
            job.complete.notify_all();
        }
        while rounds[round].1 < job.pes {
            job.first_error.get().cloned().map_or(Ok(()), Err)?;
            rounds = job.complete.wait_timeout(rounds, FAILURE_CHECK).expect("nothing panics").0;
        }
        Ok(())
    }

    fn fetch_bytes(&self, rank: usize, into: &mut [u8]) -> Result<()> {
        let rounds = self.job.rounds.lock().expect("nothing panics under this lock");
        into.copy_from_slice(&rounds[self.rounds.get() - 1].0[rank * into.len()..][..into.len()]);
        Ok(())
    }

    fn common_segment(&self) -> Option<&OnceLock<Arc<Segment>>> {
        Some(&self.job.segment)
    }
}
