//! Forwarding: sorts the buffers of one hop into those of the next, and replies the other way.
//!
//! A relay waits only for the next hop, which has buffers of its own, and the last hop waits only
//! for its user to pull. So no cycle of waits can form.

use std::collections::VecDeque;

use super::receiver::{HopReceiver, ReceiveBuffer};
use super::sender::HopSender;
use crate::conveyor::layout::{BufferLayout, Run, read_record};
use crate::conveyor::route::{Routes, Step};
use crate::conveyor::sort;

pub(crate) struct Relay {
    routes: Routes,
    /// This PE's rank.
    rank: usize,
    pub receiver: HopReceiver,
    /// Sends on the hop after that of `receiver`.
    pub sender: HopSender,
    /// The received buffers that have not been released, oldest first. All but the newest have been
    /// forwarded whole, and wait for replies.
    held: VecDeque<ReceiveBuffer>,
    /// The records of the newest held buffer that have not been forwarded.
    unsent: usize,
    /// The replies that have been copied into the oldest held buffer.
    answered: usize,
}

impl Relay {
    pub fn new(routes: Routes, rank: usize, receiver: HopReceiver, sender: HopSender) -> Self {
        let held = VecDeque::new();
        Self { routes, rank, receiver, sender, held, unsent: 0, answered: 0 }
    }

    pub fn begin(&mut self, inbound: BufferLayout, outbound: BufferLayout) {
        self.receiver.begin(inbound);
        self.sender.begin(outbound);
    }

    /// Forwards the items and replies that have arrived, as far as credits allow. A `steady` relay
    /// also sends the buffers that have stopped growing.
    pub fn make_progress(&mut self, steady: bool) {
        self.receiver.collect();
        self.release_done();
        while self.forward() {
            self.release_done();
        }
        if steady {
            self.sender.flush_idle();
        }
    }

    /// Whether every record that has been collected has been copied to the next hop.
    pub fn is_drained(&self) -> bool {
        self.receiver.is_drained() && self.unsent == 0
    }

    /// Whether the relay holds a buffer that it has yet to forward, or to return with replies.
    pub fn holds_buffers(&self) -> bool {
        !self.held.is_empty()
    }

    /// Forwards the rest of one buffer. Returns false if there is no buffer, or a link has no
    /// credit.
    fn forward(&mut self) -> bool {
        if self.unsent == 0 {
            let Some(buffer) = self.receiver.next() else { return false };
            self.unsent = buffer.len();
            self.held.push_back(buffer);
        }
        let buffer = self.held.back().expect("it has unsent items");
        let (source, size) = (buffer.source(), self.receiver.layout.record_bytes);
        let records = &buffer.bytes(size)[(buffer.len() - self.unsent) * size..];
        let Self { routes, rank, sender, .. } = self;
        let rest = match routes.hops - self.receiver.links.hop {
            3 => forward(sender, records, size, routes.middle_step(*rank, source)),
            _ => forward(sender, records, size, routes.last_step(*rank, source)),
        };
        self.unsent = rest.len() / size;
        self.unsent == 0
    }

    /// Releases the held buffers that have been forwarded and have all their replies.
    fn release_done(&mut self) {
        let layout = self.receiver.layout;
        while let Some(oldest) = self.held.front_mut() {
            let is_done = if layout.item.reply_bytes == 0 {
                self.unsent == 0
            } else {
                self.sender.collect();
                let missing = layout.replies(self.answered).end..layout.replies(oldest.len()).end;
                self.answered += self.sender.merge(&mut oldest.slot[missing]);
                self.answered == oldest.len()
            };
            let Some(oldest) = self.held.pop_front_if(|_| is_done) else { return };
            self.answered = 0;
            self.receiver.release(oldest);
        }
    }
}

/// Copies records of `size` bytes to the buffers of their next hop until a link has no credit, and
/// returns the records that were not copied.
fn forward<'a>(
    sender: &mut HopSender,
    mut records: &'a [u8],
    size: usize,
    step: impl Step,
) -> &'a [u8] {
    let layout = sender.layout;
    while !records.is_empty() {
        let full_link = if layout.item.elastic {
            let Run { tag, length, item } = layout.read_run(records);
            let (link, tag) = step.forward(tag);
            if sender.write_run(link, tag, length, [&[], item.unwrap_or_default()]) {
                records = &records[layout.run_records(length) * size..];
                continue;
            }
            link
        } else {
            records = sort::forward(&mut sender.lanes, &layout, records, step);
            let Some(next) = records.get(..size) else { break };
            step.forward(read_record(next).1).0
        };
        if !sender.next_buffer(full_link) {
            break;
        }
    }
    records
}
