//! Counts triangles. Each triangle is found from its vertex of least degree, so the work for a
//! high-degree vertex is only proportional to its edges.

use bytemuck::{Pod, Zeroable};

use super::{LOOKAHEAD, expand_spans};
use crate::conveyor::prefetch;
use crate::graph::assemble::COLUMN_BITS;
use crate::graph::{Layout, SparseMatrix};
use crate::rma::Team;
use crate::{Conveyor, Result};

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
        let (graph, vertices) = (graph.symmetrize(team)?, graph.rows());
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
            keys.extend(theirs[graph.span(offset)].iter().filter(|&key| key > own));
            keys[starts[offset]..].sort_unstable();
            starts.push(keys.len());
        }
        Ok(Self { vertices, edge_count: team.sum(keys.len() as u64)?, starts, keys })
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
        bytemuck::cast_slice(self.row(offset))
    }

    #[inline]
    fn row(&self, offset: usize) -> &[u64] {
        &self.keys[self.starts[offset]..self.starts[offset + 1]]
    }

    /// Collective: the number of triangles. For each pair of edges out of a vertex (a wedge), the
    /// owner of the lower target checks whether that target has an edge to the higher one.
    ///
    /// # Errors
    ///
    /// If `team` is not the team that built the graph.
    #[track_caller]
    pub fn count_triangles(&self, team: &Team) -> Result<u64> {
        let _caller = team.enter_as("counts triangles");
        self.vertices.check(team)?;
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
                count += u64::from(self.row(offset as usize).binary_search(&key).is_ok());
            }
        })?;
        team.sum(count)
    }
}
