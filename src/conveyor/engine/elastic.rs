//! Pushes and reads elastic items, which have any length.
//!
//! An item that fits a buffer travels in one. A large item stays at its origin until its target
//! reads the announcement and fetches the item by [rendezvous](crate::conveyor::link::rendezvous).

use std::borrow::Cow;

use super::Engine;
use crate::conveyor::hop::ReceiveBuffer;
use crate::conveyor::layout::Run;
use crate::conveyor::link::rendezvous::Rendezvous;

impl Engine {
    /// Whether an item of this length exceeds a buffer, and so needs [`Engine::push_large`].
    #[inline]
    pub fn is_large(&self, length: usize) -> bool {
        self.sender.layout.is_large(length)
    }

    /// Writes the concatenation of `parts` as one item, if the item is not large and its link has
    /// an open buffer with room.
    #[inline]
    #[track_caller]
    pub fn write_elastic(&mut self, destination: usize, parts: [&[u8]; 2]) -> bool {
        let (link, length) = (self.link_to(destination), parts[0].len() + parts[1].len());
        !self.is_large(length) && self.sender.write_run(link, destination as u32, length, parts)
    }

    /// As [`Engine::write_elastic`], but opens the next buffer if need be. Returns false if the
    /// link has no credit, or if the item is large.
    #[inline]
    #[track_caller]
    pub fn push_elastic(&mut self, destination: usize, parts: [&[u8]; 2]) -> bool {
        self.write_elastic(destination, parts)
            || !self.is_large(parts[0].len() + parts[1].len())
                && self.make_room(destination)
                && self.write_elastic(destination, parts)
    }

    /// Pushes a [large](Engine::is_large) item: the last `length` bytes of the vector that `take`
    /// returns. The engine keeps the vector until the destination has fetched the item.
    ///
    /// Returns false without calling `take` if the link has no credit, or if an earlier large item
    /// has not been fetched yet.
    #[track_caller]
    pub fn push_large(
        &mut self,
        destination: usize,
        length: usize,
        take: impl FnOnce() -> Vec<u8>,
    ) -> bool {
        let (link, tag) = (self.link_to(destination), destination as u32);
        let announce = |engine: &mut Self| engine.sender.write_run(link, tag, length, [&[], &[]]);
        let is_announced = self.large_bytes().is_none()
            && (announce(self) || self.make_room(destination) && announce(self));
        if is_announced {
            self.rendezvous().send(self.members.pe_of(destination), take(), length);
            // The target may already have answered, so the next wait must not sleep first.
            self.runtime.progress.note_progress();
        }
        self.refused |= !is_announced;
        is_announced
    }

    /// Reads the item that starts at record `*next` of `buffer`, moves `*next` past the item, and
    /// returns the item's origin and bytes.
    ///
    /// Returns `None` while a large item is being fetched. Make progress and repeat the call for
    /// the same item before reading any other.
    #[inline]
    pub fn read_elastic<'a>(
        &self,
        buffer: &'a ReceiveBuffer,
        next: &mut usize,
    ) -> Option<(usize, Cow<'a, [u8]>)> {
        let (layout, size) = (&self.sender.layout, self.sender.layout.record_bytes);
        let Run { tag, length, item } = layout.read_run(&buffer.bytes(size)[*next * size..]);
        let origin = if self.plan.routes.hops == 1 { buffer.source() } else { tag as usize };
        let item = match item {
            Some(item) => Cow::Borrowed(item),
            None => Cow::Owned(self.rendezvous().receive(self.members.pe_of(origin))?),
        };
        *next += layout.run_records(length);
        Some((origin, item))
    }

    /// The length of the large item that this PE is sending, if there is one.
    pub(super) fn large_bytes(&self) -> Option<usize> {
        self.forwarder.rendezvous.as_ref()?.sending()
    }

    fn rendezvous(&self) -> &Rendezvous {
        self.forwarder.rendezvous.as_ref().expect("items are elastic")
    }
}
