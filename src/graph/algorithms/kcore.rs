//! Core numbers, by peeling off the vertices of least degree.

use std::borrow::Cow;

use crate::Result;
use crate::graph::{Partition, SparseMatrix};
use crate::rma::Team;

/// Collective: the core number of each of this PE's vertices. That is the greatest `k` for which the vertex
/// is in a subgraph where every vertex has `k` neighbours or more. Directions, loops and weights are
/// ignored.
///
/// ```
/// use windrow::graph::{SparseMatrix, kcore};
///
/// let cores = windrow::run_threads(1, |pe| {
///     kcore(pe.world(), &SparseMatrix::from_entries(pe.world(), 5, 5, [(0, 1), (1, 2), (2, 0), (2, 3)])?)
/// })?;
/// assert_eq!(cores[0], [2, 2, 2, 1, 0]);
/// # windrow::Result::Ok(())
/// ```
///
/// # Errors
///
/// If the matrix is not square.
#[track_caller]
pub fn kcore(team: &Team, graph: &SparseMatrix) -> Result<Vec<u64>> {
    let _caller = team.enter_as("finds core numbers");
    let vertices = graph.vertices(team)?;
    let matrix = match graph.is_symmetric(team)? {
        true => Cow::Borrowed(graph),
        false => Cow::Owned(graph.symmetrize(team)?),
    };
    let graph = Partition::new(team, &matrix)?;
    // The neighbours of each vertex that have not been peeled off.
    let mut degrees = graph.values(0);
    for (offset, index) in vertices.local_indices().enumerate() {
        let row = matrix.row(offset);
        degrees[graph.vertex_at(offset)] =
            row.len() as i64 - i64::from(row.binary_search(&index).is_ok());
    }
    let (mut cores, mut left) = (graph.values(u64::MAX), Vec::from_iter(graph.vertices()));
    loop {
        left.retain(|&vertex| cores[vertex] == u64::MAX);
        let core =
            team.min(left.iter().map(|&vertex| degrees[vertex]).min().unwrap_or(i64::MAX))?;
        if core == i64::MAX {
            return Ok(graph.by_offset(cores));
        }
        let mut peeled =
            graph.frontier_of(left.iter().copied().filter(|&it| degrees[it] == core))?;
        while !peeled.is_empty() {
            peeled.iter().for_each(|vertex| cores[vertex] = core as u64);
            let changed =
                graph.advance(&peeled, &mut degrees, |_, _| (), |(), _| -1, i64::wrapping_add)?;
            peeled = graph.frontier_of(
                changed.iter().filter(|&it| degrees[it] <= core && cores[it] == u64::MAX),
            )?;
        }
    }
}
