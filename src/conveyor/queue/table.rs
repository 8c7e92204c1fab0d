//! Where ops wait for others with their key. Each key has one place, and evicts what is there.

use super::Combine;
use super::backlog::{read, record_bytes};
use crate::conveyor::buffer::{TAG_BYTES, write_record};

/// The table stays in the second-level cache.
const MOST_BYTES: usize = 256 << 10;
/// The destination of an empty place, whose bytes are all 255.
const EMPTY: usize = u32::MAX as usize;
/// After so many ops, the table is judged: it pays if one in `LEAST_GAIN` has merged.
const WINDOW: usize = 8192;
const LEAST_GAIN: usize = 4;
/// A table that does not pay rests for twice as many windows each time, up to this.
const LONGEST_REST: u64 = 128;
/// A table that keeps being pushed to counts as at rest after so many looks.
const MOST_LOOKS: u32 = 1024;
const HASHER: ahash::RandomState = ahash::RandomState::with_seeds(1, 2, 3, 4);

#[derive(Default)]
pub(super) struct Table {
    /// A power of two of records, like the backlog's.
    places: Box<[u8]>,
    mask: usize,
    /// The places that are not empty.
    used: Vec<u32>,
    /// Ops of this window, and those of them that found their place taken by another key.
    tried: usize,
    evicted: usize,
    /// While ops go past the table: the count of sent ops at which that ends.
    rests_until: Option<u64>,
    /// The windows of the last rest; zero if the table has paid since.
    rest: u64,
    /// `tried` at the last look, and the looks since the table was empty.
    looks: (usize, u32),
    /// Room for the ops that a bulk push evicts.
    pub spare: Vec<u8>,
}

impl Table {
    pub fn new(op_bytes: usize) -> Self {
        let count = 1 << (MOST_BYTES / (op_bytes + TAG_BYTES)).max(16).ilog2();
        let places = vec![u8::MAX; count * (op_bytes + TAG_BYTES)].into();
        Self { places, mask: count - 1, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.used.len()
    }

    #[inline(always)]
    pub fn is_resting(&self) -> bool {
        self.rests_until.is_some()
    }

    #[inline(always)]
    pub fn is_window_over(&self) -> bool {
        self.tried >= WINDOW
    }

    /// Starts or ends a rest, if it is time. `sent` counts the ops that the channel has sent.
    pub fn judge(&mut self, sent: u64) {
        self.rests_until.take_if(|until| sent >= *until);
        if self.is_window_over() {
            let pays = (self.tried - self.evicted) * LEAST_GAIN >= self.tried;
            self.rest = if pays { 0 } else { (2 * self.rest).clamp(1, LONGEST_REST) };
            self.rests_until = (!pays).then_some(sent + self.rest * WINDOW as u64);
            (self.tried, self.evicted) = (0, 0);
        }
    }

    /// Merges an op into its place, or puts it there if `evict` takes what was there.
    #[inline(always)]
    pub fn insert<O: Combine>(
        &mut self,
        destination: usize,
        op: O,
        evict: impl FnOnce(usize, O) -> bool,
    ) -> bool {
        let index = place_of(destination, &op) & self.mask;
        let place = &mut self.places[index * record_bytes::<O>()..][..record_bytes::<O>()];
        let (other, old) = read::<O>(place);
        let merged = merge((other, old), (destination, op));
        if other == EMPTY {
            self.used.push(index as u32);
        } else if merged.is_none() {
            if !evict(other, old) {
                return false;
            }
            self.evicted += 1;
        }
        self.tried += 1;
        write_record(place, bytemuck::bytes_of(&merged.unwrap_or(op)), destination as u32);
        true
    }

    /// Inserts ops until `out` might overflow, and writes the records of those that it evicts there.
    /// Returns their bytes, and why it stopped.
    ///
    /// No branch depends on whether an op merges, as none could be predicted.
    #[inline(never)]
    pub fn insert_all<O: Combine>(
        &mut self,
        ops: &mut impl Iterator<Item = (usize, O)>,
        ranks: usize,
        out: &mut [u8],
    ) -> (usize, Stop) {
        let (size, mask, places) = (record_bytes::<O>(), self.mask, &mut *self.places);
        let (mut tried, mut evicted, mut stop) = (0, 0, Stop::Full);
        while tried < out.len() / size {
            let Some((destination, op)) = ops.next() else {
                stop = Stop::Ended;
                break;
            };
            if destination >= ranks {
                stop = Stop::Stray(destination);
                break;
            }
            let index = place_of(destination, &op) & mask;
            let place = &mut places[index * size..][..size];
            let (other, old) = read::<O>(place);
            let merged = merge((other, old), (destination, op));
            let kept = std::hint::select_unpredictable(merged.is_some(), merged.unwrap_or(old), op);
            write_record(place, bytemuck::bytes_of(&kept), destination as u32);
            tried += 1;
            if other == EMPTY {
                std::hint::cold_path();
                self.used.push(index as u32);
                continue;
            }
            write_record(
                &mut out[evicted * size..][..size],
                bytemuck::bytes_of(&old),
                other as u32,
            );
            evicted += usize::from(merged.is_none());
        }
        (self.tried, self.evicted) = (self.tried + tried, self.evicted + evicted);
        (evicted * size, stop)
    }

    /// Whether to evict every op now: if `all` are to go, or no more have come for a while.
    pub fn is_due(&mut self, all: bool) -> bool {
        let (tried, looks) = self.looks;
        let is_due = all || tried == self.tried || looks >= MOST_LOOKS;
        self.looks = (self.tried, if is_due { 0 } else { looks + 1 });
        is_due && !self.used.is_empty()
    }

    /// Empties the table, and returns its records.
    pub fn take_all(&mut self, record_bytes: usize) -> Vec<u8> {
        let mut records = Vec::with_capacity(self.used.len() * record_bytes);
        for index in self.used.drain(..) {
            let place = &mut self.places[index as usize * record_bytes..][..record_bytes];
            records.extend_from_slice(place);
            place.fill(u8::MAX);
        }
        records
    }
}

/// Why a bulk insertion stopped.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stop {
    Full,
    Ended,
    /// At an op with this destination, which is no rank.
    Stray(usize),
}

#[inline(always)]
fn place_of<O: Combine>(destination: usize, op: &O) -> usize {
    (HASHER.hash_one(op.key()) as usize).wrapping_add(destination.wrapping_mul(0x9e37_79b9))
}

#[inline(always)]
fn merge<O: Combine>((other, old): (usize, O), (destination, op): (usize, O)) -> Option<O> {
    // An empty place holds no op of the program's, so its methods must not see that.
    (other != EMPTY && (other == destination) & (old.key() == op.key()))
        .then(|| old.merge(op))
        .flatten()
}
