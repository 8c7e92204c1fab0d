//! Forwarding: sorts the buffers of one hop into those of the next, and replies the other way.
//!
//! A relay waits only for the next hop, which has buffers of its own, and the last hop waits only
//! for its user to pull. So no cycle of waits can form.

use std::collections::VecDeque;

use super::buffer::{Frame, with_size};
use super::inlet::{Arrival, Inlet};
use super::lanes::Format;
use super::outlet::Outlet;
use super::route::{self, Routes};

pub(super) struct Relay {
    routes: Routes,
    /// The hop of the inlet.
    hop: usize,
    inlet: Inlet,
    pub outlet: Outlet,
    steady: bool,
    /// The buffers that have not been given back, oldest first. All but the newest are forwarded,
    /// and wait for replies.
    held: VecDeque<Arrival>,
    /// Items of the newest buffer that are still to be forwarded.
    unsent: usize,
    /// Replies that the oldest buffer has been given.
    answered: usize,
    finished: bool,
}

impl Relay {
    pub fn new(routes: Routes, hop: usize, inlet: Inlet, outlet: Outlet) -> Self {
        let held = VecDeque::new();
        Self {
            routes,
            hop,
            inlet,
            outlet,
            steady: false,
            held,
            unsent: 0,
            answered: 0,
            finished: true,
        }
    }

    pub fn begin(&mut self, inbound: Frame, outbound: Frame, steady: bool) {
        self.inlet.begin(inbound);
        self.outlet.begin(outbound);
        (self.steady, self.finished) = (steady, false);
    }

    /// Whether the relay has nothing more to do in this session.
    pub fn is_finished(&self) -> bool {
        self.finished
    }

    /// Moves all that has come and can be moved.
    pub fn perform(&mut self) {
        if self.finished {
            return;
        }
        self.inlet.collect();
        self.give_back();
        while self.forward() {
            self.give_back();
        }
        if self.inlet.is_finished() && self.unsent == 0 {
            self.finished = self.outlet.finish() && self.held.is_empty();
        } else if self.steady {
            self.outlet.flush_resting();
        }
    }

    /// Forwards the rest of a buffer. False if there is none, or a link has no credit.
    fn forward(&mut self) -> bool {
        if self.unsent == 0 {
            let Some(arrival) = self.inlet.next() else { return false };
            self.unsent = arrival.count;
            self.held.push_back(arrival);
        }
        let (arrival, frame) = (self.held.back().expect("it has unsent items"), self.inlet.frame);
        let stamp = self.routes.stamp(self.hop, arrival.source);
        loop {
            let items = arrival.items(&frame, arrival.count - self.unsent);
            let tags = &arrival.tags(&frame)[..self.unsent];
            self.unsent -= sort(&mut self.outlet, items, tags, stamp);
            let Some(&next) = tags[..self.unsent].last() else { return true };
            if !self.outlet.turn(route::forward(next, stamp).0) {
                return false;
            }
        }
    }

    /// Gives back the buffers that are forwarded and have all their replies.
    fn give_back(&mut self) {
        let frame = self.inlet.frame;
        while let Some(oldest) = self.held.front_mut() {
            let is_done = if frame.reply_bytes == 0 {
                self.unsent == 0
            } else {
                let replies = &mut oldest.slot[frame.replies(oldest.count)];
                self.answered +=
                    self.outlet.merge(&mut replies[self.answered * frame.reply_bytes..]);
                self.answered == oldest.count
            };
            let Some(oldest) = self.held.pop_front_if(|_| is_done) else { return };
            self.answered = 0;
            self.inlet.release(oldest);
        }
    }
}

/// Writes items to the lanes that their tags name, until one is spent, and returns how many.
fn sort(outlet: &mut Outlet, items: &[u8], tags: &[u32], stamp: u32) -> usize {
    let Frame { item_bytes, reply_bytes, tagged, .. } = outlet.frame;
    with_size!(item_bytes, |size| match (tagged, reply_bytes > 0) {
        (false, false) => sort_as::<false, false>(outlet, items, size, tags, stamp),
        (false, true) => sort_as::<false, true>(outlet, items, size, tags, stamp),
        (true, false) => sort_as::<true, false>(outlet, items, size, tags, stamp),
        (true, true) => sort_as::<true, true>(outlet, items, size, tags, stamp),
    })
}

#[inline(always)]
fn sort_as<const TAGGED: bool, const REPLIES: bool>(
    outlet: &mut Outlet,
    items: &[u8],
    size: usize,
    tags: &[u32],
    stamp: u32,
) -> usize {
    let mut cursors = outlet.lanes.cursors(Format::new(size, TAGGED)).expect("set by begin");
    let mut pen = outlet.trail.pen();
    for (index, (item, &tag)) in items.chunks_exact(size).zip(tags.iter().rev()).enumerate() {
        let (link, tag) = route::forward(tag, stamp);
        if !cursors.write(link, item, tag) {
            return index;
        }
        if REPLIES {
            pen.note(link);
        }
    }
    tags.len()
}
