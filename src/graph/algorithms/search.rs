//! Shortest paths from one vertex. A step costs only the edges of its own vertices.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{PREFETCH_DISTANCE, expand_spans, scatter};
use crate::conveyor::prefetch;
use crate::graph::{Layout, SparseMatrix};
use crate::rma::{Call, Team};
use crate::{Conveyor, Error, ErrorKind, Result};

/// Collective: the layout of the vertices, and the offset of the source if this PE owns it.
fn start(
    team: &Team,
    graph: &SparseMatrix,
    source: u64,
    max_depth: Option<u64>,
) -> Result<(Layout, Option<usize>)> {
    let vertices = graph.vertices(team)?;
    let text = format_args!(" from vertex {source} (max_depth: {max_depth:?})");
    team.sync_on(&Call {
        what: "searches",
        arguments: &[source, max_depth.unwrap_or(u64::MAX)],
        text,
    })?;
    let refusal = || {
        Error::new(
            ErrorKind::Input,
            format!("a graph of {} has no vertex {source}", vertices.len()),
        )
    };
    (source < vertices.len()).then(|| (vertices, vertices.offset_of(source))).ok_or_else(refusal)
}

/// How [`bfs`] searches. Every PE gives the same.
///
/// ```
/// use windrow::graph::{BfsOptions, SparseMatrix, bfs};
///
/// let depths = windrow::run_threads(1, |pe| {
///     let path = SparseMatrix::from_entries(pe.world(), 3, 3, [(0, 1), (1, 2)])?;
///     bfs(pe.world(), &path, 0, BfsOptions::new().max_depth(1))
/// })?;
/// assert_eq!(depths[0], [0, 1, u64::MAX]);
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
#[non_exhaustive]
pub struct BfsOptions {
    max_depth: Option<u64>,
}

impl BfsOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Leaves unreached the vertices that are more edges away than this. By default there is no limit.
    pub fn max_depth(mut self, edges: u64) -> Self {
        self.max_depth = Some(edges);
        self
    }
}

/// Collective: the fewest edges from `source` to each of this PE's vertices, or `u64::MAX`, by
/// breadth-first search.
///
/// ```
/// use windrow::graph::{BfsOptions, SparseMatrix, bfs};
///
/// let depths = windrow::run_threads(2, |pe| {
///     let graph = SparseMatrix::from_entries(pe.world(), 3, 3, [(0, 1), (2, 0)])?;
///     bfs(pe.world(), &graph, 0, BfsOptions::new())
/// })?;
/// assert_eq!(depths, [vec![0, u64::MAX], vec![1]]); // Vertices 0 and 2, then 1.
/// # windrow::Result::Ok(())
/// ```
///
/// # Errors
///
/// If the matrix is not square or has no such vertex, or the PEs give different sources or options.
pub fn bfs(
    team: &Team,
    graph: &SparseMatrix,
    source: u64,
    options: BfsOptions,
) -> Result<Vec<u64>> {
    let most = options.max_depth.unwrap_or(u64::MAX);
    let (vertices, source) = start(team, graph, source, options.max_depth)?;
    let (mut conveyor, mut depths) =
        (Conveyor::<usize>::new(team)?, vec![u64::MAX; vertices.local_len()]);
    // A bit for each vertex fits a cache where the depths do not.
    let mut seen = vec![0_u64; depths.len().div_ceil(64)];
    source.inspect(|offset| seen[offset / 64] |= 1 << (offset % 64));
    let (mut level, mut next) = (Vec::from_iter(source), Vec::new());
    for depth in 0.. {
        if team.sum(level.len())? == 0 {
            break;
        }
        level.sort_unstable();
        level.iter().for_each(|&offset| depths[offset] = depth);
        if depth == most {
            break;
        }
        let edges =
            level.iter().flat_map(|&offset| graph.row(offset)).map(move |&to| vertices.locate(to));
        conveyor.exchange(edges, |batch| {
            for &offset in batch.iter() {
                if seen[offset / 64] >> (offset % 64) & 1 == 0 {
                    seen[offset / 64] |= 1 << (offset % 64);
                    next.push(offset);
                }
            }
        })?;
        level.clear();
        std::mem::swap(&mut level, &mut next);
    }
    Ok(depths)
}

/// How [`sssp`] searches. Every PE gives the same.
///
/// ```
/// use windrow::graph::{SparseMatrix, SsspOptions};
///
/// windrow::run_threads(2, |pe| {
///     let graph = SparseMatrix::from_entries(pe.world(), 2, 2, [(0, 1, 0.5)])?;
///     assert!(SsspOptions::new().delta_for(pe.world(), &graph)? > 0.0);
///     assert_eq!(SsspOptions::new().delta(2.0).delta_for(pe.world(), &graph)?, 2.0);
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
#[non_exhaustive]
pub struct SsspOptions {
    delta: Option<f64>,
}

