//! The receiving side of one hop: it queues the buffers that arrive, and returns them as credits.

use std::collections::VecDeque;
use std::num::NonZero;
use std::ops::Range;

use bytemuck::Pod;

use crate::conveyor::layout::{
    BufferLayout, HEADER, Header, ItemLayout, TAG_BYTES, read_record, with_size,
};
use crate::conveyor::link::packing::Direction;
use crate::conveyor::link::{Links, Slot};
use crate::rma::Volume;
use crate::{Error, ErrorKind};

/// A buffer that has arrived, and has not been returned to its sender.
pub(crate) struct ReceiveBuffer {
    pub(super) slot: Slot,
    /// The records; no more than the capacity of the hop's buffers.
    count: usize,
    source: u32,
    /// The offset in `slot` of the first reply.
    replies_at: u32,
}

impl ReceiveBuffer {
    /// The number of records. An item of a fixed size is one record, and an elastic item several.
    pub fn len(&self) -> usize {
        self.count
    }

    /// The rank that sent the buffer over this hop.
    pub fn source(&self) -> usize {
        self.source as usize
    }

    /// All the records, given the size of one.
    #[inline]
    pub fn bytes(&self, record_bytes: usize) -> &[u8] {
        &self.slot[HEADER.end..][..self.count * record_bytes]
    }

    /// The items. The records must have no tags, or have had them removed.
    #[inline]
    pub fn items<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(self.bytes(size_of::<T>()))
    }

    /// Moves the tags out to `tags`, and closes the gaps between the items, which have `size`
    /// bytes.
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

    /// Writes the reply to each request in the range `requests`. All earlier requests of the buffer
    /// must have been served.
    #[inline(always)]
    pub fn serve<Q: Pod, R: Pod>(&mut self, requests: Range<usize>, mut serve: impl FnMut(Q) -> R) {
        let layout = ItemLayout::fixed(size_of::<Q>(), size_of::<R>());
        self.for_each_request(layout, requests, |bytes, request, reply| {
            let value = serve(bytemuck::pod_read_unaligned(&bytes[request..][..size_of::<Q>()]));
            bytes[reply..][..size_of::<R>()].copy_from_slice(bytemuck::bytes_of(&value));
        });
    }

    /// For each request in the range `requests`, calls `serve` with some bytes and the offsets in
    /// them of the request and of its reply. `serve` must read the request before it writes the
    /// reply: a reply may overlap its own request and earlier ones, though never a later one.
    #[inline(always)]
    pub fn for_each_request(
        &mut self,
        ItemLayout { item_bytes, reply_bytes, .. }: ItemLayout,
        requests: Range<usize>,
        mut serve: impl FnMut(&mut [u8], usize, usize),
    ) {
        let (slot, place) = (&mut *self.slot, |index| HEADER.end + index * item_bytes);
        if item_bytes == reply_bytes {
            // This form of the loop needs no bounds checks, so the compiler can vectorise it.
            for item in
                slot[place(requests.start)..place(requests.end)].chunks_exact_mut(item_bytes)
            {
                serve(item, 0, 0);
            }
            return;
        }
        for index in requests {
            serve(slot, place(index), self.replies_at as usize + index * reply_bytes);
        }
    }
}

pub(crate) struct HopReceiver {
    pub layout: BufferLayout,
    pub links: Links,
    /// The buffers that have been collected and not yet taken, in order for each link.
    queue: VecDeque<Slot>,
    /// The records in all the buffers that have been taken.
    pub records: u64,
}

impl HopReceiver {
    pub fn new(links: Links) -> Self {
        let queue = VecDeque::with_capacity(links.len() * links.slots);
        Self { layout: BufferLayout::default(), links, queue, records: 0 }
    }

    pub fn begin(&mut self, layout: BufferLayout) {
        (self.layout, self.links.remote_arrived) = (layout, 0);
    }

    /// Queues the buffers that have arrived.
    pub fn collect(&mut self) {
        self.links
            .collect(|links, link, _| self.queue.extend(std::iter::from_fn(|| links.take(link))));
    }

    /// Takes the next queued buffer that has items. Empty buffers are released on the way.
    pub fn next(&mut self) -> Option<ReceiveBuffer> {
        loop {
            let mut slot = self.queue.pop_front()?;
            let header: Header = bytemuck::pod_read_unaligned(&slot[HEADER]);
            let (count, source) = (header.records as usize, self.links.rank(slot.link()) as u32);
            let in_order = header.sequence == self.links.next_sequence(slot.link());
            if !in_order || count > self.layout.capacity {
                let message = format!("got a damaged buffer from rank {source}: {header:?}");
                self.links.runtime().abort(Error::new(ErrorKind::Other, message));
            }
            let (records, size) = (self.layout.records(count), self.layout.record_bytes);
            self.links.unpack(&mut slot, records, size, Direction::Items);
            self.records += count as u64;
            self.links.counts().received.add(header.items.into());
            let replies_at = self.layout.replies(0).start as u32;
            let buffer = ReceiveBuffer { slot, count, source, replies_at };
            if count > 0 {
                return Some(buffer);
            }
            self.release(buffer);
        }
    }

    /// Returns a buffer to its sender as a credit, with any replies.
    pub fn release(&mut self, mut buffer: ReceiveBuffer) {
        let (mut replies, size) = (self.layout.replies(buffer.count), self.layout.item.reply_bytes);
        if !replies.is_empty() {
            let packed =
                self.links.pack(&mut buffer.slot, replies.clone(), size, Direction::Replies);
            replies = packed.unwrap_or(replies);
        }
        let payload = Volume { ops: buffer.count, bytes: replies.len() };
        self.links.pass(buffer.slot, replies, payload);
    }

    /// Whether every buffer that has been collected has also been taken.
    pub fn is_drained(&self) -> bool {
        self.queue.is_empty()
    }
}
