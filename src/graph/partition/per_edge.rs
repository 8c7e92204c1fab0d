//! The steps for a graph that has not been set up, which send one item for each edge.
//!
//! Set-up visits every edge, and costs several searches. A search may reach only a few vertices, so
//! searches do without set-up until the program asks for it.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::{Frontier, Partition, Values, Vertex, Visited};
use crate::Result;
use crate::conveyor::prefetch;
use crate::graph::SparseMatrix;
use crate::graph::expand::expand_spans;

/// How many items ahead memory is prefetched.
const LOOKAHEAD: usize = 24;

/// A value for the vertex at an offset.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Item<T> {
    offset: usize,
    value: T,
}

/// Collective: for each `(value, span)`, sends `along(value, weight)` to the target of each edge in that
/// span of the matrix's entries. There, `apply` gets the target's offset, its cell, and what was sent.
#[inline(always)]
pub(in crate::graph) fn along_edges<T: Pod>(
    graph: &Partition,
    spans: impl Iterator<Item = (T, Range<usize>)>,
    along: impl Fn(T, f64) -> T,
    cells: &mut [T],
    mut apply: impl FnMut(usize, &mut T, T),
) -> Result<()> {
    let matrix: &SparseMatrix = graph.matrix;
    let (vertices, ends, weights) = (matrix.rows(), matrix.ends(), matrix.weights().unwrap_or(&[]));
    let items = expand_spans(
        spans,
        #[inline(always)]
        move |value, entry| {
            let (rank, offset) = vertices.locate(ends[entry]);
            (rank, Item { offset, value: along(value, *weights.get(entry).unwrap_or(&1.0)) })
        },
    );
    graph.messenger.exchange(items, |items| {
        for (at, &Item { offset, value }) in items.iter().enumerate() {
            items.get(at + LOOKAHEAD).inspect(|later| prefetch(cells, later.offset));
            apply(offset, &mut cells[offset], value);
        }
    })
}

impl Partition<'_> {
    pub(super) fn expand_per_edge(
        &self,
        frontier: &Frontier,
        visited: &mut Visited,
    ) -> Result<Frontier> {
        let (vertices, mut found) = (self.layout(), Vec::new());
        let ends = frontier.iter().flat_map(|own| self.matrix.row(own.0));
        self.messenger.exchange(ends.map(move |&end| vertices.locate(end)), |offsets| {
            found
                .extend(offsets.iter().filter(|&&it| visited.set.insert(it)).map(|&it| Vertex(it)));
        })?;
        // The next level then reads the matrix in order.
        found.sort_unstable();
        self.measure(found)
    }

    pub(super) fn gather_per_edge<T: Pod>(
        &self,
        from: &Values<T>,
        into: &mut Values<T>,
        identity: T,
        merge: impl Fn(T, T) -> T,
    ) -> Result<()> {
        into.cells.fill(identity);
        let spans = self.vertices().map(|own| (from[own], self.matrix.span(own.0)));
        let apply = |_, cell: &mut T, value| *cell = merge(*cell, value);
        along_edges(self, spans, |value, _| value, &mut into.cells, apply)
    }

    pub(super) fn relax_per_edge<T: Pod + PartialOrd>(
        &self,
        active: &mut Vec<(Vertex, T)>,
        values: &mut [T],
        along: impl Fn(T, f64) -> T,
        mut lowered: impl FnMut(Vertex, T) -> bool,
    ) -> Result<()> {
        let (matrix, mut rows) = (self.matrix, std::mem::take(active));
        rows.sort_unstable_by_key(|&(own, _)| own);
        let spans = rows.iter().enumerate().map(|(at, &(own, value))| {
            if let Some((later, _)) = rows.get(at + LOOKAHEAD / 3) {
                let Range { start, end } = matrix.span(later.0);
                for entry in [start, end.wrapping_sub(1)] {
                    prefetch(matrix.ends(), entry);
                    prefetch(matrix.weights().unwrap_or(&[]), entry);
                }
            }
            (value, matrix.span(own.0))
        });
        along_edges(self, spans, along, values, |offset, best, offer| {
            if offer < *best {
                *best = offer;
                active.extend(lowered(Vertex(offset), offer).then_some((Vertex(offset), offer)));
            }
        })
    }
}
