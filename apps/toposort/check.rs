//! Checks an order against the definition, with no PE holding more than its share.

use windrow::graph::SparseMatrix;
use windrow::{Pe, Result};

use super::Order;
use crate::harness::{deliver, misplaced};

/// Collective: counts places that are not taken exactly once, entries below the diagonal, and gaps
/// in the diagonal.
pub fn faults(pe: &Pe, matrix: &SparseMatrix, order: &Order) -> Result<u64> {
    let layout = matrix.rows();
    let mut faults = misplaced(pe, layout, &order.rows)? + misplaced(pe, layout, &order.columns)?;
    let entries = matrix.local_entries().map(|(row, column)| {
        let (rank, offset) = layout.locate(column);
        (rank, [offset as u64, order.rows[row]])
    });
    let mut on_diagonal = 0;
    deliver(pe, entries, |[column, new_row]| {
        let new_column = order.columns[column as usize];
        faults += usize::from(new_row > new_column);
        on_diagonal += usize::from(new_row == new_column);
    })?;
    pe.world().sum((faults + on_diagonal.abs_diff(layout.local_len())) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_triangular_order_with_a_full_diagonal_passes() {
        let count = |rows: [u64; 3], columns: [u64; 3]| {
            windrow::run(|pe| {
                let entries = [(0, 0), (0, 1), (1, 1), (2, 2)];
                let matrix = SparseMatrix::from_entries(pe.world(), 3, 3, entries)?;
                let order =
                    Order { rows: rows.into(), columns: columns.into(), free: 0, levels: 0 };
                faults(pe, &matrix, &order)
            })
            .unwrap()
        };
        assert_eq!(count([0, 1, 2], [0, 1, 2]), 0);
        assert_eq!(count([1, 2, 0], [1, 2, 0]), 0);
        assert_ne!(count([1, 0, 2], [1, 0, 2]), 0, "an entry below the diagonal");
        assert_ne!(count([0, 1, 1], [0, 1, 1]), 0, "a place taken twice");
        assert_ne!(count([0, 1, 7], [0, 1, 7]), 0, "a place outside the matrix");
    }
}
