//! The receiving side of one hop: it queues the buffers that arrive, and gives them back.

use std::collections::VecDeque;

use bytemuck::Pod;

use super::buffer::{Frame, Header};
use super::links::{Links, Slot};
use crate::{Error, ErrorKind};

/// A buffer that has arrived.
pub(super) struct Arrival {
    pub slot: Slot,
    /// Its items; no more than the frame's capacity.
    pub count: usize,
    /// The rank that sent it over this hop.
    pub source: usize,
}

impl Arrival {
    /// The items from the one at `first` on, as bytes or as their own type.
    #[inline]
    pub fn items<T: Pod>(&self, frame: &Frame, first: usize) -> &[T] {
        bytemuck::cast_slice(&self.slot[frame.items(first).end..frame.items(self.count).end])
    }

    /// The items' tags, last item first; empty if the frame has none.
    #[inline]
    pub fn tags(&self, frame: &Frame) -> &[u32] {
        bytemuck::cast_slice(&self.slot[frame.tags(self.count)])
    }
}

pub(super) struct Inlet {
    pub frame: Frame,
    links: Links,
    /// In order for each link.
    queue: VecDeque<Slot>,
    /// Links whose last buffer of the session has not been taken from the queue.
    unfinished: usize,
    pub items: u64,
}

impl Inlet {
    pub fn new(links: Links, slots: usize) -> Self {
        let queue = VecDeque::with_capacity(links.len() * slots);
        Self { frame: Frame::default(), links, queue, unfinished: 0, items: 0 }
    }

    pub fn begin(&mut self, frame: Frame) {
        (self.frame, self.unfinished) = (frame, self.links.len());
    }

    /// Queues the buffers that have come.
    pub fn collect(&mut self) {
        self.links
            .collect(|links, link| self.queue.extend(std::iter::from_fn(|| links.take(link))));
    }

    /// The next buffer in the queue that has items.
    pub fn next(&mut self) -> Option<Arrival> {
        loop {
            let slot = self.queue.pop_front()?;
            let header: Header = bytemuck::pod_read_unaligned(&slot[self.frame.header()]);
            let (count, source) = (header.items as usize, self.links.rank(slot.link()));
            let in_turn = header.sequence == self.links.next_sequence(slot.link());
            if !in_turn || count > self.frame.capacity || self.unfinished == 0 {
                let message = format!("got a damaged buffer from rank {source}: {header:?}");
                self.links.context().abort(Error::new(ErrorKind::Other, message));
            }
            self.unfinished -= usize::from(header.last != 0);
            self.items += count as u64;
            let arrival = Arrival { slot, count, source };
            if count > 0 {
                return Some(arrival);
            }
            self.release(arrival);
        }
    }

    /// Gives a buffer back to its sender, as a credit and with any replies.
    pub fn release(&mut self, arrival: Arrival) {
        self.links.pass(arrival.slot, self.frame.replies(arrival.count));
    }

    /// Whether every buffer of the session has been taken from the queue.
    pub fn is_finished(&self) -> bool {
        self.unfinished == 0
    }
}
