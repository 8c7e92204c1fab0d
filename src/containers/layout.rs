//! The distribution of indices over a team: which rank owns each index.

use bytemuck::Pod;
use strength_reduce::StrengthReducedU64;

use crate::rma::{Call, Reduce, Team};
use crate::{Error, ErrorKind, RequestReply, Result};

/// How a [`Layout`] assigns indices to ranks.
///
/// ```
/// use windrow::graph::{Layout, Spread};
///
/// let indices = windrow::run_threads(2, |pe| {
///     Ok(Vec::from_iter(Layout::new(pe.world(), 5, Spread::Block).local_indices()))
/// })?;
/// assert_eq!(indices, [vec![0, 1, 2], vec![3, 4]]);
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Spread {
    /// Round-robin: index `i` goes to rank `i % ranks`.
    #[default]
    Cyclic,
    /// One block of consecutive indices to each rank, which keeps nearby indices together.
    Block,
    /// Like `Cyclic`, but each round starts at a pseudo-random rank, which evens out patterns in
    /// the indices.
    Hashed,
}

/// How many edges of each PE [`Spread::for_edges`] looks at.
pub(crate) const SAMPLE_EDGES: usize = 1 << 16;

impl Spread {
    /// Collective: chooses a spread for a graph of `len` vertices, from the first 65,536 edges that each PE
    /// gives. The choice is `Block` if blocks would cut under half as many edges as a random assignment, and
    /// otherwise `Cyclic`.
    ///
    /// ```
    /// use windrow::graph::Spread;
    ///
    /// let path = || (1..100).map(|vertex| (vertex - 1, vertex));
    /// let spreads = windrow::run_threads(2, |pe| Spread::for_edges(pe.world(), 100, path()))?;
    /// assert_eq!(spreads, [Spread::Block; 2]);
    /// # windrow::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn for_edges(
        team: &Team,
        len: u64,
        edges: impl IntoIterator<Item = (u64, u64)>,
    ) -> Result<Self> {
        let _caller = team.enter_as("chooses a layout");
        let (blocks, ranks) = (Layout::new(team, len, Self::Block), team.size() as u64);
        let (mut counts, sample) = ([0_u64; 2], edges.into_iter().take(SAMPLE_EDGES));
        for (from, to) in sample.filter(|&(from, to)| from != to && from.max(to) < len) {
            counts[usize::from(blocks.locate(from).0 != blocks.locate(to).0)] += 1;
        }
        team.reduce(Reduce::Sum, &mut counts)?;
        let [within, cut] = counts;
        Ok(if 2 * cut * ranks < (within + cut) * (ranks - 1) { Self::Block } else { Self::Cyclic })
    }
}

/// Assigns each index of `0..len` to a rank, and to an offset on that rank. A rank's offsets ascend
/// with its indices.
///
/// Only [`fetch`](Self::fetch) is collective. Any collective call that takes a layout fails with
/// [`ErrorKind::Misuse`] if the layout was made for a team with other PEs or ranks, and with
/// [`ErrorKind::Mismatch`] if the members pass different layouts.
///
/// ```
/// use windrow::graph::{Layout, Spread};
///
/// windrow::run_threads(3, |pe| {
///     assert_eq!(Layout::cyclic(pe.world(), 7).locate(5), (2, 1));
///     assert_eq!(Layout::new(pe.world(), 7, Spread::Block).locate(5), (1, 2));
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    spread: Spread,
    len: u64,
    rank: u64,
    ranks: u64,
    /// The [`Team::fingerprint`] of the team that the layout was made for.
    fingerprint: [u32; 3],
    /// The block length for [`Spread::Block`], and otherwise the number of ranks.
    divisor: StrengthReducedU64,
    /// The number of round-robin rounds in which every rank gets an index.
    full_rounds: u64,
}

impl Layout {
    /// The layout of indices `0..len` over a team, as this PE sees it.
    pub fn new(team: &Team, len: u64, spread: Spread) -> Self {
        let (rank, ranks) = (team.rank() as u64, team.size() as u64);
        let divisor = if spread == Spread::Block { len.div_ceil(ranks).max(1) } else { ranks };
        Self {
            spread,
            len,
            rank,
            ranks,
            fingerprint: team.fingerprint(),
            divisor: StrengthReducedU64::new(divisor),
            full_rounds: len / ranks,
        }
    }

    /// Like [`new`](Self::new), with [`Spread::Cyclic`].
    pub fn cyclic(team: &Team, len: u64) -> Self {
        Self::new(team, len, Spread::Cyclic)
    }

    /// How the layout assigns indices to ranks.
    pub fn spread(&self) -> Spread {
        self.spread
    }

    /// The number of indices on all ranks together.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether there are no indices.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The number of indices that this PE owns.
    pub fn local_len(&self) -> usize {
        let block = self.divisor.get();
        (match self.spread {
            Spread::Block => self.len.saturating_sub(self.rank * block).min(block),
            _ => self.len.saturating_sub(self.rank).div_ceil(self.ranks),
        }) as usize
    }

    /// The most indices that any PE owns: the length of a symmetric array in this layout.
    pub fn max_local_len(&self) -> usize {
        self.len.div_ceil(self.ranks) as usize
    }

