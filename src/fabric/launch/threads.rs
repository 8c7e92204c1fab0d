//! A job whose PEs are threads of this process.

use std::cell::Cell;
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::Duration;

use super::{Kind, Launcher};
use crate::Result;
use crate::fabric::launch::abort::{AbortHandle, FirstError};
use crate::fabric::shm::Segment;

/// How often a thread that waits for the others looks whether one has failed.
const PATIENCE: Duration = Duration::from_millis(5);

/// The cards of one `share`, and how many have come.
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
        Thread { job: self, rank, rounds: Cell::new(0) }
    }
}

struct Thread<'job> {
    job: &'job ThreadJob,
    rank: usize,
    /// Cards shared so far.
    rounds: Cell<usize>,
}

impl Launcher for Thread<'_> {
    fn kind(&self) -> Kind {
        Kind::Threads
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.job.pes
    }

    fn abort_handle(&self) -> AbortHandle {
        AbortHandle::Threads(self.job.first_error.clone())
    }

    fn share(&self, card: &[u8]) -> Result<()> {
        let (job, round) = (self.job, self.rounds.replace(self.rounds.get() + 1));
        let mut rounds = job.rounds.lock().expect("nothing panics under this lock");
        if rounds.len() == round {
            rounds.push((vec![0; card.len() * job.pes], 0));
        }
        rounds[round].0[self.rank * card.len()..][..card.len()].copy_from_slice(card);
        rounds[round].1 += 1;
        if rounds[round].1 == job.pes {
            job.complete.notify_all();
        }
        while rounds[round].1 < job.pes {
            job.first_error.get().cloned().map_or(Ok(()), Err)?;
            rounds = job.complete.wait_timeout(rounds, PATIENCE).expect("as above").0;
        }
        Ok(())
    }

    fn read(&self, rank: usize, into: &mut [u8]) -> Result<()> {
        let rounds = self.job.rounds.lock().expect("nothing panics under this lock");
        into.copy_from_slice(&rounds[self.rounds.get() - 1].0[rank * into.len()..][..into.len()]);
        Ok(())
    }

    fn common_segment(&self) -> Option<&OnceLock<Arc<Segment>>> {
        Some(&self.job.segment)
    }
}
