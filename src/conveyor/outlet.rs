//! The sending side of one hop: it opens buffers for items, and decides when each goes.

use super::buffer::{Frame, HEADER, Header};
use super::lanes::Lanes;
use super::links::{Links, Slot};
use super::replies::Replies;
use super::trail::Trail;

/// A buffer that a trickle keeps growing counts as at rest after this many looks.
const MOST_LOOKS: u8 = 8;

pub(super) struct Outlet {
    pub lanes: Lanes,
    /// Whoever writes a request to a lane notes the link here.
    pub trail: Trail,
    pub frame: Frame,
    links: Links,
    replies: Option<Replies>,
    /// Links whose last buffer of the session has not gone, in the order to send them.
    unfinished: Vec<u32>,
    /// For each link, the position of its lane at the last look for buffers at rest, and the looks
    /// that its buffer has been through.
    looks: Box<[(u32, u8)]>,
    /// Calls of `flush_resting` since that look, and `buffers` at the last of them.
    calls: usize,
    buffers_at_call: u64,
    pub items: u64,
    pub buffers: u64,
}

impl Outlet {
    /// `trail_length` is zero if items get no reply.
    pub fn new(links: Links, slots: usize, trail_length: usize) -> Self {
        Self {
            lanes: Lanes::new(links.len()),
            trail: Trail::new(trail_length),
            frame: Frame::default(),
            replies: (trail_length > 0).then(|| Replies::new(links.len(), slots)),
            unfinished: Vec::with_capacity(links.len()),
            looks: vec![(0, 0); links.len()].into(),
            links,
            calls: 0,
            buffers_at_call: 0,
            items: 0,
            buffers: 0,
        }
    }

    pub fn begin(&mut self, frame: Frame) {
        self.frame = frame;
        self.lanes.set_record_bytes(frame.record_bytes);
        self.replies.iter_mut().for_each(|replies| replies.begin(&frame));
        // Each PE starts at another link, so that not all write to the same peer first.
        let (links, first) = (self.links.len(), self.links.context().job.rank + 1);
        self.unfinished.extend((0..links).map(|step| ((first + step) % links) as u32));
    }

    /// Sends the link's buffer, if one is open, and opens the next. False if there is no credit.
    pub fn turn(&mut self, link: usize) -> bool {
        self.flush(link);
        let Some(slot) = self.credit(link) else { return false };
        self.lanes.open(slot, self.frame.records(self.frame.capacity));
        true
    }

    /// Sends the buffers that have not grown since the last look, where the link is otherwise idle.
    ///
    /// A look visits every link, so an outlet that is busy sending looks only now and then.
    pub fn flush_resting(&mut self) {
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
        let mut unfinished = std::mem::take(&mut self.unfinished);
        unfinished.retain(|&link| {
            let open = self.lanes.close(link as usize);
            let last = open.or_else(|| self.credit(link as usize).map(|slot| (slot, 0)));
            last.map(|(slot, count)| self.send(slot, count, true)).is_none()
        });
        self.unfinished = unfinished;
        self.unfinished.is_empty()
    }

    /// Copies replies into `out` in the order of their requests, and returns how many.
    pub fn merge(&mut self, out: &mut [u8]) -> usize {
        self.collect();
        let replies = self.replies.as_mut().expect("these items get replies");
        replies.merge(&mut self.links, &mut self.trail, out)
    }

    fn collect(&mut self) {
        self.links.collect(|_, _| {});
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

    fn flush(&mut self, link: usize) {
        if let Some((slot, count)) = self.lanes.close(link) {
            self.send(slot, count, false);
        }
    }

    fn send(&mut self, mut slot: Slot, count: usize, last: bool) {
        let sequence = self.links.next_sequence(slot.link());
        let header = Header { items: count as u32, sequence, last: last.into(), op: 0 };
        slot[HEADER].copy_from_slice(bytemuck::bytes_of(&header));
        self.replies.iter_mut().for_each(|replies| replies.expect(&slot, count));
        self.looks[slot.link()] = (0, 0);
        self.items += count as u64;
        self.buffers += 1;
        self.links.pass(slot, HEADER.start..self.frame.records(count).end);
    }
}
