//! The sending side of one hop: it opens buffers for items, and decides when each buffer is sent.

use std::mem::{replace, take};

use super::replies::Replies;
use crate::conveyor::Statistics;
use crate::conveyor::layout::{self, BufferLayout, HEADER, Header};
use crate::conveyor::link::packing::Direction;
use crate::conveyor::link::{Links, Slot, stage};
use crate::conveyor::sort::Lanes;
use crate::rma::Volume;

/// A buffer that a trickle of items keeps growing counts as idle after this many scans.
const MOST_SCANS: u8 = 8;

/// What the sender knows of a link's open buffer, besides its lane. All zero if none is open.
#[derive(Clone, Copy, Default)]
struct OpenBuffer {
    /// The records that continue an elastic item, and so are not the start of an item.
    continuations: u32,
    /// The bytes that the buffer held at the last scan for idle buffers.
    scanned_bytes: u32,
    /// The scans that have found items in the buffer.
    scans: u8,
}

#[derive(Clone, Copy, Default)]
struct SentBuffer {
    items: u32,
    records: u32,
    /// The number of buffers that the sender had sent before.
    number: u64,
}

pub(crate) struct HopSender {
    pub lanes: Lanes,
    pub layout: BufferLayout,
    pub links: Links,
    /// Counts the buffers that have been sent. Items count as `pushed` on any hop, and `bytes`
    /// stays zero, since the links count those.
    pub sent: Statistics,
    /// `None` if items get no reply.
    replies: Option<Replies>,
    /// Indexed by link.
    open: Box<[OpenBuffer]>,
    /// Whether the sender has sent its last buffer of the session.
    is_finished: bool,
    /// The calls of `flush_idle` since its last scan.
    calls: usize,
    /// The value of `sent.buffers` at the last call of `flush_idle` that found a buffer open.
    buffers_at_call: u64,
    /// For each slot of each link, what was last sent in the slot.
    in_slot: Box<[SentBuffer]>,
    /// The sum over the buffers whose credit has not been collected, leaving out the first `cleared`
    /// buffers that this sender has sent.
    in_flight: Volume,
    cleared: u64,
    /// Whether the last attempt to open a buffer found no credit.
    is_stalled: bool,
}

impl HopSender {
    /// `most_requests` is the capacity of the reply order, and is zero if items get no reply.
    /// `simd` allows vector instructions.
    pub fn new(links: Links, most_requests: usize, simd: bool) -> Self {
        Self {
            lanes: Lanes::new(links.len(), most_requests, simd),
            layout: BufferLayout::default(),
            sent: Statistics::default(),
            replies: (most_requests > 0).then(|| Replies::new(&links, simd)),
            open: vec![OpenBuffer::default(); links.len()].into(),
            is_finished: true,
            calls: 0,
            buffers_at_call: 0,
            in_slot: vec![SentBuffer::default(); links.len() * links.slots].into(),
            in_flight: Volume::default(),
            cleared: 0,
            is_stalled: false,
            links,
        }
    }

    pub fn begin(&mut self, layout: BufferLayout) {
        self.clear_in_flight();
        self.layout = layout;
        self.lanes.set_record_bytes(layout.record_bytes);
        self.replies.iter_mut().for_each(|replies| replies.begin(layout));
        (self.is_finished, self.links.remote_passed) = (false, 0);
    }

    /// Sends the link's open buffer, if any, and opens the next. Returns false if the link has no
    /// credit.
    pub fn next_buffer(&mut self, link: usize) -> bool {
        self.flush(link);
        let credit = self.credit(link);
        let was_stalled = replace(&mut self.is_stalled, credit.is_none());
        let Some(slot) = credit else {
            self.links.counts().stalls.add((!was_stalled).into());
            return false;
        };
        let is_small = self.layout.record_bytes <= stage::MOST_RECORD_BYTES;
        let slot = if is_small { self.links.staged(slot) } else { slot };
        self.lanes.open(slot, self.layout.records(self.layout.capacity));
        true
    }

    /// Writes the run of an elastic item of `length` bytes, if the link's open buffer has room.
    /// `parts` are the item's bytes, and are both empty if the item is large.
    ///
    /// The announcement of a large item is sent at once, on every hop and even if the conveyor is
    /// not steady: the item's origin can push no other large item until the target has seen it.
    #[inline]
    pub fn write_run(&mut self, link: usize, tag: u32, length: usize, parts: [&[u8]; 2]) -> bool {
        let records = self.layout.run_records(length);
        let Some(run) = self.lanes.claim_run(link, records) else { return false };
        layout::write_run(run, tag, length, parts);
        self.open[link].continuations += records as u32 - 1;
        if self.layout.is_large(length) {
            self.flush(link);
        }
        true
    }

    /// Sends the link's open buffer, if any.
    fn flush(&mut self, link: usize) {
        if let Some((slot, count)) = self.lanes.close(link) {
            self.send(slot, count);
        }
    }

    /// Sends every open buffer. Each PE starts at another link, so that the PEs do not all write to
    /// one peer first.
    pub fn flush_all(&mut self) {
        if self.lanes.are_closed() {
            return;
        }
        let first = ((self.links.runtime().job.rank + 1) % self.links.len()) as u32;
        let mut links = self.lanes.open_links().to_vec();
        links.sort_unstable_by_key(|link| link.wrapping_sub(first));
        links.into_iter().for_each(|link| self.flush(link as usize));
    }

