//! Toposort with a conveyor: two sessions for each level.

use windrow::conveyor::prefetch;
use windrow::graph::SparseMatrix;
use windrow::{Conveyor, Pe, Result};

use super::{Order, UNPLACED, tallies};

/// How many items ahead memory is prefetched.
const AHEAD: usize = 16;

pub struct ByConveyor<'pe> {
    pe: &'pe Pe,
    conveyor: Conveyor<'pe, [u64; 2]>,
    /// The count and the sum of the columns that each row has left.
    tallies: Vec<[u64; 2]>,
    /// Rows that have come down to one column since the last level.
    ready: Vec<usize>,
}

impl<'pe> ByConveyor<'pe> {
    pub fn new(pe: &'pe Pe) -> Result<Self> {
        Ok(Self {
            pe,
            conveyor: Conveyor::new(pe.world())?,
            tallies: Vec::new(),
            ready: Vec::new(),
        })
    }

    pub fn hops(&self) -> usize {
        self.conveyor.shape().hops
    }

    pub fn reset(&mut self, matrix: &SparseMatrix) {
        self.tallies = tallies(matrix).collect();
        self.ready = (0..self.tallies.len()).filter(|&row| self.tallies[row][0] == 1).collect();
    }

    pub fn run(&mut self, transpose: &SparseMatrix, order: &mut Order) -> Result<()> {
        let (Self { pe, conveyor, tallies, ready }, layout) = (self, transpose.rows());
        let (mut level, mut struck, mut notices) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            let still_ready = ready.drain(..).filter(|&row| tallies[row][0] == 1);
            level.extend(still_ready.map(|row| [row as u64, tallies[row][1]]));
            if !order.place(pe.world(), &mut level)? {
                return Ok(());
            }

            // Each row tells its last column the place that they share.
            let claims = level.drain(..).map(|[place, column]| {
                let (rank, offset) = layout.locate(column);
                (rank, [offset as u64, place])
            });
            conveyor.exchange(claims, |claims| {
                for &[column, place] in claims {
                    if std::mem::replace(&mut order.columns[column as usize], place) == UNPLACED {
                        struck.push(column as usize);
                    }
                }
            })?;

            // Each of those columns tells its rows that it is gone.
            struck.sort_unstable();
            for (index, &column) in struck.iter().enumerate() {
                struck.get(index + AHEAD).inspect(|&&later| prefetch(transpose.row(later), 0));
                notices
                    .extend(transpose.row(column).iter().map(|&row| (row, layout.index(column))));
            }
            struck.clear();
            let addressed = notices.drain(..).map(|(row, column)| {
                let (rank, offset) = layout.locate(row);
                (rank, [offset as u64, column])
            });
            conveyor.exchange(addressed, |notices| strike(&notices, tallies, ready))?;
        }
    }
}

fn strike(notices: &[[u64; 2]], tallies: &mut [[u64; 2]], ready: &mut Vec<usize>) {
    for (index, &[row, column]) in notices.iter().enumerate() {
        notices.get(index + AHEAD).inspect(|&&[later, _]| prefetch(tallies, later as usize));
        let [count, sum] = &mut tallies[row as usize];
        (*count, *sum) = (*count - 1, sum.wrapping_sub(column));
        if *count == 1 {
            ready.push(row as usize);
        }
    }
}
