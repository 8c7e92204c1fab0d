//! The word that a put updates once its data has landed.

use super::{Context, Symmetric};
use crate::fabric::{self, SignalOp};

/// An update for [`Symmetric::put_with_signal`] to make at its target.
#[derive(Clone, Copy)]
pub struct Signal<'a> {
    words: &'a Symmetric<'a, u64>,
    index: usize,
    op: SignalOp,
}

impl Symmetric<'_, u64> {
    /// A signal that stores `value` in the element at `index`.
    pub fn signal_set(&self, index: usize, value: u64) -> Signal<'_> {
        Signal { words: self, index, op: SignalOp::Set(value) }
    }

    /// A signal that adds `value` to the element at `index`.
    pub fn signal_add(&self, index: usize, value: u64) -> Signal<'_> {
        Signal { words: self, index, op: SignalOp::Add(value) }
    }
}

impl Signal<'_> {
    /// Checks the signal's word, for a put to `pe` on `context`.
    #[track_caller]
    pub(super) fn resolve(self, context: &Context, pe: usize) -> fabric::Signal {
        self.words.belongs_to(context);
        fabric::Signal { at: self.words.address(pe, self.index, 1), op: self.op }
    }
}
