//! Waiting: what an idle PE waits for, how it passes the time, and how a deadlock is found.

mod backoff;
pub(super) mod deadlock;
mod idler;
mod yielding;

use std::time::Duration;

pub(crate) use self::idler::{Idler, ThreadIdler};
use crate::error::print_diagnostic;

/// What a PE is waiting for. This decides how soon it sleeps, and whether it can be deadlocked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WaitKind {
    /// The PE is in a call that only a peer can end.
    Blocked,
    /// As `Blocked`, but other threads may still act for the PE.
    BlockedWithThreads,
    /// The PE needs a peer to go on, but the program's own code runs between polls.
    Polling,
    /// The program polls, and may find work of its own at any time.
    Free,
    /// As `Blocked`, but the PE waits for its next query, so no length of wait is a stall.
    Idle,
    /// The PE waits for other threads of its own.
    Threads,
}

#[derive(Clone, Copy)]
pub(crate) struct Wait<'a> {
    pub kind: WaitKind,
    /// Completes the sentence "PE 3 ..." in a report.
    pub reason: &'a str,
    /// Lists the PEs that are waited for, as far as they are known. Called only for a report.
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

/// Warns on standard error that a PE has made no progress for `time`. `what` completes the sentence
/// "it ...".
pub(crate) fn report_stall(rank: usize, time: Duration, what: &str) {
    let seconds = time.as_secs_f64();
    print_diagnostic("warning", format!("PE {rank} has been stuck for {seconds} s: it {what}"));
}
