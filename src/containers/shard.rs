//! One PE's part of a map: a hash table that looks up many keys at a time.
//!
//! The entries are dense, and an open-addressed table of *slots* points at them. A slot holds 32 bits of its
//! key's hash, so growing reads no key, and a key's slot can be prefetched from the hash alone. Neither is
//! possible with the standard table.

use std::borrow::Borrow;
use std::hash::{BuildHasher, RandomState};
use std::mem::needs_drop;

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::conveyor::prefetch;
use crate::encoding::{decode_into, encode, for_each_run};
use crate::{Data, Error, ErrorKind, Result};

/// The keys whose places are prefetched together.
const WINDOW: usize = 32;
const MOST_SLOTS: usize = 1 << 32;

/// The entries of a [`Map`](super::Map) that one PE owns, in no particular order.
pub struct Shard<K, V> {
    pub(super) entries: Vec<(K, V)>,
    /// Zero, or a hash in the high half and an entry's position plus 1 in the low half. The length is a power
    /// of two. Probing is linear, from the slot that the hash's high bits select.
    slots: Vec<u64>,
    /// Random, so that no input can make its keys collide.
    seed: u64,
    /// The key that is being looked up. If the table has that key, the next key reuses its memory.
    key: Option<K>,
    /// The longest encoding that `key`'s memory has held.
    key_bytes: usize,
}

opaque_debug!([K, V] Shard<K, V>, |this| len: this.entries.len());

/// The place of one key, whether or not the table has the key.
pub(super) struct Place<'a, K, V> {
    shard: &'a mut Shard<K, V>,
    hash: u32,
    slot: usize,
}

impl<K, V> Shard<K, V> {
    pub(super) fn new() -> Self {
        Self {
            entries: Vec::new(),
            slots: vec![0; 8],
            seed: RandomState::new().hash_one(()),
            key: None,
            key_bytes: 0,
        }
    }

    /// The number of this PE's entries.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether this PE has no entry.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// This PE's entries.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&K, &V)> + Clone {
        self.entries.iter().map(|(key, value)| (key, value))
    }

    /// This PE's entries, with values that may be changed.
    pub fn iter_mut(&mut self) -> impl ExactSizeIterator<Item = (&K, &mut V)> {
        self.entries.iter_mut().map(|(key, value)| (&*key, value))
    }

    /// The value of a key, if the map has the key and this PE owns it.
    pub fn get<Q: Serialize + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let mut bytes = Vec::new();
        encode(key, &mut bytes).ok()?;
        let slot =
            self.probe(self.hash(&bytes), |position| self.entries[position].0.borrow() == key);
        self.position(slot).map(|position| &self.entries[position].1)
    }

    #[inline(always)]
    fn hash(&self, key: &[u8]) -> u32 {
        (xxh3_64_with_seed(key, self.seed) >> 32) as u32
    }

    #[inline(always)]
    fn home(&self, hash: u32) -> usize {
        (hash as usize * self.slots.len()) >> 32
    }

    #[inline(always)]
    fn position(&self, slot: usize) -> Option<usize> {
        (self.slots[slot] as u32 as usize).checked_sub(1)
    }

    /// The slot of the entry with this hash whose position `matches`, or else the free slot for that entry.
    #[inline(always)]
    fn probe(&self, hash: u32, matches: impl Fn(usize) -> bool) -> usize {
        let mut slot = self.home(hash);
        loop {
            let word = self.slots[slot];
            if word == 0 || (word >> 32) as u32 == hash && matches(word as u32 as usize - 1) {
                return slot;
            }
            slot = (slot + 1) & (self.slots.len() - 1);
        }
    }

    #[cold]
    fn grow(&mut self) -> Result<()> {
        if self.slots.len() == MOST_SLOTS {
            let message =
                format!("has the most keys that a PE can have, {}; use more PEs", self.len());
            return Err(Error::new(ErrorKind::Input, message));
        }
        let doubled = vec![0; 2 * self.slots.len()];
        for word in
            std::mem::replace(&mut self.slots, doubled).into_iter().filter(|&word| word != 0)
        {
            let slot = self.probe((word >> 32) as u32, |_| false);
            self.slots[slot] = word;
        }
        Ok(())
    }
}

