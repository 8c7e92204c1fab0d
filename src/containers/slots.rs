//! The index of a hash table whose entries are stored elsewhere, by position.
//!
//! A *slot* holds 32 bits of a key's hash and the position of the key's entry. So growing reads no key, and a
//! key's slot can be prefetched from the hash alone. Neither is possible with the standard table.

use bytemuck::Zeroable;

use crate::conveyor::prefetch;
use crate::fabric::large_vec;

const GROUP_SLOTS: usize = 8;
const MOST_GROUPS: usize = 1 << 29;

/// The slots of one cache line, which are compared without a branch. The slots in use come first.
#[derive(Clone, Copy, Zeroable)]
#[repr(C, align(64))]
struct Group {
    /// Zero marks a free slot, so the lowest bit of a stored hash is set.
    hashes: [u32; GROUP_SLOTS],
    positions: [u32; GROUP_SLOTS],
}

impl Group {
    /// A bit for each slot that has this hash.
    #[inline(always)]
    fn matches(&self, hash: u32) -> u32 {
        wide::u32x8::from_array(self.hashes).simd_eq(wide::u32x8::splat(hash)).to_bitmask()
    }

    /// The number of slots in use.
    #[inline(always)]
    fn len(&self) -> usize {
        (self.matches(0) | 1 << GROUP_SLOTS).trailing_zeros() as usize
    }

    /// Frees a slot, and returns the hash and position that the slot had.
    fn take(&mut self, slot: usize) -> (u32, u32) {
        let (last, taken) = (self.len() - 1, (self.hashes[slot], self.positions[slot]));
        (self.hashes[slot], self.positions[slot]) = (self.hashes[last], self.positions[last]);
        self.hashes[last] = 0;
        taken
    }
}

/// A key is in its *home* group, which the high bits of its hash select; or if that was full, in the next
/// group with room. The number of groups is a power of two, and at most seven slots in eight are in use.
pub(super) struct Slots(Vec<Group>);

impl Slots {
    pub fn new() -> Self {
        Self(vec![Group::zeroed()])
    }

    #[inline(always)]
    fn home(&self, hash: u32) -> usize {
        (hash as usize * self.0.len()) >> 32
    }

    #[inline(always)]
    fn next(&self, group: usize) -> usize {
        (group + 1) & (self.0.len() - 1)
    }

    #[inline(always)]
    pub fn prefetch(&self, hash: u32) {
        prefetch(&self.0, self.home(hash));
    }

    /// The position that [`Slots::find`] would try first, unless the home group has no such hash.
    #[inline(always)]
    pub fn likely(&self, hash: u32) -> Option<usize> {
        let group = &self.0[self.home(hash)];
        let matches = group.matches(hash | 1);
        let position = group.positions[matches.trailing_zeros() as usize % GROUP_SLOTS];
        (matches != 0).then_some(position as usize)
    }

    /// The position with this hash for which `is_key` is true.
    #[inline(always)]
    pub fn find(&self, hash: u32, is_key: impl FnMut(usize) -> bool) -> Option<usize> {
        self.locate(hash, is_key).map(|(group, slot)| self.0[group].positions[slot] as usize)
    }

    #[inline(always)]
    fn locate(&self, hash: u32, mut is_key: impl FnMut(usize) -> bool) -> Option<(usize, usize)> {
        let mut index = self.home(hash);
        loop {
            let group = &self.0[index];
            let mut matches = group.matches(hash | 1);
            while matches != 0 {
                let slot = matches.trailing_zeros() as usize % GROUP_SLOTS;
                if is_key(group.positions[slot] as usize) {
                    return Some((index, slot));
                }
                matches &= matches - 1;
            }
            if group.hashes[GROUP_SLOTS - 1] == 0 {
                return None;
            }
            index = self.next(index);
        }
    }

    /// Adds the entry at `position`, which is also the number of entries so far. Returns false if the table
    /// has its greatest size and is full.
    #[inline(always)]
    #[must_use]
    pub fn push(&mut self, hash: u32, position: usize) -> bool {
        let has_room = position < self.0.len() * (GROUP_SLOTS - 1) || self.grow();
        if has_room {
            self.place(hash | 1, position as u32);
        }
        has_room
    }

