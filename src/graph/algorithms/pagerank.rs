//! PageRank, as LDBC Graphalytics defines it.

use crate::graph::partition::no_vertex;
use crate::graph::{Partition, SparseMatrix};
use crate::rma::{Call, Reduce, Team};
use crate::{Error, ErrorKind, Result};

/// Ranks are summed in fixed point, with this value as 1, so that the order of arrival does not
/// change a sum.
const FIXED_POINT_ONE: f64 = (1_u64 << 62) as f64;
/// The time of set-up for each edge and for each vertex, in units of the time that set-up then saves on
/// one edge in one iteration.
const SETUP_COST: [u64; 2] = [5, 90];
/// The iterations that a tolerance is expected to need.
const USUAL_ITERATIONS: u64 = 30;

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
    iterations: Option<u64>,
    tolerance: Option<f64>,
    damping: f64,
}

impl Default for PagerankOptions {
    fn default() -> Self {
        Self { iterations: None, tolerance: None, damping: 0.85 }
    }
}

impl PagerankOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the number of iterations. The default is 10, or with a tolerance at most 1,000.
    pub fn iterations(self, iterations: u64) -> Self {
        Self { iterations: Some(iterations), ..self }
    }

    /// Stops after the first iteration in which the absolute changes of all ranks sum to less than this.
    /// [`pagerank_from`] tells whether that happened within the iterations.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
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
/// This call sets the graph up, as [`Partition::new`] does, if the iterations will repay that.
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
/// If the matrix is not square, the damping is not from 0 to 1, the tolerance is not above 0, or the
/// PEs give different options.
#[track_caller]
pub fn pagerank(team: &Team, graph: &SparseMatrix, options: PagerankOptions) -> Result<Vec<f64>> {
    pagerank_from(team, graph, &[], options).map(|it| it.ranks)
}

/// The result of [`pagerank_from`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ranks {
    /// The rank of each of this PE's vertices, by offset.
    pub ranks: Vec<f64>,
    /// The iterations that were made.
    pub iterations: u64,
    /// The sum, over all vertices, of the absolute changes in the last iteration.
    pub change: f64,
}

/// Collective: personalised PageRank. Rank starts at `sources` in equal shares, and the rank that follows
/// no edge returns to them. With no sources, all vertices are sources, as in [`pagerank`].
///
/// ```
/// use windrow::graph::{PagerankOptions, SparseMatrix, pagerank_from};
///
/// windrow::run_threads(1, |pe| {
///     let graph = SparseMatrix::from_entries(pe.world(), 3, 3, [(0, 1), (1, 0), (2, 0)])?;
///     let result = pagerank_from(pe.world(), &graph, &[0], PagerankOptions::new().tolerance(1e-9))?;
///     assert!(result.change < 1e-9 && result.ranks[2] == 0.0);
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
///
/// # Errors
///
/// Fails as [`pagerank`] does, and if the graph lacks a source or the PEs give different sources.
#[track_caller]
pub fn pagerank_from(
    team: &Team,
    graph: &SparseMatrix,
    sources: &[u64],
    options: PagerankOptions,
) -> Result<Ranks> {
    let _caller = team.enter_as("runs pagerank");
    let (edges, graph) = (graph.entry_count(), Partition::as_it_is(team, graph)?);
    let mut sources = sources.to_vec();
    sources.sort_unstable();
    sources.dedup();
    let most = options.check(&graph, &sources)?;
    let expected = if options.tolerance.is_some() { most.min(USUAL_ITERATIONS) } else { most };
    let cost = SETUP_COST[0] * edges + SETUP_COST[1] * graph.layout().len();
    let graph = if expected.saturating_mul(edges) > cost { graph.set_up()? } else { graph };
    let count = if sources.is_empty() { graph.layout().len() } else { sources.len() as u64 } as f64;
    let (is_uniform, mut listed) = (sources.is_empty(), graph.values(false));
    sources.iter().filter_map(|&it| graph.vertex(it)).for_each(|source| listed[source] = true);
    let is_source = |vertex| is_uniform || listed[vertex];

    let to_fixed = |rank: f64| (rank * FIXED_POINT_ONE + 0.5) as i64 as u64;
    // What a vertex sends along each edge. A vertex without edges adds its rank to `sunk` instead.
    let share = |vertex, rank: f64, sunk: &mut u64| match graph.degree(vertex) {
        0 => {
            *sunk += to_fixed(rank);
            0
        }
        degree => to_fixed(rank / degree as i64 as f64),
    };
    let mut ranks = graph.values_from(|vertex| if is_source(vertex) { 1.0 / count } else { 0.0 });
    let (mut shares, mut next, mut sunk) = (graph.values(0), graph.values(0), 0);
    graph.vertices().for_each(|vertex| shares[vertex] = share(vertex, ranks[vertex], &mut sunk));
    let (damping, restart) = (options.damping, (1.0 - options.damping) / count);
    let (mut iterations, mut change, mut sunk) = (0, 0.0, team.sum(sunk)?);
    while iterations < most {
        iterations += 1;
        // Only the last change is wanted unless there is a tolerance, so most iterations store no ranks.
        let keeps_ranks = options.tolerance.is_some() || iterations + 1 >= most;
        let (spread, mut totals) = (sunk as f64 / count, [0_u64; 2]);
        graph.gather(
            &mut shares,
            &mut next,
            0_u64,
            u64::wrapping_add,
            #[inline(always)]
            |vertex, sum| {
                let (restart, spread) =
                    if is_source(vertex) { (restart, spread) } else { (0.0, 0.0) };
                let rank = restart + damping * (sum as i64 as f64 + spread) / FIXED_POINT_ONE;
                if keeps_ranks {
                    totals[1] +=
                        to_fixed((rank - std::mem::replace(&mut ranks[vertex], rank)).abs());
                }
                share(vertex, rank, &mut totals[0])
            },
        )?;
        std::mem::swap(&mut shares, &mut next);
        team.reduce(Reduce::Sum, &mut totals)?;
        (sunk, change) = (totals[0], totals[1] as f64 / FIXED_POINT_ONE);
        if options.tolerance.is_some_and(|tolerance| change < tolerance) {
            break;
        }
    }
    Ok(Ranks { ranks: graph.by_offset(ranks), iterations, change })
}

impl PagerankOptions {
    /// Collective: checks the arguments of a call, and returns the most iterations to make.
    fn check(&self, graph: &Partition, sources: &[u64]) -> Result<u64> {
        let Self { iterations, tolerance, damping } = *self;
        let most = iterations.unwrap_or(if tolerance.is_some() { 1000 } else { 10 });
        let digest = xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(sources));
        let arguments =
            [most, damping.to_bits(), tolerance.map_or(u64::MAX, f64::to_bits) ^ digest];
        let text =
            format_args!(" {self:?} and {} sources, from {:?}", sources.len(), sources.first());
        graph.team().sync_on(&Call { what: "ranks vertices with", arguments: &arguments, text })?;
        let refuse = |message: String| Err(Error::new(ErrorKind::Setting, message));
        if !(0.0..=1.0).contains(&damping) {
            refuse(format!("a damping of {damping} is not from 0 to 1"))
        } else if let Some(tolerance) = tolerance.filter(|it| it.is_nan() || *it <= 0.0) {
            refuse(format!("a tolerance of {tolerance} is not above 0"))
        } else if let Some(&source) = sources.last().filter(|&&it| it >= graph.layout().len()) {
            Err(no_vertex(graph.layout(), source))
        } else {
            Ok(most)
        }
    }
}
