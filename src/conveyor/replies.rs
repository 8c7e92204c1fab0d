//! The replies that come back to an outlet, and their merging into the order of the requests.
//!
//! A reply travels back in the slot that carried its request, at the same index, so it needs no
//! token.

use std::collections::VecDeque;

use super::buffer::{Frame, with_size};
use super::lanes::{Format, Lanes};
use super::links::{Links, Slot};
use super::trail::Trail;

pub(super) struct Replies {
    /// Reads the oldest slot that has come back on each link.
    lanes: Lanes,
    replies_at: usize,
    reply_bytes: usize,
    /// For each slot of each link, the requests that it last carried.
    asked: Box<[u32]>,
    slots: usize,
    /// For each link, the slots whose replies have all been read, oldest first.
    spare: Box<[VecDeque<Slot>]>,
}

impl Replies {
    pub fn new(links: usize, slots: usize) -> Self {
        Self {
            lanes: Lanes::new(links),
            replies_at: 0,
            reply_bytes: 0,
            asked: vec![0; links * slots].into(),
            slots,
            spare: (0..links).map(|_| VecDeque::with_capacity(slots)).collect(),
        }
    }

    pub fn begin(&mut self, frame: &Frame) {
        (self.replies_at, self.reply_bytes) = (frame.replies_at, frame.reply_bytes);
        self.lanes.set_format(Format::new(frame.reply_bytes, false));
    }

    /// Notes that a slot leaves with `count` requests.
    pub fn expect(&mut self, slot: &Slot, count: usize) {
        self.asked[slot.link() * self.slots + slot.index()] = count as u32;
    }

    /// The link's next slot, if it has come back and its replies have been read.
    pub fn take_spare(&mut self, links: &mut Links, link: usize) -> Option<Slot> {
        self.turn(links, link);
        self.spare[link].pop_front()
    }

    /// Moves a spent lane on to the next replies of its link. False if none have come.
    fn turn(&mut self, links: &mut Links, link: usize) -> bool {
        while self.lanes.is_spent(link) {
            self.spare[link].extend(self.lanes.close(link).map(|(slot, _)| slot));
            let Some(slot) = links.take(link) else { return false };
            let count = self.asked[link * self.slots + slot.index()];
            self.lanes.open(slot, self.replies_at, count as usize);
        }
        true
    }

    /// Copies the next replies into `out`, as far as they have come, and returns how many.
    pub fn merge(&mut self, links: &mut Links, trail: &mut Trail, out: &mut [u8]) -> usize {
        let mut merged = 0;
        loop {
            let (order, out) = (trail.oldest(), &mut out[merged * self.reply_bytes..]);
            let (Some(&link), false) = (order.first(), out.is_empty()) else { return merged };
            if !self.turn(links, link.into()) {
                return merged;
            }
            let count =
                with_size!(self.reply_bytes, |size| read(&mut self.lanes, order, out, size));
            trail.remove(count);
            merged += count;
        }
    }
}

/// Reads one reply from each link in `order`, until a lane is spent.
#[inline(always)]
fn read(lanes: &mut Lanes, order: &[u16], out: &mut [u8], size: usize) -> usize {
    let mut cursors = lanes.cursors(Format::new(size, false)).expect("set by begin");
    let wanted = order.len().min(out.len() / size);
    let mut places = order.iter().zip(out.chunks_exact_mut(size));
    places.position(|(&link, reply)| !cursors.read(link.into(), reply)).unwrap_or(wanted)
}
