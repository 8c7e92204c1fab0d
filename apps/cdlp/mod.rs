//! Community detection by label propagation, as LDBC Graphalytics defines it.

use std::cmp::Reverse;

use windrow::graph::{SparseMatrix, Weights, cdlp};
use windrow::{Pe, Result};

use crate::harness::{
    Answer, Confirmed, DirectedOptions, Graph, Input, Kernel, Mode, Size, Verdict, Work, count,
    deliver, differences,
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    graph: DirectedOptions,
    /// Number of iterations to run
    #[arg(long, value_name = "N", default_value = "10", value_parser = count::<0>)]
    iterations: u64,
}

impl Size for Options {
    const LEAST_SHARE: f64 = DirectedOptions::LEAST_SHARE;

    fn conflict(&self) -> Option<&'static str> {
        self.graph.conflict()
    }
}

struct Cdlp<'pe> {
    pe: &'pe Pe,
    graph: Graph,
    /// `None` for a directed graph: the algorithm builds an undirected copy, and sets that up in
    /// each run.
    setup_seconds: Option<f64>,
    iterations: u64,
    labels: Vec<u64>,
    confirmed: Confirmed<u64>,
}

pub fn prepare<'pe>(
    pe: &'pe Pe,
    input: &Input,
    options: &Options,
) -> Result<Box<dyn Kernel + 'pe>> {
    let (graph, iterations) =
        (options.graph.load(pe, input, Weights::Ignored)?, options.iterations);
    // Only a symmetric graph has as many entries as its union with its transpose.
    let is_symmetric = options.graph.undirected
        || graph.matrix.symmetrize(pe.world())?.entry_count() == graph.matrix.entry_count();
    let setup_seconds = is_symmetric.then(|| graph.set_up(pe)).transpose()?;
    Ok(Box::new(Cdlp {
        pe,
        graph,
        setup_seconds,
        iterations,
        labels: Vec::new(),
        confirmed: Confirmed::new(input.is_checked),
    }))
}

/// Recomputes the labels from the definition, with no conveyor: each vertex sends its label along
/// its incoming and outgoing edges.
fn recompute(pe: &Pe, matrix: &SparseMatrix, iterations: u64) -> Result<Vec<u64>> {
    let vertices = matrix.rows();
    let mut sources = vec![Vec::new(); vertices.local_len()];
    let reversed = matrix
        .local_entries()
        .map(|(from, to)| (vertices.locate(to).0, [to, vertices.index(from)]));
    deliver(pe, reversed, |[to, from]| sources[vertices.locate(to).1].push(from))?;
    sources.iter_mut().for_each(Vec::shrink_to_fit);
    let neighbours = |offset: usize| matrix.row(offset).iter().chain(&sources[offset]);
    let mut labels = Vec::from_iter(vertices.local_indices());
    for _ in 0..iterations {
        let mut heard =
            Vec::from_iter((0..labels.len()).map(|it| Vec::with_capacity(neighbours(it).count())));
        let told = labels.iter().enumerate().flat_map(|(offset, &label)| {
            neighbours(offset).map(move |&to| (vertices.locate(to).0, [to, label]))
        });
        deliver(pe, told, |[to, label]| heard[vertices.locate(to).1].push(label))?;
        let mut changes = 0_u64;
        for (label, mut heard) in labels.iter_mut().zip(heard) {
            heard.sort_unstable();
            let best = heard
                .chunk_by(u64::eq)
                .min_by_key(|same| Reverse(same.len()))
                .map_or(*label, |it| it[0]);
            changes += u64::from(std::mem::replace(label, best) != best);
        }
        if pe.world().sum(changes)? == 0 {
            break;
        }
    }
    Ok(labels)
}

impl Kernel for Cdlp<'_> {
    fn work(&self) -> Work {
        Work {
            items: self.graph.matrix.entry_count().saturating_mul(self.iterations),
            item_bytes: 16,
        }
    }

    fn setup_seconds(&self) -> Option<f64> {
        self.setup_seconds
    }

    fn reset(&mut self, _: Mode) -> Result<()> {
        self.labels = Vec::new();
        Ok(())
    }

    fn run(&mut self, _: Mode) -> Result<()> {
        cdlp(self.pe.world(), &self.graph.matrix, self.iterations)
            .map(|labels| self.labels = labels)
    }

    fn check(&mut self) -> Result<Verdict> {
        let wrong = self.confirmed.faults(self.pe, &self.labels, || {
            let expected = recompute(self.pe, &self.graph.matrix, self.iterations)?;
            Ok(differences(&expected, &self.labels))
        })?;
        let vertices = self.graph.matrix.rows();
        let mut is_used = vec![false; vertices.local_len()];
        let labels = self.labels.iter().filter(|_| wrong == 0).map(|&label| vertices.locate(label));
        deliver(self.pe, labels, |offset| is_used[offset] = true)?;
        let communities = self.pe.world().sum(is_used.iter().filter(|it| **it).count() as u64)?;
        Ok(Verdict { wrong, result: vec![("communities", communities)] })
    }

    fn answer(&mut self) -> Result<Answer<'_>> {
        let (vertices, names) = (self.graph.matrix.rows(), &self.graph.labels);
        let labels = names.fetch(self.pe.world(), vertices, &self.labels)?;
        Ok(Answer::table(&["vertex", "community"], vertices, names, move |offset| {
            [labels[offset].clone().into()]
        }))
    }
}
