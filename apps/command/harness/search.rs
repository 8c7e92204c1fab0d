//! What `bfs` and `sssp` share: their options, their check and their answer.

use std::ffi::OsString;

use clap::Args;
use windrow::graph::Weights;
use windrow::{Pe, Result};

use super::checks::wrong_parents;
use super::graphs::no_vertex;
use super::{
    Answer, Confirmed, DirectedOptions, Field, Graph, Input, Size, Verdict, wrong_distances,
};

#[derive(Args)]
#[group(skip)]
pub struct SearchOptions {
    #[command(flatten)]
    graph: DirectedOptions,
    /// The vertex to start from, by its id or name in the input [default: the first vertex with the
    /// most outgoing edges]
    #[arg(long, value_name = "V", allow_hyphen_values = true)]
    source: Option<OsString>,
    /// Add a third field to the answer: each vertex's parent on a shortest path
    #[arg(long)]
    parents: bool,
}

impl Size for SearchOptions {
    const LEAST_SHARE: f64 = DirectedOptions::LEAST_SHARE;

    fn reduced(&self) -> Option<Self> {
        Some(Self { graph: self.graph.reduced()?, source: None, parents: self.parents })
    }

    fn scaled(&self, share: f64) -> Option<Self> {
        // A smaller graph may lack the source.
        let source = self.source.clone().filter(|_| share >= 1.0);
        Some(Self { graph: self.graph.scaled(share)?, source, parents: self.parents })
    }

    fn aggregating_flag(&self) -> Option<&'static str> {
        self.parents.then_some("--parents")
    }

    fn conflict(&self) -> Option<&'static str> {
        self.graph.conflict()
    }
}

/// A search's input, and the answer of its last run.
pub struct Search<'pe> {
    pub pe: &'pe Pe,
    pub graph: Graph,
    pub source: u64,
    pub setup_seconds: Option<f64>,
    pub wants_parents: bool,
    /// Each local vertex's parent, once a run with `--parents` has found them.
    pub parents: Option<Vec<u64>>,
    confirmed: (Confirmed<f64>, Confirmed<u64>),
}

impl<'pe> Search<'pe> {
    /// Collective.
    pub fn new(
        pe: &'pe Pe,
        input: &Input,
        options: &SearchOptions,
        weights: Weights,
    ) -> Result<Self> {
        let graph = options.graph.load(pe, input, weights)?;
        let vertices = graph.matrix.rows();
        let source = match &options.source {
            Some(name) => graph.find(pe, input, name)?,
            None if vertices.is_empty() => return Err(no_vertex(input, "to start from")),
            None => {
                let key =
                    |offset| [graph.matrix.span(offset).len() as u64, !vertices.index(offset)];
                let mut best = [(0..vertices.local_len()).map(key).max().unwrap_or([0; 2])];
                pe.world().reduce_with(&mut best, Ord::max)?;
                !best[0][1]
            }
        };
        let (setup_seconds, confirmed) = (
            graph.set_up_for_repeats(pe, input)?,
            (Confirmed::new(input.is_checked), Confirmed::new(input.is_checked)),
        );
        Ok(Self {
            pe,
            graph,
            source,
            setup_seconds,
            wants_parents: options.parents,
            parents: None,
            confirmed,
        })
    }

    /// Collective.
    pub fn check(&mut self, distances: &[f64]) -> Result<Verdict> {
        let (pe, matrix, source) = (self.pe, &self.graph.matrix, self.source);
        let mut wrong = self
            .confirmed
            .0
            .faults(pe, distances, || wrong_distances(pe, matrix, source, distances))?;
        if let Some(parents) = &self.parents {
            wrong += self
                .confirmed
                .1
                .faults(pe, parents, || wrong_parents(pe, matrix, source, distances, parents))?;
        }
        let reached = distances.iter().filter(|distance| distance.is_finite()).count() as u64;
        Ok(Verdict { wrong, result: vec![("reached", pe.world().sum(reached)?)] })
    }

    /// Collective. A vertex that is not reached has an empty field for its parent.
    pub fn answer<'a>(&'a self, distance: impl Fn(usize) -> f64 + 'a) -> Result<Answer<'a>> {
        const HEADINGS: [&str; 3] = ["vertex", "distance", "parent"];
        let (vertices, labels) = (self.graph.matrix.rows(), &self.graph.labels);
        let Some(parents) = &self.parents else {
            return Ok(Answer::table(&HEADINGS[..2], vertices, labels, move |offset| {
                [distance(offset).into()]
            }));
        };
        let known =
            parents.iter().map(|&parent| if parent == u64::MAX { self.source } else { parent });
        let names = labels.fetch(self.pe.world(), vertices, &Vec::from_iter(known))?;
        Ok(Answer::table(&HEADINGS, vertices, labels, move |offset| {
            let parent = if parents[offset] == u64::MAX {
                Field::Empty
            } else {
                names[offset].clone().into()
            };
            [distance(offset).into(), parent]
        }))
    }
}
