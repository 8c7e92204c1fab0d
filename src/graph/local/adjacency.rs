//! A PE's edges in local numbers.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::bitmap::Bitmap;
use crate::conveyor::prefetch;

/// The edges that [`Adjacency::merge_rows`] reads at once.
pub const GROUP: usize = 4;

/// Compressed sparse rows, with a row for each local number. Most ghosts have an empty row.
#[derive(Debug)]
pub struct Adjacency {
    /// The start of each row in `ends`, followed by the end of the last row.
    starts: Vec<usize>,
    /// The far end of each edge, followed by [`GROUP`] zeros.
    ends: Vec<u32>,
    /// One weight for each edge; or none, if every edge weighs 1.
    weights: Vec<f64>,
    /// The rows that are not empty.
    pub filled: Bitmap,
}

impl Adjacency {
    pub fn new(starts: Vec<usize>, mut ends: Vec<u32>, weights: Vec<f64>) -> Self {
        ends.reserve_exact(GROUP);
        ends.extend([0; GROUP]);
        let mut filled = Bitmap::new(starts.len() - 1);
        for (row, _) in starts.windows(2).enumerate().filter(|(_, span)| span[0] < span[1]) {
            filled.insert(row);
        }
        Self { starts, ends, weights, filled }
    }

    #[inline(always)]
    pub fn span(&self, row: usize) -> Range<usize> {
        self.starts[row]..self.starts[row + 1]
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[u32] {
        &self.ends[self.span(row)]
    }

    /// For each cell and the rows from `first` on, stores the merge of `values` over the row's far ends.
    ///
    /// Rows are read in groups of edges, and the excess of the last group is masked. So short rows of
    /// varying length cost no mispredicted branch.
    #[inline(never)]
    pub fn merge_rows<T: Copy>(
        &self,
        first: usize,
        cells: &mut [T],
        values: &[T],
        identity: T,
        merge: impl Fn(T, T) -> T,
    ) {
        let (starts, ends) = (&self.starts[first..], &self.ends[..]);
        for (cell, span) in cells.iter_mut().zip(starts.windows(2)) {
            let (mut edge, end, mut merged) = (span[0], span[1], identity);
            while end - edge > GROUP {
                let group = &ends[edge..edge + GROUP];
                merged = group.iter().fold(merged, |all, &it| merge(all, values[it as usize]));
                edge += GROUP;
            }
            for (lane, &it) in ends[edge..edge + GROUP].iter().enumerate() {
                merged = merge(
                    merged,
                    select_unpredictable(lane < end - edge, values[it as usize], identity),
                );
            }
            *cell = merged;
        }
    }

    /// The weights of a row, which are empty if the graph has none.
    #[inline(always)]
    pub fn weights(&self, row: usize) -> &[f64] {
        self.weights.get(self.span(row)).unwrap_or_default()
    }

    /// Calls `visit` with the far end and the weight of each edge of a row.
    #[inline(always)]
    pub fn for_each_edge(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        let ends = self.row(row).iter().map(|&end| end as usize);
        match self.weights(row) {
            [] => ends.for_each(|end| visit(end, 1.0)),
            weights => ends.zip(weights).for_each(|(end, &weight)| visit(end, weight)),
        }
    }

    /// Lowers the value of each far end of a row to `offer(weight)`, if that is less, and tells `lowered`.
    ///
    /// A first loop lists those edges in `found`, with no branch, so that its cache misses overlap.
    #[inline(always)]
    pub fn lower_ends<T: Copy + PartialOrd>(
        &self,
        row: usize,
        values: &mut [T],
        found: &mut [u8; 256],
        offer: impl Fn(f64) -> T,
        mut lowered: impl FnMut(usize, T),
    ) {
        let (mut ends, mut weights) = (self.row(row), self.weights(row));
        while !ends.is_empty() {
            let (len, mut count) = (ends.len().min(u8::MAX.into()), 0_u8);
            let offer = |edge: usize| offer(weights.get(edge).copied().unwrap_or(1.0));
            for (edge, &end) in ends[..len].iter().enumerate() {
                found[usize::from(count)] = edge as u8;
                count += u8::from(offer(edge) < values[end as usize]);
            }
            for edge in found[..count.into()].iter().map(|&edge| usize::from(edge)) {
                values[ends[edge] as usize] = offer(edge);
                lowered(ends[edge] as usize, offer(edge));
            }
            (ends, weights) = (&ends[len..], weights.get(len..).unwrap_or_default());
        }
    }

    /// For a loop over a list of rows, where `row_ahead(n)` gives the row that comes `n` steps later:
    /// prefetches the start of a far row, and the edges of a nearer row.
    #[inline(always)]
    pub fn prefetch(&self, row_ahead: impl Fn(usize) -> Option<usize>, with_weights: bool) {
        row_ahead(16).inspect(|&row| prefetch(&self.starts, row));
        if let Some(row) = row_ahead(8) {
            self.prefetch_row(row);
            if with_weights {
                prefetch(&self.weights, self.starts[row]);
            }
        }
    }

    #[inline(always)]
    pub fn prefetch_row(&self, row: usize) {
        prefetch(&self.ends, self.starts[row]);
    }

    /// The same edges, in the rows of their far ends.
    pub fn transpose(&self, with_weights: bool) -> Self {
        let rows = self.starts.len() - 1;
        // Counting sort. `starts[row + 1]` is the cursor of `row`, and ends as the start of the next row.
        let mut starts = vec![0; rows + 2];
        let edges = self.starts[rows];
        self.ends[..edges].iter().for_each(|&end| starts[end as usize + 2] += 1);
        (2..starts.len()).for_each(|row| starts[row] += starts[row - 1]);
        let mut ends = vec![0; edges + GROUP];
        let mut weights = vec![0.0; if with_weights { self.weights.len() } else { 0 }];
        for row in 0..rows {
            for edge in self.span(row) {
                let cursor = &mut starts[self.ends[edge] as usize + 1];
                ends[*cursor] = row as u32;
                if let Some(weight) = weights.get_mut(*cursor) {
                    *weight = self.weights[edge];
                }
                *cursor += 1;
            }
        }
        starts.pop();
        ends.truncate(edges);
        Self::new(starts, ends, weights)
    }
}
