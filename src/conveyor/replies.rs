//! The replies that come back to an sender, and their merging into the order of the requests.
//!
//! A reply travels back in the slot that carried its request, at the same index, so it needs no
//! token.

use std::collections::VecDeque;

use super::buffer::{BufferLayout, with_size};
use super::lanes::{Cursors, GROUP, Lanes};
use super::links::{Links, Slot};
use super::reply_order::ReplyOrder;

pub(super) struct Replies {
    /// Reads the oldest slot that has come back on each link.
    lanes: Lanes,
    frame: BufferLayout,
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
            frame: BufferLayout::default(),
            asked: vec![0; links * slots].into(),
            slots,
            spare: (0..links).map(|_| VecDeque::with_capacity(slots)).collect(),
        }
    }

    pub fn begin(&mut self, frame: &BufferLayout) {
        self.frame = *frame;
        self.lanes.set_record_bytes(frame.reply_bytes);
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
            self.lanes.open(slot, self.frame.replies(count as usize));
        }
        true
    }

    /// Copies the next replies into `out`, as far as they have come, and returns how many.
    pub fn merge(&mut self, links: &mut Links, trail: &mut ReplyOrder, out: &mut [u8]) -> usize {
        let mut merged = 0;
        loop {
            let (order, out) = (trail.oldest(), &mut out[merged * self.frame.reply_bytes..]);
            let (Some(&link), false) = (order.first(), out.is_empty()) else { return merged };
            if !self.turn(links, link.into()) {
                return merged;
            }
            let (lanes, size) = (&mut self.lanes, self.frame.reply_bytes);
            let count = match read_blocks(lanes, order, out) {
                0 => with_size!(size, SIZE => read::<SIZE>(lanes, order, out, size)),
                count => count,
            };
            trail.remove(count);
            merged += count;
        }
    }
}

/// Reads as many whole blocks as vector instructions can.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn read_blocks(lanes: &mut Lanes, order: &[u16], out: &mut [u8]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if let Some(wide) = super::wide::Wide::suiting(lanes) {
        return wide.merge(lanes, order, out);
    }
    0
}

/// Reads one reply from each link in `order`, until a lane is spent.
#[inline(never)]
fn read<const SIZE: usize>(lanes: &mut Lanes, order: &[u16], out: &mut [u8], size: usize) -> usize {
    let size = if SIZE > 0 { SIZE } else { size };
    let mut cursors = lanes.cursors(size).expect("set by begin");
    let grouped = read_groups::<GROUP>(&mut cursors, order, out, size);
    grouped + read_groups::<1>(&mut cursors, &order[grouped..], &mut out[grouped * size..], size)
}

#[inline(always)]
fn read_groups<const N: usize>(
    cursors: &mut Cursors<'_>,
    order: &[u16],
    out: &mut [u8],
    size: usize,
) -> usize {
    let mut count = 0;
    for (links, out) in order.as_chunks::<N>().0.iter().zip(out.chunks_exact_mut(N * size)) {
        let Some(places) = cursors.claim::<N>(std::array::from_fn(|index| links[index].into()))
        else {
            break;
        };
        for index in 0..N {
            out[index * size..][..size].copy_from_slice(places[index]);
        }
        count += N;
    }
    count
}
