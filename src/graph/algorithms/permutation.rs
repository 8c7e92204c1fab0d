//! A uniformly random permutation of a distributed range of indices.

use crate::graph::generate::generator;
use crate::graph::{Layout, Spread};
use crate::rma::Team;
use crate::{Conveyor, Result};

/// The mean number of indices in a bucket. Each bucket is shuffled separately, so it should fit in
/// cache.
const BUCKET_LEN: u64 = 1 << 11;

/// Collective: a uniformly random permutation of a layout's indices. Each PE gets the permutation's
/// values at its own indices. Every PE passes the same seed.
///
/// Each index goes to a random bucket. The buckets are then shuffled and concatenated.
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
/// If the layout belongs to another team, or the PEs pass different layouts.
#[track_caller]
pub fn random_permutation(team: &Team, layout: Layout, seed: u64) -> Result<Vec<u64>> {
    let _caller = team.enter_as("draws a permutation");
    layout.check(team)?;
    let buckets = Layout::new(team, layout.len().div_ceil(BUCKET_LEN), Spread::Block);
    let mut own = Vec::from_iter(
        buckets.local_indices().map(|_| Vec::with_capacity((BUCKET_LEN + BUCKET_LEN / 8) as usize)),
    );
    let mut conveyor = Conveyor::<[u64; 2]>::new(team)?;
    let random_key = |index: u64| generator(seed, index).u64(..);
    let items = layout.local_indices().map(|index| {
        let (rank, offset) = buckets
            .locate(((u128::from(random_key(index)) * u128::from(buckets.len())) >> 64) as u64);
        (rank, [offset as u64, index])
    });
    conveyor.exchange(items, |batch| {
        batch.iter().for_each(|&[bucket, index]| {
            own[bucket as usize].push((generator(!seed, index).u64(..), index))
        });
    })?;
    // Sorting by a random key shuffles a bucket the same way, whatever the order in which its
    // indices arrived.
    own.iter_mut().for_each(|bucket| sort_by_random_key(bucket));
    let (before, _) = team.prefix_sum(own.iter().map(|bucket| bucket.len() as u64).sum())?;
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

/// Sorts `(key, index)` pairs in expected linear time: a counting sort on the top bits of the
/// random keys, and then an insertion sort.
fn sort_by_random_key(bucket: &mut [(u64, u64)]) {
    let slot = |random_key: u64| (random_key >> (63 - BUCKET_LEN.ilog2())) as usize;
    let (mut cursors, mut total) = ([0; 2 * BUCKET_LEN as usize], 0);
    bucket.iter().for_each(|&(random_key, _)| cursors[slot(random_key)] += 1);
    cursors.iter_mut().for_each(|cursor| {
        total += *cursor;
        *cursor = total - *cursor;
    });
    for item in Vec::from(&*bucket) {
        bucket[cursors[slot(item.0)]] = item;
        cursors[slot(item.0)] += 1;
    }
    for mut at in 1..bucket.len() {
        while at > 0 && bucket[at] < bucket[at - 1] {
            bucket.swap(at, at - 1);
            at -= 1;
        }
    }
}
