//! Counts the 21-mers in reads of a random genome. Each k-mer has an owner, which counts it.
//!
//! `target/release/windrow run -n 4 target/release/examples/kmers`

use std::collections::HashMap;

use windrow::queue::{Combine, Combining, Op, Outbox, Queue};

const K: usize = 21;

windrow::plain_data! {
    struct Seen { kmer: u64, times: u64 }
}

impl Op for Seen {
    type State<'a> = HashMap<u64, u64>;
    type Sends = ();

    fn apply(self, counts: &mut HashMap<u64, u64>, _: &mut Outbox<()>) {
        *counts.entry(self.kmer).or_default() += self.times;
    }
}

impl Combine for Seen {
    type Key = u64;

    fn key(&self) -> u64 {
        self.kmer
    }

    fn merge(self, later: Self) -> Option<Self> {
        Some(Self { times: self.times + later.times, ..self })
    }
}

/// Two bits for each base.
fn kmers(read: &[u8]) -> impl Iterator<Item = u64> {
    read.windows(K)
        .map(|bases| bases.iter().fold(0, |kmer, base| kmer << 2 | u64::from(base >> 1 & 3)))
}

fn main() -> windrow::Result<()> {
    windrow::run(|pe| {
        let mut random = fastrand::Rng::with_seed(1);
        let genome = Vec::from_iter((0..100_000).map(|_| b"ACGT"[random.usize(..4)]));
        random.seed(pe.rank() as u64);
        let reads = (0..10_000).map(|_| &genome[random.usize(..genome.len() - 150)..][..150]);

        let (mut queue, mut counts) = (Queue::<Combining<Seen>>::new(pe.world())?, HashMap::new());
        let owner = |kmer: u64| pe.world().owner_of(kmer.to_le_bytes());
        let ops = reads.flat_map(kmers).map(|kmer| (owner(kmer), Seen { kmer, times: 1 }));
        queue.push_all(&mut counts, ops);
        queue.finish(&mut counts)?;

        let (distinct, all) =
            (pe.world().sum(counts.len())?, pe.world().sum(counts.values().sum::<u64>())?);
        assert_eq!(all as usize, pe.size() * 10_000 * (151 - K));
        if pe.rank() == 0 {
            println!("{all} k-mers, {distinct} of them distinct");
        }
        Ok(())
    })
}
