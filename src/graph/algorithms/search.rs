//! Single-source shortest paths. A step visits only the edges of the vertices in its frontier.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{LOOKAHEAD, expand_spans, scatter};
use crate::conveyor::prefetch;
use crate::graph::{Layout, SparseMatrix};
use crate::rma::{Call, Team};
use crate::{Conveyor, Error, ErrorKind, Result};

/// Collective: checks a search's arguments. Returns the layout of the vertices, and the source's
/// offset if this PE owns the source.
fn start(
    team: &Team,
    graph: &SparseMatrix,
    source: u64,
    max_depth: Option<u64>,
) -> Result<(Layout, Option<usize>)> {
    let vertices = graph.vertices(team)?;
    let text = format_args!(" from vertex {source} (max_depth: {max_depth:?})");
    let arguments = [source, max_depth.unwrap_or(u64::MAX)];
    team.sync_on(&Call { what: "searches", arguments: &arguments, text })?;
    if source >= vertices.len() {
        let message = format!("a graph of {} has no vertex {source}", vertices.len());
        return Err(Error::new(ErrorKind::Input, message));
    }
    Ok((vertices, vertices.offset_of(source)))
}

/// The options of [`bfs`]. Every PE passes the same options.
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

    /// Stops the search this many edges from the source, and leaves further vertices unreached. By
    /// default there is no limit.
    pub fn max_depth(mut self, edges: u64) -> Self {
        self.max_depth = Some(edges);
        self
    }
}

/// Collective: breadth-first search. Returns the number of edges from `source` to each of this PE's
/// vertices, or `u64::MAX` for a vertex that is not reached.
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
/// If the matrix is not square or has no vertex `source`, or the PEs pass different sources or
/// options.
#[track_caller]
pub fn bfs(
    team: &Team,
    graph: &SparseMatrix,
    source: u64,
    options: BfsOptions,
) -> Result<Vec<u64>> {
    let _caller = team.enter_as("runs bfs");
    let most = options.max_depth.unwrap_or(u64::MAX);
    let (vertices, source) = start(team, graph, source, options.max_depth)?;
    let (mut conveyor, mut depths) =
        (Conveyor::<usize>::new(team)?, vec![u64::MAX; vertices.local_len()]);
    // A bitmap of visited vertices fits in cache when `depths` does not.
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

/// The options of [`sssp`]. Every PE passes the same options.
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

    /// Sets the width of a bucket of distances in delta-stepping. The width affects the speed, not
    /// the result. By default it is chosen from the graph.
    pub fn delta(mut self, delta: f64) -> Self {
        self.delta = Some(delta);
        self
    }

    /// Collective: the delta that [`sssp`] would use on a graph. Another release may choose a
    /// different delta.
    ///
    /// # Errors
    ///
    /// If the delta that was set is not finite and above 0, or the PEs set different deltas.
    #[track_caller]
    pub fn delta_for(&self, team: &Team, graph: &SparseMatrix) -> Result<f64> {
        let _caller = team.enter_as("chooses a delta");
        graph.rows().check(team)?;
        let arguments = [self.delta.is_some().into(), self.delta.map_or(0, f64::to_bits)];
        let text = format_args!(" {self:?}");
        team.sync_on(&Call { what: "searches with", arguments: &arguments, text })?;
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

/// Collective: chooses a delta such that a typical vertex has about one edge lighter than the
/// delta.
fn choose_delta(team: &Team, graph: &SparseMatrix) -> Result<f64> {
    let Some(weights) = graph.weights() else { return Ok(1.0) };
    // Use the geometric mean of a sample of the weights, which a few huge weights cannot distort.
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

/// Collective: shortest paths by delta-stepping. Returns the distance from `source` to each of this
/// PE's vertices, or infinity for a vertex that is not reached. In a matrix without weights, each
/// edge weighs 1.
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
/// Fails as [`bfs`] and [`SsspOptions::delta_for`] do, and also if a weight is negative or NaN.
#[track_caller]
pub fn sssp(
    team: &Team,
    graph: &SparseMatrix,
    source: u64,
    options: SsspOptions,
) -> Result<Vec<f64>> {
    let _caller = team.enter_as("runs sssp");
    let (vertices, source) = start(team, graph, source, None)?;
    let (ends, weights) = (graph.ends(), graph.weights().unwrap_or(&[]));
    let invalid = weights.iter().find(|weight| weight.is_nan() || **weight < 0.0);
    let refusal =
        |weight| Error::new(ErrorKind::Input, format!("the weight {weight} is no length"));
    team.agree(invalid.map_or(Ok(()), |weight| Err(refusal(weight))))?;
    let delta = options.delta_for(team, graph)?;
    // Non-negative floats sort in the same order as their bits.
    let bucket_of = |distance: f64| (distance / delta).floor().to_bits();

    let (mut conveyor, mut distances) =
        (Conveyor::new(team)?, vec![f64::INFINITY; vertices.local_len()]);
    source.inspect(|&offset| distances[offset] = 0.0);
    // Each bucket holds `(offset, distance)` pairs. A pair is stale if the vertex has since got a
    // shorter distance.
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
            if let Some(&(later, _)) = frontier.get(index + LOOKAHEAD / 3) {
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
