//! The receiving side of one hop: it queues the buffers that arrive, and gives them back.

use std::collections::VecDeque;
use std::num::NonZero;
use std::ops::Range;

use bytemuck::Pod;

use super::buffer::{BufferLayout, HEADER, Header, TAG_BYTES, read_record, with_size};
use super::links::{Links, Slot};
use crate::rma::Volume;
use crate::{Error, ErrorKind};

/// A buffer that has arrived.
pub(crate) struct ReceiveBuffer {
    pub(super) slot: Slot,
    /// Its items; no more than the frame's capacity.
    pub(super) count: usize,
    /// The rank that sent it over this hop.
    pub(super) source: u32,
    replies_at: u32,
}

impl ReceiveBuffer {
    /// The number of records. An item of a fixed size is one record, and an elastic item several.
    #[inline]
    pub fn len(&self) -> usize {
        self.count
    }

    /// The items, if they have no tags or have lost them.
    #[inline]
    pub fn items<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.slot[HEADER.end..][..self.count * size_of::<T>()])
    }

    /// Moves the tags out to `tags`, and closes the gaps between the items.
    pub fn take_tags(&mut self, size: usize, tags: &mut Vec<u32>) {
        let records = &mut self.slot[HEADER.end..];
        tags.clear();
        with_size!(size, SIZE => tags.extend((0..self.count).map(|index| {
            let size = NonZero::new(SIZE).map_or(size, NonZero::get);
            let start = index * (size + TAG_BYTES);
            let (_, tag) = read_record(&records[start..][..size + TAG_BYTES]);
            records.copy_within(start..start + size, index * size);
            tag
        })));
    }

    /// Replaces these requests by their replies. All before them have been answered.
    #[inline(always)]
    pub fn serve<Q: Pod, R: Pod>(&mut self, requests: Range<usize>, mut serve: impl FnMut(Q) -> R) {
        let slot = &mut *self.slot;
        if size_of::<Q>() == size_of::<R>() {
            let bytes = HEADER.end + requests.start * size_of::<Q>()
                ..HEADER.end + requests.end * size_of::<Q>();
            for item in slot[bytes].chunks_exact_mut(size_of::<Q>()) {
                let reply = serve(bytemuck::pod_read_unaligned(item));
                item.copy_from_slice(bytemuck::bytes_of(&reply));
            }
            return;
        }
        // A reply may overwrite its own request and earlier ones, never a later one.
        for index in requests {
            let request = &slot[HEADER.end + index * size_of::<Q>()..][..size_of::<Q>()];
            let reply = serve(bytemuck::pod_read_unaligned(request));
            let place =
                &mut slot[self.replies_at as usize + index * size_of::<R>()..][..size_of::<R>()];
            place.copy_from_slice(bytemuck::bytes_of(&reply));
        }
    }
}

pub(super) struct HopReceiver {
    pub frame: BufferLayout,
    pub links: Links,
    /// In order for each link.
    queue: VecDeque<Slot>,
    /// Links whose last buffer of the session has not been taken from the queue.
    unfinished: usize,
    /// For each link, whether it is one of those.
    is_unfinished: Box<[bool]>,
    pub items: u64,
}

impl HopReceiver {
    pub fn new(links: Links, slots: usize) -> Self {
        let queue = VecDeque::with_capacity(links.len() * slots);
        let is_unfinished = vec![false; links.len()].into();
        Self {
            frame: BufferLayout::default(),
            links,
            queue,
            unfinished: 0,
            is_unfinished,
            items: 0,
        }
    }

    pub fn begin(&mut self, frame: BufferLayout) {
        (self.frame, self.unfinished) = (frame, self.links.len());
        self.is_unfinished.fill(true);
    }

    /// Queues the buffers that have come.
    pub fn collect(&mut self) {
        self.links
            .collect(|links, link, _| self.queue.extend(std::iter::from_fn(|| links.take(link))));
    }

    /// The next buffer in the queue that has items.
    pub fn next(&mut self) -> Option<ReceiveBuffer> {
        loop {
            let slot = self.queue.pop_front()?;
            let header: Header = bytemuck::pod_read_unaligned(&slot[HEADER]);
            let (count, source) = (header.records as usize, self.links.rank(slot.link()));
            let in_turn = header.sequence == self.links.next_sequence(slot.link());
            if !in_turn || count > self.frame.capacity || !self.is_unfinished[slot.link()] {
                let message = format!("got a damaged buffer from rank {source}: {header:?}");
                self.links.runtime().abort(Error::new(ErrorKind::Other, message));
            }
            self.unfinished -= usize::from(header.last != 0);
            self.is_unfinished[slot.link()] = header.last == 0;
            self.items += count as u64;
            self.links.counts().received.add(header.items.into());
            let buffer = ReceiveBuffer {
                slot,
                count,
                source: source as u32,
                replies_at: self.frame.replies_at as u32,
            };
            if count > 0 {
                return Some(buffer);
            }
            self.release(buffer);
        }
    }

    /// Gives a buffer back to its sender, as a credit and with any replies.
    pub fn release(&mut self, buffer: ReceiveBuffer) {
        let replies = self.frame.replies(buffer.count);
        self.links.pass(
            buffer.slot,
            replies.clone(),
            Volume { ops: buffer.count, bytes: replies.len() },
        );
    }

    /// The PEs whose last buffer of the session has not been taken from the queue.
    pub fn unfinished(&self) -> impl Iterator<Item = usize> {
        (0..self.links.len()).filter(|&it| self.is_unfinished[it]).map(|link| self.links.pe(link))
    }

    /// Whether every buffer of the session has been taken from the queue.
    pub fn is_finished(&self) -> bool {
        self.unfinished == 0
    }
}
