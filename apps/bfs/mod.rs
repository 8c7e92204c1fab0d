//! Breadth-first search: the fewest edges from one vertex to each other.

use windrow::graph::{BfsOptions, Weights, bfs};
use windrow::{Pe, Result};

use crate::harness::{
    Answer, Confirmed, Graph, Input, Kernel, Mode, Real, SearchOptions, Verdict, Work,
    wrong_distances,
};

struct Bfs<'pe> {
    pe: &'pe Pe,
    graph: Graph,
    source: u64,
    depths: Vec<u64>,
    confirmed: Confirmed<u64>,
}

pub fn prepare<'pe>(
    pe: &'pe Pe,
    input: &Input,
    options: &SearchOptions,
) -> Result<Box<dyn Kernel + 'pe>> {
    let (graph, source) = options.load(pe, input, Weights::Ignored)?;
    Ok(Box::new(Bfs { pe, graph, source, depths: Vec::new(), confirmed: Confirmed::new() }))
}

fn distance(depth: u64) -> f64 {
    if depth == u64::MAX { f64::INFINITY } else { depth as f64 }
}

impl Kernel for Bfs<'_> {
    fn work(&self) -> Work {
        Work { items: self.graph.matrix.entry_count(), item_bytes: 8 }
    }

    fn reset(&mut self, _: Mode) -> Result<()> {
        self.depths = Vec::new();
        Ok(())
    }

    fn run(&mut self, _: Mode) -> Result<()> {
        bfs(self.pe.world(), &self.graph.matrix, self.source, BfsOptions::new())
            .map(|depths| self.depths = depths)
    }

    fn check(&mut self) -> Result<Verdict> {
        let wrong = self.confirmed.faults(self.pe, &self.depths, || {
            let distances = Vec::from_iter(self.depths.iter().copied().map(distance));
            wrong_distances(self.pe, &self.graph.matrix, self.source, &distances)
        })?;
        let reached = self.depths.iter().filter(|&&depth| depth != u64::MAX).count() as u64;
        Ok(Verdict { wrong, result: vec![("reached", self.pe.world().sum(reached)?)] })
    }

    fn answer(&mut self) -> Result<Answer<'_>> {
        Ok(Answer::values(self.graph.matrix.rows(), &self.graph.labels, |offset| {
            Real(distance(self.depths[offset]))
        }))
    }
}
