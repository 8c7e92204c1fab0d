//! Termination detection, by counting twice: finds that every op has been handled, and that no
//! handler will push another.
//!
//! When a PE has nothing left to send, it adds its counts of ops sent and ops handled to a sum over
//! the team, and goes on handling ops while it waits for the result. If the two totals are equal,
//! all PEs sum their counts again. If the totals have not changed, no PE sent or handled an op
//! between its two counts. So the first totals were all true at one instant, when nothing was in
//! flight.
//!
//! No handler runs during the second sum. So a PE that is still in that sum cannot handle an op
//! that a faster PE pushes after its own `finish` has returned.

use super::channel::Channel;
use super::progress::WaitReason;
use super::{Ops, Queue};
use crate::Result;
use crate::fabric::WaitKind;
use crate::rma::Call;

/// The most extra progress steps between two attempts to count. The number doubles after each
/// failed attempt, so that the sums do not take the network from a long chain of ops.
const MAX_EXTRA_STEPS: u32 = 64;

impl<L: Ops> Queue<'_, L> {
    /// Collective: handles ops until every op of every PE has been handled, including the ops that
    /// handlers push and all replies. The queue can then be used again. An op that is pushed after
    /// this call, on any PE, is never handled in this call.
    #[track_caller]
    pub fn finish(&mut self, state: &mut L::State<'_>) -> Result<()> {
        let (team, what) = (self.team, self.reasons[WaitReason::End as usize].clone());
        let (_caller, engine) = (team.enter(), &self.channels.all[0].engine);
        let (offset, origin) = (engine.offset(), engine.origin());
        let text = format_args!(" {origin}");
        let (call, mut extra_steps) = (Call { what: &what, arguments: &[offset as u64], text }, 0);
        team.runtime.progress.note_progress();
        loop {
            let mut left: u32 = extra_steps;
            while !self.is_cut_off() && (!self.drive_to_idle(state) || left > 0) {
                self.back_off(WaitKind::Blocked, WaitReason::End);
                left = left.saturating_sub(1);
            }
            let first = team
                .sum_while(&call, self.channels.counts(), &mut || _ = self.drive_to_idle(state))?;
            if first[0] == first[1]
                && team.sum_while(&call, self.channels.counts(), &mut || {})? == first
            {
                break;
            }
            extra_steps = (2 * extra_steps + 1).min(MAX_EXTRA_STEPS);
        }
        self.sent_at_finish = self.channels.counts()[0];
        self.channels.all.iter_mut().for_each(|channel| channel.engine.clear_in_flight());
        Ok(())
    }

    /// Handles the ops that have arrived; if there were none, sends every buffer. Returns whether
    /// this PE handled nothing and has nothing left to send.
    pub(super) fn drive_to_idle(&mut self, state: &mut L::State<'_>) -> bool {
        let has_served = self.serve(state);
        self.channels.flush(!has_served);
        !has_served && self.channels.all.iter().all(Channel::is_idle)
    }
}