impl SsspOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the range of distances that one step covers, which changes the speed and not the
    /// answer. By default it is chosen for the graph.
    pub fn delta(mut self, delta: f64) -> Self {
        self.delta = Some(delta);
        self
    }

    /// Collective: the delta that [`sssp`] would use on a graph. Another release may choose another.
    ///
    /// # Errors
    ///
    /// If one was set that is not finite and above 0, or the PEs set different ones.
    pub fn delta_for(&self, team: &Team, graph: &SparseMatrix) -> Result<f64> {
        graph.rows().check(team)?;
        let arguments = [self.delta.is_some().into(), self.delta.map_or(0, f64::to_bits)];
        team.sync_on(&Call {
            what: "searches with",
            arguments: &arguments,
            text: format_args!(" {self:?}"),
        })?;
        match self.delta {
            None => choose_delta(team, graph),
            Some(delta) if delta.is_finite() && delta > 0.0 => Ok(delta),
            Some(delta) => {
                let message = format!("a delta of {delta} is not a finite number above 0");
                Err(Error::new(ErrorKind::Setting, message))
            }
        }
    }
}

/// Collective: a delta at which a vertex has about one edge that is lighter.
fn choose_delta(team: &Team, graph: &SparseMatrix) -> Result<f64> {
    let Some(weights) = graph.weights() else { return Ok(1.0) };
    // Unlike their mean, that of their logarithms takes no harm from a few that are vast.
    let mut sums = [0.0; 2];
    for weight in
        weights.iter().step_by(weights.len() / 1000 + 1).filter(|weight| weight.is_normal())
    {
        sums = [sums[0] + weight.abs().ln(), sums[1] + 1.0];
    }
    team.reduce(crate::rma::Reduce::Sum, &mut sums)?;
    let degree = graph.entry_count() as f64 / graph.rows().len() as f64;
    Ok(Some(3.0 * (sums[0] / sums[1]).exp() / degree)
        .filter(|delta| delta.is_normal())
        .unwrap_or(1.0))
}

/// Collective: the least weight of a path from `source` to each of this PE's vertices, or infinity,
/// by delta-stepping. Without weights each edge weighs 1.
///
/// ```
/// use windrow::graph::{SparseMatrix, SsspOptions, sssp};
///
/// let distances = windrow::run_threads(1, |pe| {
///     let edges = [(0, 1, 0.5), (1, 2, 1.0), (0, 2, 4.0)];
///     let graph = SparseMatrix::from_entries(pe.world(), 4, 4, edges)?;
///     sssp(pe.world(), &graph, 0, SsspOptions::new())
/// })?;
/// assert_eq!(distances[0], [0.0, 0.5, 1.5, f64::INFINITY]);
/// # windrow::Result::Ok(())
/// ```
///
/// # Errors
///
/// As [`bfs`] and [`SsspOptions::delta_for`], and if a weight is negative or NaN.
pub fn sssp(
    team: &Team,
    graph: &SparseMatrix,
    source: u64,
    options: SsspOptions,
) -> Result<Vec<f64>> {
    let (vertices, source) = start(team, graph, source, None)?;
    let (ends, weights) = (graph.ends(), graph.weights().unwrap_or(&[]));
    let invalid = weights.iter().find(|weight| weight.is_nan() || **weight < 0.0);
    let refusal =
        |weight| Error::new(ErrorKind::Input, format!("the weight {weight} is no length"));
    team.agree(invalid.map_or(Ok(()), |weight| Err(refusal(weight))))?;
    let delta = options.delta_for(team, graph)?;
    // The bits of a float that is not negative are in its order.
    let bucket_of = |distance: f64| (distance / delta).floor().to_bits();

    let (mut conveyor, mut distances) =
        (Conveyor::new(team)?, vec![f64::INFINITY; vertices.local_len()]);
    source.inspect(|&offset| distances[offset] = 0.0);
    // Vertices, each with a distance that it has had.
    let mut buckets = BTreeMap::from_iter(source.map(|offset| (0, vec![(offset, 0.0)])));
    loop {
        let bucket = team.min(buckets.keys().next().copied().unwrap_or(u64::MAX))?;
        if bucket == u64::MAX {
            return Ok(distances);
        }
        let mut frontier = buckets.remove(&bucket).unwrap_or_default();
        frontier.retain(|&(offset, distance)| distances[offset] == distance);
        frontier.sort_unstable_by_key(|&(offset, _)| offset);
        let spans = frontier.iter().enumerate().map(|(index, &(offset, distance))| {
            if let Some(&(later, _)) = frontier.get(index + PREFETCH_DISTANCE / 3) {
                let Range { start, end } = graph.span(later);
                for entry in [start, end.wrapping_sub(1)] {
                    prefetch(ends, entry);
                    prefetch(weights, entry);
                }
            }
            (distance, graph.span(offset))
        });
        let edges = expand_spans(
            spans,
            #[inline(always)]
            move |distance, entry| {
                let ((rank, offset), weight) =
                    (vertices.locate(ends[entry]), weights.get(entry).unwrap_or(&1.0));
                (rank, [offset as u64, (distance + weight).to_bits()])
            },
        );
        conveyor.exchange(edges, |batch| {
            scatter(&batch, &mut distances, |offset, best, bits| {
                if f64::from_bits(bits) < *best {
                    *best = f64::from_bits(bits);
                    buckets.entry(bucket_of(*best)).or_default().push((offset, *best));
                }
            });
        })?;
    }
}
