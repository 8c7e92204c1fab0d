//! Breadth-first search: the fewest edges from one vertex to each other.

use windrow::graph::{BfsOptions, Weights, bfs, bfs_tree};
use windrow::{Pe, Result};

use crate::harness::{Answer, Input, Kernel, Mode, Search, SearchOptions, Verdict, Work};

struct Bfs<'pe> {
    search: Search<'pe>,
    depths: Vec<u64>,
}

pub fn prepare<'pe>(
    pe: &'pe Pe,
    input: &Input,
    options: &SearchOptions,
) -> Result<Box<dyn Kernel + 'pe>> {
    Ok(Box::new(Bfs {
        search: Search::new(pe, input, options, Weights::Ignored)?,
        depths: Vec::new(),
    }))
}

fn distance(depth: u64) -> f64 {
    if depth == u64::MAX { f64::INFINITY } else { depth as f64 }
}

impl Kernel for Bfs<'_> {
    fn work(&self) -> Work {
        Work { items: self.search.graph.matrix.entry_count(), item_bytes: 8 }
    }

    fn setup_seconds(&self) -> Option<f64> {
        self.search.setup_seconds
    }

    fn reset(&mut self, _: Mode) -> Result<()> {
        (self.depths, self.search.parents) = (Vec::new(), None);
        Ok(())
    }

    fn run(&mut self, _: Mode) -> Result<()> {
        let Search { pe, ref graph, source, wants_parents, ref mut parents, .. } = self.search;
        if wants_parents {
            let tree = bfs_tree(pe.world(), &graph.matrix, source, BfsOptions::new())?;
            (self.depths, *parents) = (tree.distances, Some(tree.parents));
        } else {
            self.depths = bfs(pe.world(), &graph.matrix, source, BfsOptions::new())?;
        }
        Ok(())
    }

    fn check(&mut self) -> Result<Verdict> {
        self.search.check(&Vec::from_iter(self.depths.iter().copied().map(distance)))
    }

    fn answer(&mut self) -> Result<Answer<'_>> {
        self.search.answer(|offset| distance(self.depths[offset]))
    }
}
