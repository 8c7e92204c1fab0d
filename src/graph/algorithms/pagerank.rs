//! PageRank, as LDBC Graphalytics defines it.

use super::{along_edges, scatter};
use crate::graph::SparseMatrix;
use crate::rma::{Call, Team};
use crate::{Conveyor, Error, ErrorKind, Result};

/// Ranks are summed in fixed point, with this value as 1, so that the order of arrival does not
/// change a sum.
const FIXED_POINT_ONE: f64 = (1_u64 << 62) as f64;

/// The options of [`pagerank`]. Every PE passes the same options.
///
/// ```
/// use windrow::graph::{PagerankOptions, SparseMatrix, pagerank};
///
/// let ranks = windrow::run_threads(1, |pe| {
///     let graph = SparseMatrix::from_entries(pe.world(), 2, 2, [(0, 1), (1, 1)])?;
///     pagerank(pe.world(), &graph, PagerankOptions::new().iterations(1).damping(0.5))
/// })?;
/// assert_eq!(ranks[0], [0.25, 0.75]);
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
#[non_exhaustive]
pub struct PagerankOptions {
    iterations: u64,
    damping: f64,
}

impl Default for PagerankOptions {
    fn default() -> Self {
        Self { iterations: 10, damping: 0.85 }
    }
}

impl PagerankOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the number of iterations. The default is 10.
    pub fn iterations(self, iterations: u64) -> Self {
        Self { iterations, ..self }
    }

    /// Sets the damping factor, from 0 to 1: the fraction of a rank that follows the edges. The
    /// default is 0.85.
    pub fn damping(self, damping: f64) -> Self {
        Self { damping, ..self }
    }
}

/// Collective: the PageRank of each of this PE's vertices. A vertex with no edges out spreads its
/// rank evenly over all vertices. Weights are ignored.
///
/// ```
/// use windrow::graph::{PagerankOptions, SparseMatrix, pagerank};
///
/// windrow::run_threads(2, |pe| {
///     let graph = SparseMatrix::from_entries(pe.world(), 3, 3, [(0, 2), (1, 2), (2, 0)])?;
///     let ranks = pagerank(pe.world(), &graph, PagerankOptions::new())?;
///     assert!((pe.world().sum(ranks.iter().sum::<f64>())? - 1.0).abs() < 1e-9);
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
///
/// # Errors
///
/// If the matrix is not square, the damping is not from 0 to 1, or the PEs give different options.
#[track_caller]
pub fn pagerank(team: &Team, graph: &SparseMatrix, options: PagerankOptions) -> Result<Vec<f64>> {
    let _caller = team.enter_as("runs pagerank");
    let (vertices, PagerankOptions { iterations, damping }) = (graph.vertices(team)?, options);
    let (arguments, text) = ([iterations, damping.to_bits()], format_args!(" {options:?}"));
    team.sync_on(&Call { what: "ranks vertices with", arguments: &arguments, text })?;
    if !(0.0..=1.0).contains(&damping) {
        let message = format!("a damping of {damping} is not from 0 to 1");
        return Err(Error::new(ErrorKind::Setting, message));
    }
    let (count, mut conveyor) = (vertices.len() as f64, Conveyor::new(team)?);
    let (mut ranks, mut sums) =
        (vec![1.0 / count; vertices.local_len()], vec![0_u64; vertices.local_len()]);
    let to_fixed = |rank: f64| (rank * FIXED_POINT_ONE + 0.5) as i64 as u64;
    for _ in 0..iterations {
        let sinks = (0..ranks.len()).filter(|&offset| graph.span(offset).is_empty());
        let spread =
            team.sum(sinks.map(|offset| to_fixed(ranks[offset])).sum::<u64>())? as f64 / count;
        let spans = (0..ranks.len()).map(|offset| graph.span(offset)).zip(&ranks);
        let shares = spans.map(|(span, rank)| (to_fixed(rank / span.len() as f64), span));
        let edges = along_edges(graph, shares);
        conveyor
            .exchange(edges, |batch| scatter(&batch, &mut sums, |_, sum, share| *sum += share))?;
        for (rank, sum) in ranks.iter_mut().zip(&mut sums) {
            *rank = (1.0 - damping) / count
                + damping * (std::mem::take(sum) as f64 + spread) / FIXED_POINT_ONE;
        }
    }
    Ok(ranks)
}
