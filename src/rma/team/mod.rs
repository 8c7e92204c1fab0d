//! Teams: sets of PEs, and the collectives over them.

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
mod tree;

use std::cell::{Cell, RefCell};
use std::fmt;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use bytemuck::Pod;

pub(crate) use self::call::{Call, type_fingerprint};
use self::exchange::Scratch;
use self::mailbox::PAYLOAD_BYTES;
use self::predefined::FixedRange;
pub use self::reduce::{Number, Reduce};
pub use self::split::TeamConfig;
use self::tree::{Fold, Tree};
use super::Runtime;
use super::context::Members;
use super::heap::Allocator;
use crate::tools::{Kind, Monitor, Object, Operation, TeamCounts};
use crate::{Error, ErrorKind, Result, Settings};

/// PEs that make collective calls together, each known by its rank.
///
/// Each method that returns a `Result` is collective. Every member makes the same such calls, in the
/// same order and with the same types and lengths. If they do not, each gets an error of kind
/// [`ErrorKind::Mismatch`]. One in a queue's handler, or inside another, ends the job.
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
    pub(crate) settings: Rc<RefCell<Settings>>,
    counts: Arc<TeamCounts>,
    monitor: Monitor,
    pub(crate) members: Members,
    config: TeamConfig,
    allocator: Rc<Allocator>,
    tree: RefCell<Tree>,
    scratch: RefCell<Option<Scratch>>,
    /// In the world team, the room for the shared team's mailboxes, until that team is made.
    shared_range: Cell<Option<FixedRange>>,
}

impl fmt::Debug for Team {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Team")
            .field("rank", &self.rank())
            .field("size", &self.size())
            .finish_non_exhaustive()
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.runtime.pe_state.monitor.counts().teams.subtract(1);
        self.runtime.contexts().pool().unreserve(self.config.contexts);
    }
}

impl Team {
    fn new(
        runtime: Rc<Runtime>,
        settings: Rc<RefCell<Settings>>,
        allocator: Rc<Allocator>,
        members: Members,
        tree: Tree,
        config: TeamConfig,
    ) -> Self {
        let (pe_state, counts) = (&runtime.pe_state, Arc::<TeamCounts>::default());
        runtime.contexts().pool().reserve(config.contexts);
        pe_state.monitor.counts().teams.add(1);
        Self {
            monitor: pe_state.monitor.register(Object::Team(counts.clone())),
            counts,
            runtime,
            settings,
            members,
            config,
            allocator,
            tree: RefCell::new(tree),
            scratch: RefCell::default(),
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

    /// What the team was made with.
    pub fn config(&self) -> TeamConfig {
        self.config
    }

    /// The team's performance variables, on this PE.
    pub fn monitor(&self) -> &Monitor {
        &self.monitor
    }

    /// The rank in `other` of the member with this `rank`, if there is one and it is in both.
    pub fn translate(&self, rank: usize, other: &Team) -> Option<usize> {
        other.members.rank_of((rank < self.size()).then(|| self.pe_of(rank))?)
    }

    /// The PE that has this rank.
    pub(crate) fn pe_of(&self, rank: usize) -> usize {
        self.members.pe_of(rank)
    }

    /// The PEs of the first, second and last ranks. As members are evenly spaced, these and the
    /// size tell one order of PEs from another.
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

    /// Collective: waits for every member. It completes no operations on other nodes.
    pub fn sync(&self) -> Result<()> {
        self.sync_on(&Call::plain("waits in a barrier"))
    }

    /// Waits until every member has made this call.
    pub(crate) fn sync_on(&self, call: &Call<'_>) -> Result<()> {
        self.fold::<u8>(call, &mut [], &mut |_: &mut [u8], _: &[u8]| {})
    }

    /// Folds the members' values, in pieces of whole values.
    fn fold<T: Pod>(&self, call: &Call<'_>, values: &mut [T], fold: &mut dyn Fold) -> Result<()> {
        let all = 0..size_of_val(values);
        self.fold_part(call, bytemuck::cast_slice_mut(values), all, size_of::<T>().max(1), fold)
    }

    /// The same for bytes, of which this PE has only some to give. Pieces are multiples of `unit`.
    fn fold_part(
        &self,
        call: &Call<'_>,
        bytes: &mut [u8],
        given: Range<usize>,
        unit: usize,
        fold: &mut dyn Fold,
    ) -> Result<()> {
        let (len, most) = (bytes.len(), PAYLOAD_BYTES / unit * unit);
        // Even with no bytes there is one round.
        for start in (0..len.max(1)).step_by(most) {
            let end = len.min(start + most);
            let within = |at: usize| at.clamp(start, end) - start;
            let (piece, given) = (&mut bytes[start..end], within(given.start)..within(given.end));
            let Ok(mut tree) = self.tree.try_borrow_mut() else { self.refuse_reentry() };
            let step = Operation {
                bytes: given.len() as u64,
                ..Operation::plain(Kind::Collective, call.what)
            };
            self.counts.steps.add(1);
            self.counts.bytes.add(step.bytes);
            let round = || tree.round(&self.runtime, call, piece, given, fold);
            let outcome = self.runtime.pe_state.intercept(step, round);
            drop(tree);
            if let Err(discord) = outcome {
                return Err(self.describe(call, discord)?);
            }
        }
        Ok(())
    }

    #[cold]
    fn describe(&self, call: &Call<'_>, [one, other]: [usize; 2]) -> Result<Error> {
        let own = format!("{}{}", call.what, call.text);
        let (said, heard) = (self.broadcast_text(one, &own)?, self.broadcast_text(other, &own)?);
        let (one, other) = (self.pe_of(one), self.pe_of(other));
        let message = format!("PEs disagree: PE {one} {said}, but PE {other} {heard}");
        Ok(Error::new(ErrorKind::Mismatch, message))
    }

    #[cold]
    fn refuse_reentry(&self) -> ! {
        let message = "made a collective call in a queue's handler, or inside another";
        self.runtime.abort(Error::new(ErrorKind::Misuse, message))
    }
}
