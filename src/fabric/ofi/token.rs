//! Detects, across a network, that every PE of a job waits for another PE.
//!
//! One token goes round the ranks, and a PE passes it on only while the PE is stalled with no
//! operation in flight. The first lap adds up the unacknowledged writes that are still in flight.
//! If there are none, and the second lap finds every PE in the same stall as before, the job is
//! deadlocked.

use bytemuck::{Pod, Zeroable};

use crate::Error;
use crate::fabric::wait::deadlock::{Stall, report};

/// How many times a PE polls while it holds the token on the second lap, to see what its own node
/// last wrote.
const POLLS: u64 = 3;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Reason {
    first_pe: u32,
    /// How many PEs have this reason; zero in an unused slot.
    count: u32,
    text: [u8; 64],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Token {
    /// 1 or 2; or 0 before the first lap.
    lap: u32,
    /// Not zero if some PE has left the stall that it was in on the first lap.
    has_moved: u32,
    /// The unacknowledged writes that were sent, less those received; wraps.
    balance: u64,
    reasons: [Reason; 6],
}

impl Token {
    /// The token that PE 0 starts with.
    pub fn new() -> Self {
        Self::zeroed()
    }

    fn note(&mut self, pe: usize, reason: &str) {
        let mut text = [0; 64];
        text.iter_mut().zip(reason.bytes()).for_each(|(place, byte)| *place = byte);
        if let Some(place) = self.reasons.iter_mut().find(|it| it.count == 0 || it.text == text) {
            let first_pe = if place.count == 0 { pe as u32 } else { place.first_pe };
            *place = Reason { first_pe, count: place.count.saturating_add(1), text };
        }
    }

    fn deadlock(&self) -> Error {
        let reasons = self.reasons.iter().filter(|reason| reason.count > 0);
        let parts = |it: &Reason| (it.count as usize, it.first_pe as usize, it.text.to_vec());
        report("deadlock", reasons.map(parts))
    }
}

/// What one PE remembers between the laps.
#[derive(Default)]
pub(super) struct TokenHolder {
    /// The id of the stall that the PE was in on the first lap.
    stall: u64,
    /// The PE's poll count when it first saw the token on the second lap.
    polls: Option<u64>,
}

impl TokenHolder {
    /// Returns the token to send to the next rank, or `None` if this PE must poll more first. Fails
    /// with the deadlock, if there is one.
    pub fn pass(
        &mut self,
        mut token: Token,
        rank: usize,
        stalled: Stall,
        balance: u64,
    ) -> Result<Option<Token>, Error> {
        if rank == 0 {
            let is_still = token.has_moved == 0 && token.balance == 0 && stalled.id == self.stall;
            match token.lap {
                1 if is_still => token.lap = 2,
                2 if is_still => return Err(token.deadlock()),
                _ => token = Token { lap: 1, ..Token::new() },
            }
        }
        if token.lap == 1 {
            (self.stall, self.polls) = (stalled.id, None);
            token.balance = token.balance.wrapping_add(balance);
        } else if stalled.polls < *self.polls.get_or_insert(stalled.polls) + POLLS {
            return Ok(None);
        } else {
            token.has_moved |= u32::from(stalled.id != self.stall);
            token.note(rank, stalled.reason);
        }
        Ok(Some(token))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether three PEs are found deadlocked within many visits.
    fn finds(stall_of: impl Fn(usize, u64) -> u64, balances: [u64; 3]) -> bool {
        let (mut holders, mut token, mut rank) = (<[TokenHolder; 3]>::default(), Token::new(), 0);
        (0..200).any(|polls| {
            let stalled = Stall { id: stall_of(rank, polls), polls, reason: "waits" };
            let passed = holders[rank].pass(token, rank, stalled, balances[rank]);
            if let Ok(Some(next)) = passed {
                (token, rank) = (next, (rank + 1) % 3);
            }
            passed.is_err()
        })
    }

    #[test]
    fn only_a_job_that_stands_still_with_nothing_in_flight_is_deadlocked() {
        assert!(finds(|_, _| 1, [5, 0, 5_u64.wrapping_neg()]));
        assert!(!finds(|_, _| 1, [5, 0, 4_u64.wrapping_neg()]));
        for busy in 0..3 {
            assert!(!finds(|rank, polls| if rank == busy { 1 + polls } else { 1 }, [0; 3]));
        }
    }
}
