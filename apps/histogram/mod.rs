//! Histogram: every item adds 1 to a cell of a distributed table.

mod ops;

use windrow::conveyor::prefetch;
use windrow::queue::Combining;
use windrow::rma::Symmetric;
use windrow::{Conveyor, Error, ErrorKind, Pe, Queue, Result};

use self::ops::{Add, Increment};
use crate::harness::{
    Answer, Carrier, Input, Kernel, Mode, TableOptions, Targets, Verdict, Work, differences, made,
    make, unpack,
};

/// How many groups of items ahead the table is prefetched.
const AHEAD: usize = 3;

struct Histogram<'pe> {
    pe: &'pe Pe,
    targets: Targets,
    counts: Symmetric<'pe, u64>,
    expected: Option<Vec<u64>>,
    conveyor: Option<Conveyor<'pe, u64>>,
    queue: Option<Queue<'pe, Increment>>,
    combining: Option<Queue<'pe, Combining<Add>>>,
}

pub fn prepare<'pe>(
    pe: &'pe Pe,
    input: &Input,
    options: &TableOptions,
) -> Result<Box<dyn Kernel + 'pe>> {
    let targets = Targets::new(pe, input, options, [1, 2])?;
    let (counts, expected) = (
        pe.alloc::<u64>(targets.table.max_local_len())?,
        input.is_checked.then(|| targets.counts(pe)).transpose()?,
    );
    counts.prefer_huge_pages();
    let (conveyor, queue, combining) = (None, None, None);
    Ok(Box::new(Histogram { pe, targets, counts, expected, conveyor, queue, combining }))
}

fn by_conveyor(conveyor: &mut Conveyor<u64>, words: &[u64], counts: &mut [u64]) -> Result<()> {
    let offsets = words.iter().map(|&word| unpack(word));
    conveyor.exchange(offsets, |offsets| add(&offsets, counts, |offset| (offset, 1)))
}

fn by_queue(queue: &mut Queue<Increment>, words: &[u64], counts: &mut [u64]) -> Result<()> {
    let targets = words.iter().map(|&word| unpack(word));
    queue.push_all(counts, targets.map(|(rank, offset)| (rank, Increment(offset))));
    queue.finish(counts)
}

fn by_combining(
    queue: &mut Queue<Combining<Add>>,
    words: &[u64],
    counts: &mut [u64],
) -> Result<()> {
    let targets = words.iter().map(|&word| unpack(word));
    queue.push_all(
        counts,
        targets.map(|(rank, offset)| (rank, Add { offset: offset as u32, amount: 1 })),
    );
    queue.finish(counts)
}

fn directly(words: &[u64], counts: &Symmetric<u64>) {
    for &word in words {
        let (rank, offset) = unpack(word);
        counts.add(rank, offset as usize, 1);
    }
}

/// Adds each item to its cell. `split` gives an item's offset and amount.
#[inline(never)]
fn add<T: Copy>(items: &[T], counts: &mut [u64], split: impl Fn(T) -> (u64, u64)) {
    // Load several items before the first store, so that the loads need not wait for that store.
    let (groups, rest) = items.as_chunks::<8>();
    let add = |counts: &mut [u64], (offset, amount): (u64, u64)| counts[offset as usize] += amount;
    for (index, &group) in groups.iter().enumerate() {
        if let Some(later) = groups.get(index + AHEAD) {
            later.iter().for_each(|&item| prefetch(counts, split(item).0 as usize));
        }
        group.iter().for_each(|&item| add(counts, split(item)));
    }
    rest.iter().for_each(|&item| add(counts, split(item)));
}

impl Kernel for Histogram<'_> {
    fn work(&self) -> Work {
        Work { items: self.targets.total, item_bytes: 8 }
    }

    fn carrier(&self, mode: Mode) -> Option<Carrier> {
        match mode {
            Mode::Conveyor => self.conveyor.as_ref().map(|it| (it.shape(), it.statistics())),
            Mode::Queue => self.queue.as_ref().map(|it| (it.shape(), it.statistics())),
            Mode::Combine => self.combining.as_ref().map(|it| (it.shape(), it.statistics())),
            Mode::Direct | Mode::DirectNbi => None,
        }
    }

    fn reset(&mut self, mode: Mode) -> Result<()> {
        let world = self.pe.world();
        match mode {
            Mode::Conveyor => _ = make(&mut self.conveyor, || Conveyor::new(world))?,
            Mode::Queue => _ = make(&mut self.queue, || Queue::new(world))?,
            Mode::Combine
                if world.max(self.targets.words.len().max(self.counts.len()))? >> 32 > 0 =>
            {
                let message = "combine mode takes fewer than 2^32 items and table words for each PE; lower -n or -T";
                return Err(Error::new(ErrorKind::Input, message));
            }
            Mode::Combine => _ = make(&mut self.combining, || Queue::new(world))?,
            Mode::Direct | Mode::DirectNbi => {}
        }
        self.counts.with_local(|counts| counts.fill(0))
    }

    fn run(&mut self, mode: Mode) -> Result<()> {
        let Self { targets: Targets { words, .. }, counts, conveyor, queue, combining, .. } = self;
        match mode {
            Mode::Conveyor => {
                counts.with_local(|own| by_conveyor(made(conveyor), words, own))??
            }
            Mode::Queue => counts.with_local(|own| by_queue(made(queue), words, own))??,
            Mode::Combine => {
                counts.with_local(|own| by_combining(made(combining), words, own))??
            }
            Mode::Direct | Mode::DirectNbi => directly(words, counts),
        }
        Ok(())
    }

    fn check(&mut self) -> Result<Verdict> {
        let (wrong, total, most) = self.counts.with_local(|counts| {
            let wrong = self.expected.as_ref().map_or(0, |right| differences(right, counts) as u64);
            let total = counts.iter().copied().fold(0, u64::wrapping_add);
            (wrong, total, counts.iter().copied().max().unwrap_or(0))
        })?;
        let world = self.pe.world();
        let result = vec![("total", world.sum(total)?), ("max", world.max(most)?)];
        Ok(Verdict { wrong: world.sum(wrong)?, result })
    }

    fn answer(&mut self) -> Result<Answer<'_>> {
        let counts = self.counts.with_local(|counts| counts.to_vec())?;
        Ok(Answer::table(
            &["cell", "count"],
            self.targets.table,
            &self.targets.labels,
            move |offset| [counts[offset].into()],
        ))
    }
}
