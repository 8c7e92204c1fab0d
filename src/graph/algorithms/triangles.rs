//! Counts triangles, and finds local clustering coefficients. Each triangle is found from its vertex of
//! least degree, so the work for a high-degree vertex is only proportional to its edges.

use std::borrow::Cow;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::intersect::Intersector;
use crate::conveyor::prefetch;
use crate::graph::assemble::{COLUMN_BITS, CompressedRows};
use crate::graph::expand::expand_spans;
use crate::graph::{Layout, SparseMatrix};
use crate::rma::Team;
use crate::{Conveyor, Result};

/// How many items ahead memory is prefetched.
const LOOKAHEAD: usize = 24;
/// The time of an [`Intersector`] for each edge and for each vertex, in units of the time of one wedge.
const INTERSECTOR_COST: [u64; 2] = [12, 24];

/// The target of an edge of an [`OrientedGraph`].
///
/// Neighbours are ordered so that every edge goes from a lower vertex to a higher one. A
/// neighbour's bytes may be sent to other PEs of the job, and have no other meaning.
///
/// ```
/// use windrow::graph::{OrientedGraph, SparseMatrix};
///
/// windrow::run_threads(1, |pe| {
///     let star = SparseMatrix::from_entries(pe.world(), 3, 3, [(0, 1), (0, 2)])?;
///     let graph = OrientedGraph::new(pe.world(), &star)?;
///     assert!(graph.neighbours(0).is_empty());
///     assert_eq!(graph.neighbours(1)[0].index(), 0);
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Neighbour(u64);

impl Neighbour {
    /// The index of the vertex.
    #[inline]
    pub fn index(self) -> u64 {
        self.0 & ((1 << COLUMN_BITS) - 1)
    }
}

/// A simple undirected graph, with no loops or duplicate edges, in which each edge is stored at its
/// endpoint of lower degree. If the two degrees are close, either endpoint may store the edge.
///
/// ```
/// use windrow::graph::{OrientedGraph, SparseMatrix};
///
/// let counts = windrow::run_threads(2, |pe| {
///     let edges = [(0, 1), (1, 0), (1, 2), (0, 2), (2, 2), (2, 3)];
///     let graph = OrientedGraph::new(pe.world(), &SparseMatrix::from_entries(pe.world(), 4, 4, edges)?)?;
///     Ok((graph.edge_count(), graph.count_triangles(pe.world())?))
/// })?;
/// assert_eq!(counts, [(4, 1); 2]);
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct OrientedGraph {
    vertices: Layout,
    edge_count: u64,
    /// The start of each row in `keys`, followed by the end of the last row.
    starts: Vec<usize>,
    /// One key for each edge: the target's rounded degree in the high bits, and its index in the
    /// low bits. Keys ascend within a row.
    keys: Vec<u64>,
    /// Only for a graph whose rows are long enough to repay the set-up.
    intersector: Option<Arc<Intersector>>,
}

impl OrientedGraph {
    /// Collective: orients the edges of a matrix.
    ///
    /// # Errors
    ///
    /// If the matrix is not square.
    #[track_caller]
    pub fn new(team: &Team, graph: &SparseMatrix) -> Result<Self> {
        let _caller = team.enter_as("orients a graph");
        graph.vertices(team)?;
        let mut oriented = match graph.is_symmetric(team)? {
            true => Self::of_symmetric(team, graph)?,
            false => Self::of_symmetric(team, &graph.symmetrize(team)?)?,
        };
        let lengths = oriented.starts.windows(2).map(|span| (span[1] - span[0]) as u64);
        let wedges =
            team.sum(lengths.map(|length| length * length.saturating_sub(1) / 2).sum::<u64>())?;
        if wedges
            > INTERSECTOR_COST[0] * oriented.edge_count
                + INTERSECTOR_COST[1] * oriented.vertices.len()
        {
            oriented.intersector = Some(oriented.intersector(team, None)?.into());
        }
        Ok(oriented)
    }

    /// Collective: orients a symmetric matrix.
    fn of_symmetric(team: &Team, graph: &SparseMatrix) -> Result<Self> {
        let vertices = graph.rows();
        // The top bits of a float round a degree of any size to 16 bits, and keep the order.
        let class = |offset| u64::from((graph.span(offset).len() as f32).to_bits() >> 15);
        let own = Vec::from_iter(
            vertices
                .local_indices()
                .enumerate()
                .map(|(offset, it)| class(offset) << COLUMN_BITS | it),
        );
        let theirs = vertices.fetch(team, &own, graph.ends())?;
        let (mut starts, mut keys) = (vec![0], Vec::new());
        for (offset, own) in own.iter().enumerate() {
            let distinct = theirs[graph.span(offset)].chunk_by(u64::eq).map(|same| same[0]);
            keys.extend(distinct.filter(|key| key > own));
            keys[starts[offset]..].sort_unstable();
            starts.push(keys.len());
        }
        let edge_count = team.sum(keys.len() as u64)?;
        Ok(Self { vertices, edge_count, starts, keys, intersector: None })
    }

