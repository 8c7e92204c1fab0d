//! The sending side of one hop: it opens buffers for items, and decides when each goes.

use super::Statistics;
use super::buffer::{BufferLayout, HEADER, Header};
use super::lanes::Lanes;
use super::links::{Links, Slot};
use super::replies::Replies;
use super::reply_order::ReplyOrder;
use super::stage;
use crate::rma::Volume;

/// A buffer that a trickle keeps growing counts as at rest after this many looks.
const MOST_LOOKS: u8 = 8;

pub(super) struct HopSender {
    pub lanes: Lanes,
    /// Whoever writes a request to a lane notes the link here.
    pub trail: ReplyOrder,
    pub frame: BufferLayout,
    pub links: Links,
    replies: Option<Replies>,
    /// Links whose last buffer of the session has not gone, in the order to send them.
    unfinished: Vec<u32>,
    /// For each link, the position of its lane at the last look for buffers at rest, and the looks
    /// that its buffer has been through.
    looks: Box<[(u32, u8)]>,
    /// Calls of `flush_idle` since that look, and `buffers` at the last of them.
    calls: usize,
    buffers_at_call: u64,
    /// For each link, the records in its lane that only continue an elastic item.
    pub continued: Box<[u32]>,
    /// For each slot of each link, the items and records that it has gone with and not come back.
    carried: Box<[[u32; 2]]>,
    slots: usize,
    /// All of those together.
    away: Volume,
    /// Whether the last item that needed a credit found none.
    is_stalled: bool,
    pub items: u64,
    pub buffers: u64,
    filled_bytes: u64,
    room_bytes: u64,
}

impl HopSender {
    /// `trail_length` is zero if items get no reply.
    pub fn new(links: Links, slots: usize, trail_length: usize) -> Self {
        Self {
            lanes: Lanes::new(links.len()),
            trail: ReplyOrder::new(trail_length),
            frame: BufferLayout::default(),
            replies: (trail_length > 0).then(|| Replies::new(links.len(), slots)),
            unfinished: Vec::with_capacity(links.len()),
            looks: vec![(0, 0); links.len()].into(),
            continued: vec![0; links.len()].into(),
            carried: vec![[0; 2]; links.len() * slots].into(),
            slots,
            away: Volume::default(),
            links,
            calls: 0,
            buffers_at_call: 0,
            is_stalled: false,
            items: 0,
            buffers: 0,
            filled_bytes: 0,
            room_bytes: 0,
        }
    }

    pub fn begin(&mut self, frame: BufferLayout) {
        self.clear_in_flight();
        self.frame = frame;
        self.lanes.set_record_bytes(frame.record_bytes);
        self.replies.iter_mut().for_each(|replies| replies.begin(&frame));
        self.unfinished.extend(self.staggered().map(|link| link as u32));
    }

    /// All links. Each PE starts at another, so that not all write to the same peer first.
    fn staggered(&self) -> impl Iterator<Item = usize> + use<> {
        let links = self.links.len();
        let first = (self.links.runtime().job.rank + 1).checked_rem(links).unwrap_or(0);
        (first..links).chain(0..first)
    }

    /// Sends every buffer that is open.
    pub fn flush_all(&mut self) {
        for link in self.staggered() {
            if self.lanes.are_closed() {
                return;
            }
            self.flush(link);
        }
    }

    /// Sends the link's buffer, if one is open, and opens the next. False if there is no credit.
    pub fn turn(&mut self, link: usize) -> bool {
        self.flush(link);
        let credit = self.credit(link);
        let was_stalled = std::mem::replace(&mut self.is_stalled, credit.is_none());
        let Some(slot) = credit else {
            self.links.counts().stalls.add((!was_stalled).into());
            return false;
        };
        let is_small = self.frame.record_bytes <= stage::MOST_RECORD_BYTES;
        let slot = if is_small { self.links.staged(slot) } else { slot };
        self.lanes.open(slot, self.frame.records(self.frame.capacity));
        true
    }

    /// Sends the buffers that have not grown since the last look, where the link is otherwise idle.
    ///
    /// A look visits every link, so an sender that is busy sending looks only now and then.
    pub fn flush_idle(&mut self) {
        if self.lanes.are_closed() {
            return self.collect();
        }
        self.calls += 1;
        let busy = std::mem::replace(&mut self.buffers_at_call, self.buffers) != self.buffers;
        if busy && self.calls < self.links.len().max(16) {
            return;
        }
        self.calls = 0;
        self.collect();
        for link in 0..self.links.len() {
            let position = self.lanes.passed_bytes(link) as u32;
            let (before, looks) = self.looks[link];
            self.looks[link] = (position, looks.saturating_add((position > 0).into()));
            let rested = position == before || looks >= MOST_LOOKS;
            if position > 0 && rested && self.links.all_here(link) {
                self.flush(link);
            }
        }
    }

