//! Teams: sets of PEs, and the collectives over them.
//!
//! Every collective is one or more rounds of the team's tree (`tree.rs`), whose messages travel in
//! mailboxes (`mailbox.rs`). All-to-all and long reductions move their data by direct puts
//! (`exchange.rs`), and use the tree only to synchronize.

mod allocate;
mod call;
mod exchange;
mod gather;
mod mailbox;
mod owner;
mod predefined;
mod records;
mod reduce;
mod scan;
mod shape;
mod split;
mod staging;
mod tree;

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use bytemuck::Pod;

pub(crate) use self::call::{Call, type_fingerprint};
use self::exchange::ExchangeBuffer;
use self::mailbox::{PAYLOAD_BYTES, Tree};
use self::predefined::FixedRange;
pub use self::reduce::{Number, Reduce};
pub(crate) use self::shape::{TreePosition, max_children};
pub use self::split::TeamConfig;
use self::tree::{Fold, Mismatch};
use super::Runtime;
use super::context::Members;
use super::heap::Allocator;
use crate::tools::{Kind, Monitor, Object, Operation, TeamCounts};
use crate::{Error, ErrorKind, Result, Settings};

/// PEs that make collective calls together, each known by its rank.
///
/// Each method that returns a `Result` is collective. Every member must make the same collective
/// calls, in the same order and with the same types and lengths. Otherwise every member gets an error
/// of kind [`ErrorKind::Mismatch`]. A collective call in a queue's handler, or inside another
/// collective call, ends the job.
///
/// ```
/// windrow::run_threads(4, |pe| {
///     let world = pe.world();
///     let mut seed = [if world.rank() == 2 { 99_u64 } else { 0 }];
///     world.broadcast(2, &mut seed)?;
///     assert_eq!(seed, [99]);
///     world.barrier()
/// })?;
/// # windrow::Result::Ok(())
/// ```
pub struct Team {
    pub(crate) runtime: Rc<Runtime>,
    /// The PE's settings, which all of its teams share.
    pub(crate) settings: Rc<RefCell<Settings>>,
    counts: Arc<TeamCounts>,
    monitor: Monitor,
    pub(crate) members: Members,
    config: TeamConfig,
    allocator: Rc<Allocator>,
    /// Borrowed during a round, which is how a nested collective call is detected.
    tree: RefCell<Tree>,
    /// Allocated by the first exchange, and replaced when a later exchange needs more room.
    exchange_buffer: RefCell<Option<ExchangeBuffer>>,
    /// In the world team, the room for the shared team's mailboxes, until that team is made.
    shared_range: Cell<Option<FixedRange>>,
}

opaque_debug!(Team, |this| rank: this.rank(), size: this.size());

impl Drop for Team {
    fn drop(&mut self) {
        self.runtime.pe_state.monitor.counts().teams.subtract(1);
        self.runtime.contexts().pool().unreserve(self.config.contexts);
    }
}

impl Team {
    fn new(
        allocator: Rc<Allocator>,
        settings: Rc<RefCell<Settings>>,
        members: Members,
        tree: Tree,
        config: TeamConfig,
    ) -> Self {
        let (runtime, counts) = (allocator.runtime.clone(), Arc::<TeamCounts>::default());
        runtime.contexts().pool().reserve(config.contexts);
        runtime.pe_state.monitor.counts().teams.add(1);
        let monitor = runtime.pe_state.monitor.register(Object::Team(counts.clone()));
        Self {
            runtime,
            settings,
            counts,
            monitor,
            members,
            config,
            allocator,
            tree: RefCell::new(tree),
            exchange_buffer: RefCell::default(),
            shared_range: Cell::default(),
        }
    }

