//! The combining table: a direct-mapped cache in which each op waits for later ops with the same
//! key and destination.

use std::hash::BuildHasher;
use std::hint::select_unpredictable;
use std::mem::replace;

use rustc_hash::FxBuildHasher;

use super::Combine;
use crate::conveyor::GROUP;

/// The size of the slots, chosen to stay in the second-level cache.
const SLOTS_BYTES: usize = 128 << 10;
/// The size of the buffer of ops that missed, chosen to stay in the first-level cache.
const MISSED_BYTES: usize = 8 << 10;
/// The most ops that one insertion takes.
const MAX_INSERTION_OPS: usize = 4096;
/// While most ops merge, the ops that miss are given slots in only one of this many insertions, and
/// are otherwise sent as they are. That saves time, and keeps rare keys from evicting common keys.
const ADMIT_INTERVAL: u32 = 8;

/// A destination and an op.
type Entry<O> = (usize, O);

pub(super) struct CombiningTable<O> {
    /// An empty slot holds an entry whose destination is no rank and which hashes to a different
    /// slot, so no op matches that entry. The slots are allocated at the first insertion, because
    /// even an empty slot needs a valid op.
    slots: Box<[Entry<O>]>,
    /// The indices of the slots that are not empty.
    used: Vec<u32>,
    /// Room for the ops that one insertion passes on to be sent.
    outgoing: Box<[Entry<O>]>,
    /// The size of the queue's team.
    ranks: usize,
    /// The number of insertions so far, modulo `ADMIT_INTERVAL`.
    insertions: u32,
}

/// The result of one insertion.
pub(super) struct Insertion {
    /// The number of ops taken from the iterator.
    pub ops: usize,
    /// The number of ops that must now be sent, because they missed or were evicted.
    pub outgoing: usize,
    /// Whether the iterator has ended.
    pub ended: bool,
}

impl<O: Combine> CombiningTable<O> {
    const COUNT: usize = Self::count(SLOTS_BYTES);
    const MAX_OUTGOING: usize = Self::count(MISSED_BYTES);

    /// The largest power of two of entries that fits in `bytes`, but no fewer than two groups.
    const fn count(bytes: usize) -> usize {
        let fitting = bytes / size_of::<Entry<O>>();
        if fitting < 2 * GROUP { 2 * GROUP } else { 1 << fitting.ilog2() }
    }

    pub fn new(ranks: usize) -> Self {
        Self {
            slots: Box::default(),
            used: Vec::new(),
            outgoing: Box::default(),
            ranks,
            insertions: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.used.len()
    }

    /// Inserts some of `ops`. An op whose destination is out of range gets no slot, so that the
    /// push which follows reports the error.
    #[inline]
    pub fn insert(&mut self, ops: &mut impl Iterator<Item = Entry<O>>) -> Insertion {
        if self.slots.is_empty() {
            let Some(first) = ops.next() else {
                return Insertion { ops: 0, outgoing: 0, ended: true };
            };
            self.slots = (0..Self::COUNT).map(|index| Self::empty(index, first.1)).collect();
            self.outgoing = vec![first; Self::MAX_OUTGOING].into();
            return Insertion { ops: 1, outgoing: self.admit(1), ended: false };
        }
        let mut insertion = Self::merge(ops, &mut self.slots, &mut self.outgoing);
        self.insertions = (self.insertions + 1) % ADMIT_INTERVAL;
        if self.insertions == 0 || insertion.ended || 3 * insertion.outgoing > insertion.ops {
            insertion.outgoing = self.admit(insertion.outgoing);
        }
        insertion
    }

    /// The ops that must be sent after this insertion.
    pub fn outgoing(&self, insertion: &Insertion) -> impl Iterator<Item = Entry<O>> {
        self.outgoing[..insertion.outgoing].iter().copied()
    }

    /// Empties the table, and yields the ops that it held.
    pub fn evict_all(&mut self) -> impl Iterator<Item = Entry<O>> {
        self.used.drain(..).map(|index| {
            let slot = &mut self.slots[index as usize];
            replace(slot, Self::empty(index as usize, slot.1))
        })
    }

    #[inline(always)]
    fn index_of((destination, op): &Entry<O>) -> usize {
        (FxBuildHasher.hash_one(op.key()) as usize).wrapping_add(*destination) % Self::COUNT
    }

    /// The entry that marks the slot at `index` as empty. `op` may be any op.
    fn empty(index: usize, op: O) -> Entry<O> {
        (usize::MAX - usize::from(Self::index_of(&(usize::MAX, op)) == index), op)
    }

    /// Merges each op whose slot holds its key and destination, and writes the other ops to
    /// `missed`.
    ///
    /// A branch on hit or miss would be unpredictable. So every op goes through `merge`, and an op
    /// that missed is merged with itself and the result dropped.
    #[inline(never)]
    fn merge(
        ops: &mut impl Iterator<Item = Entry<O>>,
        slots: &mut [Entry<O>],
        missed: &mut [Entry<O>],
    ) -> Insertion {
        let (slots, missed) = (&mut slots[..Self::COUNT], &mut missed[..Self::MAX_OUTGOING]);
        let (mut taken, mut outgoing) = (0, 0);
        while taken < MAX_INSERTION_OPS && outgoing <= Self::MAX_OUTGOING - GROUP {
            let mut group = [(0, O::zeroed()); GROUP];
            for count in 0..GROUP {
                let Some(next) = ops.next() else {
                    missed[outgoing..][..count].copy_from_slice(&{ group }[..count]);
                    return Insertion {
                        ops: taken + count,
                        outgoing: outgoing + count,
                        ended: true,
                    };
                };
                group[count] = next;
            }
            let mut found = [(0, false); GROUP];
            for member in 0..GROUP {
                let (index, new) = (Self::index_of(&group[member]), group[member]);
                found[member] =
                    (index, (slots[index].0 == new.0) & (slots[index].1.key() == new.1.key()));
            }
            for member in 0..GROUP {
                let ((index, mut is_merged), new) = (found[member], group[member]);
                let old = &mut slots[index].1;
                match select_unpredictable(is_merged, *old, new.1).merge(new.1) {
                    Some(sum) => *old = select_unpredictable(is_merged, sum, *old),
                    None => is_merged = false,
                }
                missed[outgoing] = new;
                outgoing += usize::from(!is_merged);
            }
            taken += GROUP;
        }
        Insertion { ops: taken, outgoing, ended: false }
    }

    /// Gives slots to the first `missed` ops of `outgoing`, and overwrites those with the ops that
    /// must be sent: mostly the evicted ones. Returns the number to send.
    #[inline(never)]
    fn admit(&mut self, missed: usize) -> usize {
        let (slots, ops) = (&mut self.slots[..Self::COUNT], &mut self.outgoing[..missed]);
        let mut outgoing = 0;
        for next in 0..missed {
            let (new @ (destination, op), index) = (ops[next], Self::index_of(&ops[next]));
            let (other, old) = &mut slots[index];
            ops[outgoing] = if destination >= self.ranks {
                new
            } else if *other >= self.ranks {
                self.used.push(index as u32);
                slots[index] = new;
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
            outgoing += 1;
        }
        outgoing
    }
}
