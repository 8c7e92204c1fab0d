//! Deals indices out to ranks, like cards.

use strength_reduce::StrengthReducedU64;

use crate::rma::Team;

/// Gives index `i` to rank `i mod P`, at offset `i / P` there.
///
/// ```
/// windrow::run_threads(3, |pe| {
///     let layout = windrow::graph::Cyclic::new(pe.world(), 7);
///     assert_eq!(layout.locate(5), (2, 1));
///     assert_eq!(layout.local_len(), if pe.rank() == 0 { 3 } else { 2 });
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Cyclic {
    len: u64,
    rank: u64,
    ranks: StrengthReducedU64,
}

impl Cyclic {
    /// The layout of indices `0..len` over a team, as this PE sees it.
    pub fn new(team: &Team, len: u64) -> Self {
        Self { len, rank: team.rank() as u64, ranks: StrengthReducedU64::new(team.size() as u64) }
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
        self.len.saturating_sub(self.rank).div_ceil(self.ranks.get()) as usize
    }

    /// The most indices that any PE owns: the length of a symmetric array in this layout.
    pub fn most_local(&self) -> usize {
        self.len.div_ceil(self.ranks.get()) as usize
    }

    /// The rank that owns an index, and its offset there.
    #[inline]
    pub fn locate(&self, index: u64) -> (usize, usize) {
        let (offset, rank) = StrengthReducedU64::div_rem(index, self.ranks);
        (rank as usize, offset as usize)
    }

    /// The index at an offset of this PE.
    #[inline]
    pub fn index(&self, offset: usize) -> u64 {
        offset as u64 * self.ranks.get() + self.rank
    }
}
