//! Local clustering coefficients, as LDBC Graphalytics defines them.

use windrow::graph::{SparseMatrix, Weights, lcc};
use windrow::{Pe, Result};

use crate::harness::{
    Answer, Confirmed, DirectedOptions, Graph, Input, Kernel, Mode, Verdict, Work, deliver,
    differences,
};

struct Lcc<'pe> {
    pe: &'pe Pe,
    graph: Graph,
    coefficients: Vec<f64>,
    mean: f64,
    confirmed: Confirmed<f64>,
}

pub fn prepare<'pe>(
    pe: &'pe Pe,
    input: &Input,
    options: &DirectedOptions,
) -> Result<Box<dyn Kernel + 'pe>> {
    let graph = options.load(pe, input, Weights::Ignored)?;
    Ok(Box::new(Lcc {
        pe,
        graph,
        coefficients: Vec::new(),
        mean: 0.0,
        confirmed: Confirmed::new(input.is_checked),
    }))
}

/// Recomputes the coefficients with no conveyor. For each pair of its neighbours of higher degree,
/// a vertex asks whether an edge joins the pair. So each triangle is found once.
fn recompute(pe: &Pe, matrix: &SparseMatrix) -> Result<Vec<f64>> {
    let vertices = matrix.rows();
    let to_owner = |item: [u64; 5]| (vertices.locate(item[0]).0, item);
    // For each vertex, a neighbour once for each direction that has an edge.
    let mut neighbours = vec![Vec::new(); vertices.local_len()];
    let edges = matrix.local_entries().map(|(from, to)| [vertices.index(from), to]);
    let ends =
        edges.filter(|[from, to]| from != to).flat_map(|[from, to]| [[from, to], [to, from]]);
    deliver(pe, ends.map(|it| (vertices.locate(it[0]).0, it)), |[own, other]| {
        neighbours[vertices.locate(own).1].push(other);
    })?;
    neighbours.iter_mut().for_each(|row| row.sort_unstable());
    let distinct = |offset: usize| neighbours[offset].chunk_by(u64::eq);
    let degrees =
        Vec::from_iter((0..neighbours.len()).map(|offset| distinct(offset).count() as u64));

    let mut higher = vec![Vec::new(); neighbours.len()];
    let greetings = (0..neighbours.len()).flat_map(|offset| {
        let (degree, own) = (degrees[offset], vertices.index(offset));
        distinct(offset).map(move |same| to_owner([same[0], own, degree, same.len() as u64, 0]))
    });
    deliver(pe, greetings, |[own, other, degree, edges, _]| {
        let offset = vertices.locate(own).1;
        higher[offset].extend(((degree, other) > (degrees[offset], own)).then_some([other, edges]));
    })?;
    let wedges = higher.iter().zip(vertices.local_indices()).flat_map(|(row, apex)| {
        (0..row.len()).flat_map(move |at| {
            row[..at]
                .iter()
                .map(move |other| to_owner([row[at][0], other[0], apex, row[at][1], other[1]]))
        })
    });
    let mut closed = std::collections::HashMap::<u64, u64>::new();
    deliver(pe, wedges, |[own, other, apex, edges_to_own, edges_to_other]| {
        let row = &neighbours[vertices.locate(own).1];
        let edges = row[row.partition_point(|&it| it < other)..]
            .iter()
            .take_while(|&&it| it == other)
            .count();
        if edges > 0 {
            for (vertex, opposite) in
                [(apex, edges as u64), (own, edges_to_other), (other, edges_to_own)]
            {
                *closed.entry(vertex).or_default() += opposite;
            }
        }
    })?;
    let mut sums = vec![0; neighbours.len()];
    deliver(
        pe,
        closed.into_iter().map(|(vertex, sum)| (vertices.locate(vertex).0, [vertex, sum])),
        |[own, sum]| {
            sums[vertices.locate(own).1] += sum;
        },
    )?;
    let pairs = |degree: u64| (degree as f64 * (degree as f64 - 1.0)).max(1.0);
    Ok(sums.into_iter().zip(degrees).map(|(sum, degree)| sum as f64 / pairs(degree)).collect())
}

impl Kernel for Lcc<'_> {
    fn work(&self) -> Work {
        Work::of(&self.graph.matrix)
    }

    fn reset(&mut self, _: Mode) -> Result<()> {
        self.coefficients = Vec::new();
        Ok(())
    }

    fn run(&mut self, _: Mode) -> Result<()> {
        lcc(self.pe.world(), &self.graph.matrix)
            .map(|coefficients| self.coefficients = coefficients)
    }

    fn check(&mut self) -> Result<Verdict> {
        let wrong = self.confirmed.faults(self.pe, &self.coefficients, || {
            let expected = recompute(self.pe, &self.graph.matrix)?;
            Ok(differences(&expected, &self.coefficients))
        })?;
        // A sum in fixed point is the same on any number of PEs.
        let one = 2.0_f64.powi(64);
        let mut sum = [self.coefficients.iter().map(|it| (it * one) as u128).sum::<u128>()];
        self.pe.world().reduce_with(&mut sum, u128::wrapping_add)?;
        self.mean = sum[0] as f64 / one / self.graph.matrix.rows().len().max(1) as f64;
        Ok(Verdict { wrong, result: Vec::new() })
    }

    fn real_results(&self) -> Vec<(&'static str, f64)> {
        vec![("mean", self.mean)]
    }

    fn answer(&mut self) -> Result<Answer<'_>> {
        Ok(Answer::table(
            &["vertex", "coefficient"],
            self.graph.matrix.rows(),
            &self.graph.labels,
            |offset| [self.coefficients[offset].into()],
        ))
    }
}
