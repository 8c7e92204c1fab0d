//! Balances the edges among the PEs, by splitting the longest rows.
//!
//! A PE with far more edges than the mean gives away the ends of its longest rows, until the PE has
//! the mean. The PEs with fewer than the mean take these *pieces*, in order of rank.

use rustc_hash::FxHashMap;

use crate::graph::Layout;
use crate::graph::assemble::CompressedRows;
use crate::rma::Team;
use crate::{Conveyor, Result};

/// A PE splits rows if its edges exceed the mean by this factor.
const MOST_LOAD: usize = 2;

#[derive(Default)]
pub struct Pieces {
    /// Whether any PE has split a row.
    pub any: bool,
    /// By offset, the number of edges that remain in each split row of this PE.
    pub kept: FxHashMap<usize, usize>,
    /// The edges that this PE has taken, in ascending order: source, target, and the weight's bits.
    pub taken: Vec<[u64; 3]>,
}

/// Collective: splits the rows of the overloaded PEs.
pub fn split_hubs(team: &Team, vertices: Layout, rows: &CompressedRows) -> Result<Pieces> {
    let load = rows.columns.len();
    let total = team.sum(load)?;
    let mean = total.div_ceil(team.size());
    let surplus = |load: usize| {
        if load > MOST_LOAD * total / team.size() { load.saturating_sub(mean) } else { 0 }
    };
    if surplus(team.max(load)?) == 0 {
        return Ok(Pieces::default());
    }
    let loads = team.fcollect(&[load])?;
    let (mut kept, mut spans, mut left) = (FxHashMap::default(), Vec::new(), surplus(load));
    let length = |offset: usize| rows.starts[offset + 1] - rows.starts[offset];
    let mut longest = Vec::from_iter((0..vertices.local_len()).filter(|_| left > 0));
    longest.sort_by_key(|&offset| length(offset));
    while let Some(offset) = longest.pop_if(|_| left > 0) {
        let (given, end) = (left.min(length(offset)), rows.starts[offset + 1]);
        kept.insert(offset, length(offset) - given);
        spans.push((vertices.index(offset), end - given..end));
        left -= given;
    }

    // The surplus edges of all PEs, in order of rank, fill the spare room of all PEs, in order of rank.
    let mut position: usize = loads[..team.rank()].iter().copied().map(surplus).sum();
    let mut taker = 0;
    let edges = spans.into_iter().flat_map(|(source, span)| span.map(move |edge| (source, edge)));
    let edges = edges.map(|(source, edge)| {
        while position >= mean.saturating_sub(loads[taker]) {
            position -= mean.saturating_sub(loads[taker]);
            taker += 1;
        }
        position += 1;
        let weight = rows.weights.as_ref().map_or(1.0, |weights| weights[edge]);
        (taker, [source, rows.columns[edge], weight.to_bits()])
    });
    let mut taken = Vec::new();
    Conveyor::new(team)?.exchange(edges, |batch| taken.extend_from_slice(&batch))?;
    taken.sort_unstable();
    Ok(Pieces { any: true, kept, taken })
}
