//! Toposort with raw gets and atomics: the owner of a row strikes its last column out by itself.

use windrow::graph::{Layout, SparseMatrix};
use windrow::rma::Symmetric;
use windrow::{Pe, Result};

use super::{Order, UNPLACED, tallies};

pub struct Direct<'pe> {
    pe: &'pe Pe,
    layout: Layout,
    /// The rows of each column: where its list starts, and the lists.
    starts: Symmetric<'pe, usize>,
    lists: Symmetric<'pe, u64>,
    /// The count and then the sum of the columns that each row has left.
    tallies: Symmetric<'pe, u64>,
    places: Symmetric<'pe, u64>,
    /// A count of the rows that have come down to one column, and then those rows.
    ready: Symmetric<'pe, usize>,
}

impl<'pe> Direct<'pe> {
    pub fn new(pe: &'pe Pe, transpose: &SparseMatrix) -> Result<Self> {
        let (layout, mut end) = (transpose.rows(), 0);
        let (most, entries) = (layout.max_local_len(), transpose.local_entries().count());
        let (starts, lists) = (pe.alloc(most + 1)?, pe.alloc(pe.world().max(entries)?)?);
        for column in 0..layout.local_len() {
            lists.put_slice(pe.rank(), end, transpose.row(column));
            end += transpose.row(column).len();
            starts.put(pe.rank(), column + 1, end);
        }
        let (tallies, places, ready) = (pe.alloc(2 * most)?, pe.alloc(most)?, pe.alloc(most + 1)?);
        Ok(Self { pe, layout, starts, lists, tallies, places, ready })
    }

    pub fn reset(&mut self, matrix: &SparseMatrix) -> Result<()> {
        self.ready.put(self.pe.rank(), 0, 0);
        for (row, tally) in tallies(matrix).enumerate() {
            self.tallies.put_slice(self.pe.rank(), 2 * row, &tally);
            if tally[0] == 1 {
                self.enqueue(self.pe.rank(), row);
            }
        }
        self.places.with_local(|places| places.fill(UNPLACED))
    }

    pub fn run(&mut self, order: &mut Order) -> Result<()> {
        let (me, mut seen, mut level) = (self.pe.rank(), 0, Vec::new());
        loop {
            let end = self.ready.get(me, 0);
            let rows =
                (std::mem::replace(&mut seen, end)..end).map(|at| self.ready.get(me, at + 1));
            let still_ready = rows.filter(|row| self.tallies.get(me, 2 * row) == 1);
            level.extend(still_ready.map(|row| [row as u64, self.tallies.get(me, 2 * row + 1)]));
            if !order.place(self.pe.world(), &mut level)? {
                self.places.get_slice(me, 0, &mut order.columns);
                return Ok(());
            }
            level.drain(..).for_each(|[place, column]| self.strike(column, place));
            self.pe.world().barrier()?;
        }
    }

    fn strike(&self, column: u64, place: u64) {
        let (owner, offset) = self.layout.locate(column);
        if self.places.swap(owner, offset, place) != UNPLACED {
            return;
        }
        for at in self.starts.get(owner, offset)..self.starts.get(owner, offset + 1) {
            let (rank, row) = self.layout.locate(self.lists.get(owner, at));
            self.tallies.add(rank, 2 * row + 1, column.wrapping_neg());
            if self.tallies.fetch_add(rank, 2 * row, 1_u64.wrapping_neg()) == 2 {
                self.enqueue(rank, row);
            }
        }
    }

    fn enqueue(&self, rank: usize, row: usize) {
        self.ready.put(rank, self.ready.fetch_add(rank, 0, 1) + 1, row);
    }
}
