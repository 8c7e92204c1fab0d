//! The type-erased lower half of a queue: one *channel* for each op type. A channel is a conveyor
//! engine, and a backlog of the ops that wait for room in that engine's send buffers.

pub(super) mod backlog;
pub(super) mod bytes;
mod combiner;
mod congestion;
mod descriptor;
mod set;
mod spill;

use std::collections::VecDeque;
use std::time::Instant;

use bytemuck::{Pod, Zeroable};

use self::backlog::Backlog;
use self::combiner::Combiner;
pub(super) use self::combiner::MAX_PENDING;
pub(super) use self::descriptor::{Descriptor, short_type_name};
pub(super) use self::set::Channels;
pub(super) use self::spill::SpillLimit;
use crate::Result;
use crate::conveyor::{Engine, Options, PerfCounters, ReceiveBuffer};
use crate::rma::{Team, Volume};

/// The most op types in a queue.
pub(crate) const MAX_OP_TYPES: usize = 12;

/// Carries the ops of one type. No method waits, or runs a handler.
pub struct Channel {
    pub(crate) engine: Engine,
    /// While the backlog is not empty, every new op goes through it, so that no op overtakes
    /// another.
    pub(crate) backlog: Backlog,
    /// The number of ops in the backlog.
    backlog_ops: usize,
    /// The ops that wait to be merged. Always empty unless the op type combines.
    pub(crate) combiner: Combiner,
    /// Scratch space in which replies are put in request order. Empty unless the ops get replies.
    pub(crate) replies: Vec<CacheLine>,
    /// A received buffer that is partly handled, and the position of its first unhandled record.
    current: Option<(ReceiveBuffer, usize)>,
    /// The number of ops that this PE has handled.
    pub(crate) handled: u64,
    /// When the running handlers began, if `time.handlers` is counted.
    handlers_began: Option<Instant>,
    /// For each op type in the handlers' `Sends`, in that order, the index of its channel.
    pub(crate) sends: [u8; MAX_OP_TYPES],
    /// A bit for each *downstream* channel: one that this channel's handlers push to, and whose
    /// handlers cannot lead back here. Pausing until a downstream backlog empties cannot deadlock.
    pub(crate) downstream: u16,
    /// If there are downstream channels: how many ops to handle before checking their backlogs
    /// again.
    pub(crate) quota: usize,
    pub(crate) descriptor: Descriptor,
}

/// Memory that is aligned for any reply.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct CacheLine([u8; 64]);

/// A channel's counters just before the program pushes.
pub(crate) struct Checkpoint {
    buffers: u64,
    added: u64,
}

impl Channel {
    /// Collective: makes a channel with no downstream channels. [`Channels::new`] fills those in.
    pub(crate) fn new(
        team: &Team,
        options: Options,
        descriptor: Descriptor,
        counters: PerfCounters,
    ) -> Result<Self> {
        let mut engine = Engine::new(team, options, descriptor.item_type, counters)?;
        engine.open();
        Ok(Self {
            combiner: Combiner::default(),
            engine,
            backlog: Backlog::default(),
            backlog_ops: 0,
            replies: Vec::new(),
            current: None,
            handled: 0,
            handlers_began: None,
            sends: [0; MAX_OP_TYPES],
            downstream: 0,
            quota: 1,
            descriptor,
        })
    }

    /// Closes the engine, drops every op that is outside the engine, and starts the counts again.
    fn discard(&mut self) {
        self.engine.close();
        (self.backlog, self.backlog_ops, self.combiner, self.current) = Default::default();
        (self.handled, self.handlers_began, self.quota) = (0, None, 1);
    }

    /// The fast path: writes the op to an open send buffer. False if the caller must use
    /// [`Channel::push`].
    #[inline(always)]
    pub(crate) fn push_fast<T: Pod, const REPLIES: bool>(
        &mut self,
        destination: usize,
        op: T,
    ) -> bool {
        self.backlog.is_empty() && self.engine.write::<T, REPLIES>(destination, op)
    }

    /// Pushes an op, to the backlog if need be. A destination out of range is a misuse.
    #[inline]
    #[track_caller]
    pub(crate) fn push<T: Pod, const REPLIES: bool>(&mut self, destination: usize, op: T) {
        if !(self.backlog.is_empty() && self.engine.push::<T, REPLIES>(destination, op)) {
            self.engine.check_destination(destination);
            let chunk = self.backlog.reserve(backlog::record_bytes::<T>(), false);
            backlog::append(chunk, destination, op);
            self.backlog_ops += 1;
        }
    }