    /// The rank that owns an index, and the index's offset on that rank.
    ///
    /// The index must be below [`len`](Self::len). Only a debug build checks this; in a release
    /// build, the result for a larger index is meaningless.
    #[inline(always)]
    pub fn locate(&self, index: u64) -> (usize, usize) {
        debug_assert!(index < self.len, "a layout of {} has no index {index}", self.len);
        let (quotient, remainder) = StrengthReducedU64::div_rem(index, self.divisor);
        let (rank, offset) = match self.spread {
            Spread::Cyclic => (remainder, quotient),
            Spread::Block => (quotient, remainder),
            Spread::Hashed => (self.wrap(remainder + self.first_rank(quotient)), quotient),
        };
        (rank as usize, offset as usize)
    }

    /// The offset of an index, if this PE owns it.
    #[inline]
    pub fn offset_of(&self, index: u64) -> Option<usize> {
        let (rank, offset) = (index < self.len).then(|| self.locate(index))?;
        (rank as u64 == self.rank).then_some(offset)
    }

    /// The index at an offset of this PE.
    ///
    /// The offset must be below [`local_len`](Self::local_len). Only a debug build checks this; in
    /// a release build, the result for a larger offset is meaningless.
    #[inline(always)]
    pub fn index(&self, offset: usize) -> u64 {
        debug_assert!(offset < self.local_len(), "this PE has no offset {offset} in the layout");
        let offset = offset as u64;
        match self.spread {
            Spread::Cyclic => offset * self.ranks + self.rank,
            Spread::Block => self.rank * self.divisor.get() + offset,
            Spread::Hashed => {
                offset * self.ranks + self.wrap(self.rank + self.ranks - self.first_rank(offset))
            }
        }
    }

    /// This PE's indices, in order.
    pub fn local_indices(&self) -> impl ExactSizeIterator<Item = u64> + Clone + use<> {
        let layout = *self;
        (0..self.local_len()).map(move |offset| layout.index(offset))
    }

    /// Collective: gathers the value at each of `indices` from a distributed array. Each PE passes
    /// its own part of the array, by offset, as `local`.
    ///
    /// ```
    /// let fetched = windrow::run_threads(3, |pe| {
    ///     let layout = windrow::graph::Layout::cyclic(pe.world(), 10);
    ///     let squares = Vec::from_iter(layout.local_indices().map(|index| index * index));
    ///     layout.fetch(pe.world(), &squares, &[9, 2, 9])
    /// })?;
    /// assert_eq!(fetched[0], [81, 4, 81]);
    /// # windrow::Result::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails on every PE if any PE passes an index that is out of range, or whose offset is past the
    /// end of its owner's `local`.
    #[track_caller]
    pub fn fetch<T: Pod>(&self, team: &Team, local: &[T], indices: &[u64]) -> Result<Vec<T>> {
        let _caller = team.enter_as("fetches values");
        self.check_with(team, indices)?;
        let mut values = vec![T::zeroed(); indices.len()];
        let requests = indices.iter().map(|&index| self.locate(index));
        let mut missing = None;
        let serve = |offset: usize| {
            local.get(offset).copied().unwrap_or_else(|| {
                missing = Some(offset);
                T::zeroed()
            })
        };
        RequestReply::new(team)?.gather(requests, serve, &mut values)?;
        team.agree(missing.map_or(Ok(values), |offset| {
            let message = format!("was asked for offset {offset} of its {} values", local.len());
            Err(Error::new(ErrorKind::Misuse, message))
        }))
    }

    /// Collective: fails unless all members have the same layout, and the layout was made for
    /// `team`.
    pub(crate) fn check(&self, team: &Team) -> Result<()> {
        self.check_with(team, &[])
    }

    /// Collective: as [`Layout::check`], and also fails if any member has an index out of range.
    pub(crate) fn check_with(&self, team: &Team, indices: &[u64]) -> Result<()> {
        let Self { len, spread, rank, ranks, .. } = *self;
        let in_range = indices.iter().find(|&&index| index >= len).map_or(Ok(()), |index| {
            Err(Error::new(ErrorKind::Input, format!("a layout of {len} has no index {index}")))
        });
        let of_team = self.is_same(&Self::new(team, len, spread)).then_some(()).ok_or_else(|| {
            let message = format!(
                "used a matrix or layout of another team, where it has rank {rank} of {ranks}; \
                 give the team that it was made for"
            );
            Error::new(ErrorKind::Misuse, message)
        });
        team.agree(of_team.and(in_range))?;
        let text = format_args!(" of {len} indices ({spread:?})");
        team.sync_on(&Call { what: "uses a layout", arguments: &[len, spread as u64], text })
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        let arguments = |it: &Self| (it.spread, it.len, it.rank, it.ranks, it.fingerprint);
        arguments(self) == arguments(other)
    }

    /// The rank that gets the first index of a round, for [`Spread::Hashed`]. An incomplete last
    /// round starts at rank 0.
    #[inline(always)]
    fn first_rank(&self, round: u64) -> u64 {
        let hashed = ((round.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) * self.ranks) >> 32;
        if round < self.full_rounds { hashed } else { 0 }
    }

    #[inline(always)]
    fn wrap(&self, rank: u64) -> u64 {
        if rank < self.ranks { rank } else { rank - self.ranks }
    }
}
