//! Finds the triangles of an oriented graph, by intersecting rows.
//!
//! A triangle has a lowest vertex, its *apex*, whose row holds the two other vertices. The apex's row goes
//! to each PE that owns a target in the row. That PE marks the row's targets, and then looks for marks in
//! the rows of the targets that it owns. A row is not stored, so a PE's memory follows its own edges.

use bytemuck::{Pod, Zeroable};

use crate::graph::Layout;
use crate::graph::assemble::{COLUMN_BITS, CompressedRows};
use crate::graph::local::{IndexTable, LocalGraph, Messenger, Pieces};
use crate::queue::{BytesOp, Outbox, WithBytes};
use crate::rma::Team;
use crate::{Conveyor, Queue, Result};

#[derive(Debug)]
pub(super) struct Intersector {
    vertices: Layout,
    /// Within a row, each target has edges only to later targets. Weights are 1 or 2.
    local: LocalGraph,
    table: IndexTable,
}

/// The index of an apex. The op's bytes are the end of the apex's row: a word for each target, with the
/// index in the low bits and the edge's weight above.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Apex(u64);

impl BytesOp for Apex {
    type State<'a> = Search<'a>;
    type Sends = ();

    fn apply(self, bytes: &[u8], search: &mut Search<'_>, _: &mut Outbox<()>) {
        let words = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
        let table = &search.graph.table;
        // A target without a local number is in none of this PE's rows.
        search.row.extend(words.filter_map(|word| {
            Some((table.find(word & ((1 << COLUMN_BITS) - 1))?, (word >> COLUMN_BITS) as u8))
        }));
        search.close(self.0);
    }
}

struct Search<'a> {
    graph: &'a Intersector,
    /// The local number of each target of the current apex, and the weight of the edge to that target.
    row: Vec<(u32, u8)>,
    /// By local number, the same weights, and zero for all other vertices.
    marks: Vec<u8>,
    count: u64,
    /// If wanted: for each local number, the weights of the opposite edges in the triangles found here.
    sums: Option<Vec<u64>>,
    /// The same sums for apexes, as index and sum. An apex need not have a local number.
    apex_sums: Vec<[u64; 2]>,
}

impl Search<'_> {
    /// Finds the triangles of an apex whose middle vertex this PE owns, and clears `row`.
    #[inline]
    fn close(&mut self, apex: u64) {
        let Self { graph, row, marks, .. } = self;
        let (edges, owned) = (&graph.local.outgoing, graph.local.numbers.len());
        for &(target, weight) in &*row {
            marks[target as usize] = weight;
            edges.prefetch_row(target as usize);
        }
        let mut apex_sum = 0;
        for &(middle, weight) in row.iter().filter(|(middle, _)| (*middle as usize) < owned) {
            let (middle, ends) = (middle as usize, edges.row(middle as usize));
            let Some(sums) = &mut self.sums else {
                self.count += ends.iter().map(|&end| u64::from(marks[end as usize])).sum::<u64>();
                continue;
            };
            for (at, &end) in ends.iter().enumerate().filter(|(_, end)| marks[**end as usize] != 0)
            {
                apex_sum += edges.weights(middle).get(at).map_or(1, |&weight| weight as u64);
                sums[middle] += u64::from(marks[end as usize]);
                sums[end as usize] += u64::from(weight);
            }
        }
        self.apex_sums.extend((apex_sum > 0).then_some([apex, apex_sum]));
        row.drain(..).for_each(|(target, _)| marks[target as usize] = 0);
    }
}

impl Intersector {
    /// Collective. Oriented rows are short, so none is split.
    pub fn new(team: &Team, vertices: Layout, rows: &CompressedRows) -> Result<Self> {
        let (local, table) =
            LocalGraph::new(&Messenger::new(team)?, vertices, rows, &Pieces::default(), false)?;
        Ok(Self { vertices, local, table })
    }

    /// Collective: the number of triangles in a graph without weights.
    pub fn count(&self, team: &Team) -> Result<u64> {
        team.sum(self.search(team, None)?.count)
    }

    /// Collective: for each own vertex, by offset, the sum over its triangles of the opposite edge's weight.
    pub fn opposite_weights(&self, team: &Team) -> Result<Vec<u64>> {
        let Search { sums, apex_sums, .. } =
            self.search(team, Some(vec![0; self.local.indices.len()]))?;
        let sums = self.local.indices.iter().zip(sums.into_iter().flatten());
        let sums =
            sums.map(|(&index, sum)| [index, sum]).filter(|[_, sum]| *sum > 0).chain(apex_sums);
        let items = sums.map(|[index, sum]| {
            let (rank, offset) = self.vertices.locate(index);
            (rank, [offset as u64, sum])
        });
        let mut totals = vec![0; self.vertices.local_len()];
        Conveyor::new(team)?.exchange(items, |batch| {
            batch.iter().for_each(|&[offset, sum]| totals[offset as usize] += sum);
        })?;
        Ok(totals)
    }

    fn search(&self, team: &Team, sums: Option<Vec<u64>>) -> Result<Search<'_>> {
        let LocalGraph { indices, numbers, outgoing, .. } = &self.local;
        let (marks, row, apex_sums) = (vec![0; indices.len()], Vec::new(), Vec::new());
        let mut search = Search { graph: self, row, marks, count: 0, sums, apex_sums };
        let mut queue = Queue::<WithBytes<Apex>>::new(team)?;
        // For each rank, the last apex whose row went there.
        let (mut words, mut last_apex) = (Vec::new(), vec![u32::MAX; team.size()]);
        for (apex, &index) in indices[..numbers.len()].iter().enumerate() {
            let (ends, weights) = (outgoing.row(apex), outgoing.weights(apex));
            let weight = |at: usize| weights.get(at).map_or(1, |&weight| weight as u8);
            // The last target cannot be a middle vertex.
            let middles = &ends[..ends.len().saturating_sub(1)];
            words.clear();
            for (at, &middle) in middles.iter().enumerate() {
                let is_own = (middle as usize) < numbers.len();
                let rank =
                    if is_own { team.rank() } else { self.local.ghosts.home(middle as usize).0 };
                if std::mem::replace(&mut last_apex[rank], apex as u32) == apex as u32 {
                    continue;
                } else if is_own {
                    search.row.extend((at..ends.len()).map(|at| (ends[at], weight(at))));
                    search.close(index);
                    continue;
                } else if words.is_empty() {
                    let word =
                        |at| indices[ends[at] as usize] | u64::from(weight(at)) << COLUMN_BITS;
                    words.extend((0..ends.len()).map(word));
                }
                queue.push_bytes(
                    &mut search,
                    rank,
                    Apex(index),
                    bytemuck::cast_slice(&words[at..]),
                );
            }
        }
        queue.finish(&mut search).map(|()| search)
    }
}
