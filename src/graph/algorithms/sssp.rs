//! Shortest paths from one vertex, by delta-stepping.
//!
//! A vertex that is relaxed too early must be relaxed again, which costs as much as it has edges. So a hub gets
//! narrower buckets, in proportion to its degree. All buckets are counted in the narrowest width, and a wide
//! bucket has the number of its last narrow bucket.

use std::collections::BTreeMap;

use super::bfs::start;
use super::tree::{SearchTree, parents};
use crate::graph::{Partition, SparseMatrix, Values, Vertex};
use crate::rma::{Call, Team};
use crate::{Error, ErrorKind, Result};

/// How many buckets from the current one on are kept in an array.
const NEAR_BUCKETS: u64 = 1 << 12;
/// The narrowest bucket is delta divided by this.
const FINEST: u64 = 1 << 7;
/// A hub has at least this many times the mean degree.
const HUB: u64 = 4;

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

    /// Sets the width of a bucket of distances in delta-stepping; hubs get narrower buckets. The width affects the speed, not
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
/// Fails as [`bfs`](super::bfs()) and [`SsspOptions::delta_for`] do, and also if a weight is negative or NaN.
#[track_caller]
pub fn sssp(
    team: &Team,
    graph: &SparseMatrix,
    source: u64,
    options: SsspOptions,
) -> Result<Vec<f64>> {
    let _caller = team.enter_as("runs sssp");
    let partition = Partition::as_it_is(team, graph)?;
    Ok(partition.by_offset(distances(&partition, graph, source, options)?))
}

/// Collective: as [`sssp`], and also gives each vertex a parent. Sets the graph up, as
/// [`Partition::new`] does.
#[track_caller]
pub fn sssp_tree(
    team: &Team,
    graph: &SparseMatrix,
    source: u64,
    options: SsspOptions,
) -> Result<SearchTree<f64>> {
    let _caller = team.enter_as("runs sssp");
    let partition = Partition::new(team, graph)?;
    let mut distances = distances(&partition, graph, source, options)?;
    let parents =
        parents(&partition, source, &mut distances, f64::INFINITY, None, |it, weight| it + weight)?;
    Ok(SearchTree {
        distances: partition.by_offset(distances),
        parents: partition.by_offset(parents),
    })
}

fn distances(
    graph: &Partition,
    matrix: &SparseMatrix,
    source: u64,
    options: SsspOptions,
) -> Result<Values<f64>> {
    let (team, source) = (graph.team(), start(graph, source, None)?);
    let refusal = |weight| {
        Error::new(
            ErrorKind::Input,
            format!("the weight {weight} is no length: sssp needs weights of 0 or more"),
        )
    };
    team.agree(matrix.own.invalid_length.map_or(Ok(()), |weight| Err(refusal(weight))))?;
    let per_bucket = FINEST as f64 / options.delta_for(team, matrix)?;
    let mean = matrix.entry_count().div_ceil(matrix.rows().len()).max(1);
    let bucket_of = |vertex, distance: f64| {
        let degree = graph.degree(vertex) as u64;
        let narrowing = if degree < HUB * mean { 0 } else { (degree / mean).ilog2() };
        // The last number is kept to mean "no bucket".
        ((distance * per_bucket) as u64 | (FINEST - 1) >> narrowing).min(u64::MAX - 1)
    };
    let (mut distances, mut buckets) = (graph.values(f64::INFINITY), Buckets::new());
    source.iter().for_each(|source| distances[source] = 0.0);
    let mut active = Vec::from_iter(source.iter().map(|source| (source, 0.0)));
    loop {
        graph.relax(
            &mut active,
            &mut distances,
            |distance, weight| distance + weight,
            |vertex, distance| {
                let bucket = bucket_of(vertex, distance);
                if bucket > buckets.current {
                    buckets.push(bucket, (vertex, distance));
                }
                bucket <= buckets.current
            },
        )?;
        match team.min(if active.is_empty() { buckets.first() } else { buckets.current })? {
            u64::MAX => return Ok(distances),
            bucket => buckets.take(bucket, &mut active),
        }
    }
}

/// The vertices that wait for their turn, by the bucket of their distance. An entry is stale if its vertex
/// has since got a shorter distance.
struct Buckets {
    current: u64,
    /// A ring of the buckets that follow the current one.
    near: Vec<Vec<(Vertex, f64)>>,
    near_len: usize,
    /// The entries that were too far for the ring when they came.
    far: BTreeMap<u64, Vec<(Vertex, f64)>>,
}

impl Buckets {
    fn new() -> Self {
        let near = vec![Vec::new(); NEAR_BUCKETS as usize];
        Self { current: 0, near, near_len: 0, far: BTreeMap::new() }
    }

    #[inline(always)]
    fn push(&mut self, bucket: u64, entry: (Vertex, f64)) {
        if bucket - self.current < NEAR_BUCKETS {
            self.near[(bucket % NEAR_BUCKETS) as usize].push(entry);
            self.near_len += 1;
        } else {
            self.far.entry(bucket).or_default().push(entry);
        }
    }

    /// The first bucket with an entry, or `u64::MAX`.
    fn first(&self) -> u64 {
        let is_filled = |&bucket: &u64| !self.near[(bucket % NEAR_BUCKETS) as usize].is_empty();
        let near = (self.near_len > 0).then(|| (self.current..=u64::MAX).find(is_filled)).flatten();
        near.into_iter().chain(self.far.keys().next().copied()).min().unwrap_or(u64::MAX)
    }

    /// Makes `bucket` the current one, and moves its entries to `active`. No earlier bucket has entries.
    fn take(&mut self, bucket: u64, active: &mut Vec<(Vertex, f64)>) {
        let near = &mut self.near[(bucket % NEAR_BUCKETS) as usize];
        (self.current, self.near_len) = (bucket, self.near_len - near.len());
        active.append(near);
        // A ring of buckets that each keep their largest size could outgrow the graph.
        near.shrink_to(1 << 6);
        active.extend(self.far.remove(&bucket).into_iter().flatten());
    }
}
