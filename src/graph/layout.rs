//! Which rank owns each index.

use bytemuck::Pod;
use strength_reduce::StrengthReducedU64;

use crate::rma::Team;
use crate::{RequestReply, Result};

/// How a [`Layout`] gives out indices to P ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Spread {
    /// One each in turn, like cards.
    #[default]
    Cyclic,
    /// A run to each, which keeps neighbours together.
    Block,
    /// As `Cyclic`, but each turn starts at a random rank, which evens out patterns in the indices.
    Hashed,
}

/// Gives each index of `0..len` a rank, and an offset there. A rank's offsets ascend with its indices.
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
    /// The length of a run, or else the ranks.
    divisor: StrengthReducedU64,
    /// The turns in which every rank gets an index.
    turns: u64,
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
            divisor: StrengthReducedU64::new(divisor),
            turns: len / ranks,
        }
    }

    /// The same, with [`Spread::Cyclic`].
    pub fn cyclic(team: &Team, len: u64) -> Self {
        Self::new(team, len, Spread::Cyclic)
    }

    /// How it gives out indices.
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
        let run = self.divisor.get();
        (match self.spread {
            Spread::Block => self.len.saturating_sub(self.rank * run).min(run),
            _ => self.len.saturating_sub(self.rank).div_ceil(self.ranks),
        }) as usize
    }

    /// The most indices that any PE owns: the length of a symmetric array in this layout.
    pub fn most_local(&self) -> usize {
        self.len.div_ceil(self.ranks) as usize
    }

    /// The rank that owns an index, and its offset there.
    #[inline(always)]
    pub fn locate(&self, index: u64) -> (usize, usize) {
        let (quotient, remainder) = StrengthReducedU64::div_rem(index, self.divisor);
        let (rank, offset) = match self.spread {
            Spread::Cyclic => (remainder, quotient),
            Spread::Block => (quotient, remainder),
            Spread::Hashed => (self.wrap(remainder + self.first_of(quotient)), quotient),
        };
        (rank as usize, offset as usize)
    }

    /// The offset of an index, if this PE owns it.
    #[inline]
    pub fn offset_of(&self, index: u64) -> Option<usize> {
        let (rank, offset) = self.locate(index);
        (index < self.len && rank as u64 == self.rank).then_some(offset)
    }

    /// The index at an offset of this PE.
    #[inline(always)]
    pub fn index(&self, offset: usize) -> u64 {
        let offset = offset as u64;
        match self.spread {
            Spread::Cyclic => offset * self.ranks + self.rank,
            Spread::Block => self.rank * self.divisor.get() + offset,
            Spread::Hashed => {
                offset * self.ranks + self.wrap(self.rank + self.ranks - self.first_of(offset))
            }
        }
    }

    /// This PE's indices, in order.
    pub fn own(&self) -> impl ExactSizeIterator<Item = u64> + Clone + use<> {
        let layout = *self;
        (0..self.local_len()).map(move |offset| layout.index(offset))
    }

    /// Collective: the value at each of these indices, where each PE has its `own` by offset.
    ///
    /// # Panics
    ///
    /// If an index is past its owner's values.
    pub fn fetch<T: Pod>(&self, team: &Team, own: &[T], indices: &[u64]) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); indices.len()];
        let requests = indices.iter().map(|&index| self.locate(index));
        RequestReply::new(team)?.gather(requests, |offset: usize| own[offset], &mut values)?;
        Ok(values)
    }

    /// The rank at which a turn starts. One that is short starts at 0.
    #[inline(always)]
    fn first_of(&self, turn: u64) -> u64 {
        let noise = ((turn.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) * self.ranks) >> 32;
        if turn < self.turns { noise } else { 0 }
    }

    #[inline(always)]
    fn wrap(&self, rank: u64) -> u64 {
        if rank < self.ranks { rank } else { rank - self.ranks }
    }
}
