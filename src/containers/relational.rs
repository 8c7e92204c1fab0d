//! Group-by, join, unique and top k, on the items of all PEs.

use std::cmp::Ordering;

use super::{Map, Set};
use crate::rma::{Call, Team};
use crate::{Data, Result};

/// Collective: gathers the values of each key on one PE. Returns this PE's groups, in no particular order.
/// The values from one PE keep their order.
#[track_caller]
pub fn group_by<K: Data + Eq, V: Data>(
    team: &Team,
    pairs: impl IntoIterator<Item = (K, V)>,
) -> Result<Vec<(K, Vec<V>)>> {
    let mut groups = Map::of_lists(team)?;
    pairs.into_iter().for_each(|(key, value)| groups.push(&key, value));
    groups.into_local()
}

/// Collective: an inner join. Calls `matched` once for each pair of a left item and a right item with the
/// same key, on the key's owner.
///
/// ```
/// let rows = windrow::run_threads(1, |pe| {
///     let (names, orders, mut rows) = ([(7, "Ada".to_string())], [(7, 2.5), (8, 1.0), (7, 4.0)], Vec::new());
///     windrow::containers::join(pe.world(), names, orders, |_, name, cost| rows.push(format!("{name} {cost}")))?;
///     Ok(rows)
/// })?;
/// assert_eq!(rows[0], ["Ada 2.5", "Ada 4"]);
/// # windrow::Result::Ok(())
/// ```
///
/// The left items are stored and the right items stream past them, so make the smaller side the left.
/// `matched` must make no collective call.
#[track_caller]
pub fn join<K: Data + Eq, A: Data, B: Data>(
    team: &Team,
    left: impl IntoIterator<Item = (K, A)>,
    right: impl IntoIterator<Item = (K, B)>,
    mut matched: impl FnMut(&K, &A, &B),
) -> Result<()> {
    let mut groups = Map::of_lists(team)?;
    left.into_iter().for_each(|(key, item)| groups.push(&key, item));
    groups.visit(right, |key, group, right, _| {
        group.into_iter().flatten().for_each(|left| matched(key, left, &right))
    })
}

/// Collective: this PE's share of the distinct items of all PEs, in no particular order.
#[track_caller]
pub fn unique<T: Data + Eq>(team: &Team, items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let mut set = Set::<T>::new(team)?;
    items.into_iter().for_each(|item| set.insert(&item));
    set.into_local()
}

/// Collective: gives every PE the `k` greatest items of all PEs, the greatest first.
#[track_caller]
pub fn top_k<T: Data>(
    team: &Team,
    items: impl IntoIterator<Item = T>,
    k: usize,
    compare: impl Fn(&T, &T) -> Ordering,
) -> Result<Vec<T>> {
    let _caller = team.enter_as("finds the greatest items");
    team.sync_on(&Call {
        what: "finds the top",
        arguments: &[k as u64],
        text: format_args!(" {k}"),
    })?;
    let greatest = |items: &mut dyn Iterator<Item = T>| {
        let mut kept = Vec::new();
        for item in items {
            kept.push(item);
            if kept.len() > k.saturating_mul(2).max(64) {
                kept.select_nth_unstable_by(k, |one, other| compare(other, one));
                kept.truncate(k);
            }
        }
        kept.sort_by(|one, other| compare(other, one));
        kept.truncate(k);
        kept
    };
    let candidates = team.gather_values(0, &greatest(&mut items.into_iter()))?;
    let mut top = greatest(&mut candidates.into_iter().flatten());
    team.broadcast_value(0, &mut top).map(|()| top)
}
