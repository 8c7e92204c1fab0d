//! A distributed multiset.

use std::borrow::Borrow;

use serde::Serialize;

use super::finish::Updates;
use super::{Map, Shard, top_k};
use crate::conveyor::prefetch;
use crate::encoding::{copy_short, with_encoding};
use crate::rma::Team;
use crate::{Data, Result};

/// The keys whose counts a PE adds up before it sends them. The table takes 2 MiB.
const HELD_KEYS: usize = 1 << 16;
/// A key with a longer encoding is sent each time.
const MOST_HELD_BYTES: usize = 20;
/// The keys whose places in that table are prefetched together.
const WINDOW: usize = 32;

/// A count that has not been sent yet.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Held {
    /// Five 4-byte pieces of the encoded key, and then its length. No piece starts later than four bytes
    /// before the key's end, so keys of mixed lengths are loaded without a branch.
    key: [u32; 6],
    count: u64,
}

impl Held {
    #[inline(always)]
    fn new(key: &[u8], count: u64) -> Self {
        let mut padded = [0; 4];
        let bytes = if key.len() >= 4 {
            key
        } else {
            copy_short(&mut padded, key);
            &padded
        };
        let piece =
            |at: usize| bytemuck::pod_read_unaligned(&bytes[at.min(bytes.len() - 4)..][..4]);
        Self { key: [piece(0), piece(4), piece(8), piece(12), piece(16), key.len() as u32], count }
    }

    #[inline(always)]
    fn encoding(&self) -> [u8; MOST_HELD_BYTES] {
        let (mut bytes, last) = ([0; MOST_HELD_BYTES], self.len().saturating_sub(4));
        for (at, piece) in (0..MOST_HELD_BYTES).step_by(4).zip(self.key) {
            bytes[at.min(last)..][..4].copy_from_slice(&piece.to_ne_bytes());
        }
        bytes
    }

    #[inline(always)]
    fn len(&self) -> usize {
        self.key[5] as usize
    }

    /// The key's place in the table. Keys that collide are only sent more often, so the hash needs no seed.
    #[inline(always)]
    fn position(&self) -> usize {
        let mix = |hash: u64, pair: &[u32]| {
            (hash.rotate_left(32) ^ u64::from(pair[0]) ^ u64::from(pair[1]) << 32)
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        (self.key.chunks_exact(2).fold(0, mix) >> (64 - HELD_KEYS.ilog2())) as usize
    }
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
    /// The latest additions, with their positions in `held`, which are being prefetched.
    window: Vec<(Held, usize)>,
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
            window: Vec::new(),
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
        if count == 0 {
            return;
        }
        let added = with_encoding(
            key,
            &mut self.key,
            #[inline(always)]
            |key| {
                if key.len() > MOST_HELD_BYTES {
                    return self.map.merge_encoded(key, &count);
                }
                let new = Held::new(key, count);
                prefetch(&self.held, new.position());
                self.window.push((new, new.position()));
            },
        );
        self.map.stream.check(added);
        if self.window.len() == WINDOW {
            self.hold_window();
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
        self.window.clear();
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

    /// Moves the window's counts to `held`, and sends the counts that they evict. No branch depends on whether
    /// a key is there, as the processor could not predict that.
    fn hold_window(&mut self) {
        let (mut evicted, mut len) = ([Held::default(); WINDOW], 0);
        for (new, position) in self.window.drain(..) {
            let old = self.held[position];
            let is_same =
                old.key.iter().zip(new.key).fold(0, |bits, (old, new)| bits | old ^ new) == 0;
            let count = new.count.saturating_add(old.count * u64::from(is_same));
            (self.held[position], evicted[len]) = (Held { count, ..new }, old);
            len += usize::from(!is_same & (old.count > 0));
            if old.count == 0 {
                self.used.push(position as u32);
            }
        }
        self.send(&evicted[..len]);
    }

    /// Sends up to a window of counts.
    #[inline(always)]
    fn send(&mut self, counts: &[Held]) {
        // Reading a key right after it was written in pieces would stall the processor.
        let mut keys = [[0; MOST_HELD_BYTES]; WINDOW];
        keys.iter_mut().zip(counts).for_each(|(key, held)| *key = held.encoding());
        for (key, held) in keys.iter().zip(counts) {
            self.map.merge_encoded(&key[..held.len()], &held.count);
        }
    }

    /// The map, after all held counts have been sent to it.
    fn flushed(&mut self) -> &mut Map<'a, K, u64> {
        self.hold_window();
        for positions in std::mem::take(&mut self.used).chunks(WINDOW) {
            let counts = positions.iter().map(|&it| std::mem::take(&mut self.held[it as usize]));
            let counts = Vec::from_iter(counts);
            self.send(&counts);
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
