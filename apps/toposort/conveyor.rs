//! Toposort with a conveyor: two sessions for each level.

use windrow::conveyor::prefetch;
use windrow::graph::SparseMatrix;
use windrow::rma::Team;
use windrow::{Conveyor, Result};

use super::{AHEAD, Order, Rows, UNPLACED};

pub fn run(
    team: &Team,
    conveyor: &mut Conveyor<[u64; 2]>,
    transpose: &SparseMatrix,
    rows: &mut Rows,
    order: &mut Order,
) -> Result<()> {
    let (layout, mut struck, mut notices) = (transpose.rows(), Vec::new(), Vec::new());
    loop {
        let mut level = rows.take_level();
        if !order.place(team, &mut level)? {
            return Ok(());
        }

        // Each row tells its last column the place that they share.
        let claims = level.into_iter().map(|[place, column]| {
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

        // Each claimed column tells its rows that it has been struck out.
        struck.sort_unstable();
        for (index, &column) in struck.iter().enumerate() {
            struck.get(index + AHEAD).inspect(|&&later| prefetch(transpose.row(later), 0));
            notices.extend(transpose.row(column).iter().map(|&row| (row, layout.index(column))));
        }
        struck.clear();
        let addressed = notices.drain(..).map(|(row, column)| {
            let (rank, offset) = layout.locate(row);
            (rank, [offset as u64, column])
        });
        conveyor.exchange(addressed, |notices| rows.strike(&notices))?;
    }
}