    /// Pushes ops until about one buffer has been sent, or one chunk has gone to the backlog.
    /// Returns whether `ops` has ended.
    #[track_caller]
    pub(crate) fn push_some<T: Pod, const REPLIES: bool>(
        &mut self,
        ops: &mut impl Iterator<Item = (usize, T)>,
    ) -> bool {
        let mut rest = VecDeque::new();
        let ended = match self.backlog.is_empty() {
            true => self.engine.fill_groups::<T, REPLIES>(ops, &mut rest),
            false => {
                let max = backlog::CHUNK_BYTES.div_ceil(size_of::<T>());
                rest.extend(ops.take(max));
                rest.len() < max
            }
        };
        for (destination, op) in rest {
            self.push::<T, REPLIES>(destination, op);
        }
        ended
    }

    #[track_caller]
    pub(crate) fn push_all<T: Pod, const REPLIES: bool>(
        &mut self,
        mut ops: impl Iterator<Item = (usize, T)>,
    ) {
        while !self.push_some::<T, REPLIES>(&mut ops) {}
    }

    /// Pushes each record that a worker thread has made.
    pub(crate) fn unpack<T: Pod, const REPLIES: bool>(&mut self, records: &[u8]) {
        self.push_all::<T, REPLIES>(backlog::read_all(records));
    }

    /// Moves ops from the backlog to the send buffers, until one finds no room.
    pub(crate) fn drain<T: Pod, const REPLIES: bool>(&mut self) {
        while let Some(records) = self.backlog.front() {
            let fits =
                |&(destination, op): &(usize, T)| self.engine.push::<T, REPLIES>(destination, op);
            let count = backlog::read_all(records).take_while(fits).count();
            self.backlog_ops -= count;
            if self.backlog.remove(count * backlog::record_bytes::<T>()).is_none() {
                return;
            }
        }
    }

    /// Call this before the program's push, and [`Channel::note_push`] after.
    pub(crate) fn checkpoint(&self) -> Checkpoint {
        Checkpoint { buffers: self.engine.buffers_sent(), added: self.backlog.added }
    }

    /// Records that the backlog's growth since `checkpoint` is the program's and not a handler's.
    /// Returns whether a buffer has been sent since then.
    pub(crate) fn note_push(&mut self, checkpoint: Checkpoint) -> bool {
        self.backlog.last_push = checkpoint.added..self.backlog.added;
        self.engine.buffers_sent() != checkpoint.buffers
    }

    /// The received buffer to handle next, and the position of its first unhandled record.
    pub(crate) fn next_buffer(&mut self) -> Option<(ReceiveBuffer, usize)> {
        let next = self.current.take().or_else(|| self.engine.receive().map(|buffer| (buffer, 0)));
        next.inspect(|_| self.start_handler_clock())
    }

    #[inline]
    pub(crate) fn start_handler_clock(&mut self) {
        if self.engine.counters().monitor.times_handlers() {
            self.handlers_began = Some(Instant::now());
        }
    }

    #[inline]
    pub(crate) fn stop_handler_clock(&mut self) {
        if let Some(began) = self.handlers_began {
            self.handlers_began = None;
            self.engine.counters().hops[0].handlers.add(began.elapsed().as_nanos() as u64);
        }
    }

    /// Returns a buffer's credit to its sender if all its records are handled. Otherwise keeps the
    /// buffer for [`Channel::next_buffer`].
    pub(crate) fn put_back(&mut self, buffer: ReceiveBuffer, handled: usize) {
        self.stop_handler_clock();
        match handled == buffer.len() {
            true => self.engine.release(buffer),
            false => self.current = Some((buffer, handled)),
        }
    }

    /// Sends part-full buffers: with `all`, every one, and otherwise only those that have not grown
    /// since the last call. First empties the combining table into the buffers, if that is due.
    pub(crate) fn flush(&mut self, all: bool) {
        if let Some(evict) = self.descriptor.evict.filter(|_| self.combiner.is_due(all)) {
            evict(self);
        }
        match all {
            true => self.engine.flush_all(),
            false => self.engine.flush_idle(),
        }
    }

    /// Whether every op that was pushed here has been sent, and every request has had its reply.
    pub(crate) fn is_idle(&self) -> bool {
        self.backlog.is_empty() && self.combiner.len() == 0 && self.engine.is_idle()
    }

    /// The ops that were pushed here, and that the next PE on their route is not known to have
    /// taken.
    pub(crate) fn outstanding(&self) -> Volume {
        let (layout, merged) = (self.engine.item_layout(), self.combiner.len());
        let bytes = match layout.elastic {
            true => self.backlog.bytes(),
            false => (self.backlog_ops + merged) * layout.item_bytes,
        };
        self.engine.outstanding() + Volume { ops: self.backlog_ops + merged, bytes }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.engine.close();
    }
}
