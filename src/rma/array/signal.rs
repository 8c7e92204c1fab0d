//! The word that a put updates once its data has landed.

use super::Access;
use crate::fabric::SignalOp;
use crate::rma::context::{LocalBuffer, Span};

/// An update for [`Access::put_with_signal`] to make at its target. A signal wakes a PE that
/// is waiting.
///
/// When the signal is sent, an index out of range ends the job, or the [query](crate::Pe::query) if there
/// is one.
///
/// ```
/// use windrow::rma::Compare;
///
/// windrow::run_threads(3, |pe| {
///     let arrived = pe.alloc::<u64>(1)?;
///     arrived.signal_add(0, 1).send(0);
///     if pe.rank() == 0 {
///         arrived.wait_until(0, Compare::Equal, 3);
///     }
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Copy)]
#[must_use = "a signal does nothing until it is sent"]
pub struct Signal<'a> {
    words: &'a Access<'a, u64>,
    index: usize,
    op: SignalOp,
}

opaque_debug!(Signal<'_>, |this| index: this.index);

impl Access<'_, u64> {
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
    /// Sends the signal with no data, on the context through which the signal was made.
    #[track_caller]
    pub fn send(self, pe: usize) {
        self.words.put_with_signal(pe, 0, &[], self);
    }

    /// Puts `source` into `target` on a PE, followed by this signal.
    #[track_caller]
    pub(super) fn put(self, target: Span<'_>, pe: usize, source: LocalBuffer<'_>) {
        self.words.view.belongs_to(target.pe_state);
        target.put_with_signal(pe, source, &self.words.span(self.index, 1), self.op);
    }
}
