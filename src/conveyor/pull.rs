//! A program's place in the buffers that have come to its conveyor.

use super::State;
use super::engine::Engine;
use super::receiver::ReceiveBuffer;
use crate::fabric::WaitKind;

#[derive(Default)]
pub(super) struct Puller {
    /// The buffer that is being pulled from.
    pub current: Option<ReceiveBuffer>,
    /// The origins of its items, if they were forwarded with them.
    pub origins: Vec<u32>,
    /// Records of it that have been pulled; zero if there is none.
    pub pulled: usize,
    /// How many of those the last pull gave, and can be put back.
    pub recent: usize,
    /// `pulled` at the last advance.
    pulled_at_advance: usize,
}

impl Puller {
    /// False if the last pull gave fewer.
    #[inline]
    pub fn put_back(&mut self, count: usize) -> bool {
        let Some(recent) = self.recent.checked_sub(count) else { return false };
        (self.recent, self.pulled) = (recent, self.pulled - count);
        true
    }

    /// Moves buffers for a program's own loop, and returns whether the session goes on.
    #[track_caller]
    pub fn advance(&mut self, engine: &mut Engine, done: bool) -> bool {
        if self.pulled != self.pulled_at_advance {
            engine.runtime.progress.note_progress();
        }
        engine.advance(done, WaitKind::Polling);
        self.recent = 0;
        self.turn_if_spent(engine);
        self.pulled_at_advance = self.pulled;
        engine.settle(self.current.is_none())
    }

    #[inline(always)]
    #[track_caller]
    pub fn turn_if_spent(&mut self, engine: &mut Engine) {
        if self.current.as_ref().is_none_or(|current| current.count == self.pulled) {
            self.turn(engine);
        }
    }

    /// Gives back the current buffer, and takes the next.
    #[cold]
    #[track_caller]
    fn turn(&mut self, engine: &mut Engine) {
        if engine.state == State::Dormant {
            engine.wrong_state("pull");
        }
        (self.pulled, self.recent) = (0, 0);
        if let Some(spent) = self.current.take() {
            engine.receiver.release(spent);
        }
        self.current = engine.receiver.next();
        if let Some(current) = self.current.as_mut().filter(|_| engine.receiver.frame.is_tagged()) {
            current.take_tags(engine.receiver.frame.item_bytes, &mut self.origins);
        }
    }
}
