//! Finds that every PE of a machine waits for another.
//!
//! A PE that has long been idle says so. PE 0 notes when all have, and then waits for each to look
//! for work many more times without leaving its stall. None of them wrote anything in that time, so
//! none ever will. A PE that is slow, computing or stopped does not poll, and is never blamed.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use super::Wait;
use super::control::{Control, Stall};
use crate::{Error, ErrorKind};

const BLOCKED_PATIENCE: Duration = Duration::from_millis(200);
/// Longer, as the program's own loop might yet break off and do something else.
const POLLING_PATIENCE: Duration = Duration::from_secs(2);
/// Enough for a loop over many conveyors to have come round to each.
const POLLS: u64 = 64;

#[derive(Default)]
pub(super) struct Watch {
    /// Stalls that this PE has been in.
    stalls: u64,
    stalled: bool,
    /// Each PE's stall and polls when all were last seen to be stalled; or empty.
    suspects: Vec<(u64, u64)>,
}

impl Watch {
    pub fn clear(&mut self, own: &Stall) {
        if std::mem::take(&mut self.stalled) {
            own.id.store(0, Release);
        }
    }

    /// Notes a fruitless poll, and returns the deadlock if there is one.
    pub fn poll(
        &mut self,
        controls: &[Control],
        rank: usize,
        wait: Wait,
        idle_for: Duration,
    ) -> Option<Error> {
        let own = &controls[rank].stall;
        let reason = match wait {
            Wait::Blocked(reason) if idle_for > BLOCKED_PATIENCE => reason,
            Wait::Polling(reason) if idle_for > POLLING_PATIENCE => reason,
            _ => return None,
        };
        if !std::mem::replace(&mut self.stalled, true) {
            let text = reason.bytes().chain(std::iter::repeat(0));
            own.reason.iter().zip(text).for_each(|(cell, byte)| cell.store(byte, Relaxed));
            self.stalls += 1;
            own.id.store(self.stalls, Release);
        }
        own.polls.fetch_add(1, Release);
        (rank == 0 && self.all_stuck(controls)).then(|| report(controls))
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

/// Says what each PE waits for, the rarest reason first, as that is where the fault is likely to be.
fn report(controls: &[Control]) -> Error {
    let mut reasons = BTreeMap::<String, (usize, usize)>::new();
    for (pe, control) in controls.iter().enumerate() {
        let bytes = control.stall.reason.iter().map(|cell| cell.load(Relaxed));
        let reason = bytes.take_while(|&byte| byte != 0).map(char::from).collect();
        reasons.entry(reason).or_insert((0, pe)).0 += 1;
    }
    let mut reasons: Vec<_> = reasons.into_iter().collect();
    reasons.sort_by_key(|&(_, count_and_first)| count_and_first);
    let parts = reasons.iter().map(|(reason, (count, pe))| match count - 1 {
        0 => format!("PE {pe} {reason}"),
        more => format!("PE {pe} (and {more} more) {reason}"),
    });
    Error::new(ErrorKind::Deadlock, format!("deadlock: {}", parts.collect::<Vec<_>>().join("; ")))
}