    /// Sends each link's last buffer of the session, as credits allow. True once all have gone.
    /// No lane is open after the first call.
    pub fn finish(&mut self) -> bool {
        self.collect();
        let mut unfinished = std::mem::take(&mut self.unfinished);
        unfinished.retain(|&link| {
            let open = self.lanes.close(link as usize);
            let last = open.or_else(|| self.credit(link as usize).map(|slot| (slot, 0)));
            last.map(|(slot, count)| self.send(slot, count, true)).is_none()
        });
        self.unfinished = unfinished;
        self.unfinished.is_empty()
    }

    /// Copies the replies that have been collected into `out` in the order of their requests, and
    /// returns how many.
    #[inline]
    pub fn merge(&mut self, out: &mut [u8]) -> usize {
        let replies = self.replies.as_mut().expect("these items get replies");
        replies.merge(&mut self.links, &mut self.trail, out)
    }

    /// Notes the slots that have come back.
    pub fn collect(&mut self) {
        self.links.collect(|_, link, index| {
            let [ops, records] = std::mem::take(&mut self.carried[link * self.slots + index]);
            self.away = self.away - self.frame.load(ops as usize, records as usize);
        });
    }

    /// The items in open buffers, and in those that have not come back.
    pub fn outstanding(&self) -> Volume {
        let open = (0..self.links.len()).map(|link| {
            let records = self.lanes.passed_bytes(link) / self.frame.record_bytes;
            self.frame.load(records - self.continued[link] as usize, records)
        });
        self.away + open.sum()
    }

    /// All but the items.
    pub fn statistics(&self) -> Statistics {
        let Self { buffers, filled_bytes, room_bytes, .. } = *self;
        Statistics {
            buffers,
            bytes: self.links.bytes,
            filled_bytes,
            room_bytes,
            ..Statistics::default()
        }
    }

    /// What all the buffers can hold.
    pub fn capacity(&self) -> Volume {
        let records = self.carried.len() * self.frame.capacity;
        self.frame.load(records, records)
    }

    /// Counts all that was sent as dealt with, though its credits may still be on their way.
    pub fn clear_in_flight(&mut self) {
        if std::mem::take(&mut self.away) != Volume::default() {
            self.carried.fill([0; 2]);
        }
    }

    /// The PEs that keep this one's buffers, where it has more to send them or waits for replies.
    pub fn awaited(&self) -> impl Iterator<Item = usize> {
        let waits = !self.unfinished.is_empty() || !self.trail.is_empty();
        let kept = move |&link: &usize| waits && !self.links.all_here(link);
        (0..self.links.len()).filter(kept).map(|link| self.links.pe(link))
    }

    fn credit(&mut self, link: usize) -> Option<Slot> {
        self.take(link).or_else(|| {
            self.collect();
            self.take(link)
        })
    }

    fn take(&mut self, link: usize) -> Option<Slot> {
        match &mut self.replies {
            Some(replies) => replies.take_spare(&mut self.links, link),
            None => self.links.take(link),
        }
    }

    /// Sends the link's buffer, if one is open.
    pub fn flush(&mut self, link: usize) {
        if let Some((slot, count)) = self.lanes.close(link) {
            self.send(slot, count, false);
        }
    }

    fn send(&mut self, mut slot: Slot, count: usize, last: bool) {
        let sequence = self.links.next_sequence(slot.link());
        let items = count - std::mem::take(&mut self.continued[slot.link()]) as usize;
        let header =
            Header { records: count as u32, items: items as u32, sequence, last: last.into() };
        slot[HEADER].copy_from_slice(bytemuck::bytes_of(&header));
        self.replies.iter_mut().for_each(|replies| replies.expect(&slot, count));
        self.looks[slot.link()] = (0, 0);
        self.carried[slot.link() * self.slots + slot.index()] = [items as u32, count as u32];
        self.away = self.away + self.frame.load(items, count);
        self.items += items as u64;
        self.buffers += 1;
        let [filled, room] =
            [count, self.frame.capacity].map(|count| self.frame.records(count).len());
        (self.filled_bytes, self.room_bytes) =
            (self.filled_bytes + filled as u64, self.room_bytes + room as u64);
        let counts = self.links.counts();
        counts.sent.add(items as u64);
        counts.buffers.add(1);
        counts.fill.add(filled as u64);
        counts.room.add(room as u64);
        self.links.pass(
            slot,
            HEADER.start..self.frame.records(count).end,
            Volume { ops: items, bytes: filled },
        );
    }
}
