//! What a PE with nothing to do says about itself.

mod backoff;
pub(super) mod deadlock;
mod idler;
mod yielding;

use std::time::Duration;

pub(crate) use self::idler::{Idler, ThreadIdler};
use crate::error::print_diagnostic;

/// What keeps a PE from going on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WaitKind {
    /// It is in a call that only a peer can end.
    Blocked,
    /// It is in such a call, but other threads may yet act for its PE.
    BlockedWithThreads,
    /// It needs a peer, but its own code runs between polls.
    Polling,
    /// It polls, and may find work of its own at any time.
    Free,
    /// It waits for other threads of its own.
    Threads,
}

#[derive(Clone, Copy)]
pub(crate) struct Wait<'a> {
    pub kind: WaitKind,
    /// Completes "PE 3 ..." in a report.
    pub reason: &'a str,
    /// The PEs that it waits for, as far as it knows them. Only a report asks.
    pub peers: &'a dyn Fn() -> Vec<usize>,
}

impl Wait<'_> {
    /// The reason, and the first few of the peers.
    pub fn describe(&self) -> String {
        const MOST_NAMED: usize = 8;
        let mut peers = (self.peers)();
        peers.sort_unstable();
        peers.dedup();
        let named = Vec::from_iter(peers.iter().take(MOST_NAMED).map(usize::to_string)).join(", ");
        match peers.len() {
            0 => self.reason.into(),
            1 => format!("{}, for PE {named}", self.reason),
            2..=MOST_NAMED => format!("{}, for PEs {named}", self.reason),
            all => format!("{}, for PEs {named} and {} more", self.reason, all - MOST_NAMED),
        }
    }
}

/// Says on standard error that a PE has got nowhere for this long. `what` completes "it ...".
pub(crate) fn report_stall(rank: usize, time: Duration, what: &str) {
    print_diagnostic(
        "warning",
        format_args!("PE {rank} has been stuck for {} s: it {what}", time.as_secs_f64()),
    );
}
