//! What a file that numbers its own rows says of itself.

use bytemuck::{Pod, Zeroable};

use crate::io::Parsed;

/// It is plain data, as one PE reads it for all. A flag is set if it is not zero.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    pub rows: u64,
    pub columns: u64,
    /// The entries that follow.
    pub stored: u64,
    /// The numbers in the value of one: 0, 1 or 2.
    pub values: u64,
    pub dense: u64,
    pub mirrored: u64,
    pub skew: u64,
    /// The numbers before a vertex's neighbours, in METIS.
    pub vertex_fields: u64,
}

impl Header {
    /// Checks a place that counts from 1, and counts it from 0.
    #[inline]
    pub fn check_position(&self, row: u64, column: u64) -> Parsed<(u64, u64)> {
        let (from, to) = (row.wrapping_sub(1), column.wrapping_sub(1));
        if from < self.rows && to < self.columns {
            Ok((from, to))
        } else {
            Err(self.out_of_range(row, column))
        }
    }

    #[cold]
    fn out_of_range(&self, row: u64, column: u64) -> String {
        match if (1..=self.rows).contains(&row) { ("column", column) } else { ("row", row) } {
            (what, 0) => format!("{what} 0 is out of range, as this format counts from 1"),
            (what, index) => {
                format!("{what} {index} is outside the declared {} x {}", self.rows, self.columns)
            }
        }
    }
}
