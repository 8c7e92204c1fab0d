//! What an engine tells about itself: counts, sizes, and the peers that it waits for.

use super::{Engine, Hops};
use crate::conveyor::hop::HopSender;
use crate::conveyor::layout::ItemLayout;
use crate::conveyor::{PerfCounters, Shape, Statistics};
use crate::rma::{Origin, Runtime, Volume};

impl Engine {
    /// The peers that this PE waits for: those that owe it credits or replies, those with which it
    /// is moving a large item and, once it has finished a hop, its late neighbours in the counting
    /// tree.
    pub fn awaited(&self) -> Vec<usize> {
        let hops = self.hops();
        let senders = hops.relays.iter().map(|relay| &relay.sender).chain([&self.sender]);
        let mut peers = Vec::from_iter(senders.flat_map(HopSender::awaited));
        if hops.sent.is_some() {
            peers.extend(hops.tree.awaited());
        }
        peers.extend(self.forwarder.rendezvous.iter().flat_map(|it| it.peers()));
        peers
    }

    /// What this PE has sent and received. For elastic items, `delivered` counts records.
    pub fn statistics(&self) -> Statistics {
        let Hops { relays, receiver, .. } = &*self.hops();
        let mut sum = Statistics { delivered: receiver.records, ..self.sender.sent };
        sum.bytes = self.sender.links.bytes_sent + receiver.links.bytes_sent;
        sum.bytes += self.forwarder.rendezvous.as_ref().map_or(0, |it| it.bytes_sent());
        relays.iter().fold(sum, |sum, relay| {
            let bytes = relay.sender.links.bytes_sent + relay.receiver.links.bytes_sent;
            let sent = relay.sender.sent;
            sum.plus(Statistics { pushed: 0, forwarded: sent.pushed, bytes, ..sent })
        })
    }

    /// Whether the conveyor was made with [`Options::origin`](crate::conveyor::Options::origin).
    pub fn has_origins(&self) -> bool {
        self.options.origin
    }

    /// Whether a request that this PE pushed still lacks its merged reply.
    pub fn awaits_replies(&self) -> bool {
        !self.sender.lanes.order.is_empty()
    }

    /// Whether every item that this PE pushed has left it, and every request has had its reply.
    pub fn is_idle(&self) -> bool {
        self.sender.lanes.are_closed() && !self.awaits_replies() && self.large_bytes().is_none()
    }

    /// The items in open buffers and in buffers whose credit has not come back, with the bytes of a
    /// large item that is being sent.
    pub fn outstanding(&self) -> Volume {
        self.sender.outstanding() + Volume { ops: 0, bytes: self.large_bytes().unwrap_or(0) }
    }

    /// What the buffers of the first hop can hold together.
    pub fn capacity(&self) -> Volume {
        self.sender.capacity()
    }

    /// The buffers that this PE has sent on the first hop.
    pub fn buffers_sent(&self) -> u64 {
        self.sender.sent.buffers
    }

    /// The items in the buffers that this PE has sent on the first hop.
    pub fn items_sent(&self) -> u64 {
        self.sender.sent.pushed
    }

    /// The sizes of the items of the current or last session.
    pub fn item_layout(&self) -> ItemLayout {
        self.layout
    }

    /// The number of destinations.
    pub fn ranks(&self) -> usize {
        self.plan.routes.ranks
    }

    /// The offset of the conveyor's memory, which is the same on every PE and identifies it.
    pub fn offset(&self) -> usize {
        self.block.bytes.start
    }

    /// Identifies the conveyor in messages.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    pub fn shape(&self) -> Shape {
        self.plan.shape()
    }

    pub fn counters(&self) -> &PerfCounters {
        &self.counters
    }

    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }
}
