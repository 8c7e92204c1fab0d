//! Teams: sets of PEs, and the collectives over them.
//!
//! Every collective is one or more rounds of the team's tree (`tree.rs`), whose messages travel in
//! mailboxes (`mailbox.rs`). All-to-all and long reductions move their data by direct puts
//! (`exchange.rs`), and use the tree only to synchronize.

mod agree;
mod allocate;
mod call;
mod exchange;
mod gather;
mod mailbox;
mod predefined;
mod records;
mod reduce;
mod scan;
mod shape;
mod split;
mod staging;
mod tree;

use std::cell::{Cell, RefCell};
use std::num::NonZero;
use std::ops::Range;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;

use bytemuck::Pod;

use self::call::Caller;
pub(crate) use self::call::{Call, Origin, type_fingerprint};
use self::exchange::ExchangeBuffer;
use self::mailbox::{PAYLOAD_BYTES, Tree};
use self::predefined::FixedRange;
pub use self::reduce::{Number, Reduce};
pub(crate) use self::shape::{TreePosition, max_children};
pub use self::split::TeamConfig;
use self::tree::{Fold, RoundError};
use super::Runtime;
use super::context::Members;
use super::heap::Allocator;
use crate::tools::{Kind, Monitor, Object, Operation, TeamCounts};
use crate::{Error, ErrorKind, Result, Settings};

/// PEs that make collective calls together, each known by its rank.
///
/// Each method that returns a `Result` is collective. Every member must make the same collective
/// calls, in the same order and with the same types and lengths. Otherwise every member gets an error
/// of kind [`ErrorKind::Mismatch`]. A collective call in a queue's handler, or in a closure that a
/// conveyor or a reduction calls, is a misuse. In a [query](crate::Pe::query) that has failed, every
/// collective call returns the query's error.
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
    tree: Rc<RefCell<Tree>>,
    /// Whether this is the team through which PEs recover from a failed query. No query cancels its
    /// collectives.
    is_control: bool,
    /// The program's call that is in progress.
    caller: Cell<Caller>,
    /// The error that this member brings to [`Team::agree`], during the first round of that call.
    offered: RefCell<Option<Error>>,
    /// From when `agree` gives an error to members in other calls until the next round: that error's
    /// `agreement`.
    agreement: Cell<Option<NonZero<u64>>>,
    /// The number of blocks that the team has allocated.
    allocations: Cell<u64>,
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
        let (is_control, tree) = (tree.is_control, Rc::new(RefCell::new(tree)));
        if !is_control {
            runtime.add_recoverable(&tree);
        }
        Self {
            runtime,
            settings,
            counts,
            monitor,
            members,
            config,
            allocator,
            tree,
            is_control,
            caller: Cell::default(),
            offered: RefCell::default(),
            agreement: Cell::default(),
            allocations: Cell::default(),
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

    /// Records the program's line for messages about the collectives that follow, until the result
    /// is dropped. Every public collective call begins with this or [`Team::enter_as`].
    #[inline]
    #[track_caller]
    pub(crate) fn enter(&self) -> impl Sized {
        self.enter_as("")
    }

    /// As [`Team::enter`], for a call that is made of other public collectives. `name` completes the
    /// sentence "PE 3 ...". Of nested calls, the outermost gives the line and the name.
    #[inline]
    #[track_caller]
    pub(crate) fn enter_as(&self, name: &'static str) -> impl Sized {
        self.enter_at(name, Location::caller())
    }

    /// As [`Team::enter_as`], for a call that the program has made at `site`.
    #[inline]
    pub(super) fn enter_at(
        &self,
        name: &'static str,
        site: &'static Location<'static>,
    ) -> impl Sized {
        let site = self.runtime.has_call_sites.get().then_some(site);
        if self.runtime.is_in_handler.get() && !self.is_control {
            self.refuse_reentry(site);
        }
        let outer = self.caller.get();
        let site = outer.site.or(site);
        self.caller
            .set(Caller { name: if outer.name.is_empty() { name } else { outer.name }, site });
        scopeguard::guard(outer, |outer| self.caller.set(outer))
    }

    /// Identifies the block that the team has just allocated.
    pub(crate) fn origin(&self) -> Origin {
        Origin { number: self.allocations.get(), site: self.caller.get().site }
    }

    /// Collective: completes the default context's operations, and waits until every member has done
    /// the same.
    #[track_caller]
    pub fn barrier(&self) -> Result<()> {
        let _caller = self.enter();
        self.runtime.context().complete_all();
        self.sync_on(&Call::plain("waits in a barrier"))
    }

    /// Collective: waits for every member, without completing operations on other nodes.
    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        let _caller = self.enter();
        self.sync_on(&Call::plain("waits in a barrier"))
    }

    /// Collective: waits for every member, and fails unless all of them made the same `call`.
    pub(crate) fn sync_on(&self, call: &Call<'_>) -> Result<()> {
        self.fold::<u8>(call, &mut [], &mut |_: &mut [u8], _: &[u8]| {})
    }

    /// As [`Team::sync_on`], for a wait that may be long without being a stall.
    pub(super) fn idle_until(&self, call: &Call<'_>) -> Result<()> {
        self.fold::<u8>(call, &mut [], &mut tree::Idle)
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
            let Ok(mut tree) = self.tree.try_borrow_mut() else { self.refuse_reentry(None) };
            if !self.is_control {
                self.runtime.progress.check_query()?;
            }
            self.agreement.set(None);
            let step = Operation {
                bytes: contribution.len() as u64,
                ..Operation::plain(Kind::Collective, call.what)
            };
            self.counts.steps.add(1);
            self.counts.bytes.add(step.bytes);
            let signature = call.signature(self.caller.get().name);
            let round =
                || tree.round(&self.runtime, (call.what, signature), piece, contribution, fold);
            let outcome = self.runtime.pe_state.intercept(step, round);
            drop(tree);
            match outcome {
                Ok(()) => {}
                Err(RoundError::Mismatch(ranks)) => return Err(self.mismatch_error(call, ranks)?),
                Err(RoundError::Cancelled(error)) => return Err(error),
            }
        }
        Ok(())
    }

    #[cold]
    fn refuse_reentry(&self, site: Option<&Location<'_>>) -> ! {
        let site = site.map(|site| format!(" (at {site})")).unwrap_or_default();
        let message =
            format!("made a collective call in a handler, or inside another collective{site}");
        self.runtime.pe_state.raise(Error::new(ErrorKind::Misuse, message))
    }
}
