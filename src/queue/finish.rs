//! Finds that all is quiet: that every op has been handled, and that no handler will push another.
//!
//! Each PE adds its counts of ops sent and handled to a sum, at a moment when it has nothing left
//! to send, and goes on handling while it waits for the result. If the sums agree, all count again.
//! If no more were handled by then, no PE has stirred since it first counted, so the first sums
//! held at one instant, and nothing was in flight. No handler runs in the second round, so none can
//! meet an op that a PE which has left it pushes next.

use super::channel::Channel;
use super::turn::Reason;
use super::{Ops, Queue};
use crate::Result;
use crate::fabric::WaitKind;
use crate::rma::Call;

/// The most turns between two rounds. They double each time, so that counting leaves a long chain
/// of ops the network.
const MOST_TURNS: u32 = 64;

impl<L: Ops> Queue<'_, L> {
    /// Collective: handles ops until every op of every PE has been handled, with all that those
    /// have pushed and all their replies. The queue can then be used again, and no later op is
    /// handled in this call.
    pub fn finish(&mut self, state: &mut L::State<'_>) -> Result<()> {
        let (team, what) = (self.team, self.reasons[Reason::End as usize].clone());
        let offset = self.channels.all[0].engine.offset();
        let text = format_args!(" (at offset {offset})");
        let (call, mut turns) = (Call { what: &what, arguments: &[offset as u64], text }, 0);
        team.runtime.progress.note_progress();
        loop {
            let mut left: u32 = turns;
            while !self.work(state) || left > 0 {
                self.pause(WaitKind::Blocked, Reason::End);
                left = left.saturating_sub(1);
            }
            let first =
                team.sum_while(&call, self.channels.counts(), &mut || _ = self.work(state))?;
            if first[0] == first[1]
                && team.sum_while(&call, self.channels.counts(), &mut || {})? == first
            {
                break;
            }
            turns = (2 * turns + 1).min(MOST_TURNS);
        }
        self.finished = self.channels.counts()[0];
        self.channels.all.iter_mut().for_each(|channel| channel.engine.clear_in_flight());
        Ok(())
    }

    /// Handles what has come, and if that was nothing, sends all. Returns whether the PE is idle.
    fn work(&mut self, state: &mut L::State<'_>) -> bool {
        let has_served = self.serve(state);
        self.channels.flush(!has_served);
        !has_served && self.channels.all.iter().all(Channel::is_idle)
    }
}
