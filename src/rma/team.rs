//! A set of PEs, and the collectives over it that move no more than a few values.

use std::cell::RefCell;
use std::rc::Rc;

use bytemuck::Pod;

use super::block::{Ledger, Space};
use super::tree::{Fold, PAYLOAD_BYTES, TREE_BYTES, Tree};
use super::{Call, Context, type_terms};
use crate::{Error, ErrorKind, Result, Settings};

/// PEs that make collective calls together, each known by its rank.
///
/// Every member makes the same collective calls, in the same order and with the same types and
/// lengths. If they do not, each gets an error of kind [`ErrorKind::Mismatch`].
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
    pub(crate) context: Rc<Context>,
    pub(crate) settings: Settings,
    pub(super) space: Rc<RefCell<Space>>,
    pub(super) ledger: Rc<RefCell<Ledger>>,
    tree: RefCell<Tree>,
}

/// Which PEs a team's ranks are.
#[derive(Clone, Copy)]
pub(crate) struct Members {
    first: usize,
    stride: usize,
}

impl Members {
    pub fn pe_of(self, rank: usize) -> usize {
        self.first + rank * self.stride
    }
}

impl Team {
    pub(super) fn world(context: Rc<Context>, settings: Settings) -> Self {
        let job = context.job;
        let space = Space::new(0..job.heap_bytes, TREE_BYTES..job.arena_bytes);
        #[allow(unsafe_code)]
        // SAFETY: arenas start zeroed, and `space` leaves their first bytes to this tree.
        let tree = unsafe { Tree::new(&context, 0, (job.rank, job.pes), |rank| rank) };
        let (space, tree) = (Rc::new(RefCell::new(space)), RefCell::new(tree));
        Self { context, settings, space, ledger: Rc::default(), tree }
    }

    /// This PE's rank, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.context.job.rank
    }

    /// The number of members.
    #[inline]
    pub fn size(&self) -> usize {
        self.context.job.pes
    }

    /// The PE that has this rank.
    pub(crate) fn pe_of(&self, rank: usize) -> usize {
        self.members().pe_of(rank)
    }

    pub(crate) fn members(&self) -> Members {
        Members { first: 0, stride: 1 }
    }

    /// Completes this PE's operations, and waits until every member has done the same.
    pub fn barrier(&self) -> Result<()> {
        self.context.quiet();
        self.meet(&Call::plain("waits in a barrier"))
    }

    /// Copies the values of the member `root` over those of the others.
    #[track_caller]
    pub fn broadcast<T: Pod>(&self, root: usize, values: &mut [T]) -> Result<()> {
        if root >= self.size() {
            let size = self.size();
            self.context.misuse(format_args!("broadcast from rank {root} in a team of {size}"));
        }
        let ([layout, name], count) = (type_terms::<T>(), values.len());
        let call = Call {
            what: "waits in a broadcast",
            terms: &[layout, name, count as u64, root as u64],
            text: format_args!(" of {count} x {} from PE {root}", std::any::type_name::<T>()),
        };
        let bytes = bytemuck::cast_slice_mut(values);
        if self.rank() != root {
            bytes.fill(0);
        }
        self.fold(&call, bytes, &mut |own: &mut [u8], child: &[u8]| {
            own.iter_mut().zip(child).for_each(|(own, child)| *own |= child);
        })
    }

    /// Shares a failure: if any member has an error, all get that of the lowest rank.
    ///
    /// This lets PEs recover together from something that only one of them saw.
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        let root = self.min(if outcome.is_err() { self.rank() } else { self.size() })?;
        if root == self.size() {
            return outcome;
        }
        let own = outcome.as_ref().err();
        let kind = ErrorKind::ALL.iter().position(|&kind| Some(kind) == own.map(Error::kind));
        let mut facts = [kind.unwrap_or(0), own.and_then(Error::pe).unwrap_or(self.pe_of(root))];
        self.broadcast(root, &mut facts)?;
        let message = self.broadcast_text(root, own.map_or("", Error::message))?;
        Err(Error::new(ErrorKind::ALL[facts[0]], message).on(facts[1]))
    }

    fn broadcast_text(&self, root: usize, text: &str) -> Result<String> {
        let mut length = [text.len()];
        self.broadcast(root, &mut length)?;
        let mut bytes = text.as_bytes().to_vec();
        bytes.resize(length[0], 0);
        self.broadcast(root, &mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Waits until every member has made this call.
    pub(crate) fn meet(&self, call: &Call<'_>) -> Result<()> {
        self.fold(call, &mut [], &mut |_: &mut [u8], _: &[u8]| {})
    }

    /// Folds the members' bytes, in pieces whose length any number's size divides.
    pub(super) fn fold(
        &self,
        call: &Call<'_>,
        bytes: &mut [u8],
        fold: &mut impl Fold,
    ) -> Result<()> {
        // Even with no bytes there is one round.
        let (first, rest) = bytes.split_at_mut(bytes.len().min(PAYLOAD_BYTES));
        for piece in std::iter::once(first).chain(rest.chunks_mut(PAYLOAD_BYTES)) {
            let Ok(mut tree) = self.tree.try_borrow_mut() else {
                let message = "made a collective call in a queue's handler";
                self.context.abort(Error::new(ErrorKind::Misuse, message))
            };
            let outcome = tree.round(&self.context, call, piece, fold);
            drop(tree);
            if let Err([one, other]) = outcome {
                let own = format!("{}{}", call.what, call.text);
                let (said, heard) =
                    (self.broadcast_text(one, &own)?, self.broadcast_text(other, &own)?);
                let (one, other) = (self.pe_of(one), self.pe_of(other));
                let message = format!("PEs disagree: PE {one} {said}, but PE {other} {heard}");
                return Err(Error::new(ErrorKind::Mismatch, message));
            }
        }
        Ok(())
    }
}
