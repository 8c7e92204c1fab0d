//! Shortest paths from one vertex, by delta-stepping.

mod direct;

use windrow::graph::{SsspOptions, Weights, sssp, sssp_tree};
use windrow::{Pe, Result};

use self::direct::Direct;
use crate::harness::{
    Answer, Input, Kernel, Mode, Search, SearchOptions, Verdict, Work, made, make,
};

struct Sssp<'pe> {
    search: Search<'pe>,
    distances: Vec<f64>,
    direct: Option<Direct<'pe>>,
}

pub fn prepare<'pe>(
    pe: &'pe Pe,
    input: &Input,
    options: &SearchOptions,
) -> Result<Box<dyn Kernel + 'pe>> {
    let search = Search::new(pe, input, options, Weights::Lengths)?;
    Ok(Box::new(Sssp { search, distances: Vec::new(), direct: None }))
}

impl Kernel for Sssp<'_> {
    fn work(&self) -> Work {
        Work { items: self.search.graph.matrix.entry_count(), item_bytes: 16 }
    }

    fn setup_seconds(&self) -> Option<f64> {
        self.search.setup_seconds
    }

    fn reset(&mut self, mode: Mode) -> Result<()> {
        (self.distances, self.search.parents) = (Vec::new(), None);
        let new = || Direct::new(self.search.pe, self.search.graph.matrix.rows());
        if mode == Mode::Direct { make(&mut self.direct, new).map(drop) } else { Ok(()) }
    }

    fn run(&mut self, mode: Mode) -> Result<()> {
        let Search { pe, ref graph, source, wants_parents, ref mut parents, .. } = self.search;
        if mode == Mode::Direct {
            self.distances = made(&mut self.direct).run(&graph.matrix, source)?;
        } else if wants_parents {
            let tree = sssp_tree(pe.world(), &graph.matrix, source, SsspOptions::new())?;
            (self.distances, *parents) = (tree.distances, Some(tree.parents));
        } else {
            self.distances = sssp(pe.world(), &graph.matrix, source, SsspOptions::new())?;
        }
        Ok(())
    }

    fn check(&mut self) -> Result<Verdict> {
        self.search.check(&self.distances)
    }

    fn answer(&mut self) -> Result<Answer<'_>> {
        self.search.answer(|offset| self.distances[offset])
    }
}
