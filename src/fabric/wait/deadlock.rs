//! Detects that every PE of a machine waits for another PE.
//!
//! A PE that has long been idle publishes a *stall* in its control block. PE 0 notes when all PEs
//! are stalled, and then waits until each has polled many more times in the same stall. A blocked
//! PE writes nothing, so then no PE can ever go on. A PE that is slow, computing or stopped does
//! not poll, and is never blamed. A PE in a polling loop of the program's own is only presumed to
//! be stuck, and so is given much longer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use super::{Wait, WaitKind};
use crate::fabric::shm::{Control, SharedStall};
use crate::{Error, ErrorKind};

const BLOCKED_THRESHOLD: Duration = Duration::from_millis(200);
/// Longer than for a blocked PE, as the program's own loop might still break off and do something
/// else.
const POLLING_THRESHOLD: Duration = Duration::from_secs(10);
/// The polls that each PE must make in its stall: enough for a loop over many conveyors to have
/// polled each of them.
const POLLS: u64 = 64;

/// A long wait in which a PE has made no progress.
#[derive(Clone, Copy)]
pub(in crate::fabric) struct Stall<'a> {
    /// Not zero, and different for each of the PE's stalls.
    pub id: u64,
    /// Grows with each poll that finds no work.
    pub polls: u64,
    pub reason: &'a str,
}

#[derive(Default)]
pub(in crate::fabric) struct DeadlockDetector {
    /// How many stalls this PE has been in.
    stalls: u64,
    stalled: bool,
    /// Each PE's stall id and poll count when all PEs were first seen in their present stalls;
    /// empty if some PE was not stalled.
    suspects: Vec<(u64, u64)>,
}

impl DeadlockDetector {
    pub fn end_stall(&mut self, own: &SharedStall) {
        if std::mem::take(&mut self.stalled) {
            own.id.store(0, Release);
        }
    }

    /// Notes a poll that found no work. Returns the PE's stall, if it has been idle long enough to
    /// be in one.
    pub fn note_idle_poll<'a>(
        &mut self,
        own: &SharedStall,
        wait: Wait<'a>,
        idle_for: Duration,
    ) -> Option<Stall<'a>> {
        let reason = match wait.kind {
            WaitKind::Blocked | WaitKind::Idle if idle_for > BLOCKED_THRESHOLD => wait.reason,
            WaitKind::Polling if idle_for > POLLING_THRESHOLD => wait.reason,
            _ => {
                self.end_stall(own);
                return None;
            }
        };
        if !std::mem::replace(&mut self.stalled, true) {
            let text = reason.bytes().chain(std::iter::repeat(0));
            own.reason.iter().zip(text).for_each(|(cell, byte)| cell.store(byte, Relaxed));
            self.stalls += 1;
            own.id.store(self.stalls, Release);
        }
        Some(Stall { id: self.stalls, polls: own.polls.fetch_add(1, Release), reason })
    }

    /// The error to report if the job is deadlocked. `controls` are the blocks of all the job's
    /// PEs.
    pub fn find_deadlock(&mut self, controls: &[Control]) -> Option<Error> {
        let reason = |it: &Control| it.stall.reason.iter().map(|cell| cell.load(Relaxed)).collect();
        self.all_stuck(controls).then(|| report_each("deadlock", controls.iter().map(reason)))
    }

    fn all_stuck(&mut self, controls: &[Control]) -> bool {
        let look = |control: &Control| {
            let polls = control.stall.polls.load(Acquire);
            let id = control.stall.id.load(Acquire);
            (id != 0).then_some((id, polls))
        };
        let now: Vec<_> = controls.iter().map(look).collect::<Option<_>>().unwrap_or_default();
        let id = |&(id, _): &(u64, u64)| id;
        if now.is_empty() || !now.iter().map(id).eq(self.suspects.iter().map(id)) {
            self.suspects = now;
            return false;
        }
        now.iter().zip(&self.suspects).all(|(now, then)| now.1 - then.1 >= POLLS)
    }
}

/// As [`report`], from the reason of each PE in order of rank.
pub fn report_each(finding: &str, reasons: impl Iterator<Item = Vec<u8>>) -> Error {
    let mut groups = BTreeMap::<Vec<u8>, (usize, usize)>::new();
    reasons.enumerate().for_each(|(pe, reason)| groups.entry(reason).or_insert((0, pe)).0 += 1);
    report(finding, groups.into_iter().map(|(reason, (count, first))| (count, first, reason)))
}

/// Builds the error that says what the PEs wait for. Each reason comes as its number of PEs, its
/// first PE, and its text padded with zeros. The rarest reason is listed first, as the fault is
/// likely to be there.
pub fn report(finding: &str, reasons: impl Iterator<Item = (usize, usize, Vec<u8>)>) -> Error {
    const MOST_REASONS: usize = 24;
    let mut reasons = BTreeSet::from_iter(reasons).into_iter();
    let mut parts =
        Vec::from_iter(reasons.by_ref().take(MOST_REASONS).map(|(count, pe, reason)| {
            let more = if count > 1 { format!(" (and {} more)", count - 1) } else { String::new() };
            format!("PE {pe}{more} {}", String::from_utf8_lossy(&reason).trim_end_matches('\0'))
        }));
    let others: usize = reasons.map(|(count, ..)| count).sum();
    parts.extend((others > 0).then(|| format!("and {others} other PEs wait too")));
    Error::new(ErrorKind::Deadlock, format!("{finding}: {}", parts.join("; ")))
}
