//! A permutation that is as likely as any other.

use crate::graph::generate::generator;
use crate::graph::{Layout, Spread};
use crate::rma::Team;
use crate::{Conveyor, Result};

/// Piles are shuffled apart, so each should fit a cache.
const PILE: u64 = 1 << 11;

/// A random permutation of a layout's indices, of which each PE gets its own places.
///
/// Each index goes to a random pile, and the piles are shuffled and put end to end.
pub fn random_permutation(team: &Team, layout: Layout, seed: u64) -> Result<Vec<u64>> {
    let piles = Layout::new(team, layout.len().div_ceil(PILE), Spread::Block);
    let mut own =
        Vec::from_iter(piles.own().map(|_| Vec::with_capacity((PILE + PILE / 8) as usize)));
    let mut conveyor = Conveyor::<[u64; 2]>::new(team)?;
    let noise = |index: u64| generator(seed, index).u64(..);
    let thrown = layout.own().map(|index| {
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
    own.iter_mut()
        .for_each(|pile| pile.sort_unstable_by_key(|it| u128::from(it.0) << 64 | u128::from(it.1)));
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
