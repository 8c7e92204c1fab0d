//! Graph algorithms on conveyors. All are collective. Each PE gets the results for its own
//! vertices, and the results do not depend on the number of PEs.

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
const LOOKAHEAD: usize = 24;

/// For each item `[offset, value]`, calls `apply` with the offset, `cells[offset]` and the value.
#[inline(always)]
fn scatter<T>(items: &[[u64; 2]], cells: &mut [T], mut apply: impl FnMut(usize, &mut T, u64)) {
    for (index, &[offset, value]) in items.iter().enumerate() {
        items.get(index + LOOKAHEAD).inspect(|later| prefetch(cells, later[0] as usize));
        apply(offset as usize, &mut cells[offset as usize], value);
    }
}

/// For each `(value, span)`, and each edge in that span of entries, yields the item
/// `[offset, value]` addressed to the owner of the edge's target. `offset` is the target's offset
/// on its owner.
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
