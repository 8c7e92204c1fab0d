//! The calls with which a front moves buffers itself, and reads the engine's counts.

use super::buffer::ItemLayout;
use super::counters::PerfCounters;
use super::engine::Engine;
use super::receiver::ReceiveBuffer;
use super::{Shape, State};
use crate::rma::{Runtime, Volume};

impl Engine {
    /// Sends every open buffer, full or not.
    pub fn flush_all(&mut self) {
        self.sender.flush_all();
    }

    /// Sends the open buffers that have stopped growing, on links with no buffer in flight.
    pub fn flush_idle(&mut self) {
        self.sender.flush_idle();
    }

    /// Looks for buffers that have arrived, and queues them for [`Engine::receive`].
    pub fn collect_buffers(&mut self) {
        self.receiver.collect();
    }

    /// Looks for credits and replies that have come back on the first hop.
    pub fn collect_credits(&mut self) {
        self.sender.collect();
    }

    /// Takes the next collected buffer. The buffer has at least one item, and its sender gets no
    /// credit for it until [`Engine::release`].
    pub fn receive(&mut self) -> Option<ReceiveBuffer> {
        self.receiver.next()
    }

    /// Returns a buffer to its sender as a credit, with any replies that were written into it.
    pub fn release(&mut self, buffer: ReceiveBuffer) {
        self.receiver.release(buffer);
    }

    /// Copies collected replies into `out` in the order of their requests, and returns how many.
    #[inline]
    pub fn merge_replies(&mut self, out: &mut [u8]) -> usize {
        self.sender.merge(out)
    }

    /// Stops counting sent buffers as outstanding, though their credits may still be on the way.
    /// Call this once the targets are known to have handled every item.
    pub fn clear_in_flight(&mut self) {
        self.sender.clear_in_flight();
    }

    /// Whether a request that this PE pushed still lacks its merged reply.
    pub fn awaits_replies(&self) -> bool {
        !self.sender.trail.is_empty()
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
    #[inline]
    pub fn buffers_sent(&self) -> u64 {
        self.sender.buffers
    }

    /// The items in the buffers that this PE has sent on the first hop.
    #[inline]
    pub fn items_sent(&self) -> u64 {
        self.sender.items
    }

    /// The sizes of the items of the current or last session.
    #[inline]
    pub fn item_layout(&self) -> ItemLayout {
        self.layout
    }

    /// The number of destinations.
    #[inline]
    pub fn ranks(&self) -> usize {
        self.plan.routes.ranks
    }

    /// The offset of the conveyor's memory, which is the same on every PE and identifies it.
    pub fn offset(&self) -> usize {
        self.block.bytes.start
    }

    pub fn shape(&self) -> Shape {
        self.plan.shape()
    }

    #[inline]
    pub(super) fn state(&self) -> State {
        self.state
    }

    pub fn counters(&self) -> &PerfCounters {
        &self.counters
    }

    #[inline]
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }
}
