//! A sample sort: all PEs choose the same splitters from a sample, send each item to the PE between its
//! splitters, and sort what arrives.
//!
//! Equal items are told apart by their *position* among the items of all PEs. So the parts are balanced
//! however many items are equal, and a stable sort needs no more than the order of origin.

use std::cell::Cell;
use std::cmp::Ordering;

use bytemuck::Pod;

use super::stream::exchange_in_order;
use crate::conveyor::Options;
use crate::encoding::{decode, encode};
use crate::rma::{Call, Reduce, Team};
use crate::{Conveyor, Data, Result};

/// The size of the sample: so many items for each PE, and at least so many in all.
const SAMPLES_FOR_EACH: usize = 32;
const LEAST_SAMPLES: usize = 1 << 13;
/// Every PE holds the whole sample. So a sample of large items is cut to about these bytes, though not below
/// `FEWEST_FOR_EACH` items for each PE.
const SAMPLE_BYTES: usize = 8 << 20;
const FEWEST_FOR_EACH: usize = 4;

/// Sorts the items of all PEs. Each PE gets about as many items as the others, in order, and no item of a
/// lower rank is greater.
///
/// ```
/// use windrow::containers::Sorter;
///
/// let parts = windrow::run_threads(2, |pe| {
///     let words = [["pear", "fig"], ["apple", "kiwi"]][pe.rank()].map(String::from);
///     Sorter::new(pe.world()).stable().by_key(words.into(), String::len)
/// })?;
/// assert_eq!(parts.concat(), ["fig", "pear", "kiwi", "apple"]);
/// # windrow::Result::Ok(())
/// ```
///
/// All PEs must pass the same order. The closures must make no collective call.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Sorter<'a> {
    team: &'a Team,
    is_stable: bool,
}

/// The first item of each rank but 0, with that item's position.
struct Splitters<T, C> {
    firsts: Vec<(T, usize)>,
    compare: C,
}

impl<T, C: Fn(&T, &T) -> Ordering> Splitters<T, C> {
    fn new(mut samples: Vec<(T, usize)>, ranks: usize, compare: C) -> Self {
        samples.sort_unstable_by(|one, other| compare(&one.0, &other.0).then(one.1.cmp(&other.1)));
        // With fewer samples than ranks, each sample starts a part, and the last ranks get nothing.
        let (len, ranks) = (samples.len(), ranks.min(samples.len()));
        let starts_part = |at: usize| at > 0 && at * ranks / len > (at - 1) * ranks / len;
        let firsts = samples.into_iter().enumerate().filter(|&(at, _)| starts_part(at));
        Self { firsts: firsts.map(|(_, sample)| sample).collect(), compare }
    }

    #[inline(always)]
    fn rank(&self, item: &T, position: usize) -> usize {
        self.firsts.partition_point(|(first, its_position)| {
            let order = (self.compare)(first, item);
            order.is_lt() | (order.is_eq() & (*its_position <= position))
        })
    }
}

impl<'a> Sorter<'a> {
    /// A sort in which equal items may come in any order.
    pub fn new(team: &'a Team) -> Self {
        Self { team, is_stable: false }
    }

    /// Keeps equal items in their order, by rank and then by position.
    pub fn stable(self) -> Self {
        Self { is_stable: true, ..self }
    }

    /// Collective: sorts items of any serde type by a comparison.
    #[track_caller]
    pub fn by<T: Data>(
        self,
        items: Vec<T>,
        compare: impl Fn(&T, &T) -> Ordering,
    ) -> Result<Vec<T>> {
        let (team, _caller) = (self.team, self.team.enter_as("sorts"));
        let (mut bytes, mut sizes) = (Vec::new(), [0; 2]);
        for item in items.iter().step_by(items.len() / SAMPLES_FOR_EACH + 1) {
            // An item that cannot be encoded is reported when it is sent.
            sizes = [sizes[0] + encode(item, &mut bytes).map_or(0, |()| bytes.len()), sizes[1] + 1];
        }
        team.reduce(Reduce::Sum, &mut sizes)?;
        let (first, sampled) = self.sample(items.len(), sizes[0] / sizes[1].max(1))?;
        let own = sampled
            .into_iter()
            .map(|at| encode(&items[at], &mut bytes).map(|()| (bytes.clone(), first + at)));
        let all = team
            .collect_values(&team.agree(own.collect::<Result<Vec<_>>>())?)?
            .into_iter()
            .flatten();
        let samples =
            team.agree(all.map(|(bytes, position)| Ok((decode(&bytes)?, position))).collect())?;
        let splitters = Splitters::new(samples, team.size(), &compare);
        let addressed =
            items.into_iter().zip(first..).map(|(item, at)| (splitters.rank(&item, at), item));
        Ok(self.sort_locally(exchange_in_order(team, addressed)?, &compare))
    }

