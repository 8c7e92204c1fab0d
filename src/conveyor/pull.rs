//! A program's position in the buffers that have arrived at its conveyor.

use super::ItemType;
use super::engine::Engine;
use super::hop::ReceiveBuffer;
use crate::Result;
use crate::fabric::WaitKind;
use crate::rma::Team;

#[derive(Default)]
pub(super) struct PullCursor {
    /// The buffer that the program is pulling from. Its items have no tags.
    pub buffer: Option<ReceiveBuffer>,
    /// The origin of each item of `buffer`; empty unless items are forwarded with their origins.
    pub origins: Vec<u32>,
    /// The records of `buffer` that have been pulled; zero if there is no buffer.
    pub pulled: usize,
    /// How many of the pulled records the last pull gave, and so can be put back.
    pub recent: usize,
    /// The value of `pulled` at the last advance.
    pulled_at_advance: usize,
}

impl PullCursor {
    /// Collective: begins a session, having dropped any buffer that a failed query has left.
    #[inline]
    #[track_caller]
    pub fn begin(&mut self, engine: &mut Engine, team: &Team, item: ItemType) -> Result<()> {
        if !engine.is_current() {
            *self = Self::default();
        }
        engine.begin(team, item)
    }

    /// Puts back `count` items. Returns false if the last pull gave fewer.
    #[inline]
    pub fn unpull(&mut self, count: usize) -> bool {
        let Some(recent) = self.recent.checked_sub(count) else { return false };
        (self.recent, self.pulled) = (recent, self.pulled - count);
        true
    }

    /// Moves buffers for a program's own loop, and returns whether the session goes on.
    #[track_caller]
    pub fn advance(&mut self, engine: &mut Engine, done: bool) -> bool {
        if self.pulled != self.pulled_at_advance {
            engine.runtime().progress.note_progress();
        }
        engine.advance(done, WaitKind::Polling);
        self.recent = 0;
        if !engine.is_current() {
            self.buffer = None;
        }
        self.refill(engine);
        self.pulled_at_advance = self.pulled;
        self.buffer.is_some() || !engine.try_complete()
    }

    /// Makes `buffer` one that has items left to pull, or `None` if no such buffer has arrived.
    #[inline(always)]
    #[track_caller]
    pub fn refill(&mut self, engine: &mut Engine) {
        if self.buffer.as_ref().is_none_or(|buffer| buffer.len() == self.pulled) {
            self.next_buffer(engine);
        }
    }

    #[cold]
    #[track_caller]
    fn next_buffer(&mut self, engine: &mut Engine) {
        (self.pulled, self.recent) = (0, 0);
        if engine.is_cut_off() {
            return self.buffer = None;
        }
        engine.expect_begun("pull");
        if let Some(spent) = self.buffer.take() {
            engine.release(spent);
        }
        self.buffer = engine.receive_with_origins(&mut self.origins);
    }
}
