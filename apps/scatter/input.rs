//! The items of scatter: where each item goes, and what it holds.
//!
//! No two items have the same place, so the check notices any lost item. The right contents of a
//! place follow from its index and its PE, so each PE checks its own places without communication.

use windrow::rma::Reduce;
use windrow::{Pe, Result};

use crate::harness::{
    Input, MOST_INPUTS, Size, USUAL_BYTES, WORD, count, draw, item_bytes, pack, part, skew,
};

/// Items start at one of `2^POOL_BITS` words of the pool, so the pool stays in cache.
const POOL_BITS: u32 = 10;
const ODD: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Items that each PE sends [default: 1M, but at most 32 MiB of items]
    #[arg(short = 'n', long, value_name = "N", value_parser = count::<0>)]
    items: Option<u64>,
    /// Size of an item: a multiple of 8, up to 64KiB
    #[arg(long, value_name = "B", default_value = "8", value_parser = item_bytes)]
    item_bytes: u64,
    /// Zipf exponent of the targets: PE k is chosen in proportion to 1 / (k + 1)^S; 0 is uniform
    #[arg(long, value_name = "S", default_value_t = 0.0, value_parser = skew)]
    skew: f64,
    /// The least number of places on a PE. A run with fewer items keeps the whole table, or the run
    /// would gain from the cache.
    #[arg(skip)]
    places: u64,
    /// How many such inputs must fit in memory together.
    #[arg(skip = 1_u64)]
    inputs: u64,
}

impl Options {
    fn items(&self) -> u64 {
        self.items.unwrap_or((USUAL_BYTES / self.item_bytes).min(1_000_000))
    }

    fn with_items(&self, items: u64, inputs: u64) -> Self {
        Self { items: Some(items), places: self.items(), inputs, ..*self }
    }
}

impl Size for Options {
    fn reduced(&self) -> Option<Self> {
        const MOST: u64 = 10_000;
        (self.items() > MOST).then(|| self.with_items(MOST, 2))
    }

    fn scaled(&self, share: f64) -> Option<Self> {
        Some(self.with_items(part(self.items(), share), MOST_INPUTS))
    }
}

pub struct Items {
    /// The rank and the place of each of this PE's items, packed.
    pub targets: Vec<u64>,
    /// The items of all PEs.
    pub total: u64,
    /// The words of one item.
    pub words: usize,
    /// The length of each PE's table, in items.
    pub places: u64,
    /// The items that come to this PE.
    arrivals: u64,
    /// Random words, none of them zero, and the same on every PE.
    pool: Vec<u64>,
    key: u64,
}

impl Items {
    /// Collective.
    pub fn new(pe: &Pe, input: &Input, options: &Options) -> Result<Self> {
        let (world, items, bytes) = (pe.world(), options.items(), options.item_bytes);
        let check_memory = |places: u64| {
            let needed = places.saturating_mul(bytes).saturating_add(items.saturating_mul(WORD));
            let task = format!("scattering {items} items of {bytes} bytes over {places} places");
            pe.check_memory(&task, needed.saturating_mul(options.inputs))
        };
        check_memory(items)?;
        let ranks = draw(pe, input, pe.size() as u64, options.skew);
        let mut targets = Vec::from_iter(ranks.take(items as usize));

        // Number the items that go to each PE consecutively, across all senders.
        let mut loads = vec![0_u64; pe.size()];
        targets.iter().for_each(|&rank| loads[rank as usize] += 1);
        let mut next = loads.clone();
        world.exclusive_scan(&mut next)?;
        world.reduce(Reduce::Sum, &mut loads)?;
        let places = loads.iter().copied().fold(options.places, u64::max);
        check_memory(places)?;

        let (mut common, words) = (input.random(u64::MAX), (bytes / WORD) as usize);
        let key = common.u64(..);
        for target in &mut targets {
            let rank = *target as usize;
            *target = pack((rank, shuffle(next[rank], places, key) as usize));
            next[rank] += 1;
        }
        let pool = (0..(1 << POOL_BITS) + words).map(|_| common.u64(1..)).collect();
        let (total, arrivals) = (loads.iter().sum(), loads[pe.rank()]);
        Ok(Self { targets, total, words, places, arrivals, pool, key })
    }

    /// A slice of the pool whose first words are the item for this packed target.
    #[inline(always)]
    pub fn source(&self, target: u64) -> &[u64] {
        &self.pool[(target.wrapping_mul(ODD) >> (64 - POOL_BITS)) as usize..]
    }

    /// For each of this PE's places, whether an item goes there.
    pub fn taken(&self) -> Vec<bool> {
        let mut taken = vec![false; self.places as usize];
        (0..self.arrivals).for_each(|it| taken[shuffle(it, self.places, self.key) as usize] = true);
        taken
    }
}

/// A permutation of `0..len`, by cycle walking: a permutation of the next power of two is applied
/// until the result is in range.
fn shuffle(mut index: u64, len: u64, key: u64) -> u64 {
    let bits = len.next_power_of_two().ilog2();
    loop {
        for key in [key, key >> 32] {
            index = index.wrapping_add(key).wrapping_mul(ODD) & ((1 << bits) - 1);
            index ^= index >> (bits / 2 + 1);
        }
        if index < len {
            return index;
        }
    }
}

#[test]
fn no_two_items_get_one_place() {
    for len in [1, 2, 3, 64, 65, 1000] {
        let mut places = Vec::from_iter((0..len).map(|index| shuffle(index, len, len.pow(6))));
        assert!(len < 64 || !places.is_sorted());
        places.sort_unstable();
        assert!(places.into_iter().eq(0..len));
    }
}
