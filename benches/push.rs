//! The cost of sorting an item, with few links and with many, beside a loop that does nothing else.
//!
//! One PE has all the links, and they lead back to it. Buffers are sent, received and credited as
//! usual, but their items are not read: the bare loop does not read its own either.
#![allow(missing_docs)]

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use windrow::conveyor::{Conveyor, Options};

const ITEMS: usize = 1 << 22;
const LINK_BITS: u32 = 22;

fn unpack(word: u64) -> (usize, u64) {
    ((word % (1 << LINK_BITS)) as usize, word >> LINK_BITS)
}

/// Sorts words into buffers that start again when they are full.
#[inline(never)]
fn bare(words: &[u64], cursors: &mut [(usize, usize)], buffers: &mut [u64], capacity: usize) {
    for &word in words {
        let (link, item) = unpack(word);
        let (next, end) = &mut cursors[link];
        if next == end {
            std::hint::cold_path();
            *next -= capacity;
        }
        buffers[*next] = item;
        *next += 1;
    }
}

#[inline(never)]
fn one_by_one(conveyor: &mut Conveyor<u64>, words: &[u64]) {
    let mut rest = words;
    conveyor.begin().unwrap();
    while conveyor.advance(rest.is_empty()) {
        let refused = rest.iter().position(|&word| {
            let (link, item) = unpack(word);
            !conveyor.push(link, item)
        });
        rest = &rest[refused.unwrap_or(rest.len())..];
        while let Some(batch) = conveyor.pull_batch() {
            black_box(&*batch);
        }
    }
}

fn sorting(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("sort");
    group.throughput(Throughput::Elements(ITEMS as u64)).sample_size(10);
    for links in [2, 64, 2080] {
        let mut random = fastrand::Rng::with_seed(1);
        let words =
            Vec::from_iter((0..ITEMS as u64).map(|n| n << LINK_BITS | random.u64(..links as u64)));
        windrow::run(|pe| {
            let options = Options::new().hops(1).loop_back(links);
            let mut conveyor = Conveyor::<u64>::with_options(pe.world(), options)?;
            let capacity = conveyor.shape().buffer_bytes / size_of::<u64>();
            // A line of padding keeps the buffers out of each other's cache sets.
            let stride = capacity + 8;
            let mut buffers = vec![0; links * stride];
            let mut cursors =
                Vec::from_iter((0..links).map(|n| (n * stride, n * stride + capacity)));
            group.bench_function(BenchmarkId::new("bare", links), |bencher| {
                bencher.iter(|| bare(&words, &mut cursors, black_box(&mut buffers), capacity));
            });
            group.bench_function(BenchmarkId::new("push", links), |bencher| {
                bencher.iter(|| one_by_one(&mut conveyor, &words));
            });
            group.bench_function(BenchmarkId::new("exchange", links), |bencher| {
                let items = || words.iter().map(|&word| unpack(word));
                bencher.iter(|| conveyor.exchange(items(), |batch| _ = black_box(&*batch)));
            });
            Ok(())
        })
        .unwrap();
    }
}

criterion_group!(benches, sorting);
criterion_main!(benches);
