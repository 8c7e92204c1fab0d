//! Shortest paths from one vertex, by delta-stepping.

mod direct;

use windrow::graph::{SsspOptions, Weights, sssp};
use windrow::{Pe, Result};

use self::direct::Direct;
use crate::harness::{
    Answer, Confirmed, Graph, Input, Kernel, Mode, Real, SearchOptions, Verdict, Work, made, make,
    wrong_distances,
};

struct Sssp<'pe> {
    pe: &'pe Pe,
    graph: Graph,
    source: u64,
    distances: Vec<f64>,
    confirmed: Confirmed<f64>,
    direct: Option<Direct<'pe>>,
}

pub fn prepare<'pe>(
    pe: &'pe Pe,
    input: &Input,
    options: &SearchOptions,
) -> Result<Box<dyn Kernel + 'pe>> {
    let (graph, source) = options.load(pe, input, Weights::Lengths)?;
    Ok(Box::new(Sssp {
        pe,
        graph,
        source,
        distances: Vec::new(),
        confirmed: Confirmed::new(),
        direct: None,
    }))
}

impl Kernel for Sssp<'_> {
    fn work(&self) -> Work {
        Work { items: self.graph.matrix.entry_count(), item_bytes: 16 }
    }

    fn reset(&mut self, mode: Mode) -> Result<()> {
        self.distances = Vec::new();
        let new = || Direct::new(self.pe, self.graph.matrix.rows());
        if mode == Mode::Direct { make(&mut self.direct, new).map(drop) } else { Ok(()) }
    }

    fn run(&mut self, mode: Mode) -> Result<()> {
        self.distances = match mode {
            Mode::Direct => made(&mut self.direct).run(&self.graph.matrix, self.source),
            _ => sssp(self.pe.world(), &self.graph.matrix, self.source, SsspOptions::new()),
        }?;
        Ok(())
    }

    fn check(&mut self) -> Result<Verdict> {
        let check = || wrong_distances(self.pe, &self.graph.matrix, self.source, &self.distances);
        let wrong = self.confirmed.faults(self.pe, &self.distances, check)?;
        let reached = self.distances.iter().filter(|distance| distance.is_finite()).count() as u64;
        Ok(Verdict { wrong, result: vec![("reached", self.pe.world().sum(reached)?)] })
    }

    fn answer(&mut self) -> Result<Answer<'_>> {
        Ok(Answer::values(self.graph.matrix.rows(), &self.graph.labels, |offset| {
            Real(self.distances[offset])
        }))
    }
}
