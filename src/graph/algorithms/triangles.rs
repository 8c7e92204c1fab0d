//! Counts triangles. Each is found at its vertex of least degree, so a hub costs no more than its
//! edges.

use super::{AHEAD, fan};
use crate::conveyor::prefetch;
use crate::graph::assemble::COLUMN_BITS;
use crate::graph::{Layout, SparseMatrix};
use crate::rma::Team;
use crate::{Conveyor, Result};

/// A graph without directions, loops or repeats, with each edge kept by its end of lesser degree.
///
/// ```
/// use windrow::graph::{Oriented, SparseMatrix};
///
/// let counts = windrow::run_threads(2, |pe| {
///     let edges = [(0, 1), (1, 0), (1, 2), (0, 2), (2, 2), (2, 3)];
///     let graph = Oriented::new(pe.world(), &SparseMatrix::from_entries(pe.world(), 4, 4, edges)?)?;
///     Ok((graph.edge_count(), graph.triangles(pe.world())?))
/// })?;
/// assert_eq!(counts, [(4, 1); 2]);
/// # windrow::Result::Ok(())
/// ```
pub struct Oriented {
    vertices: Layout,
    edge_count: u64,
    starts: Vec<usize>,
    keys: Vec<u64>,
}

impl Oriented {
    /// Collective: orients any square matrix.
    pub fn new(team: &Team, graph: &SparseMatrix) -> Result<Self> {
        let (graph, vertices) = (graph.symmetrize(team)?, graph.rows());
        // The bits of a float keep the order of degrees, however large.
        let class = |offset| u64::from((graph.span(offset).len() as f32).to_bits() >> 15);
        let own = Vec::from_iter(
            vertices.own().enumerate().map(|(offset, it)| class(offset) << COLUMN_BITS | it),
        );
        let theirs =
            vertices.fetch(team, &own, &Vec::from_iter(graph.local_entries().map(|it| it.1)))?;
        let (mut starts, mut keys) = (vec![0], Vec::new());
        for (offset, own) in own.iter().enumerate() {
            keys.extend(theirs[graph.span(offset)].iter().filter(|&key| key > own));
            keys[starts[offset]..].sort_unstable();
            starts.push(keys.len());
        }
        Ok(Self { vertices, edge_count: team.sum(keys.len() as u64)?, starts, keys })
    }

    /// The number of edges.
    pub fn edge_count(&self) -> u64 {
        self.edge_count
    }

    /// The far ends of the edges that this PE's vertex at `offset` keeps, as ascending *keys*. Edges
    /// go from lower keys to higher.
    #[inline]
    pub fn row(&self, offset: usize) -> &[u64] {
        &self.keys[self.starts[offset]..self.starts[offset + 1]]
    }

    /// The vertex that has a key.
    #[inline]
    pub fn vertex_of(key: u64) -> u64 {
        key & ((1 << COLUMN_BITS) - 1)
    }

    /// Collective: the number of triangles. For each two edges of a vertex, the lower of their far
    /// ends is asked whether it has the higher.
    pub fn triangles(&self, team: &Team) -> Result<u64> {
        self.vertices.check(team)?;
        let (vertices, mut count) = (self.vertices, 0);
        let (mut row, mut entry) = (0, 0);
        let middles = std::iter::from_fn(move || {
            let place = vertices.locate(Self::vertex_of(*self.keys.get(entry)?));
            entry += 1;
            while self.starts[row + 1] < entry {
                row += 1;
            }
            Some((place, entry..self.starts[row + 1]))
        });
        let keys = &self.keys[..];
        let wedges = fan(
            middles,
            #[inline(always)]
            move |(rank, offset), entry| (rank, [offset as u64, keys[entry]]),
        );
        Conveyor::new(team)?.exchange(wedges, |wedges| {
            for (index, &[offset, key]) in wedges.iter().enumerate() {
                wedges
                    .get(index + 2 * AHEAD)
                    .inspect(|later| prefetch(&self.starts, later[0] as usize));
                wedges
                    .get(index + AHEAD)
                    .inspect(|later| prefetch(&self.keys, self.starts[later[0] as usize] + 4));
                count += u64::from(self.row(offset as usize).binary_search(&key).is_ok());
            }
        })?;
        team.sum(count)
    }
}
