//! Core numbers, ignoring edge directions, self-loops and duplicate edges.

use windrow::graph::{SparseMatrix, kcore};
use windrow::{Pe, Result};

use crate::harness::{
    Answer, Confirmed, Graph, GraphOptions, Input, Kernel, Mode, Verdict, Wanted, Work, deliver,
};

struct Kcore<'pe> {
    pe: &'pe Pe,
    graph: Graph,
    setup_seconds: f64,
    cores: Vec<u64>,
    confirmed: Confirmed<u64>,
}

pub fn prepare<'pe>(
    pe: &'pe Pe,
    input: &Input,
    options: &GraphOptions,
) -> Result<Box<dyn Kernel + 'pe>> {
    let graph = options.load(
        pe,
        input,
        Wanted { is_square: true, is_undirected: true, ..Wanted::default() },
    )?;
    let setup_seconds = graph.set_up(pe)?;
    Ok(Box::new(Kcore {
        pe,
        graph,
        setup_seconds,
        cores: Vec::new(),
        confirmed: Confirmed::new(input.is_checked),
    }))
}

/// Collective: counts this PE's wrong core numbers in a symmetric graph, with no conveyor.
///
/// No number is too high if each vertex has that many neighbours with a number as high. No number is too low
/// if all vertices can then be removed one by one, each with no more such neighbours left than its number.
fn faults(pe: &Pe, matrix: &SparseMatrix, cores: &[u64]) -> Result<usize> {
    let vertices = matrix.rows();
    let messages = |offset: usize| {
        let others = matrix.row(offset).iter().filter(move |&&to| to != vertices.index(offset));
        others
            .map(move |&to| vertices.locate(to))
            .map(move |(rank, to)| (rank, [to as u64, cores[offset]]))
    };
    let mut left = vec![0_u64; cores.len()];
    deliver(pe, (0..cores.len()).flat_map(messages), |[to, core]| {
        left[to as usize] += u64::from(core >= cores[to as usize]);
    })?;
    let too_high = left.iter().zip(cores).filter(|(left, core)| left < core).count();
    let mut removable = Vec::from_iter((0..cores.len()).filter(|&it| left[it] <= cores[it]));
    let mut remove = |[to, core]: [u64; 2], removable: &mut Vec<usize>| {
        if core == cores[to as usize] {
            left[to as usize] -= 1;
            removable.extend((left[to as usize] == core).then_some(to as usize));
        }
    };
    while pe.world().sum(removable.len())? > 0 {
        let mut remote = Vec::new();
        while let Some(offset) = removable.pop() {
            for (rank, message) in messages(offset) {
                if rank == pe.rank() {
                    remove(message, &mut removable)
                } else {
                    remote.push((rank, message))
                }
            }
        }
        deliver(pe, remote.into_iter(), |message| remove(message, &mut removable))?;
    }
    Ok(too_high + left.iter().zip(cores).filter(|(left, core)| left > core).count())
}

impl Kernel for Kcore<'_> {
    fn work(&self) -> Work {
        Work::of(&self.graph.matrix)
    }

    fn setup_seconds(&self) -> Option<f64> {
        Some(self.setup_seconds)
    }

    fn reset(&mut self, _: Mode) -> Result<()> {
        self.cores = Vec::new();
        Ok(())
    }

    fn run(&mut self, _: Mode) -> Result<()> {
        kcore(self.pe.world(), &self.graph.matrix).map(|cores| self.cores = cores)
    }

    fn check(&mut self) -> Result<Verdict> {
        let wrong = self
            .confirmed
            .faults(self.pe, &self.cores, || faults(self.pe, &self.graph.matrix, &self.cores))?;
        let most = self.pe.world().max(self.cores.iter().copied().max().unwrap_or(0))?;
        Ok(Verdict { wrong, result: vec![("max_core", most)] })
    }

    fn answer(&mut self) -> Result<Answer<'_>> {
        Ok(Answer::table(
            &["vertex", "core"],
            self.graph.matrix.rows(),
            &self.graph.labels,
            |offset| [self.cores[offset].into()],
        ))
    }
}

#[test]
fn only_the_right_core_numbers_pass() {
    let count = |cores: [u64; 4]| {
        let check = |pe: &Pe| {
            let matrix = SparseMatrix::from_entries(
                pe.world(),
                4,
                4,
                [(0, 1), (1, 2), (2, 0), (2, 3), (3, 3)],
            )?;
            faults(pe, &matrix.symmetrize(pe.world())?, &cores)
        };
        windrow::run(check).unwrap()
    };
    assert_eq!(count([2, 2, 2, 1]), 0);
    for wrong in [[1; 4], [2; 4], [2, 2, 3, 1], [2, 2, 2, 0], [2, 1, 2, 1]] {
        assert_ne!(count(wrong), 0, "{wrong:?}");
    }
}
