//! Connected components, ignoring the directions of edges.

mod check;

use windrow::graph::components;
use windrow::{Pe, Result};

use crate::harness::{
    Answer, Confirmed, Graph, GraphOptions, Input, Kernel, Mode, Verdict, Wanted, Work, deliver,
};

struct Components<'pe> {
    pe: &'pe Pe,
    graph: Graph,
    setup_seconds: Option<f64>,
    /// For each local vertex, the least vertex of its component.
    leasts: Vec<u64>,
    confirmed: Confirmed<u64>,
}

pub fn prepare<'pe>(
    pe: &'pe Pe,
    input: &Input,
    options: &GraphOptions,
) -> Result<Box<dyn Kernel + 'pe>> {
    let graph = options.load(pe, input, Wanted { is_square: true, ..Wanted::default() })?;
    let setup_seconds = graph.set_up_for_repeats(pe, input)?;
    Ok(Box::new(Components {
        pe,
        graph,
        setup_seconds,
        leasts: Vec::new(),
        confirmed: Confirmed::new(input.is_checked),
    }))
}

impl Kernel for Components<'_> {
    fn work(&self) -> Work {
        Work { items: self.graph.matrix.entry_count(), item_bytes: 16 }
    }

    fn setup_seconds(&self) -> Option<f64> {
        self.setup_seconds
    }

    fn reset(&mut self, _: Mode) -> Result<()> {
        self.leasts = Vec::new();
        Ok(())
    }

    fn run(&mut self, _: Mode) -> Result<()> {
        components(self.pe.world(), &self.graph.matrix).map(|leasts| self.leasts = leasts)
    }

    fn check(&mut self) -> Result<Verdict> {
        let (world, vertices) = (self.pe.world(), self.graph.matrix.rows());
        let wrong = self.confirmed.faults(self.pe, &self.leasts, || {
            check::faults(self.pe, &self.graph.matrix, &self.leasts)
        })?;
        let mut sizes = vec![0_u64; vertices.local_len()];
        let members =
            self.leasts.iter().filter(|_| wrong == 0).map(|&least| vertices.locate(least));
        deliver(self.pe, members, |offset| sizes[offset] += 1)?;
        let count = world.sum(sizes.iter().filter(|&&size| size > 0).count() as u64)?;
        let largest = world.max(sizes.into_iter().max().unwrap_or(0))?;
        Ok(Verdict {
            wrong,
            result: vec![("vertices", vertices.len()), ("components", count), ("largest", largest)],
        })
    }

    fn answer(&mut self) -> Result<Answer<'_>> {
        let (vertices, labels) = (self.graph.matrix.rows(), &self.graph.labels);
        let leasts = labels.fetch(self.pe.world(), vertices, &self.leasts)?;
        Ok(Answer::table(&["vertex", "component"], vertices, labels, move |offset| {
            [leasts[offset].clone().into()]
        }))
    }
}
