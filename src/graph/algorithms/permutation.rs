//! A permutation that is as likely as any other.

use crate::graph::generate::generator;
use crate::graph::{Layout, Spread};
use crate::rma::Team;
use crate::{Conveyor, Result};

/// Piles are shuffled apart, so each should fit a cache.
const PILE: u64 = 1 << 11;

/// Collective: a random permutation of a layout's indices, of which each PE gets its own places.
/// Every PE gives the same seed.
///
/// Each index goes to a random pile, and the piles are shuffled and put end to end.
///
/// ```
/// use windrow::graph::{Layout, random_permutation};
///
/// let parts = windrow::run_threads(2, |pe| {
///     random_permutation(pe.world(), Layout::cyclic(pe.world(), 5), 1)
/// })?;
/// let mut all = parts.concat();
/// all.sort();
/// assert_eq!(all, [0, 1, 2, 3, 4]);
/// # windrow::Result::Ok(())
/// ```
///
/// # Errors
///
/// If the layout is another team's, or the PEs give different ones.
pub fn random_permutation(team: &Team, layout: Layout, seed: u64) -> Result<Vec<u64>> {
    layout.check(team)?;
    let piles = Layout::new(team, layout.len().div_ceil(PILE), Spread::Block);
    let mut own = Vec::from_iter(
        piles.local_indices().map(|_| Vec::with_capacity((PILE + PILE / 8) as usize)),
    );
    let mut conveyor = Conveyor::<[u64; 2]>::new(team)?;
    let noise = |index: u64| generator(seed, index).u64(..);
    let thrown = layout.local_indices().map(|index| {
        let (rank, offset) =
            piles.locate(((u128::from(noise(index)) * u128::from(piles.len())) >> 64) as u64);
        (rank, [offset as u64, index])
    });
    conveyor.exchange(thrown, |batch| {
        batch.iter().for_each(|&[pile, index]| {
            own[pile as usize].push((generator(!seed, index).u64(..), index))
        });
    })?;
    // Sorting by noise gives one order, however the indices have arrived.
    own.iter_mut().for_each(|pile| sort_noise(pile));
    let (before, _) = team.prefix_sum(own.iter().map(|pile| pile.len() as u64).sum())?;
    let placed = own.iter().flatten().zip(before..).map(|(&(_, index), place)| {
        let (rank, offset) = layout.locate(place);
        (rank, [offset as u64, index])
    });
    let mut permutation = vec![0; layout.local_len()];
    conveyor.exchange(placed, |batch| {
        batch.iter().for_each(|&[offset, index]| permutation[offset as usize] = index)
    })?;
    Ok(permutation)
}

/// Sorts in linear time: the top bits of noise put each close to its place.
fn sort_noise(pile: &mut [(u64, u64)]) {
    let bucket = |noise: u64| (noise >> (63 - PILE.ilog2())) as usize;
    let (mut places, mut total) = ([0; 2 * PILE as usize], 0);
    pile.iter().for_each(|&(noise, _)| places[bucket(noise)] += 1);
    places.iter_mut().for_each(|place| {
        total += *place;
        *place = total - *place;
    });
    for item in Vec::from(&*pile) {
        pile[places[bucket(item.0)]] = item;
        places[bucket(item.0)] += 1;
    }
    for mut at in 1..pile.len() {
        while at > 0 && pile[at] < pile[at - 1] {
            pile.swap(at, at - 1);
            at -= 1;
        }
    }
}
