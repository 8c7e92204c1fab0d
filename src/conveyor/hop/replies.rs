//! The replies that come back to a sender, and their merging into the order of the requests.
//!
//! A reply travels back in the slot that carried its request, at the same index, so it needs no
//! token.

use std::collections::VecDeque;

use crate::conveyor::layout::BufferLayout;
use crate::conveyor::link::packing::Direction;
use crate::conveyor::link::{Links, Slot};
use crate::conveyor::sort::{self, Lanes, ReplyOrder};

pub(super) struct Replies {
    /// Each lane reads the oldest slot that has come back on its link.
    lanes: Lanes,
    layout: BufferLayout,
    /// For each slot of each link, the number of requests that the slot last carried.
    requests: Box<[u32]>,
    /// For each link, the slots whose replies have all been read, oldest first.
    free: Box<[VecDeque<Slot>]>,
}

impl Replies {
    pub fn new(links: &Links, simd: bool) -> Self {
        Self {
            lanes: Lanes::new(links.len(), 0, simd),
            layout: BufferLayout::default(),
            requests: vec![0; links.len() * links.slots].into(),
            free: (0..links.len()).map(|_| VecDeque::with_capacity(links.slots)).collect(),
        }
    }

    pub fn begin(&mut self, layout: BufferLayout) {
        self.layout = layout;
        self.lanes.set_record_bytes(layout.item.reply_bytes);
    }

    /// Records that a slot is being sent with `count` requests.
    pub fn expect(&mut self, links: &Links, slot: &Slot, count: usize) {
        self.requests[slot.link() * links.slots + slot.index()] = count as u32;
    }

    /// Takes the link's next slot, if that slot has come back and its replies have been read.
    pub fn take_free(&mut self, links: &mut Links, link: usize) -> Option<Slot> {
        self.refill(links, link);
        self.free[link].pop_front()
    }

    /// Moves an exhausted lane on to the link's next replies. Returns whether the lane has a reply.
    fn refill(&mut self, links: &mut Links, link: usize) -> bool {
        while self.lanes.is_exhausted(link) {
            self.free[link].extend(self.lanes.close(link).map(|(slot, _)| slot));
            let Some(mut slot) = links.take(link) else { return false };
            let count = self.requests[link * links.slots + slot.index()];
            let (replies, size) =
                (self.layout.replies(count as usize), self.layout.item.reply_bytes);
            links.unpack(&mut slot, replies.clone(), size, Direction::Replies);
            self.lanes.open(slot, replies);
        }
        true
    }

    /// Copies replies into `out` in `order`, until one has not arrived or `out` is full. Returns
    /// how many were copied.
    pub fn merge(&mut self, links: &mut Links, order: &mut ReplyOrder, out: &mut [u8]) -> usize {
        let (mut merged, size) = (0, self.layout.item.reply_bytes);
        while let Some(&link) = order.oldest().first()
            && merged * size < out.len()
            && self.refill(links, link.into())
        {
            let count =
                sort::merge(&mut self.lanes, order.oldest(), &mut out[merged * size..], size);
            order.remove(count);
            merged += count;
        }
        merged
    }
}
