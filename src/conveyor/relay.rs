//! Forwarding: sorts the buffers of one hop into those of the next, and replies the other way.
//!
//! A relay waits only for the next hop, which has buffers of its own, and the last hop waits only
//! for its user to pull. So no cycle of waits can form.

use std::collections::VecDeque;

use super::buffer::{BufferLayout, read_record};
use super::elastic;
use super::receiver::{HopReceiver, ReceiveBuffer};
use super::route::{Routes, Step};
use super::sender::HopSender;
use super::sort::sort;

pub(super) struct Relay {
    routes: Routes,
    rank: usize,
    /// The hop of the receiver.
    hop: usize,
    pub receiver: HopReceiver,
    pub sender: HopSender,
    steady: bool,
    /// The buffers that have not been given back, oldest first. All but the newest are forwarded,
    /// and wait for replies.
    held: VecDeque<ReceiveBuffer>,
    /// Records of the newest buffer that are still to be forwarded.
    unsent: usize,
    /// Replies that the oldest buffer has been given.
    answered: usize,
    finished: bool,
}

impl Relay {
    pub fn new(
        routes: Routes,
        rank: usize,
        hop: usize,
        receiver: HopReceiver,
        sender: HopSender,
    ) -> Self {
        let held = VecDeque::new();
        Self {
            routes,
            rank,
            hop,
            receiver,
            sender,
            steady: false,
            held,
            unsent: 0,
            answered: 0,
            finished: true,
        }
    }

    pub fn begin(&mut self, inbound: BufferLayout, outbound: BufferLayout, steady: bool) {
        self.receiver.begin(inbound);
        self.sender.begin(outbound);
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
        self.receiver.collect();
        self.give_back();
        while self.forward() {
            self.give_back();
        }
        if self.receiver.is_finished() && self.unsent == 0 {
            self.finished = self.sender.finish() && self.held.is_empty();
        } else if self.steady {
            self.sender.flush_idle();
        }
    }

    /// Forwards the rest of a buffer. False if there is none, or a link has no credit.
    fn forward(&mut self) -> bool {
        if self.unsent == 0 {
            let Some(buffer) = self.receiver.next() else { return false };
            self.unsent = buffer.count;
            self.held.push_back(buffer);
        }
        let source = self.held.back().expect("it has unsent items").source as usize;
        match self.routes.hops - self.hop {
            3 => self.forward_by(self.routes.middle_step(self.rank, source)),
            _ => self.forward_by(self.routes.last_step(self.rank, source)),
        }
    }

    fn forward_by(&mut self, step: impl Step) -> bool {
        let (buffer, frame) = (self.held.back().expect("it has unsent items"), self.receiver.frame);
        let all = &buffer.slot[frame.records(buffer.count)];
        let mut rest = &all[all.len() - self.unsent * frame.record_bytes..];
        if frame.elastic {
            self.unsent = elastic::forward(&mut self.sender, rest, step).len() / frame.record_bytes;
            return self.unsent == 0;
        }
        loop {
            rest = sort(&mut self.sender, rest, step);
            self.unsent = rest.len() / frame.record_bytes;
            let Some(next) = rest.get(..frame.record_bytes) else { return true };
            if !self.sender.turn(step.forward(read_record(next).1).0) {
                return false;
            }
        }
    }

    /// Gives back the buffers that are forwarded and have all their replies.
    fn give_back(&mut self) {
        let frame = self.receiver.frame;
        while let Some(oldest) = self.held.front_mut() {
            let is_done = if frame.reply_bytes == 0 {
                self.unsent == 0
            } else {
                self.sender.collect();
                let replies = &mut oldest.slot[frame.replies(oldest.count)];
                self.answered +=
                    self.sender.merge(&mut replies[self.answered * frame.reply_bytes..]);
                self.answered == oldest.count
            };
            let Some(oldest) = self.held.pop_front_if(|_| is_done) else { return };
            self.answered = 0;
            self.receiver.release(oldest);
        }
    }
}
