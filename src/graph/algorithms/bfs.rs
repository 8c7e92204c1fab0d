//! Breadth-first search.

use super::tree::{SearchTree, parents};
use crate::Result;
use crate::graph::partition::no_vertex;
use crate::graph::{Frontier, Partition, SparseMatrix, Values};
use crate::rma::{Call, Reduce, Team};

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
    let graph = Partition::as_it_is(team, graph)?;
    Ok(graph.by_offset(depths(&graph, source, options)?))
}

/// Collective: as [`bfs`], and also gives each vertex a parent. Sets the graph up, as
/// [`Partition::new`] does.
///
/// ```
/// use windrow::graph::{BfsOptions, SparseMatrix, bfs_tree};
///
/// let trees = windrow::run_threads(1, |pe| {
///     let graph = SparseMatrix::from_entries(pe.world(), 4, 4, [(2, 0), (0, 1)])?;
///     bfs_tree(pe.world(), &graph, 2, BfsOptions::new())
/// })?;
/// assert_eq!(trees[0].parents, [2, 0, 2, u64::MAX]);
/// # windrow::Result::Ok(())
/// ```
#[track_caller]
pub fn bfs_tree(
    team: &Team,
    graph: &SparseMatrix,
    source: u64,
    options: BfsOptions,
) -> Result<SearchTree<u64>> {
    let _caller = team.enter_as("runs bfs");
    let (entries, graph) = (graph.entry_count(), Partition::new(team, graph)?);
    let mut depths = depths(&graph, source, options)?;
    // The first levels push, as long as they have a small share of the edges.
    let mut edges = [0_u64; 8];
    for vertex in graph.vertices().filter(|&vertex| depths[vertex] < 8) {
        edges[depths[vertex] as usize] += graph.degree(vertex) as u64;
    }
    team.reduce(Reduce::Sum, &mut edges)?;
    let small_levels = edges.iter().take_while(|&&it| it <= entries / 8).count() as u64;
    let pushing = small_levels.checked_sub(1);
    let parents = parents(&graph, source, &mut depths, u64::MAX, pushing, |depth, _| {
        depth.saturating_add(1)
    })?;
    Ok(SearchTree { distances: graph.by_offset(depths), parents: graph.by_offset(parents) })
}

/// Collective: checks a search's arguments, and returns the frontier of the source.
pub(super) fn start(graph: &Partition, source: u64, max_depth: Option<u64>) -> Result<Frontier> {
    let text = format_args!(" from vertex {source} (max_depth: {max_depth:?})");
    let arguments = [source, max_depth.unwrap_or(u64::MAX)];
    graph.team().sync_on(&Call { what: "searches", arguments: &arguments, text })?;
    if source >= graph.layout().len() {
        return Err(no_vertex(graph.layout(), source));
    }
    graph.frontier_of(graph.vertex(source))
}

pub(super) fn depths(graph: &Partition, source: u64, options: BfsOptions) -> Result<Values<u64>> {
    let mut frontier = start(graph, source, options.max_depth)?;
    let (mut depths, mut visited) = (graph.values(u64::MAX), graph.visited(&frontier));
    for depth in 0.. {
        frontier.iter().for_each(|vertex| depths[vertex] = depth);
        if frontier.is_empty() || options.max_depth == Some(depth) {
            break;
        }
        frontier = graph.expand(&frontier, &mut visited)?;
    }
    Ok(depths)
}
