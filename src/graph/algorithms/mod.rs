//! Graph algorithms on conveyors. All are collective, and give each PE the answer for its own
//! vertices, which is the same on any number of PEs.

mod components;
mod pagerank;
mod permutation;
mod search;
mod triangles;

pub use components::components;
pub use pagerank::pagerank;
pub use permutation::random_permutation;
pub use search::{bfs, sssp, step_width};
pub use triangles::Oriented;

use crate::conveyor::prefetch;

/// How many items ahead memory is prefetched.
const AHEAD: usize = 24;

/// Calls `apply` with each item of `[offset, value]`, and its cell.
#[inline(always)]
fn scatter<T>(items: &[[u64; 2]], cells: &mut [T], mut apply: impl FnMut(usize, &mut T, u64)) {
    for (index, &[offset, value]) in items.iter().enumerate() {
        items.get(index + AHEAD).inspect(|later| prefetch(cells, later[0] as usize));
        apply(offset as usize, &mut cells[offset as usize], value);
    }
}
