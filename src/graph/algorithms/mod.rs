//! Graph algorithms on conveyors. All are collective, and give each PE the answer for its own
//! vertices, which is the same on any number of PEs.

mod components;
mod expand;
mod pagerank;
mod permutation;
mod search;
mod triangles;

pub use components::components;
pub use pagerank::{PagerankOptions, pagerank};
pub use permutation::random_permutation;
pub use search::{BfsOptions, SsspOptions, bfs, sssp};
pub use triangles::{Neighbour, OrientedGraph};

use std::ops::Range;

use self::expand::expand_spans;
use crate::conveyor::prefetch;
use crate::graph::SparseMatrix;

/// How many items ahead memory is prefetched.
const PREFETCH_DISTANCE: usize = 24;

/// Calls `apply` with each item of `[offset, value]`, and its cell.
#[inline(always)]
fn scatter<T>(items: &[[u64; 2]], cells: &mut [T], mut apply: impl FnMut(usize, &mut T, u64)) {
    for (index, &[offset, value]) in items.iter().enumerate() {
        items.get(index + PREFETCH_DISTANCE).inspect(|later| prefetch(cells, later[0] as usize));
        apply(offset as usize, &mut cells[offset as usize], value);
    }
}

/// For each entry of each span, an item of `[offset, value]` to the vertex at its far end.
fn along_edges(
    graph: &SparseMatrix,
    spans: impl Iterator<Item = (u64, Range<usize>)>,
) -> impl Iterator<Item = (usize, [u64; 2])> {
    let (vertices, ends) = (graph.rows(), graph.ends());
    expand_spans(
        spans,
        #[inline(always)]
        move |value, entry| {
            let (rank, offset) = vertices.locate(ends[entry]);
            (rank, [offset as u64, value])
        },
    )
}
