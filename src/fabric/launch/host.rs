//! The launcher of a hosted job: a program that has started its own processes, and lends its
//! all-gather. The all-gather is the user's code, so all that it returns is checked.

use std::cell::RefCell;

use super::machine::hash;
use super::{LaunchInfo, Launcher, LauncherKind, launch_error, mpi};
use crate::Result;
use crate::fabric::launch::abort::{AbortHandle, OnFailure, ProcessExit};

const CHECKSUM_BYTES: usize = size_of::<u64>();

pub(crate) struct Host<F> {
    info: LaunchInfo,
    all_gather: RefCell<F>,
    /// What the last all-gather returned: in order of rank, each PE's bytes and their checksum.
    gathered: RefCell<Vec<u8>>,
}

impl<F: FnMut(&[u8], &mut [u8]) -> Result<()>> Host<F> {
    pub fn new(rank: usize, size: usize, all_gather: F, on_failure: OnFailure) -> Result<Self> {
        if rank >= size {
            return Err(launch_error(format!("rank {rank} is out of range in a job of {size}")));
        } else if size == 1 && mpi::has_peers_under_windrow_run() {
            mpi::check_not_alone()?;
        }
        let abort_handle = AbortHandle::Process(ProcessExit::new(rank, on_failure, true, |_| {}));
        let info = LaunchInfo { kind: LauncherKind::Host, rank, pes: size, abort_handle };
        Ok(Self { info, all_gather: all_gather.into(), gathered: RefCell::default() })
    }
}

impl<F: FnMut(&[u8], &mut [u8]) -> Result<()>> Launcher for Host<F> {
    fn info(&self) -> &LaunchInfo {
        &self.info
    }

    fn publish_bytes(&self, record: &[u8]) -> Result<()> {
        let (LaunchInfo { rank, pes, .. }, mut gathered) = (&self.info, self.gathered.borrow_mut());
        // A checksum covers the previous round too. So it also exposes bytes that are stale or
        // come from another job, and PEs that were given different bytes in that round.
        let previous = hash(&*gathered);
        let checksum = |pe: usize, bytes: &[u8]| hash((previous, pe, pes, bytes)).to_ne_bytes();
        let own = [record, &checksum(*rank, record)].concat();
        *gathered = vec![0; own.len().saturating_mul(*pes)];
        (self.all_gather.borrow_mut())(&own, &mut gathered)?;
        if !gathered[rank * own.len()..].starts_with(&own) {
            return Err(launch_error("the all-gather did not put this PE's bytes at its rank"));
        }
        for (pe, bytes) in gathered.chunks(own.len()).enumerate() {
            if !bytes.ends_with(&checksum(pe, &bytes[..record.len()])) {
                return Err(launch_error(format!(
                    "the all-gather did not deliver PE {pe}'s bytes"
                )));
            }
        }
        Ok(())
    }

    fn fetch_bytes(&self, rank: usize, into: &mut [u8]) -> Result<()> {
        let start = rank * (into.len() + CHECKSUM_BYTES);
        into.copy_from_slice(&self.gathered.borrow()[start..][..into.len()]);
        Ok(())
    }
}

/// The launcher of a process that is the only PE of its job.
pub(super) fn alone(on_failure: OnFailure) -> Result<impl Launcher> {
    let copy = |own: &[u8], all: &mut [u8]| {
        all.copy_from_slice(own);
        Ok(())
    };
    Host::new(0, 1, copy, on_failure)
}
