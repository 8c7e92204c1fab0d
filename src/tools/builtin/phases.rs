//! Tracks the standard control messages: which phases are open, and whether recording is on.

use std::sync::Arc;

use crate::tools::{Key, Message, Value};

const MOST_NAME_BYTES: usize = 256;
/// A phase that is nested deeper than this counts as part of the enclosing phase.
const MOST_DEPTH: usize = 32;

#[derive(Default)]
pub(super) struct Phases {
    /// The names of the open phases, outermost first.
    pub open: Vec<Arc<str>>,
    /// The number of open phases beyond `MOST_DEPTH`.
    too_deep: usize,
    pub is_off: bool,
}

pub(super) enum PhaseChange {
    Entered,
    Left(Arc<str>),
}

impl Phases {
    /// Applies a message, and returns the change if a tracked phase was entered or left.
    pub fn follow(&mut self, message: &Message) -> Option<PhaseChange> {
        match (message.key(), message.value()) {
            (Key::ENTER, _) if self.open.len() == MOST_DEPTH => self.too_deep += 1,
            (Key::ENTER, value) => {
                let name = if let Value::Text(name) = value { name } else { "" };
                self.open.push(name[..name.floor_char_boundary(MOST_NAME_BYTES)].into());
                return Some(PhaseChange::Entered);
            }
            (Key::LEAVE, _) if self.too_deep > 0 => self.too_deep -= 1,
            (Key::LEAVE, _) => return self.open.pop().map(PhaseChange::Left),
            (Key::OFF, _) => self.is_off = true,
            (Key::ON, _) => self.is_off = false,
            _ => {}
        }
        None
    }
}