    /// Collective. If the `multigraph` that was oriented is given, an edge weighs the number of its repeats.
    fn intersector(&self, team: &Team, multigraph: Option<&SparseMatrix>) -> Result<Intersector> {
        let columns = Vec::from_iter(self.keys.iter().map(|&key| Neighbour(key).index()));
        let weights = multigraph.map(|graph| {
            let repeats = |offset: usize| {
                let row = graph.row(offset);
                self.neighbours(offset).iter().map(move |end| {
                    let first = row.partition_point(|&it| it < end.index());
                    row[first..].iter().take_while(|&&it| it == end.index()).count() as f64
                })
            };
            (0..self.vertices.local_len()).flat_map(repeats).collect()
        });
        let rows =
            CompressedRows { starts: self.starts.clone(), columns, weights, invalid_length: None };
        Intersector::new(team, self.vertices, &rows)
    }

    /// The number of undirected edges on all PEs together.
    pub fn edge_count(&self) -> u64 {
        self.edge_count
    }

    /// The targets of the edges stored at this PE's vertex `offset`, in ascending order. Every edge
    /// goes from a lower [`Neighbour`] to a higher one.
    ///
    /// # Panics
    ///
    /// If this PE has no such vertex.
    #[inline]
    pub fn neighbours(&self, offset: usize) -> &[Neighbour] {
        bytemuck::cast_slice(&self.keys[self.starts[offset]..self.starts[offset + 1]])
    }

    /// Collective: the number of triangles. Where rows are long, a vertex's row goes once to each PE that owns
    /// one of its targets, and is intersected there with the targets' rows.
    ///
    /// # Errors
    ///
    /// If `team` is not the team that built the graph.
    #[track_caller]
    pub fn count_triangles(&self, team: &Team) -> Result<u64> {
        let _caller = team.enter_as("counts triangles");
        self.vertices.check(team)?;
        self.intersector.as_ref().map_or_else(|| self.count_wedges(team), |it| it.count(team))
    }

    /// Collective: for each pair of edges out of a vertex (a *wedge*), the owner of the lower target checks
    /// whether that target has an edge to the higher one.
    fn count_wedges(&self, team: &Team) -> Result<u64> {
        let (vertices, mut count) = (self.vertices, 0);
        let (mut row, mut entry) = (0, 0);
        let middles = std::iter::from_fn(move || {
            let place = vertices.locate(Neighbour(*self.keys.get(entry)?).index());
            entry += 1;
            while self.starts[row + 1] < entry {
                row += 1;
            }
            Some((place, entry..self.starts[row + 1]))
        });
        let keys = &self.keys[..];
        let wedges = expand_spans(
            middles,
            #[inline(always)]
            move |(rank, offset), entry| (rank, [offset as u64, keys[entry]]),
        );
        Conveyor::new(team)?.exchange(wedges, |wedges| {
            for (index, &[offset, key]) in wedges.iter().enumerate() {
                wedges
                    .get(index + 2 * LOOKAHEAD)
                    .inspect(|later| prefetch(&self.starts, later[0] as usize));
                wedges
                    .get(index + LOOKAHEAD)
                    .inspect(|later| prefetch(&self.keys, self.starts[later[0] as usize] + 4));
                count += u64::from(
                    self.neighbours(offset as usize).binary_search(&Neighbour(key)).is_ok(),
                );
            }
        })?;
        team.sum(count)
    }
}

/// Collective: the local clustering coefficient of each of this PE's vertices, as LDBC Graphalytics
/// defines it.
///
/// A vertex's neighbours are the other vertices with an edge to it or from it. The coefficient is the number
/// of directed edges among the `n` neighbours, divided by `n * (n - 1)`; or 0 for fewer than two
/// neighbours. Loops and weights are ignored. For an undirected graph, pass a symmetric matrix.
///
/// ```
/// use windrow::graph::{SparseMatrix, lcc};
///
/// let coefficients = windrow::run_threads(1, |pe| {
///     lcc(pe.world(), &SparseMatrix::from_entries(pe.world(), 3, 3, [(0, 1), (1, 0), (1, 2), (2, 0)])?)
/// })?;
/// assert_eq!(coefficients[0], [0.5, 0.5, 1.0]);
/// # windrow::Result::Ok(())
/// ```
///
/// # Errors
///
/// If the matrix is not square.
#[track_caller]
pub fn lcc(team: &Team, graph: &SparseMatrix) -> Result<Vec<f64>> {
    let _caller = team.enter_as("finds clustering coefficients");
    let graph = graph.both_directions(team)?;
    let is_directed = matches!(graph, Cow::Owned(_));
    let multigraph = is_directed.then_some(&*graph);
    let intersector = OrientedGraph::of_symmetric(team, &graph)?.intersector(team, multigraph)?;
    let closed = intersector.opposite_weights(team)?;
    let coefficient = |(offset, (index, closed)): (usize, (u64, u64))| {
        let neighbours =
            graph.row(offset).chunk_by(u64::eq).filter(|same| same[0] != index).count() as f64;
        let edges = if is_directed { closed } else { 2 * closed };
        if edges == 0 { 0.0 } else { edges as f64 / (neighbours * (neighbours - 1.0)) }
    };
    Ok(graph.rows().local_indices().zip(closed).enumerate().map(coefficient).collect())
}