    /// This PE's rank, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.members.rank
    }

    /// The number of members.
    #[inline]
    pub fn size(&self) -> usize {
        self.members.size
    }

    /// The configuration that the team was made with.
    pub fn config(&self) -> TeamConfig {
        self.config
    }

    /// The team's performance variables, on this PE.
    pub fn monitor(&self) -> &Monitor {
        &self.monitor
    }

    /// The rank in `other` of the PE that has `rank` in this team, or `None` if no such PE is in both.
    pub fn translate(&self, rank: usize, other: &Team) -> Option<usize> {
        other.members.rank_of((rank < self.size()).then(|| self.pe_of(rank))?)
    }

    /// The PE that has this rank.
    pub(crate) fn pe_of(&self, rank: usize) -> usize {
        self.members.pe_of(rank)
    }

    /// This PE's neighbours in the tree that the team's collectives use.
    pub(crate) fn tree_position(&self) -> TreePosition {
        TreePosition::new(self.members.nodes(self.runtime.job.pes_per_node), self.rank())
    }

    /// The PEs of the first, second and last ranks. Members are evenly spaced, so these three PEs and
    /// the size identify the team's PEs and their order.
    pub(crate) fn fingerprint(&self) -> [u32; 3] {
        let last = self.size() - 1;
        [0, last.min(1), last].map(|rank| self.pe_of(rank) as u32)
    }

    /// Collective: completes the default context's operations, and waits until every member has done
    /// the same.
    pub fn barrier(&self) -> Result<()> {
        self.runtime.context().complete_all();
        self.sync_on(&Call::plain("waits in a barrier"))
    }

    /// Collective: waits for every member, without completing operations on other nodes.
    pub fn sync(&self) -> Result<()> {
        self.sync_on(&Call::plain("waits in a barrier"))
    }

    /// Collective: waits for every member, and fails unless all of them made the same `call`.
    pub(crate) fn sync_on(&self, call: &Call<'_>) -> Result<()> {
        self.fold::<u8>(call, &mut [], &mut |_: &mut [u8], _: &[u8]| {})
    }

    /// Collective: fails a call whose arguments are invalid, unless the members also disagree on them.
    pub(super) fn reject<T>(&self, call: &Call<'_>, message: String) -> Result<T> {
        self.sync_on(call).and(Err(Error::new(ErrorKind::Misuse, message)))
    }

    /// Collective: folds the members' values, without splitting a value between two rounds.
    fn fold<T: Pod>(&self, call: &Call<'_>, values: &mut [T], fold: &mut dyn Fold) -> Result<()> {
        let all = 0..size_of_val(values);
        self.fold_part(call, bytemuck::cast_slice_mut(values), all, size_of::<T>().max(1), fold)
    }

    /// Collective: folds the `contribution` that each member has in `bytes`, and leaves the result in
    /// all of `bytes`. Each round carries a multiple of `unit` bytes.
    fn fold_part(
        &self,
        call: &Call<'_>,
        bytes: &mut [u8],
        contribution: Range<usize>,
        unit: usize,
        fold: &mut dyn Fold,
    ) -> Result<()> {
        let (len, round_bytes) = (bytes.len(), PAYLOAD_BYTES / unit * unit);
        // An empty payload still takes one round.
        for start in (0..len.max(1)).step_by(round_bytes) {
            let end = len.min(start + round_bytes);
            let within = |offset: usize| offset.clamp(start, end) - start;
            let (piece, contribution) =
                (&mut bytes[start..end], within(contribution.start)..within(contribution.end));
            let Ok(mut tree) = self.tree.try_borrow_mut() else { self.abort_on_reentry() };
            let step = Operation {
                bytes: contribution.len() as u64,
                ..Operation::plain(Kind::Collective, call.what)
            };
            self.counts.steps.add(1);
            self.counts.bytes.add(step.bytes);
            let round = || tree.round(&self.runtime, call, piece, contribution, fold);
            let outcome = self.runtime.pe_state.intercept(step, round);
            drop(tree);
            if let Err(mismatch) = outcome {
                return Err(self.mismatch_error(call, mismatch)?);
            }
        }
        Ok(())
    }

    /// Collective: builds the error that quotes the calls of the two ranks.
    #[cold]
    fn mismatch_error(&self, call: &Call<'_>, [one, other]: Mismatch) -> Result<Error> {
        let own = format!("{}{}", call.what, call.text);
        let (first, second) = (self.broadcast_text(one, &own)?, self.broadcast_text(other, &own)?);
        let (one, other) = (self.pe_of(one), self.pe_of(other));
        let message = format!("PEs disagree: PE {one} {first}, but PE {other} {second}");
        Ok(Error::new(ErrorKind::Mismatch, message))
    }

    #[cold]
    fn abort_on_reentry(&self) -> ! {
        let message = "made a collective call in a queue's handler, or inside another";
        self.runtime.abort(Error::new(ErrorKind::Misuse, message))
    }
}