    /// Sends each open buffer that has not grown since the last scan, unless its link has a buffer
    /// in flight. A scan visits every open buffer, so a sender that is busy scans only now and then.
    pub fn flush_idle(&mut self) {
        if self.lanes.are_closed() {
            return self.collect();
        }
        self.calls += 1;
        let is_busy = replace(&mut self.buffers_at_call, self.sent.buffers) != self.sent.buffers;
        if is_busy && self.calls < self.lanes.open_links().len().max(16) {
            return;
        }
        self.calls = 0;
        self.collect();
        for position in (0..self.lanes.open_links().len()).rev() {
            let link = self.lanes.open_links()[position] as usize;
            let (bytes, open) = (self.lanes.claimed_bytes(link) as u32, &mut self.open[link]);
            let is_idle =
                replace(&mut open.scanned_bytes, bytes) == bytes || open.scans >= MOST_SCANS;
            open.scans = open.scans.saturating_add((bytes > 0).into());
            if bytes > 0 && is_idle && self.links.owns_all(link) {
                self.flush(link);
            }
        }
    }

    /// Sends the last buffers of the session, which needs no credit. Returns how many buffers have
    /// gone to other nodes in the session.
    pub fn finish(&mut self) -> i64 {
        self.flush_all();
        self.is_finished = true;
        self.links.remote_passed
    }

    /// Copies collected replies into `out` in the order of their requests, and returns how many.
    #[inline]
    pub fn merge(&mut self, out: &mut [u8]) -> usize {
        let replies = self.replies.as_mut().expect("these items get replies");
        replies.merge(&mut self.links, &mut self.lanes.order, out)
    }

    /// Looks for slots that have come back, as credits or with replies.
    pub fn collect(&mut self) {
        self.links.collect(|links, link, index| {
            let SentBuffer { items, records, number } = self.in_slot[link * links.slots + index];
            if number >= self.cleared {
                self.in_flight =
                    self.in_flight - self.layout.volume(items as usize, records as usize);
            }
        });
    }

    /// The items in open buffers, and in buffers whose credit has not been collected.
    pub fn outstanding(&self) -> Volume {
        let open = self.lanes.open_links().iter().map(|&link| {
            let (link, open) = (link as usize, self.open[link as usize]);
            let records = self.lanes.claimed_bytes(link) / self.layout.record_bytes;
            self.layout.volume(records - open.continuations as usize, records)
        });
        self.in_flight + open.sum()
    }

    /// What all the buffers can hold together.
    pub fn capacity(&self) -> Volume {
        let records = self.in_slot.len() * self.layout.capacity;
        self.layout.volume(records, records)
    }

    /// Stops counting sent buffers as outstanding, though their credits may still be on the way.
    pub fn clear_in_flight(&mut self) {
        (self.in_flight, self.cleared) = (Volume::default(), self.sent.buffers);
    }

    /// The peers that owe this sender credits, while it has more to send or waits for replies.
    pub fn awaited(&self) -> impl Iterator<Item = usize> {
        let waits = !self.is_finished || !self.lanes.order.is_empty();
        let owes = move |&link: &usize| waits && !self.links.owns_all(link);
        (0..self.links.len()).filter(owes).map(|link| self.links.pe(link))
    }

    /// Takes a link's next free slot, and looks for new credits if none is known.
    fn credit(&mut self, link: usize) -> Option<Slot> {
        self.free_slot(link).or_else(|| {
            self.collect();
            self.free_slot(link)
        })
    }

    fn free_slot(&mut self, link: usize) -> Option<Slot> {
        match &mut self.replies {
            Some(replies) => replies.take_free(&mut self.links, link),
            None => self.links.take(link),
        }
    }

    /// Writes the header of a buffer with `count` records, counts the buffer, and sends it.
    fn send(&mut self, mut slot: Slot, count: usize) {
        let sequence = self.links.next_sequence(slot.link());
        let items = count - take(&mut self.open[slot.link()]).continuations as usize;
        let header = Header { records: count as u32, items: items as u32, sequence };
        slot[HEADER].copy_from_slice(bytemuck::bytes_of(&header));
        self.replies.iter_mut().for_each(|replies| replies.expect(&self.links, &slot, count));
        self.in_slot[slot.link() * self.links.slots + slot.index()] =
            SentBuffer { items: header.items, records: header.records, number: self.sent.buffers };
        self.in_flight = self.in_flight + self.layout.volume(items, count);

        let (records, counts) = (self.layout.records(count), self.links.counts());
        let room = self.layout.records(self.layout.capacity).len();
        for (total, variable, amount) in [
            (&mut self.sent.pushed, &counts.sent, items),
            (&mut self.sent.buffers, &counts.buffers, 1),
            (&mut self.sent.filled_bytes, &counts.fill, records.len()),
            (&mut self.sent.room_bytes, &counts.room, room),
        ] {
            *total += amount as u64;
            variable.add(amount as u64);
        }
        let size = self.layout.record_bytes;
        let packed = self.links.pack(&mut slot, records.clone(), size, Direction::Items);
        let payload = Volume { ops: items, bytes: packed.as_ref().unwrap_or(&records).len() };
        self.links.pass(slot, packed.unwrap_or(HEADER.start..records.end), payload);
    }
}
