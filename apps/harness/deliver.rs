//! Moves items with neither a conveyor nor an operation for each, so that it can check both.

use windrow::bytemuck::Pod;
use windrow::{Pe, Result};

const PIECE: usize = 1 << 14;

/// Collective: each PE sorts its `(rank, item)` pairs by rank, and each fetches its parts in bulk.
pub fn deliver<T: Pod>(
    pe: &Pe,
    items: impl Iterator<Item = (usize, T)> + Clone,
    mut receive: impl FnMut(T),
) -> Result<()> {
    let mut places = vec![0; pe.size() + 1];
    items.clone().for_each(|(rank, _)| places[rank + 1] += 1);
    (0..pe.size()).for_each(|rank| places[rank + 1] += places[rank]);
    let starts = pe.alloc::<usize>(places.len())?;
    starts.put_slice(pe.rank(), 0, &places);
    let mut sorted = pe.alloc::<T>(pe.world().max(places[pe.size()])?)?;
    sorted.with_local(|sorted| {
        items.for_each(|(rank, item)| {
            sorted[places[rank]] = item;
            places[rank] += 1;
        });
    })?;

    let mut piece = vec![T::zeroed(); PIECE.min(sorted.len())];
    for source in (pe.rank()..pe.size()).chain(0..pe.rank()) {
        let mut part = [0; 2];
        starts.get_slice(source, pe.rank(), &mut part);
        for start in (part[0]..part[1]).step_by(PIECE) {
            let piece = &mut piece[..PIECE.min(part[1] - start)];
            sorted.get_slice(source, start, piece);
            piece.iter().for_each(|&item| receive(item));
        }
    }
    sorted.free()
}
