//! Moves items for the checks. It shares no code path with the modes that it checks: it uses no
//! conveyor, and no put or get for each item.
//!
//! Items go round the ring of ranks, one digit of their distance at a time, so a PE talks to only a
//! few peers in a job of any size.

use windrow::bytemuck::Pod;
use windrow::rma::Symmetric;
use windrow::{Pe, Result};

const RADIX: usize = 4;

/// The most items that a PE sends in one round. This bounds the memory.
const ROUND: usize = 1 << 16;

/// Collective: gives each `(rank, item)` to `receive` on that rank.
pub fn deliver<T: Pod>(
    pe: &Pe,
    items: impl Iterator<Item = (usize, T)>,
    mut receive: impl FnMut(T),
) -> Result<()> {
    let (mut items, mut round) = (items.fuse(), Vec::new());
    loop {
        round.clear();
        round.extend(items.by_ref().take(ROUND));
        deliver_round(pe, round.iter().copied(), &mut receive)?;
        if pe.world().max(round.len())? < ROUND {
            return Ok(());
        }
    }
}

fn deliver_round<T: Pod>(
    pe: &Pe,
    items: impl Iterator<Item = (usize, T)> + Clone,
    receive: impl FnMut(T),
) -> Result<()> {
    let distance = |rank: usize| ((rank + pe.size() - pe.rank()) % pe.size()) as u32;
    let (mut distances, mut held) = shift(pe, 1, items.map(|(rank, item)| (distance(rank), item)))?;
    let mut stride = RADIX;
    while stride < pe.size() {
        (distances, held) = shift(pe, stride, distances.iter().copied().zip(held.iter().copied()))?;
        stride *= RADIX;
    }
    held.into_iter().for_each(receive);
    Ok(())
}

/// Collective: sorts items by the last digit of their distance. The items with digit `d` are
/// fetched by the PE that is `d` strides ahead. Returns the items that this PE fetched, with that
/// digit removed from their distances.
fn shift<T: Pod>(
    pe: &Pe,
    stride: usize,
    items: impl Iterator<Item = (u32, T)> + Clone,
) -> Result<(Vec<u32>, Vec<T>)> {
    let mut places = [0; RADIX + 1];
    items.clone().for_each(|(distance, _)| places[distance as usize % RADIX + 1] += 1);
    (0..RADIX).for_each(|digit| places[digit + 1] += places[digit]);
    let starts = pe.alloc::<usize>(places.len())?;
    starts.put_slice(pe.rank(), 0, &places);
    let most = pe.world().max(places[RADIX])?;
    let (mut distances, mut sorted) = (pe.alloc::<u32>(most)?, pe.alloc::<T>(most)?);
    distances.with_local(|distances| {
        sorted.with_local(|sorted| {
            items.for_each(|(distance, item)| {
                let place = &mut places[distance as usize % RADIX];
                (distances[*place], sorted[*place]) = (distance / RADIX as u32, item);
                *place += 1;
            });
        })
    })??;

    let mut fetched = (Vec::new(), Vec::new());
    for digit in (0..RADIX).take_while(|digit| digit * stride < pe.size()) {
        let (source, mut part) = ((pe.rank() + pe.size() - digit * stride) % pe.size(), [0; 2]);
        starts.get_slice(source, digit, &mut part);
        append(&mut fetched.0, &distances, source, part);
        append(&mut fetched.1, &sorted, source, part);
    }
    drop(distances);
    sorted.free().map(|()| fetched)
}

fn append<T: Pod>(to: &mut Vec<T>, array: &Symmetric<T>, source: usize, [start, end]: [usize; 2]) {
    let old = to.len();
    to.resize(old + end - start, T::zeroed());
    array.get_slice(source, start, &mut to[old..]);
}
