//! A distributed multiset.

use std::borrow::Borrow;

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use super::finish::Updates;
use super::{Map, Shard, top_k};
use crate::encoding::encode;
use crate::rma::Team;
use crate::{Data, Result};

/// The keys whose counts a PE adds up before it sends them. The table takes 1 MiB.
const HELD_KEYS: usize = 1 << 15;
/// A longer key is sent each time.
const MOST_HELD_BYTES: usize = 23;

/// A count that has not been sent yet. The last byte of `key` is the length of the encoded key.
#[derive(Clone, Copy, Default)]
struct Held {
    key: [u8; MOST_HELD_BYTES + 1],
    count: u64,
}

/// Counts how often each key is added, by any PE. It follows the rules of a [`Map`].
///
/// ```
/// windrow::run_threads(2, |pe| {
///     let mut counts = windrow::containers::Counter::<String>::new(pe.world())?;
///     "to be or not to be".split(' ').for_each(|word| counts.add(word));
///     assert_eq!(counts.top(2)?, [("be".into(), 4), ("to".into(), 4)]);
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
///
/// A PE adds up the counts of its frequent keys before it sends them, so a common key overloads no PE.
pub struct Counter<'a, K> {
    map: Map<'a, K, u64>,
    held: Box<[Held]>,
    /// The positions in `held` whose counts are not zero.
    used: Vec<u32>,
    /// The encoding of the key that is being added.
    key: Vec<u8>,
}

opaque_debug!([K] Counter<'_, K>, |this| map: this.map);

impl<'a, K: Data + Eq> Counter<'a, K> {
    /// Collective: a counter with no keys.
    #[track_caller]
    pub fn new(team: &'a Team) -> Result<Self> {
        let map = Map::with_merge(team, |old: &mut u64, new| *old = old.saturating_add(new))?;
        Ok(Self {
            map,
            held: vec![Held::default(); HELD_KEYS].into(),
            used: Vec::new(),
            key: Vec::new(),
        })
    }

    /// Adds 1 to a key's count.
    #[inline]
    pub fn add<Q: Serialize + ?Sized>(&mut self, key: &Q)
    where
        K: Borrow<Q>,
    {
        self.add_many(key, 1);
    }

    /// Adds `count` to a key's count, which stops at `u64::MAX`. Adding 0 does nothing.
    #[inline]
    pub fn add_many<Q: Serialize + ?Sized>(&mut self, key: &Q, count: u64)
    where
        K: Borrow<Q>,
    {
        if count == 0 || self.map.stream.check(encode(key, &mut self.key)).is_none() {
            return;
        } else if self.key.len() > MOST_HELD_BYTES {
            return self.map.merge_encoded(&self.key, &count);
        }
        let (position, mut new) =
            (xxh3_64(&self.key) as usize % HELD_KEYS, Held { count, ..Held::default() });
        new.key[..self.key.len()].copy_from_slice(&self.key);
        new.key[MOST_HELD_BYTES] = self.key.len() as u8;
        let held = &mut self.held[position];
        if held.count == 0 {
            *held = new;
            self.used.push(position as u32);
        } else if held.key == new.key {
            held.count = held.count.saturating_add(count);
        } else {
            let old = std::mem::replace(held, new);
            self.send(old);
        }
    }

    /// Collective: as [`Map::finish`].
    #[track_caller]
    pub fn finish(&mut self) -> Result<()> {
        self.flushed().finish()
    }

    /// Collective: as [`Map::reset`].
    #[track_caller]
    pub fn reset(&mut self) -> Result<()> {
        self.used.drain(..).for_each(|position| self.held[position as usize].count = 0);
        self.map.reset()
    }

    /// Collective: the number of distinct keys on all PEs together.
    #[track_caller]
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&mut self) -> Result<u64> {
        self.flushed().len()
    }

    /// Collective: the count of each of this PE's `keys`, in order.
    #[track_caller]
    pub fn get_all<'k, Q: Serialize + ?Sized + 'k>(
        &mut self,
        keys: impl IntoIterator<Item = &'k Q>,
    ) -> Result<Vec<u64>>
    where
        K: Borrow<Q>,
    {
        Ok(self.flushed().get_all(keys)?.into_iter().map(Option::unwrap_or_default).collect())
    }

    /// Collective: this PE's keys and their counts.
    #[track_caller]
    pub fn local(&mut self) -> Result<&Shard<K, u64>> {
        self.flushed().local().map(|shard| &*shard)
    }

    /// Collective: gives every PE the `k` most frequent keys with their counts, the most frequent first. Of
    /// keys with one count, the least comes first.
    #[track_caller]
    pub fn top(&mut self, k: usize) -> Result<Vec<(K, u64)>>
    where
        K: Ord + Clone,
    {
        let team = self.map.stream.team;
        let entries = self.local()?.iter().map(|(key, &count)| (key.clone(), count));
        top_k(team, entries, k, |one, other| one.1.cmp(&other.1).then_with(|| other.0.cmp(&one.0)))
    }

    #[inline]
    fn send(&mut self, Held { key, count }: Held) {
        self.map.merge_encoded(&key[..key[MOST_HELD_BYTES].into()], &count);
    }

    /// The map, after all held counts have been sent to it.
    fn flushed(&mut self) -> &mut Map<'a, K, u64> {
        while let Some(position) = self.used.pop() {
            let held = std::mem::take(&mut self.held[position as usize]);
            self.send(held);
        }
        &mut self.map
    }
}

impl<K: Data + Eq> Updates for Counter<'_, K> {
    fn serve(&mut self) {
        self.map.serve();
    }

    fn complete(&mut self) -> Result<()> {
        self.finish()
    }
}
