//! A conveyor of bytes, whose items have a size that is known only at run time.

use super::buffer::{HEADER, ItemLayout, write_record};
use super::counters::PerfCounters;
use super::elastic::WORD_BYTES;
use super::engine::{Engine, ItemType};
use super::pull::Puller;
use super::{Options, State, Statistics};
use crate::Result;
use crate::fabric::WaitKind;
use crate::rma::Team;

/// What a session of an [`Untyped`] conveyor carries. No size is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freight {
    /// Items of this size.
    Items(usize),
    /// Requests of the first size, and replies of the second.
    Requests(usize, usize),
    /// Items of any size up to [`Untyped::most_piece_bytes`].
    Pieces,
}

impl Freight {
    fn item_type(self) -> ItemType {
        let (item_bytes, reply_bytes, name) = match self {
            Self::Items(item) => (item, 0, "items"),
            Self::Requests(request, reply) => (request, reply, "requests"),
            Self::Pieces => (WORD_BYTES, 0, "elastic items"),
        };
        let layout = ItemLayout { item_bytes, reply_bytes, elastic: self == Self::Pieces };
        let arguments = [[item_bytes as u64, reply_bytes as u64], [layout.elastic.into(), 0]];
        ItemType { layout, arguments, name }
    }
}

/// As a [`Conveyor`](super::Conveyor) with origins, or a [`RequestReply`](super::RequestReply).
/// Each of its calls suits one kind of [`Freight`].
pub struct Untyped<'team> {
    team: &'team Team,
    engine: Engine,
    freight: Freight,
    puller: Puller,
    /// Room for one reply, which may then take the place of its request.
    reply: Box<[u8]>,
}

impl<'team> Untyped<'team> {
    /// Collective.
    pub fn new(team: &'team Team, options: Options, freight: Freight) -> Result<Self> {
        let buffer_bytes = options.or(&team.settings.borrow()).buffer_bytes;
        let options = match freight {
            Freight::Items(_) => options.origin(),
            Freight::Requests(..) => options.steady(),
            // A piece needs room behind its first word.
            Freight::Pieces => {
                Options { buffer_bytes: buffer_bytes.map(|it| it.max(64)), ..options }
            }
        };
        let engine = Engine::new(team, options, freight.item_type(), PerfCounters::new(team))?;
        let reply = vec![0; freight.item_type().layout.reply_bytes].into();
        Ok(Self { team, engine, freight, puller: Puller::default(), reply })
    }

    /// Whether a session can carry this.
    pub fn suits(&self, freight: Freight) -> bool {
        let fits = freight.item_type().layout.footprint(true) <= self.engine.plan.buffer_bytes;
        self.freight == freight
            || fits && matches!([self.freight, freight], [Freight::Items(_), Freight::Items(_)])
    }

    /// Collective: begins a session of freight that it [suits](Self::suits).
    pub fn begin(&mut self, freight: Freight) -> Result<()> {
        assert!(self.suits(freight));
        self.engine.begin(self.team, freight.item_type())
    }

    /// Writes an item, or with `REPLIES` a request, if its open buffer has room. That is never so
    /// outside a session, nor for a rank that does not exist.
    #[inline(always)]
    pub fn write<const REPLIES: bool>(&mut self, destination: usize, item: &[u8]) -> bool {
        let Engine { sender, first_step, .. } = &mut self.engine;
        let link = match sender.frame.is_tagged() {
            true => first_step.link(destination).unwrap_or(usize::MAX),
            false => destination,
        };
        let Some(record) = sender.lanes.claim_run(link, 1) else { return false };
        write_record(record, item, destination as u32);
        sender.trail.pen::<REPLIES>().note([link]);
        true
    }

    /// As [`Untyped::write`], in the next buffer if need be. False if there is no room.
    pub fn push<const REPLIES: bool>(&mut self, destination: usize, item: &[u8]) -> bool {
        self.write::<REPLIES>(destination, item)
            || self.engine.make_room(destination) && self.write::<REPLIES>(destination, item)
    }

