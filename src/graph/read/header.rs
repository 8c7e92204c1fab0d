//! The header of a Matrix Market, DIMACS or METIS file, which declares the size of the matrix.

use bytemuck::{Pod, Zeroable};

use crate::io::Parsed;

/// The most lines of title text that may precede a file's header.
pub(super) const MOST_TITLE_LINES: u64 = 100;

/// PE 0 reads the header and broadcasts it, so it is plain data: a flag is set if it is not zero.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    pub rows: u64,
    pub columns: u64,
    /// The number of entries that the file stores.
    pub stored: u64,
    /// How many numbers make up an entry's value: 0 (pattern), 1 (real) or 2 (complex).
    pub values: u64,
    /// Whether the file lists every value in order, without rows and columns.
    pub dense: u64,
    /// Whether each entry also stands for its transpose.
    pub mirrored: u64,
    /// Whether the transposed entry has the opposite sign.
    pub skew: u64,
    /// In METIS, the number of fields (the vertex's size and weights) before a vertex's neighbours.
    pub vertex_fields: u64,
    /// In Matrix Market, whether a comment before the sizes looks like sizes itself.
    pub commented_sizes: u64,
}

impl Header {
    /// The header of a graph with this many vertices, with every other field zero.
    pub fn square(rows: u64) -> Self {
        Self { rows, columns: rows, ..Self::zeroed() }
    }

    /// What to add to an error that may come from taking the first entry for the sizes.
    pub fn advice(&self) -> &'static str {
        match self.commented_sizes {
            0 => "",
            _ => "; if the comment with three numbers has the sizes, remove its %",
        }
    }

    /// Checks a 1-based row and column against the declared size, and returns them 0-based.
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
                let (rows, columns, advice) = (self.rows, self.columns, self.advice());
                format!("{what} {index} is outside the declared {rows} x {columns}{advice}")
            }
        }
    }
}
