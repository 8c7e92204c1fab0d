//! Where ops wait for others with their key: a table in which each key has one place.

use std::hash::BuildHasher;
use std::hint::select_unpredictable;
use std::mem::replace;

use rustc_hash::FxBuildHasher;

use super::Combine;
use crate::conveyor::GROUP;

/// The places stay in the second-level cache, and the ops that have just missed in the first.
const PLACES_BYTES: usize = 128 << 10;
const MISSED_BYTES: usize = 8 << 10;
/// The most ops that one insertion takes.
const MOST_OPS: usize = 4096;
/// While most ops merge, those that do not get a place in only one insertion of so many. That saves
/// time, and keeps rare keys from evicting common ones.
const TURNS: u32 = 8;

/// An op and its destination.
type Entry<O> = (usize, O);

pub(super) struct Places<O> {
    /// An empty one has no rank as its destination, and does not belong in that place, so no op is
    /// like it. There are none until an op has come that they can be made from.
    places: Box<[Entry<O>]>,
    /// The indices of those that are not empty.
    used: Vec<u32>,
    /// Room for the ops that leave in one insertion.
    leaving: Box<[Entry<O>]>,
    ranks: usize,
    turn: u32,
}

/// What one insertion has done.
pub(super) struct Inserted {
    pub ops: usize,
    pub leaving: usize,
    pub ended: bool,
}

impl<O: Combine> Places<O> {
    const COUNT: usize = Self::count(PLACES_BYTES);
    const MOST_LEAVING: usize = Self::count(MISSED_BYTES);

    /// A power of two of entries that fit so many bytes, but no fewer than two groups.
    const fn count(bytes: usize) -> usize {
        let fitting = bytes / size_of::<Entry<O>>();
        if fitting < 2 * GROUP { 2 * GROUP } else { 1 << fitting.ilog2() }
    }

    pub fn new(ranks: usize) -> Self {
        Self { places: Box::default(), used: Vec::new(), leaving: Box::default(), ranks, turn: 0 }
    }

    pub fn len(&self) -> usize {
        self.used.len()
    }

    /// Takes some ops. Any that has no rank as its destination leaves at once.
    #[inline]
    pub fn insert(&mut self, ops: &mut impl Iterator<Item = Entry<O>>) -> Inserted {
        if self.places.is_empty() {
            let Some(first) = ops.next() else {
                return Inserted { ops: 0, leaving: 0, ended: true };
            };
            self.places = (0..Self::COUNT).map(|index| Self::empty(index, first.1)).collect();
            self.leaving = vec![first; Self::MOST_LEAVING].into();
            return Inserted { ops: 1, leaving: self.admit(1), ended: false };
        }
        let mut inserted = Self::merge(ops, &mut self.places, &mut self.leaving);
        self.turn = (self.turn + 1) % TURNS;
        if self.turn == 0 || inserted.ended || 3 * inserted.leaving > inserted.ops {
            inserted.leaving = self.admit(inserted.leaving);
        }
        inserted
    }

    /// The ops that leave after an insertion.
    pub fn leaving(&self, inserted: &Inserted) -> impl Iterator<Item = Entry<O>> {
        self.leaving[..inserted.leaving].iter().copied()
    }

    pub fn evict_all(&mut self) -> impl Iterator<Item = Entry<O>> {
        self.used.drain(..).map(|index| {
            let place = &mut self.places[index as usize];
            replace(place, Self::empty(index as usize, place.1))
        })
    }

    #[inline(always)]
    fn index_of((destination, op): &Entry<O>) -> usize {
        (FxBuildHasher.hash_one(op.key()) as usize).wrapping_add(*destination) % Self::COUNT
    }

    fn empty(index: usize, op: O) -> Entry<O> {
        (usize::MAX - usize::from(Self::index_of(&(usize::MAX, op)) == index), op)
    }

    /// Merges the ops whose place has their key, and writes the others to `missed`.
    ///
    /// No branch could be predicted on which an op is, so each is merged: with itself, if need be.
    #[inline(never)]
    fn merge(
        ops: &mut impl Iterator<Item = Entry<O>>,
        places: &mut [Entry<O>],
        missed: &mut [Entry<O>],
    ) -> Inserted {
        let (places, missed) = (&mut places[..Self::COUNT], &mut missed[..Self::MOST_LEAVING]);
        let (mut taken, mut leaving) = (0, 0);
        while taken < MOST_OPS && leaving <= Self::MOST_LEAVING - GROUP {
            let mut group = [(0, O::zeroed()); GROUP];
            for count in 0..GROUP {
                let Some(next) = ops.next() else {
                    missed[leaving..][..count].copy_from_slice(&{ group }[..count]);
                    return Inserted { ops: taken + count, leaving: leaving + count, ended: true };
                };
                group[count] = next;
            }
            let mut found = [(0, false); GROUP];
            for member in 0..GROUP {
                let (index, new) = (Self::index_of(&group[member]), group[member]);
                found[member] =
                    (index, (places[index].0 == new.0) & (places[index].1.key() == new.1.key()));
            }
            for member in 0..GROUP {
                let ((index, mut is_merged), new) = (found[member], group[member]);
                let old = &mut places[index].1;
                match select_unpredictable(is_merged, *old, new.1).merge(new.1) {
                    Some(sum) => *old = select_unpredictable(is_merged, sum, *old),
                    None => is_merged = false,
                }
                missed[leaving] = new;
                leaving += usize::from(!is_merged);
            }
            taken += GROUP;
        }
        Inserted { ops: taken, leaving, ended: false }
    }

    /// Gives so many ops that have missed their places, and has those that they evict leave
    /// instead. Returns how many those are.
    #[inline(never)]
    fn admit(&mut self, missed: usize) -> usize {
        let (places, ops) = (&mut self.places[..Self::COUNT], &mut self.leaving[..missed]);
        let mut leaving = 0;
        for next in 0..missed {
            let (new @ (destination, op), index) = (ops[next], Self::index_of(&ops[next]));
            let (other, old) = &mut places[index];
            ops[leaving] = if destination >= self.ranks {
                new
            } else if *other >= self.ranks {
                self.used.push(index as u32);
                places[index] = new;
                continue;
            } else if old.key() == op.key()
                && *other == destination
                && let Some(sum) = old.merge(op)
            {
                *old = sum;
                continue;
            } else {
                (replace(other, destination), replace(old, op))
            };
            leaving += 1;
        }
        leaving
    }
}
