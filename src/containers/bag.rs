//! A distributed collection with no keys.

use super::stream::exchange_in_order;
use crate::rma::{Call, Team};
use crate::{Data, Result};

/// Items that are spread over a team. An item stays on the PE that adds it, until the bag is rebalanced or
/// shuffled.
///
/// ```
/// let parts = windrow::run_threads(2, |pe| {
///     let mut bag = windrow::containers::Bag::new(pe.world());
///     if pe.rank() == 0 {
///         bag.extend(["a", "b", "c", "d"].map(String::from));
///     }
///     bag.rebalance()?;
///     Ok(bag.into_local())
/// })?;
/// assert_eq!(parts, [["a", "b"], ["c", "d"]]);
/// # windrow::Result::Ok(())
/// ```
///
/// If a collective call fails, the items that it was moving are lost.
pub struct Bag<'a, T> {
    team: &'a Team,
    items: Vec<T>,
}

opaque_debug!([T] Bag<'_, T>, |this| own: this.items.len());

impl<'a, T: Data> Bag<'a, T> {
    /// An empty bag. This call is not collective.
    pub fn new(team: &'a Team) -> Self {
        Self { team, items: Vec::new() }
    }

    /// Adds an item on this PE.
    pub fn add(&mut self, item: T) {
        self.items.push(item);
    }

    /// Collective: the number of items on all PEs together.
    #[track_caller]
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> Result<u64> {
        self.team.sum(self.items.len() as u64)
    }

    /// This PE's items.
    pub fn local(&mut self) -> &mut Vec<T> {
        &mut self.items
    }

    /// Takes this PE's items out of the bag.
    pub fn into_local(self) -> Vec<T> {
        self.items
    }

    /// Collective: moves items so that the PEs' numbers of items differ by at most 1. The order of the items,
    /// by rank and then by position, stays the same.
    #[track_caller]
    pub fn rebalance(&mut self) -> Result<()> {
        let _caller = self.team.enter_as("rebalances a bag");
        let (before, total) = self.team.prefix_sum(self.items.len())?;
        let rank = |position: usize| {
            (position as u128 * self.team.size() as u128 / total as u128) as usize
        };
        let items = std::mem::take(&mut self.items).into_iter().zip(before..);
        self.items =
            exchange_in_order(self.team, items.map(|(item, position)| (rank(position), item)))?;
        Ok(())
    }

    /// Collective: puts the items of all PEs in a random order, and rebalances them. The same seed, items and
    /// number of PEs give the same order.
    #[track_caller]
    pub fn shuffle(&mut self, seed: u64) -> Result<()> {
        let (team, _caller) = (self.team, self.team.enter_as("shuffles a bag"));
        team.sync_on(&Call {
            what: "shuffles",
            arguments: &[seed],
            text: format_args!(" with seed {seed}"),
        })?;
        let mix = |word: u64| fastrand::Rng::with_seed(word).u64(..);
        let mut random = fastrand::Rng::with_seed(mix(mix(seed) ^ team.rank() as u64));
        let items = std::mem::take(&mut self.items).into_iter();
        self.items =
            exchange_in_order(team, items.map(|item| (random.usize(..team.size()), item)))?;
        random.shuffle(&mut self.items);
        self.rebalance()
    }
}

impl<T> Extend<T> for Bag<'_, T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        self.items.extend(items);
    }
}
