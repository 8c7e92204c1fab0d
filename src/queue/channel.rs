//! One op type's part of a queue: its conveyor, and the ops that wait for room in that.

use std::collections::VecDeque;

use bytemuck::Pod;

use super::asking::Line;
use super::backlog::{self, Backlog};
use super::kind::Description;
use super::list::MOST_TYPES;
use super::table::Table;
use crate::Result;
use crate::conveyor::{Engine, Options, PerfCounters, ReceiveBuffer};
use crate::rma::{Team, Volume};

pub struct Channel {
    pub(super) engine: Engine,
    /// While it has any op, all others go through it too, so that none overtakes.
    pub(super) backlog: Backlog,
    /// The ops in it.
    pub(super) waiting: usize,
    /// Where ops merge, if they do.
    pub(super) table: Table,
    /// If ops get replies: where those are put in order.
    pub(super) replies: Vec<Line>,
    /// A buffer that is partly handled, and the records that are.
    current: Option<(ReceiveBuffer, usize)>,
    /// Ops that this PE has handled.
    pub(super) handled: u64,
    /// The channel of each op type that the handlers may push.
    pub(super) sends: [u8; MOST_TYPES],
    /// A bit for each of those that cannot lead back to this one, so that it is safe to wait for.
    pub(super) stages: u16,
    /// If there are such: how many ops to handle before the next look at their backlogs.
    pub(super) stride: usize,
    pub(super) description: Description,
}

pub(super) struct Mark {
    buffers: u64,
    added: u64,
}

impl Channel {
    /// Collective.
    pub(super) fn new(
        team: &Team,
        options: Options,
        description: Description,
        counters: PerfCounters,
    ) -> Result<Self> {
        let mut engine = Engine::new(team, options, description.item_type, counters)?;
        engine.open();
        Ok(Self {
            table: Table::default(),
            engine,
            backlog: Backlog::default(),
            waiting: 0,
            replies: Vec::new(),
            current: None,
            handled: 0,
            sends: [0; MOST_TYPES],
            stages: 0,
            stride: 1,
            description,
        })
    }

    #[inline(always)]
    pub(super) fn offer<T: Pod, const REPLIES: bool>(&mut self, destination: usize, op: T) -> bool {
        self.backlog.is_empty() && self.engine.write::<T, REPLIES>(destination, op)
    }

    #[inline]
    #[track_caller]
    pub(super) fn push<T: Pod, const REPLIES: bool>(&mut self, destination: usize, op: T) {
        if !(self.backlog.is_empty() && self.engine.push::<T, REPLIES>(destination, op)) {
            self.engine.check_destination(destination);
            backlog::append(
                self.backlog.room(backlog::record_bytes::<T>(), false),
                destination,
                op,
            );
            self.waiting += 1;
        }
    }

    #[track_caller]
    pub(super) fn push_some<T: Pod, const REPLIES: bool>(
        &mut self,
        ops: &mut impl Iterator<Item = (usize, T)>,
    ) -> bool {
        let mut rest = VecDeque::new();
        let ended = match self.backlog.is_empty() {
            true => self.engine.fill_groups::<T, REPLIES>(ops, &mut rest),
            false => {
                let most = backlog::CHUNK_BYTES.div_ceil(size_of::<T>());
                rest.extend(ops.take(most));
                rest.len() < most
            }
        };
        for (destination, op) in rest {
            self.push::<T, REPLIES>(destination, op);
        }
        ended
    }

    #[track_caller]
    pub(super) fn push_all<T: Pod, const REPLIES: bool>(
        &mut self,
        mut ops: impl Iterator<Item = (usize, T)>,
    ) {
        while !self.push_some::<T, REPLIES>(&mut ops) {}
    }

    pub(super) fn unpack<T: Pod, const REPLIES: bool>(&mut self, records: &[u8]) {
        self.push_all::<T, REPLIES>(backlog::read_all(records));
    }

    pub(super) fn drain<T: Pod, const REPLIES: bool>(&mut self) {
        while let Some(records) = self.backlog.front() {
            let fits =
                |&(destination, op): &(usize, T)| self.engine.push::<T, REPLIES>(destination, op);
            let count = backlog::read_all(records).take_while(fits).count();
            self.waiting -= count;
            if self.backlog.remove(count * backlog::record_bytes::<T>()).is_none() {
                return;
            }
        }
    }

    /// What it has sent and put in its backlog so far.
    pub(super) fn mark(&self) -> Mark {
        Mark { buffers: self.engine.buffers_sent(), added: self.backlog.added }
    }

    /// Notes that the program has pushed all since `mark`, and says whether a buffer has gone.
    pub(super) fn note_push(&mut self, mark: Mark) -> bool {
        self.backlog.pushed = mark.added..self.backlog.added;
        self.engine.buffers_sent() != mark.buffers
    }

    /// The buffer to handle next, and the first of its records that is not handled.
    pub(super) fn take(&mut self) -> Option<(ReceiveBuffer, usize)> {
        self.current.take().or_else(|| self.engine.receive().map(|buffer| (buffer, 0)))
    }

    /// Gives a buffer back to its sender if all its records are handled, and else keeps it.
    pub(super) fn put_back(&mut self, buffer: ReceiveBuffer, handled: usize) {
        match handled == buffer.len() {
            true => self.engine.release(buffer),
            false => self.current = Some((buffer, handled)),
        }
    }

    /// Sends all that there are credits for. Unless `all`, only buffers that have stopped growing.
    pub(super) fn flush(&mut self, all: bool) {
        if let Some(evict) = self.description.evict.filter(|_| self.table.is_due(all)) {
            evict(self);
        }
        match all {
            true => self.engine.flush_all(),
            false => self.engine.flush_idle(),
        }
    }

    /// Whether all that was pushed here has gone, and has had any reply.
    pub(super) fn is_idle(&self) -> bool {
        self.backlog.is_empty() && self.table.len() == 0 && self.engine.is_idle()
    }

    pub(super) fn outstanding(&self) -> Volume {
        let (layout, merged) = (self.engine.item_layout(), self.table.len());
        let bytes = match layout.elastic {
            true => self.backlog.bytes(),
            false => (self.waiting + merged) * layout.item_bytes,
        };
        self.engine.outstanding() + Volume { ops: self.waiting + merged, bytes }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.engine.close();
    }
}
