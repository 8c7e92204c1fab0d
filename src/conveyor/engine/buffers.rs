//! The calls with which a front sends and receives whole buffers.

use super::Engine;
use crate::conveyor::hop::ReceiveBuffer;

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
        self.hops().receiver.collect();
    }

    /// Looks for credits and replies that have come back on the first hop.
    pub fn collect_credits(&mut self) {
        self.sender.collect();
    }

    /// Takes the next collected buffer. The buffer has at least one item, and its sender gets no
    /// credit for it until [`Engine::release`].
    pub fn receive(&mut self) -> Option<ReceiveBuffer> {
        self.hops().receiver.next()
    }

    /// As [`Engine::receive`]. If the items were forwarded with their origins, moves the origins
    /// out of the buffer to `origins`.
    pub fn receive_with_origins(&mut self, origins: &mut Vec<u32>) -> Option<ReceiveBuffer> {
        let mut buffer = self.receive()?;
        if self.hops().receiver.layout.is_tagged() {
            buffer.take_tags(self.layout.item_bytes, origins);
        }
        Some(buffer)
    }

    /// Returns a buffer to its sender as a credit, with any replies that were written into it.
    pub fn release(&mut self, buffer: ReceiveBuffer) {
        self.hops().receiver.release(buffer);
    }

    /// Copies collected replies into `out` in the order of their requests, and returns how many.
    #[inline]
    pub fn merge_replies(&mut self, out: &mut [u8]) -> usize {
        self.sender.merge(out)
    }

    /// As [`Engine::merge_replies`] for a program's own pull: checks the state, and collects first.
    #[track_caller]
    pub fn pull_replies(&mut self, out: &mut [u8]) -> usize {
        if self.is_cut_off() {
            return 0;
        }
        self.expect_begun("pull");
        self.collect_credits();
        let count = self.merge_replies(out);
        if count > 0 {
            self.runtime.progress.note_progress();
        }
        count
    }

    /// Stops counting sent buffers as outstanding, though their credits may still be on the way.
    /// Call this once the targets are known to have handled every item.
    pub fn clear_in_flight(&mut self) {
        self.sender.clear_in_flight();
    }
}
