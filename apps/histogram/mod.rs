//! Histogram: every item adds 1 to a cell of a distributed table.

use windrow::conveyor::prefetch;
use windrow::rma::Symmetric;
use windrow::{Conveyor, Pe, Result};

use crate::harness::{Answer, Input, Kernel, Mode, TableOptions, Targets, Verdict, Work, unpack};

/// How many groups of items ahead the table is prefetched.
const AHEAD: usize = 3;

struct Histogram<'pe> {
    pe: &'pe Pe,
    targets: Targets,
    counts: Symmetric<'pe, u64>,
    expected: Vec<u64>,
    conveyor: Conveyor<'pe, u64>,
}

pub fn prepare<'pe>(
    pe: &'pe Pe,
    input: &Input,
    options: &TableOptions,
) -> Result<Box<dyn Kernel + 'pe>> {
    let targets = Targets::new(pe, input, options, 4)?;
    let (counts, expected) = (pe.alloc::<u64>(targets.table.most_local())?, targets.counts(pe)?);
    counts.prefer_huge_pages();
    Ok(Box::new(Histogram { pe, targets, counts, expected, conveyor: Conveyor::new(pe.world())? }))
}

fn by_conveyor(conveyor: &mut Conveyor<u64>, words: &[u64], counts: &mut [u64]) -> Result<()> {
    conveyor.exchange(words.iter().map(|&word| unpack(word)), |offsets| add(&offsets, counts))
}

fn add(offsets: &[u64], counts: &mut [u64]) {
    // Loading several offsets before the first store keeps the loads from waiting on it.
    let (groups, rest) = offsets.as_chunks::<8>();
    for (index, &group) in groups.iter().enumerate() {
        if let Some(later) = groups.get(index + AHEAD) {
            later.iter().for_each(|&offset| prefetch(counts, offset as usize));
        }
        group.iter().for_each(|&offset| counts[offset as usize] += 1);
    }
    rest.iter().for_each(|&offset| counts[offset as usize] += 1);
}

fn directly(words: &[u64], counts: &Symmetric<u64>) {
    for &word in words {
        let (rank, offset) = unpack(word);
        counts.add(rank, offset as usize, 1);
    }
}

impl Kernel for Histogram<'_> {
    fn work(&self) -> Work {
        Work { items: self.targets.total, item_bytes: 8, hops: self.conveyor.shape().hops }
    }

    fn reset(&mut self, _: Mode) -> Result<()> {
        self.counts.with_local(|counts| counts.fill(0))
    }

    fn run(&mut self, mode: Mode) -> Result<()> {
        let words = &self.targets.words;
        match mode {
            Mode::Conveyor => {
                self.counts.with_local(|own| by_conveyor(&mut self.conveyor, words, own))??
            }
            Mode::Direct => directly(words, &self.counts),
        }
        Ok(())
    }

    fn check(&mut self) -> Result<Verdict> {
        let (mut wrong, mut total, mut most) = (0, 0, 0);
        self.counts.with_local(|counts| {
            for (&count, &expected) in counts.iter().zip(&self.expected) {
                wrong += u64::from(count != expected);
                (total, most) = (count.wrapping_add(total), count.max(most));
            }
        })?;
        let world = self.pe.world();
        let result = vec![("total", world.sum(total)?), ("max", world.max(most)?)];
        Ok(Verdict { wrong: world.sum(wrong)?, result })
    }

    fn answer(&mut self) -> Result<Answer> {
        let Targets { table: lines, first_index, .. } = self.targets;
        let fields = self.counts.with_local(|counts| counts.to_vec())?;
        Ok(Answer { lines, first_index, width: 1, fields })
    }
}
