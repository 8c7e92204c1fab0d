//! Scatter through buffers, where an item travels with the offset that it is stored at.
//!
//! Conveyors and queues are typed, so each power of two has a type of parcel. An item of any other
//! size goes as several parcels, of which the last overlaps the one before.

use bytemuck::{Pod, Zeroable};
use windrow::conveyor::prefetch;
use windrow::queue::{Op, Outbox};
use windrow::{Conveyor, Pe, Queue, Result};

use super::input::Items;
use crate::harness::{Carrier, Mode, unpack};

/// How many parcels ahead the table is prefetched.
const AHEAD: usize = 16;
/// The most words of a parcel that is cheap to pass by value.
const SMALL: usize = 17;

/// An offset into the table, and the `N - 1` words that go there.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct Parcel<const N: usize>([u64; N]);

impl<const N: usize> Parcel<N> {
    /// Fills the parcel with an item's words from `start` on, and returns the destination's rank.
    #[inline(always)]
    fn load(&mut self, items: &Items, target: u64, start: usize) -> usize {
        let (rank, place) = unpack(target);
        self.0[0] = place * items.words as u64 + start as u64;
        self.0[1..].copy_from_slice(&items.source(target)[start..][..N - 1]);
        rank
    }

    /// The parcels of all items, if each item fills exactly one small parcel.
    fn whole(items: &Items) -> Option<impl Iterator<Item = (usize, Self)>> {
        let parcels = items.targets.iter().map(|&target| {
            let mut parcel = Self::zeroed();
            (parcel.load(items, target, 0), parcel)
        });
        (N <= SMALL && items.words == N - 1).then_some(parcels)
    }

    /// The target of each parcel, and the word of its item that it starts at.
    fn pieces(items: &Items) -> impl Iterator<Item = (u64, usize)> {
        let starts = (0..items.words).step_by(N - 1).map(|it| it.min(items.words - (N - 1)));
        items.targets.iter().flat_map(move |&target| starts.clone().map(move |it| (target, it)))
    }

    #[inline(never)]
    fn store(parcels: &[Self], table: &mut [u64]) {
        for (index, Self(words)) in parcels.iter().enumerate() {
            if let Some(later) = parcels.get(index + AHEAD) {
                prefetch(table, later.0[0] as usize);
            }
            table[words[0] as usize..][..N - 1].copy_from_slice(&words[1..]);
        }
    }
}

impl<const N: usize> Op for Parcel<N> {
    type State<'a> = [u64];
    type Sends = ();

    fn apply(self, table: &mut [u64], _: &mut Outbox<()>) {
        Self::store(&[self], table);
    }

    fn apply_all(parcels: &[Self], table: &mut [u64], _: &mut Outbox<()>) {
        Self::store(parcels, table);
    }
}

/// A conveyor or a queue of some type of parcel.
pub trait Courier {
    /// Collective: sends this PE's items, and stores the items that arrive.
    fn scatter(&mut self, items: &Items, table: &mut [u64]) -> Result<()>;
    fn carrier(&self) -> Carrier;
}

impl<const N: usize> Courier for Conveyor<'_, Parcel<N>> {
    fn scatter(&mut self, items: &Items, table: &mut [u64]) -> Result<()> {
        if let Some(parcels) = Parcel::whole(items) {
            return self.exchange(parcels, |parcels| Parcel::store(&parcels, table));
        }
        let (mut pieces, mut parcel) = (Parcel::<N>::pieces(items), Parcel::zeroed());
        let mut load = |parcel: &mut Parcel<N>| {
            pieces.next().map(|(target, start)| parcel.load(items, target, start))
        };
        let mut next = load(&mut parcel);
        self.begin()?;
        while self.advance(next.is_none()) {
            while next.is_some_and(|rank| self.push(rank, parcel)) {
                next = load(&mut parcel);
            }
            while let Some(parcels) = self.pull_batch() {
                Parcel::store(&parcels, table);
            }
        }
        Ok(())
    }

    fn carrier(&self) -> Carrier {
        (self.shape(), self.statistics())
    }
}

impl<const N: usize> Courier for Queue<'_, Parcel<N>> {
    fn scatter(&mut self, items: &Items, table: &mut [u64]) -> Result<()> {
        if let Some(parcels) = Parcel::<N>::whole(items) {
            self.push_all(table, parcels);
        } else {
            let mut parcel = Parcel::<N>::zeroed();
            for (target, start) in Parcel::<N>::pieces(items) {
                let rank = parcel.load(items, target, start);
                self.push(table, rank, parcel);
            }
        }
        self.finish(table)
    }

    fn carrier(&self) -> Carrier {
        (self.shape(), self.statistics())
    }
}

/// Collective: creates the conveyor or queue of `mode`, for items of `words` words.
pub fn courier(pe: &Pe, mode: Mode, words: usize) -> Result<Box<dyn Courier + '_>> {
    fn of<const N: usize>(pe: &Pe, mode: Mode) -> Result<Box<dyn Courier + '_>> {
        Ok(match mode {
            Mode::Queue => Box::new(Queue::<Parcel<N>>::new(pe.world())?),
            _ => Box::new(Conveyor::<Parcel<N>>::new(pe.world())?),
        })
    }
    let sizes = [
        of::<2>, of::<3>, of::<5>, of::<9>, of::<17>, of::<33>, of::<65>, of::<129>, of::<257>,
        of::<513>, of::<1025>, of::<2049>, of::<4097>, of::<8193>,
    ];
    let sent = |power: &usize| words.div_ceil(1 << power) * ((1 << power) + 1);
    let best = (0..=words.ilog2() as usize).rev().min_by_key(sent).expect("an item has a word");
    sizes[best](pe, mode)
}
