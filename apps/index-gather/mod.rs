//! Index-gather: every item fetches a cell of a distributed table.

use bytemuck::{Pod, Zeroable};
use windrow::graph::Layout;
use windrow::queue::{Asking, Outbox, Request};
use windrow::rma::Symmetric;
use windrow::{Pe, Queue, RequestReply, Result};

use crate::harness::{
    Answer, Carrier, Confirmed, Input, Kernel, Mode, TableOptions, Targets, Verdict, Work, deliver,
    made, make, unpack,
};

struct IndexGather<'pe> {
    pe: &'pe Pe,
    targets: Targets,
    table: Symmetric<'pe, u64>,
    /// A value for each word of `targets`.
    fetched: Vec<u64>,
    confirmed: Confirmed<u64>,
    conveyor: Option<RequestReply<'pe, u64, u64>>,
    queue: Option<Queue<'pe, Asking<Fetch>>>,
}

pub fn prepare<'pe>(
    pe: &'pe Pe,
    input: &Input,
    options: &TableOptions,
) -> Result<Box<dyn Kernel + 'pe>> {
    let targets = Targets::new(pe, input, options, [3, 1])?;
    let counts = targets.matrix.as_ref().map(|_| targets.counts(pe)).transpose()?;
    let mut table = pe.alloc(targets.table.max_local_len())?;
    table.prefer_huge_pages();
    table.with_local(|table| match counts {
        Some(counts) => table.copy_from_slice(&counts),
        // Every cell has a different value, so the check notices a reply from the wrong cell.
        None => (0..table.len()).for_each(|offset| table[offset] = targets.table.index(offset)),
    })?;
    let (fetched, confirmed) = (vec![0; targets.words.len()], Confirmed::new(input.is_checked));
    Ok(Box::new(IndexGather {
        pe,
        targets,
        table,
        fetched,
        confirmed,
        conveyor: None,
        queue: None,
    }))
}

fn by_conveyor(
    conveyor: &mut RequestReply<u64, u64>,
    words: &[u64],
    table: &[u64],
    fetched: &mut [u64],
) -> Result<()> {
    let requests = words.iter().map(|&word| unpack(word));
    conveyor.gather(requests, move |offset| table[offset as usize], fetched)
}

/// Asks for the cell at this offset.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Fetch(u64);

struct Gathering<'a> {
    table: &'a [u64],
    /// The places whose replies are still to come.
    unfilled: &'a mut [u64],
}

impl Request for Fetch {
    type State<'a> = Gathering<'a>;
    type Reply = u64;
    type Sends = ();

    fn answer(self, gathering: &mut Gathering, _: &mut Outbox<()>) -> u64 {
        gathering.table[self.0 as usize]
    }

    fn receive(values: &[u64], gathering: &mut Gathering, _: &mut Outbox<()>) {
        let places = gathering.unfilled.split_off_mut(..values.len());
        places.expect("each request has a place").copy_from_slice(values);
    }
}

fn by_queue(
    queue: &mut Queue<Asking<Fetch>>,
    words: &[u64],
    table: &[u64],
    fetched: &mut [u64],
) -> Result<()> {
    let (mut state, targets) =
        (Gathering { table, unfilled: fetched }, words.iter().map(|&word| unpack(word)));
    queue.push_all(&mut state, targets.map(|(rank, offset)| (rank, Fetch(offset))));
    queue.finish(&mut state)
}

fn directly(words: &[u64], table: &Symmetric<u64>, fetched: &mut [u64]) {
    for (&word, value) in words.iter().zip(fetched) {
        let (rank, offset) = unpack(word);
        *value = table.get(rank, offset as usize);
    }
}

/// Collective: sends each fetched value to the owner of its cell, and counts the values that differ
/// from the cell.
fn disowned(pe: &Pe, words: &[u64], fetched: &[u64], table: &[u64]) -> Result<usize> {
    let claims = words.iter().zip(fetched).map(|(&word, &value)| {
        let (rank, offset) = unpack(word);
        (rank, [offset, value])
    });
    let mut wrong = 0;
    deliver(pe, claims, |[offset, value]| wrong += usize::from(table[offset as usize] != value))?;
    Ok(wrong)
}

impl Kernel for IndexGather<'_> {
    fn work(&self) -> Work {
        Work { items: self.targets.total, item_bytes: 8 }
    }

    fn carrier(&self, mode: Mode) -> Option<Carrier> {
        match mode {
            Mode::Conveyor => self.conveyor.as_ref().map(|it| (it.shape(), it.statistics())),
            Mode::Queue => self.queue.as_ref().map(|it| (it.shape(), it.statistics())),
            _ => None,
        }
    }

    fn reset(&mut self, mode: Mode) -> Result<()> {
        match mode {
            Mode::Conveyor => _ = make(&mut self.conveyor, || RequestReply::new(self.pe.world()))?,
            Mode::Queue => _ = make(&mut self.queue, || Queue::new(self.pe.world()))?,
            _ => {}
        }
        self.fetched.fill(u64::MAX);
        Ok(())
    }

    fn run(&mut self, mode: Mode) -> Result<()> {
        let Self { targets: Targets { words, .. }, table, fetched, conveyor, queue, .. } = self;
        match mode {
            Mode::Conveyor => {
                table.with_local(|own| by_conveyor(made(conveyor), words, own, fetched))??
            }
            Mode::Queue => table.with_local(|own| by_queue(made(queue), words, own, fetched))??,
            _ => directly(words, table, fetched),
        }
        Ok(())
    }

    fn check(&mut self) -> Result<Verdict> {
        let world = self.pe.world();
        let Self { pe, targets, table, fetched, confirmed, .. } = self;
        let check = || table.with_local(|table| disowned(pe, &targets.words, fetched, table))?;
        let wrong = confirmed.faults(pe, fetched, check)?;
        let sum = self.fetched.iter().fold(0_u64, |sum, &value| sum.wrapping_add(value));
        Ok(Verdict { wrong, result: vec![("sum", world.sum(sum)?)] })
    }

    /// Generated input has a row for each item.
    fn answer(&mut self) -> Result<Answer<'_>> {
        let (lines, fields) = match &self.targets.matrix {
            None => (Layout::cyclic(self.pe.world(), self.targets.total), self.fetched.clone()),
            Some(matrix) => {
                let mut sums = vec![0; matrix.rows().local_len()];
                let entries = matrix.local_entries().zip(&self.fetched);
                entries.for_each(|((row, _), value)| sums[row] += value);
                (matrix.rows(), sums)
            }
        };
        Ok(Answer::table(&["row", "value"], lines, &self.targets.labels, move |offset| {
            [fields[offset].into()]
        }))
    }
}