    /// Collective: sorts items of any serde type by a key.
    #[track_caller]
    pub fn by_key<T: Data, K: Ord>(self, items: Vec<T>, key: impl Fn(&T) -> K) -> Result<Vec<T>> {
        self.by(items, |one, other| key(one).cmp(&key(other)))
    }

    /// Collective: sorts [plain data](crate::plain_data) by a key. The items travel as they are, so this is
    /// the fastest sort.
    #[track_caller]
    pub fn plain_by_key<T: Pod, K: Ord>(
        self,
        mut items: Vec<T>,
        key: impl Fn(&T) -> K,
    ) -> Result<Vec<T>> {
        let (team, _caller) = (self.team, self.team.enter_as("sorts"));
        let compare = |one: &T, other: &T| key(one).cmp(&key(other));
        let (first, sampled) = self.sample(items.len(), size_of::<T>())?;
        let values = team.collect(&Vec::from_iter(sampled.iter().map(|&at| items[at])))?;
        let positions = team.collect(&Vec::from_iter(sampled.iter().map(|&at| first + at)))?;
        let splitters =
            Splitters::new(values.into_iter().zip(positions).collect(), team.size(), compare);
        let addressed =
            items.iter().zip(first..).map(|(item, at)| (splitters.rank(item, at), *item));
        if self.is_stable {
            // Each origin's items go to a range of their own.
            let mut cursors = vec![0; team.size()];
            addressed.clone().for_each(|(rank, _)| cursors[rank] += 1);
            team.all_to_all(&mut cursors)?;
            let len =
                cursors.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
            let mut arrived = vec![T::zeroed(); len];
            Conveyor::with_options(team, Options::new().origin())?.exchange(
                addressed,
                |batch| {
                    for (at, &item) in batch.iter().enumerate() {
                        arrived[cursors[batch.origin(at)]] = item;
                        cursors[batch.origin(at)] += 1;
                    }
                },
            )?;
            items = arrived;
        } else {
            // Arrivals take the places of the items that have left, so the data is not held twice.
            let (cells, mut extra) =
                (Cell::from_mut(&mut items[..]).as_slice_of_cells(), Vec::new());
            let (sent, mut stored) = (Cell::new(0), 0);
            let addressed = cells.iter().enumerate().map(|(at, cell)| {
                sent.set(at + 1);
                (splitters.rank(&cell.get(), first + at), cell.get())
            });
            Conveyor::new(team)?.exchange(addressed, |batch| {
                let (fitting, rest) = batch.split_at(batch.len().min(sent.get() - stored));
                cells[stored..].iter().zip(fitting).for_each(|(cell, &item)| cell.set(item));
                stored += fitting.len();
                extra.extend_from_slice(rest);
            })?;
            items.truncate(stored);
            items.reserve_exact(extra.len());
            items.append(&mut extra);
        }
        Ok(self.sort_locally(items, compare))
    }

    /// Collective: the position of this PE's first item, and the offsets of this PE's samples.
    fn sample(self, len: usize, item_bytes: usize) -> Result<(usize, Vec<usize>)> {
        let text = format_args!(" (stable: {})", self.is_stable);
        self.team.sync_on(&Call { what: "sorts", arguments: &[self.is_stable.into()], text })?;
        let (first, total) = self.team.prefix_sum(len)?;
        let (ranks, fitting) = (self.team.size(), SAMPLE_BYTES / item_bytes.max(1));
        let count =
            LEAST_SAMPLES.max(SAMPLES_FOR_EACH * ranks).min(fitting).max(FEWEST_FOR_EACH * ranks);
        let stride = if ranks == 1 { total } else { total / count }.max(1);
        // One sample from a random place in each stride, so that a period in the input does no harm.
        let sample =
            |nth: usize| nth * stride + fastrand::Rng::with_seed(nth as u64).usize(..stride);
        let positions = (first / stride..(first + len).div_ceil(stride)).map(sample);
        Ok((
            first,
            positions.filter(|it| (first..first + len).contains(it)).map(|it| it - first).collect(),
        ))
    }

    fn sort_locally<T>(self, mut items: Vec<T>, compare: impl Fn(&T, &T) -> Ordering) -> Vec<T> {
        match self.is_stable {
            true => items.sort_by(compare),
            false => items.sort_unstable_by(compare),
        }
        items
    }
}
