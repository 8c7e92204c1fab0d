//! PageRank, as LDBC Graphalytics defines it.

use super::{along, scatter};
use crate::graph::SparseMatrix;
use crate::rma::Team;
use crate::{Conveyor, Error, ErrorKind, Result};

/// Ranks are added up as whole numbers of these parts, so that their order does not matter.
const PARTS: f64 = (1_u64 << 62) as f64;

/// The rank of each vertex after so many iterations. One with no edges out gives to all alike.
///
/// `damping` is from 0 to 1, and is usually 0.85.
///
/// ```
/// use windrow::graph::{SparseMatrix, pagerank};
///
/// let ranks = windrow::run(|pe| {
///     let graph = SparseMatrix::from_entries(pe.world(), 3, 3, [(0, 2), (1, 2), (2, 0)])?;
///     pagerank(pe.world(), &graph, 50, 0.85)
/// })?;
/// assert!(ranks[2] > ranks[0] && ranks[0] > ranks[1]);
/// assert!((ranks.iter().sum::<f64>() - 1.0).abs() < 1e-9);
/// # windrow::Result::Ok(())
/// ```
pub fn pagerank(
    team: &Team,
    graph: &SparseMatrix,
    iterations: u64,
    damping: f64,
) -> Result<Vec<f64>> {
    let vertices = graph.vertices(team)?;
    if !(0.0..=1.0).contains(&damping) {
        return Err(Error::new(
            ErrorKind::Misuse,
            format!("a damping of {damping} is not from 0 to 1"),
        ));
    }
    let (count, mut conveyor) = (vertices.len() as f64, Conveyor::new(team)?);
    let (mut ranks, mut sums) =
        (vec![1.0 / count; vertices.local_len()], vec![0_u64; vertices.local_len()]);
    let parts = |rank: f64| (rank * PARTS + 0.5) as i64 as u64;
    for _ in 0..iterations {
        let sinks = (0..ranks.len()).filter(|&offset| graph.span(offset).is_empty());
        let spread =
            team.sum(sinks.map(|offset| parts(ranks[offset])).sum::<u64>())? as f64 / count;
        let spans = (0..ranks.len()).map(|offset| graph.span(offset)).zip(&ranks);
        let edges = along(graph, spans.map(|(span, rank)| (parts(rank / span.len() as f64), span)));
        conveyor
            .exchange(edges, |batch| scatter(&batch, &mut sums, |_, sum, share| *sum += share))?;
        for (rank, sum) in ranks.iter_mut().zip(&mut sums) {
            *rank =
                (1.0 - damping) / count + damping * (std::mem::take(sum) as f64 + spread) / PARTS;
        }
    }
    Ok(ranks)
}
