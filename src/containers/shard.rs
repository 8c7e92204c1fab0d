//! One PE's part of a map: a hash table that looks up many keys at a time.

use std::borrow::Borrow;
use std::hash::{BuildHasher, RandomState};
use std::mem::needs_drop;

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::slots::Slots;
use crate::conveyor::prefetch;
use crate::encoding::{decode, decode_into, for_each_run, with_bare, with_encoding};
use crate::fabric::reserve_large;
use crate::{Data, Error, ErrorKind, Result};

/// The keys whose places are prefetched together.
const WINDOW: usize = 32;

/// The entries of a [`Map`](super::Map) that one PE owns, in no particular order.
pub struct Shard<K, V> {
    pub(super) entries: Vec<(K, V)>,
    slots: Slots,
    /// Random, so that no input can make its keys collide.
    seed: u64,
}

opaque_debug!([K, V] Shard<K, V>, |this| len: this.entries.len());

/// The place of one key, whether or not the table has the key.
pub(crate) struct Place<'a, K, V> {
    shard: &'a mut Shard<K, V>,
    hash: u32,
    /// The position of the key's entry; or the key, if the key has no entry.
    found: std::result::Result<usize, K>,
}

impl<K, V> Shard<K, V> {
    /// The entries in the order of their insertion, unless any have been removed.
    pub(crate) fn entries(&self) -> &[(K, V)] {
        &self.entries
    }

    pub(crate) fn into_entries(self) -> Vec<(K, V)> {
        self.entries
    }

    pub(crate) fn new() -> Self {
        Self { entries: Vec::new(), slots: Slots::new(), seed: RandomState::new().hash_one(()) }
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
        let hash = with_encoding(key, &mut Vec::new(), |bytes| self.hash(bytes)).ok()?;
        let position = self.slots.find(hash, |position| self.entries[position].0.borrow() == key);
        position.map(|position| &self.entries[position].1)
    }

    #[inline(always)]
    fn hash(&self, key: &[u8]) -> u32 {
        (xxh3_64_with_seed(key, self.seed) >> 32) as u32
    }
}

impl<K: Data + Eq, V> Shard<K, V> {
    /// For each encoded key in turn, calls `visit` with the key's place and the key's companion.
    #[inline(always)]
    pub(crate) fn look_up<'a, T: Copy + Default>(
        &mut self,
        mut keys: impl Iterator<Item = (&'a [u8], T)>,
        mut visit: impl FnMut(Place<'_, K, V>, T) -> Result<()>,
    ) -> Result<()> {
        let (mut window, mut spare_key) = ([(0, &[][..], T::default()); WINDOW], None::<K>);
        loop {
            let mut len = 0;
            while len < WINDOW
                && let Some((key, companion)) = keys.next()
            {
                let hash = self.hash(key);
                self.slots.prefetch(hash);
                (window[len], len) = ((hash, key, companion), len + 1);
            }
            let (mut likely, mut likely_len) = ([0; WINDOW], 0);
            for &(hash, ..) in &window[..len] {
                let position = self.slots.likely(hash);
                likely[likely_len % WINDOW] = position.unwrap_or(0);
                likely_len += usize::from(position.is_some());
                prefetch(&self.entries, position.unwrap_or(0));
            }
            // A key such as a string has its bytes elsewhere, which would be a third cache miss.
            for &position in likely[..likely_len].iter().filter(|_| needs_drop::<K>()) {
                for_each_run(&self.entries[position].0, |run| prefetch(run, 0));
            }
            for &(hash, key, companion) in &window[..len] {
                let position = self.slots.find(hash, |position| {
                    let known = &self.entries[position].0;
                    with_bare(known, |bytes| bytes == key).unwrap_or_else(|| {
                        decode_into(key, &mut spare_key).is_ok_and(|it| it == known)
                    })
                });
                let found = match position {
                    Some(position) => Ok(position),
                    None => Err(decode(key)?),
                };
                visit(Place { shard: self, hash, found }, companion)?;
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
        self.found.as_ref().ok().copied()
    }

    #[inline(always)]
    pub fn value(&mut self) -> Option<&mut V> {
        self.key_and_value().1
    }

    #[inline(always)]
    pub fn key_and_value(&mut self) -> (&K, Option<&mut V>) {
        match &self.found {
            &Ok(position) => {
                let (key, value) = &mut self.shard.entries[position];
                (key, Some(value))
            }
            Err(key) => (key, None),
        }
    }

    /// Sets the key's value, and returns the position of the key's entry.
    #[inline(always)]
    pub fn insert(self, value: V) -> Result<usize> {
        let Shard { entries, slots, .. } = self.shard;
        match self.found {
            Ok(position) => {
                entries[position].1 = value;
                Ok(position)
            }
            Err(key) if slots.push(self.hash, entries.len()) => {
                reserve_large(entries, 1);
                entries.push((key, value));
                Ok(entries.len() - 1)
            }
            Err(_) => Err(too_many_keys(entries.len())),
        }
    }

    /// Removes the key's entry, if there is one. The last entry takes its position.
    pub fn remove(self) -> Result<()> {
        let (Ok(position), shard) = (self.found, self.shard) else { return Ok(()) };
        let last = shard.len() - 1;
        let moved = with_encoding(&shard.entries[last].0, &mut Vec::new(), |it| shard.hash(it))?;
        if shard.slots.find(moved, |it| it == last).is_none() {
            let name = std::any::type_name::<K>();
            let message = format!(
                "a `{name}` has two encodings, so it cannot be a key; a key must serialize to the same bytes every time"
            );
            return Err(Error::new(ErrorKind::Misuse, message));
        }
        shard.slots.remove(self.hash, position);
        shard.slots.renumber(moved, last, position);
        shard.entries.swap_remove(position);
        Ok(())
    }
}

#[cold]
fn too_many_keys(count: usize) -> Error {
    Error::new(
        ErrorKind::Input,
        format!("has the most keys that a PE can have, {count}; use more PEs"),
    )
}