    /// For each destination, the start and the end of the room in its open buffer; or none, if items
    /// have tags. Between calls, the caller may write an item there and move the start past it.
    pub fn lanes(&mut self) -> Option<*mut [[*mut u8; 2]]> {
        (!self.engine.sender.frame.is_tagged()).then(|| self.engine.sender.lanes.as_raw())
    }

    /// The items of the next buffer that have not been pulled, if one has come: their bytes, their
    /// origins if those differ, and else the one origin. They stay in place until all are pulled.
    pub fn peek(&mut self) -> Option<(&[u8], &[u32], usize)> {
        self.puller.turn_if_spent(&mut self.engine);
        let Puller { current, origins, pulled, .. } = &self.puller;
        let (current, size) = (current.as_ref()?, self.engine.receiver.frame.item_bytes);
        let items = &current.slot[HEADER.end..][pulled * size..current.count * size];
        Some((items, origins.get(*pulled..).unwrap_or_default(), current.source as usize))
    }

    /// Pulls so many of those.
    pub fn skip(&mut self, count: usize) {
        if count > 0 {
            (self.puller.pulled, self.puller.recent) = (self.puller.pulled + count, 1);
        }
    }

    /// Puts back the item that was pulled last. False if there has been another call since.
    pub fn unpull(&mut self) -> bool {
        self.puller.put_back(1)
    }

    /// The longest piece.
    pub fn most_piece_bytes(&self) -> usize {
        self.engine.plan.buffer_bytes / WORD_BYTES * WORD_BYTES - WORD_BYTES
    }

    /// False if there is no room.
    pub fn push_piece(&mut self, destination: usize, piece: &[u8]) -> bool {
        assert!(piece.len() <= self.most_piece_bytes());
        let link = self.engine.link_to(destination);
        let write = |engine: &mut Engine| {
            engine.sender.write_run(link, destination as u32, piece.len(), [&[], piece])
        };
        write(&mut self.engine) || self.engine.make_room(destination) && write(&mut self.engine)
    }

    /// The origin and the bytes of the next piece, if one has come.
    pub fn pull_piece(&mut self) -> Option<(usize, &[u8])> {
        self.puller.turn_if_spent(&mut self.engine);
        let (current, frame) = (self.puller.current.as_ref()?, self.engine.receiver.frame);
        let run = frame.first_run(&current.slot[frame.records(self.puller.pulled).end..]);
        self.puller.pulled += frame.words(run.length);
        let is_direct = self.engine.plan.routes.hops == 1;
        Some((if is_direct { current.source as usize } else { run.tag as usize }, run.item?))
    }

    /// As [`Conveyor::advance`](super::Conveyor::advance), for items and pieces.
    pub fn advance(&mut self, done: bool) -> bool {
        self.puller.advance(&mut self.engine, done)
    }

    /// As [`RequestReply::advance`](super::RequestReply::advance). `serve` writes a request's reply.
    pub fn advance_serving(&mut self, done: bool, mut serve: impl FnMut(&[u8], &mut [u8])) -> bool {
        self.engine.advance(done, WaitKind::Polling);
        let (receiver, frame) = (&mut self.engine.receiver, self.engine.sender.frame);
        let reply = &mut *self.reply;
        while let Some(mut buffer) = receiver.next() {
            for index in 0..buffer.count {
                let request = receiver.frame.records(index).end;
                serve(&buffer.slot[request..][..frame.item_bytes], reply);
                let place = receiver.frame.replies(index).end;
                buffer.slot[place..][..reply.len()].copy_from_slice(reply);
            }
            receiver.release(buffer);
        }
        self.engine.settle(self.engine.sender.trail.is_empty())
    }

    /// Copies the reply to the oldest request, if it has come.
    pub fn pull_reply(&mut self, reply: &mut [u8]) -> bool {
        self.engine.pull_replies(reply) > 0
    }

    /// Where this PE is in the session.
    #[inline]
    pub fn state(&self) -> State {
        self.engine.state
    }

    /// What this PE has sent and received.
    pub fn statistics(&self) -> Statistics {
        self.engine.statistics()
    }
}
