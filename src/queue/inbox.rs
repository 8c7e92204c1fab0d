//! The receiving half of a pop queue, for [`ItemQueue`](super::ItemQueue) and for the C library.

use std::collections::VecDeque;
use std::rc::Rc;

use super::channel::SpillLimit;
use super::{Ops, Queue};

/// The items that have arrived at this PE and have not been popped, oldest first.
pub struct Inbox<T> {
    items: VecDeque<T>,
    spill: Rc<SpillLimit>,
    /// How many of `items` were pushed before the queue's last `finish`. `None` once a pop has
    /// reported the end of those items by taking nothing.
    before_finish: Option<usize>,
}

impl<T: Copy> Inbox<T> {
    /// An empty inbox, which is held to the spill limit of `queue`.
    pub fn new<L: Ops>(queue: &Queue<L>) -> Self {
        Self { items: VecDeque::new(), spill: queue.channels.spill.clone(), before_finish: None }
    }

    /// Appends items. Ends the query, or else the job, if the inbox is already past the spill limit.
    #[inline]
    pub fn store(&mut self, items: &[T]) {
        self.spill.check(self.items.len() * size_of::<T>(), "items that were not popped");
        self.items.extend(items);
        let bytes = (self.items.len() * size_of::<T>()) as u64;
        self.spill.runtime.pe_state.monitor.counts().spill_peak.raise(bytes);
    }

    /// The number of items in the inbox.
    pub fn arrived(&self) -> usize {
        self.items.len()
    }

    /// Records that the queue has finished: after the items that are here now, one pop takes
    /// nothing.
    pub fn mark_finished(&mut self) {
        self.before_finish = Some(self.items.len());
    }

    /// Whether the queue must make progress before a pop has anything to report.
    #[inline]
    pub fn needs_progress(&self) -> bool {
        self.before_finish.is_none() && self.items.is_empty()
    }

    /// Takes the oldest item, unless the inbox is empty or has reached the mark of a `finish`.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        if self.claim(1) == 0 { None } else { self.items.pop_front() }
    }

    /// As [`Inbox::pop`], for up to `max` items. Passes them to `receive` in up to two non-empty
    /// slices, oldest first, and returns their number.
    #[inline]
    pub fn pop_many(&mut self, max: usize, receive: impl FnMut(&[T])) -> usize {
        let count = self.claim(max);
        let (older, newer) = self.items.as_slices();
        let older = &older[..count.min(older.len())];
        let parts = [older, &newer[..count - older.len()]];
        parts.into_iter().filter(|part| !part.is_empty()).for_each(receive);
        self.items.drain(..count);
        count
    }

    /// Returns how many of `max` items a pop may take, and counts them as popped.
    #[inline]
    fn claim(&mut self, max: usize) -> usize {
        let count = self.before_finish.unwrap_or(self.items.len()).min(max);
        self.before_finish = self.before_finish.filter(|&left| left > 0).map(|left| left - count);
        count
    }
}