    #[inline(always)]
    fn place(&mut self, hash: u32, position: u32) {
        let mut index = self.home(hash);
        while self.0[index].hashes[GROUP_SLOTS - 1] != 0 {
            index = self.next(index);
        }
        let group = &mut self.0[index];
        let slot = group.len() % GROUP_SLOTS;
        (group.hashes[slot], group.positions[slot]) = (hash, position);
    }

    #[cold]
    fn grow(&mut self) -> bool {
        if self.0.len() == MOST_GROUPS {
            return false;
        }
        let (mut doubled, count) = (large_vec(2 * self.0.len()), 2 * self.0.len());
        // The few slots that are not in their home group, and so may find no room in the first pass.
        let mut displaced = Vec::new();
        for (index, group) in self.0.iter().enumerate() {
            let (mut halves, mut lens) = ([Group::zeroed(); 2], [0; 2]);
            for slot in 0..group.len() {
                let (hash, position) = (group.hashes[slot], group.positions[slot]);
                let home = (hash as usize * count) >> 32;
                if home / 2 != index {
                    displaced.push((hash, position));
                    continue;
                }
                let (half, at) = (&mut halves[home % 2], lens[home % 2] % GROUP_SLOTS);
                (half.hashes[at], half.positions[at], lens[home % 2]) = (hash, position, at + 1);
            }
            doubled.extend(halves);
        }
        self.0 = doubled;
        displaced.into_iter().for_each(|(hash, position)| self.place(hash, position));
        true
    }

    /// Records that an entry has moved. Returns false if no slot has this hash and the old position.
    pub fn renumber(&mut self, hash: u32, old: usize, new: usize) -> bool {
        let found = self.locate(hash, |position| position == old);
        found.map(|(group, slot)| self.0[group].positions[slot] = new as u32).is_some()
    }

    pub fn remove(&mut self, hash: u32, position: usize) {
        let Some((mut gap, slot)) = self.locate(hash, |it| it == position) else { return };
        let (mask, mut index, mut was_full) =
            (self.0.len() - 1, gap, self.0[gap].len() == GROUP_SLOTS);
        self.0[gap].take(slot);
        // A search stops at a group with room. So fill the gap with a later slot whose search passes the gap.
        while was_full && self.next(index) != gap {
            index = self.next(index);
            let (group, distance) = (self.0[index], index.wrapping_sub(gap) & mask);
            was_full = group.len() == GROUP_SLOTS;
            let passes_gap = |&hash: &u32| index.wrapping_sub(self.home(hash)) & mask >= distance;
            if let Some(slot) = group.hashes[..group.len()].iter().position(passes_gap) {
                let (hash, position) = self.0[index].take(slot);
                self.place(hash, position);
                gap = index;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Few distinct hashes make long runs of full groups, which also wrap around the table's end.
    #[test]
    fn colliding_hashes_are_found_after_any_pushes_and_removals() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let choices = Vec::from_iter((0..random.usize(1..40)).map(|_| random.u32(..)));
            let (mut slots, mut hashes) = (Slots::new(), Vec::new());
            for _ in 0..300 {
                if hashes.is_empty() || random.u8(..5) < 3 {
                    hashes.push(choices[random.usize(..choices.len())]);
                    assert!(slots.push(hashes[hashes.len() - 1], hashes.len() - 1));
                } else {
                    let (gone, last) = (random.usize(..hashes.len()), hashes.len() - 1);
                    slots.remove(hashes[gone], gone);
                    assert_eq!(slots.renumber(hashes[last], last, gone), gone != last);
                    hashes.swap_remove(gone);
                }
                assert_eq!(slots.0.iter().map(Group::len).sum::<usize>(), hashes.len());
                for (position, &hash) in hashes.iter().enumerate() {
                    assert_eq!(
                        slots.find(hash, |it| it == position),
                        Some(position),
                        "seed {seed}"
                    );
                }
            }
        }
    }
}