impl<K: Data + Eq, V> Shard<K, V> {
    /// For each encoded key in turn, calls `visit` with the key's place and the key's companion.
    #[inline(always)]
    pub(super) fn look_up<'a, T: Copy + Default>(
        &mut self,
        mut keys: impl Iterator<Item = (&'a [u8], T)>,
        mut visit: impl FnMut(Place<'_, K, V>, T) -> Result<()>,
    ) -> Result<()> {
        let mut window = [(0, &[][..], T::default()); WINDOW];
        loop {
            let mut len = 0;
            for (key, companion) in keys.by_ref().take(WINDOW) {
                let hash = self.hash(key);
                prefetch(&self.slots, self.home(hash));
                prefetch(&self.slots, self.home(hash) + 4);
                (window[len], len) = ((hash, key, companion), len + 1);
            }
            let mut likely = [0; WINDOW];
            for (&(hash, ..), likely) in window[..len].iter().zip(&mut likely) {
                // The entry is most often in one of the first two slots. Otherwise, prefetch to no effect.
                let [first, second] =
                    [0, 1].map(|it| self.slots[(self.home(hash) + it) & (self.slots.len() - 1)]);
                let word = if (first >> 32) as u32 == hash { first } else { second };
                *likely = if (word >> 32) as u32 == hash { word as u32 } else { 0 };
                prefetch(&self.entries, likely.saturating_sub(1) as usize);
            }
            // A key such as a string has its bytes elsewhere, which would be a third cache miss.
            for position in likely.into_iter().filter(|&it| needs_drop::<K>() && it > 0) {
                for_each_run(&self.entries[position as usize - 1].0, |run| prefetch(run, 0));
            }
            for &(hash, key, companion) in &window[..len] {
                // A new entry keeps the memory of `self.key`, so that must not be far too much.
                if self.key.is_none() || self.key_bytes > 2 * key.len() + 16 {
                    (self.key, self.key_bytes) = (None, 0);
                }
                self.key_bytes = self.key_bytes.max(key.len());
                decode_into(key, &mut self.key)?;
                let slot = self
                    .probe(hash, |position| Some(&self.entries[position].0) == self.key.as_ref());
                visit(Place { shard: self, hash, slot }, companion)?;
            }
            if len < WINDOW {
                return Ok(());
            }
        }
    }
}

impl<K: Data + Eq, V> Place<'_, K, V> {
    /// The position of the key's entry. Only a removal changes an entry's position.
    #[inline(always)]
    pub fn position(&self) -> Option<usize> {
        self.shard.position(self.slot)
    }

    #[inline(always)]
    pub fn value(&mut self) -> Option<&mut V> {
        self.position().map(|position| &mut self.shard.entries[position].1)
    }

    pub fn key_and_value(&mut self) -> (&K, Option<&mut V>) {
        let (position, Shard { key, entries, .. }) = (self.position(), &mut *self.shard);
        (
            key.as_ref().expect("the lookup has decoded the key"),
            position.map(|it| &mut entries[it].1),
        )
    }

    /// Adds an entry for a key that has none, and returns the entry's position.
    #[inline(always)]
    pub fn insert(mut self, value: V) -> Result<usize> {
        let (position, shard) = (self.shard.len(), &mut *self.shard);
        if position >= shard.slots.len() / 8 * 7 {
            shard.grow()?;
            self.slot = shard.probe(self.hash, |_| false);
        }
        shard.entries.push((shard.key.take().expect("the lookup has decoded the key"), value));
        shard.slots[self.slot] = u64::from(self.hash) << 32 | (position as u64 + 1);
        Ok(position)
    }

    /// Removes the key's entry, if there is one. The last entry takes its position.
    pub fn remove(self) -> Result<()> {
        let (Some(position), shard) = (self.position(), self.shard) else { return Ok(()) };
        let (last, mut moved_key) = (shard.len() - 1, Vec::new());
        encode(&shard.entries[last].0, &mut moved_key)?;
        let moved = shard.probe(shard.hash(&moved_key), |it| it == last);
        if shard.slots[moved] == 0 {
            let message = format!(
                "a `{}` has two encodings, so it cannot be a key",
                std::any::type_name::<K>()
            );
            return Err(Error::new(ErrorKind::Misuse, message));
        }
        shard.slots[moved] -= (last - position) as u64;
        shard.entries.swap_remove(position);
        // Close the gap: move back each later slot of the run whose home is not after the gap.
        let (mask, mut gap, mut slot) = (shard.slots.len() - 1, self.slot, self.slot);
        loop {
            slot = (slot + 1) & mask;
            let word = shard.slots[slot];
            if word == 0 {
                shard.slots[gap] = 0;
                return Ok(());
            }
            if slot.wrapping_sub(shard.home((word >> 32) as u32)) & mask
                >= slot.wrapping_sub(gap) & mask
            {
                (shard.slots[gap], gap) = (word, slot);
            }
        }
    }
}
