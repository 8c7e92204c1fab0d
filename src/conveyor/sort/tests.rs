//! Compares the AVX-512 loops with the scalar loops, and both with a serial model.

use std::collections::VecDeque;

use super::avx512::Avx512;
use super::*;
use crate::conveyor::link::Slot;
use crate::conveyor::route::Routes;

fn open(buffers: Vec<Vec<u8>>, simd: bool) -> Lanes {
    let mut lanes = Lanes::new(buffers.len(), 4096, simd);
    lanes.set_record_bytes(8);
    for (link, buffer) in buffers.into_iter().enumerate() {
        let bytes = 0..buffer.len();
        lanes.open(Slot::leak(link, buffer), bytes);
    }
    lanes
}

/// Sorts items into lanes with room for `capacity`, dropping those with no lane or no room, and
/// merges the lanes again.
fn round_trip(items: &[(usize, u64)], links: usize, capacity: usize, simd: bool) -> Vec<u64> {
    let mut lanes = open(vec![vec![0; capacity * 8]; links], simd);
    assert_eq!(Avx512::for_lanes(&lanes).is_some(), simd);
    let step = Routes::compact(links, 1).first_step(0);
    let (mut items, mut rest, mut ended) = (items.iter().copied(), VecDeque::new(), false);
    while !ended {
        ended = scatter::<u64, true>(&mut lanes, step, &mut items, &mut rest);
        rest.drain(..).for_each(|it| _ = write_one::<_, true>(&mut lanes, &step, it));
    }
    let order = lanes.order.oldest().to_vec();
    let filled = (0..links).filter_map(|link| lanes.close(link));
    let mut lanes = open(filled.map(|(slot, count)| slot[..count * 8].to_vec()).collect(), simd);
    let (mut merged, mut count) = (vec![0; order.len()], 0);
    while count < merged.len() {
        let out = bytemuck::cast_slice_mut(&mut merged[count..]);
        let more = merge(&mut lanes, &order[count..], out, 8);
        assert!(more > 0, "a lane lacks an item that the order names");
        count += more;
    }
    merged
}

#[test]
fn vector_and_scalar_loops_sort_and_merge_alike() {
    if Avx512::for_lanes(&open(vec![vec![0; 4096]], true)).is_none() {
        return eprintln!("skipped: this processor lacks AVX-512");
    }
    for seed in 0..400 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (links, capacity) = (random.usize(1..=4), random.usize(64..1000));
        let items =
            Vec::from_iter((0..random.usize(..3000)).map(|index| match random.u16(..500) {
                0 => (links << random.u32(..60), 0),
                _ if index / 200 % 3 == 2 => (index / 600 % links, random.u64(..)),
                _ => (random.usize(..links), random.u64(..)),
            }));
        let (mut counts, mut model) = (vec![0; links], Vec::new());
        for &(link, item) in items.iter().filter(|(link, _)| *link < links) {
            counts[link] += 1;
            model.extend((counts[link] <= capacity).then_some(item));
        }
        let [scalar, vector] = [false, true].map(|simd| round_trip(&items, links, capacity, simd));
        assert!(vector == scalar && scalar == model, "seed {seed}");
    }
}
