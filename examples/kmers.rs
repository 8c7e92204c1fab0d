//! Counts the 21-mers in reads of a random genome.
//!
//! `target/release/windrow run -n 4 target/release/examples/kmers`

use windrow::containers::Counter;

const K: usize = 21;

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

        let mut counts = Counter::<u64>::new(pe.world())?;
        reads.flat_map(kmers).for_each(|kmer| counts.add(&kmer));
        let (distinct, own) = (counts.len()?, counts.local()?.iter().map(|it| it.1).sum::<u64>());
        let all = pe.world().sum(own)?;
        assert_eq!(all as usize, pe.size() * 10_000 * (151 - K));
        if pe.rank() == 0 {
            println!("{all} k-mers, {distinct} of them distinct");
        }
        Ok(())
    })
}
