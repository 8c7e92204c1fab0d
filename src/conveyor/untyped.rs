//! The front for C: a conveyor whose item size is known only at run time.

use std::borrow::Cow;

use super::engine::{Engine, State};
pub use super::layout::ItemLayout;
use super::pull::PullCursor;
use super::sort::UntypedItem;
use super::{ItemType, Options, PerfCounters, Statistics};
use crate::Result;
use crate::fabric::WaitKind;
use crate::rma::Team;

/// A [`Conveyor`](super::Conveyor) with origins, or a [`RequestReply`](super::RequestReply), whose
/// items are byte slices.
///
/// | Layout | Push with | Pull with | Advance with |
/// |---|---|---|---|
/// | plain | `write`, `push`, `lanes` | `peek`, `skip`, `unpull` | `advance` |
/// | with replies | `write`, `push` | `pull_reply` | `advance_serving` |
/// | elastic | `push_elastic` | `pull_elastic` | `advance` |
pub struct Untyped<'team> {
    team: &'team Team,
    engine: Engine,
    /// The layout that the buffers were planned for.
    planned: ItemLayout,
    cursor: PullCursor,
    /// Holds one reply while it is computed, since its place may overlap its request.
    reply: Box<[u8]>,
}

impl<'team> Untyped<'team> {
    /// Collective: makes a conveyor whose buffers suit `layout`.
    pub fn new(team: &'team Team, options: Options, layout: ItemLayout) -> Result<Self> {
        let steady = options.steady || layout.reply_bytes > 0;
        let options = Options { steady, origin: layout.is_plain(), ..options };
        let engine =
            Engine::new(team, options, ItemType::untyped(layout), PerfCounters::new(team))?;
        let reply = vec![0; layout.reply_bytes].into();
        Ok(Self { team, engine, planned: layout, cursor: PullCursor::default(), reply })
    }

    /// Whether a session can carry items with this layout.
    pub fn suits(&self, layout: ItemLayout) -> bool {
        let fits = layout.footprint(true) <= self.engine.shape().buffer_bytes;
        self.planned == layout || fits && self.planned.is_plain() && layout.is_plain()
    }

    /// Collective: begins a session. Panics unless the conveyor [suits](Self::suits) the layout.
    pub fn begin(&mut self, layout: ItemLayout) -> Result<()> {
        assert!(self.suits(layout));
        self.cursor.begin(&mut self.engine, self.team, ItemType::untyped(layout))
    }

    /// Writes an item, or with `REPLIES` a request, if the destination's open buffer has room.
    /// Returns false outside a session, and for a rank that does not exist.
    #[inline(always)]
    pub fn write<const REPLIES: bool>(&mut self, destination: usize, item: &[u8]) -> bool {
        self.engine.write::<_, REPLIES>(destination, UntypedItem(item))
    }

    /// As [`Untyped::write`], but opens the next buffer if need be. Returns false if there is no
    /// room.
    pub fn push<const REPLIES: bool>(&mut self, destination: usize, item: &[u8]) -> bool {
        self.engine.push::<_, REPLIES>(destination, UntypedItem(item))
    }

    /// For each destination, the start and the end of the room in its open buffer; or `None` if
    /// records have tags. Between calls on the conveyor, the caller may write an item at a start
    /// that differs from its end, and move the start past that item.
    pub fn lanes(&mut self) -> Option<*mut [[*mut u8; 2]]> {
        self.engine.raw_lanes()
    }

    /// The unpulled items of the next buffer, if a buffer has arrived: their bytes, the origin of
    /// each, and the buffer's source. The origins are empty if all items come from that source.
    /// The slices stay in place until all the items have been pulled.
    pub fn peek(&mut self) -> Option<(&[u8], &[u32], usize)> {
        self.cursor.refill(&mut self.engine);
        let PullCursor { buffer, origins, pulled, .. } = &self.cursor;
        let (buffer, size) = (buffer.as_ref()?, self.engine.item_layout().item_bytes);
        let items = &buffer.bytes(size)[pulled * size..];
        Some((items, origins.get(*pulled..).unwrap_or_default(), buffer.source()))
    }

    /// Pulls the first `count` of the items that [`Untyped::peek`] showed.
    pub fn skip(&mut self, count: usize) {
        if count > 0 {
            (self.cursor.pulled, self.cursor.recent) = (self.cursor.pulled + count, 1);
        }
    }

    /// Puts back the item that was pulled last. Returns false after an advance or another unpull.
    pub fn unpull(&mut self) -> bool {
        self.cursor.unpull(1)
    }

    /// Whether an elastic item of this length moves by rendezvous.
    pub fn is_large(&self, length: usize) -> bool {
        self.engine.is_large(length)
    }

    /// The most memory that the conveyor takes on this PE.
    pub fn memory_bytes(&self) -> usize {
        self.engine.shape().memory_bytes
    }

    /// Pushes a copy of an item of any length. Returns false if there is no room.
    pub fn push_elastic(&mut self, destination: usize, item: &[u8]) -> bool {
        match self.engine.is_large(item.len()) {
            true => self.engine.push_large(destination, item.len(), || item.to_vec()),
            false => self.engine.push_elastic(destination, [&[], item]),
        }
    }

    /// Takes the origin and the bytes of the next elastic item, if all of the item has arrived.
    pub fn pull_elastic(&mut self) -> Option<(usize, Cow<'_, [u8]>)> {
        self.cursor.refill(&mut self.engine);
        self.engine.read_elastic(self.cursor.buffer.as_ref()?, &mut self.cursor.pulled)
    }

    /// As [`Conveyor::advance`](super::Conveyor::advance).
    pub fn advance(&mut self, done: bool) -> bool {
        self.cursor.advance(&mut self.engine, done)
    }

    /// As [`RequestReply::advance`](super::RequestReply::advance). `serve` reads a request from its
    /// first argument, and writes the reply to its second.
    pub fn advance_serving(&mut self, done: bool, mut serve: impl FnMut(&[u8], &mut [u8])) -> bool {
        self.engine.advance(done, WaitKind::Polling);
        let ItemLayout { item_bytes, reply_bytes, .. } = self.planned;
        while let Some(mut buffer) = self.engine.receive() {
            buffer.for_each_request(self.planned, 0..buffer.len(), |bytes, request, reply| {
                serve(&bytes[request..][..item_bytes], &mut self.reply);
                bytes[reply..][..reply_bytes].copy_from_slice(&self.reply);
            });
            self.engine.release(buffer);
        }
        !self.engine.try_complete()
    }

    /// Copies the reply to the oldest request into `reply`. Returns false if it has not arrived.
    pub fn pull_reply(&mut self, reply: &mut [u8]) -> bool {
        self.engine.pull_replies(reply) > 0
    }

    /// Where this PE is in the session.
    #[inline]
    pub fn state(&self) -> State {
        self.engine.state()
    }

    /// What this PE has sent and received.
    pub fn statistics(&self) -> Statistics {
        self.engine.statistics()
    }
}
