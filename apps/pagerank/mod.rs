//! PageRank, as LDBC Graphalytics defines it.

use windrow::graph::{PagerankOptions, pagerank};
use windrow::{Pe, Result};

use crate::harness::{
    Answer, Confirmed, Graph, GraphOptions, Input, Kernel, Mode, Real, Size, Verdict, Wanted, Work,
    count, deliver,
};

/// How far a rank may be from the check's own, as a part of that or of the mean.
const TOLERANCE: f64 = 1e-6;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    graph: GraphOptions,
    /// Iterations to make
    #[arg(long, value_name = "N", default_value = "10", value_parser = count::<0>)]
    iterations: u64,
    /// The part of a rank that follows the edges
    #[arg(long, value_name = "D", default_value_t = 0.85, value_parser = damping)]
    damping: f64,
    /// Let each edge go both ways
    #[arg(long)]
    undirected: bool,
}

fn damping(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|value| (0.0..=1.0).contains(value))
        .ok_or("expected a number from 0 to 1")
}

impl Size for Options {
    const LEAST_SHARE: f64 = GraphOptions::LEAST_SHARE;

    fn reduced(&self) -> Option<Self> {
        None
    }

    fn scaled(&self, _: f64) -> Option<Self> {
        None
    }

    fn conflict(&self) -> Option<&'static str> {
        self.graph.conflict()
    }
}

struct Pagerank<'pe> {
    pe: &'pe Pe,
    graph: Graph,
    iterations: u64,
    damping: f64,
    ranks: Vec<f64>,
    confirmed: Confirmed<f64>,
}

pub fn prepare<'pe>(
    pe: &'pe Pe,
    input: &Input,
    options: &Options,
) -> Result<Box<dyn Kernel + 'pe>> {
    let &Options { iterations, damping, undirected: is_undirected, .. } = options;
    let graph = options.graph.load(
        pe,
        input,
        Wanted { is_square: true, is_undirected, ..Wanted::default() },
    )?;
    Ok(Box::new(Pagerank {
        pe,
        graph,
        iterations,
        damping,
        ranks: Vec::new(),
        confirmed: Confirmed::new(),
    }))
}

/// The definition, in plain floating point and with no conveyor.
fn recompute(
    pe: &Pe,
    Graph { matrix, .. }: &Graph,
    iterations: u64,
    damping: f64,
) -> Result<Vec<f64>> {
    let (vertices, count) = (matrix.rows(), matrix.rows().len() as f64);
    let mut ranks = vec![1.0 / count; vertices.local_len()];
    for _ in 0..iterations {
        let sunk: f64 = (0..ranks.len())
            .filter(|&offset| matrix.row(offset).is_empty())
            .map(|it| ranks[it])
            .sum();
        let mut next = vec![(1.0 - damping + damping * pe.world().sum(sunk)?) / count; ranks.len()];
        let shares = matrix.local_entries().map(|(from, to)| {
            let (rank, offset) = vertices.locate(to);
            (rank, [offset as f64, damping * ranks[from] / matrix.row(from).len() as f64])
        });
        deliver(pe, shares, |[offset, share]| next[offset as usize] += share)?;
        ranks = next;
    }
    Ok(ranks)
}

impl Kernel for Pagerank<'_> {
    fn work(&self) -> Work {
        Work {
            items: self.graph.matrix.entry_count().saturating_mul(self.iterations),
            item_bytes: 16,
        }
    }

    fn reset(&mut self, _: Mode) -> Result<()> {
        self.ranks = Vec::new();
        Ok(())
    }

    fn run(&mut self, _: Mode) -> Result<()> {
        let options = PagerankOptions::new().iterations(self.iterations).damping(self.damping);
        pagerank(self.pe.world(), &self.graph.matrix, options).map(|ranks| self.ranks = ranks)
    }

    fn check(&mut self) -> Result<Verdict> {
        let wrong = self.confirmed.faults(self.pe, &self.ranks, || {
            let expected = recompute(self.pe, &self.graph, self.iterations, self.damping)?;
            let mean = 1.0 / self.graph.matrix.rows().len() as f64;
            let is_close =
                |(own, right): &(&f64, &f64)| (*own - *right).abs() <= TOLERANCE * right.max(mean);
            Ok(expected.len() - self.ranks.iter().zip(&expected).filter(is_close).count())
        })?;
        Ok(Verdict { wrong, result: vec![("iterations", self.iterations)] })
    }

    fn answer(&mut self) -> Result<Answer<'_>> {
        Ok(Answer::values(self.graph.matrix.rows(), &self.graph.labels, |offset| {
            Real(self.ranks[offset])
        }))
    }
}
