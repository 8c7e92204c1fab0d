//! The receiving side of one hop: it queues the buffers that arrive, and gives them back.

use std::collections::VecDeque;

use bytemuck::Pod;

use super::buffer::{Frame, HEADER, Header, TAG_BYTES, read_record};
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
    /// The items, if they have no tags or have lost them.
    #[inline]
    pub fn items<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.slot[HEADER.end..][..self.count * size_of::<T>()])
    }

    /// Moves the tags out to `tags`, and closes the gaps between the items.
    pub fn take_tags<T>(&mut self, tags: &mut Vec<u32>) {
        let (records, size) = (&mut self.slot[HEADER.end..], size_of::<T>());
        tags.clear();
        tags.extend((0..self.count).map(|index| {
            let start = index * (size + TAG_BYTES);
            let (_, tag) = read_record(&records[start..][..size + TAG_BYTES]);
            records.copy_within(start..start + size, index * size);
            tag
        }));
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
            let header: Header = bytemuck::pod_read_unaligned(&slot[HEADER]);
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
