//! One op type's part of a queue: its conveyor, and the ops that wait for room in that.

use std::collections::VecDeque;
use std::rc::Rc;

use bytemuck::Pod;

use super::asking::Line;
use super::backlog::{self, Backlog};
use super::kind::Description;
use super::list::MOST_TYPES;
use super::table::Table;
use crate::Result;
use crate::conveyor::Options;
use crate::conveyor::counted::Counted;
use crate::conveyor::engine::Engine;
use crate::conveyor::haul::Haul;
use crate::conveyor::inlet::Arrival;
use crate::rma::{Team, Volume};

pub struct Channel {
    pub(super) engine: Engine,
    /// While it has any op, all others go through it too, so that none overtakes.
    pub(super) backlog: Backlog,
    /// The ops in it.
    pub(super) waiting: usize,
    /// Where ops merge, if they do.
    pub(super) table: Table,
    /// If ops have bytes.
    pub(super) haul: Option<Rc<Haul>>,
    /// If ops get replies: where those are put in order.
    pub(super) replies: Vec<Line>,
    /// A buffer that is partly handled, and the records that are.
    current: Option<(Arrival, usize)>,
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
        counted: Counted,
    ) -> Result<Self> {
        let cargo = description.manifest.cargo;
        let mut engine = Engine::new(team, options, description.manifest, counted)?;
        engine.open(cargo);
        let (block, plan) = (engine.block.clone(), engine.plan);
        #[allow(unsafe_code)]
        // SAFETY: the plan of an elastic conveyor sets this area aside, and nothing else uses it.
        let haul = || Rc::new(unsafe { Haul::new(block, plan.haul_offset(), plan.piece_bytes()) });
        Ok(Self {
            haul: cargo
                .elastic
                .then(haul)
                .inspect(|haul| team.runtime.progress.register(haul.clone())),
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
            self.engine.link_to(destination);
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
        Mark { buffers: self.engine.outlet.buffers, added: self.backlog.added }
    }

    /// Notes that the program has pushed all since `mark`, and says whether a buffer has gone.
    pub(super) fn note_push(&mut self, mark: Mark) -> bool {
        self.backlog.pushed = mark.added..self.backlog.added;
        self.engine.outlet.buffers != mark.buffers
    }

    /// The buffer to handle next, and the first of its records that is not handled.
    pub(super) fn take(&mut self) -> Option<(Arrival, usize)> {
        self.current.take().or_else(|| self.engine.inlet.next().map(|arrival| (arrival, 0)))
    }

    /// Gives a buffer back to its sender if all its records are handled, and else keeps it.
    pub(super) fn put_back(&mut self, arrival: Arrival, handled: usize) {
        match handled == arrival.count {
            true => self.engine.inlet.release(arrival),
            false => self.current = Some((arrival, handled)),
        }
    }

    /// Sends all that there are credits for. Unless `all`, only buffers that have stopped growing.
    pub(super) fn flush(&mut self, all: bool) {
        if let Some(evict) = self.description.evict.filter(|_| self.table.is_due(all)) {
            evict(self);
        }
        match all {
            true => self.engine.outlet.flush_all(),
            false => self.engine.outlet.flush_resting(),
        }
    }

    /// Whether all that was pushed here has gone, and has had any reply.
    pub(super) fn is_idle(&self) -> bool {
        let outlet = &self.engine.outlet;
        let is_sent = self.backlog.is_empty() && self.table.len() == 0 && outlet.lanes.are_closed();
        is_sent && outlet.trail.is_empty() && self.hauled().is_none()
    }

    pub(super) fn hauled(&self) -> Option<usize> {
        self.haul.as_ref()?.sending()
    }

    pub(super) fn outstanding(&self) -> Volume {
        let (outlet, merged) = (&self.engine.outlet, self.table.len());
        let bytes = match outlet.frame.elastic {
            true => self.backlog.bytes() + self.hauled().unwrap_or(0),
            false => (self.waiting + merged) * outlet.frame.item_bytes,
        };
        outlet.outstanding() + Volume { ops: self.waiting + merged, bytes }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.haul.iter().for_each(|haul| self.engine.runtime.progress.unregister(&**haul));
        self.engine.close();
    }
}
