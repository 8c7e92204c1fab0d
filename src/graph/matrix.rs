//! The pattern of a sparse matrix, with its rows dealt out to the PEs.

use super::Cyclic;
use crate::rma::Team;
use crate::{Conveyor, Error, ErrorKind, Result};

/// The most rows, and the most columns.
const MOST_INDICES: u64 = 1 << 48;
/// What a matrix and a kernel on it are taken to need for each row and each column, however empty.
const BYTES_PER_INDEX: u64 = 32;

/// The places of the entries of a sparse matrix. Each PE holds only the rows that it owns.
///
/// ```
/// use windrow::graph::SparseMatrix;
///
/// windrow::run_threads(2, |pe| {
///     // Any PE may give any entry, and one that is repeated counts once.
///     let matrix = SparseMatrix::from_entries(pe.world(), 2, 9, [(0, 8), (1, 4), (0, 3)])?;
///     assert_eq!(matrix.entry_count(), 3);
///     assert_eq!(matrix.row(0), if pe.rank() == 0 { &[3, 8][..] } else { &[4] });
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct SparseMatrix {
    rows: Cyclic,
    columns: Cyclic,
    entry_count: u64,
    /// Where each local row starts in `entries`, and then the end of the last.
    starts: Vec<usize>,
    /// The columns of each local row, ascending and distinct.
    entries: Vec<u64>,
}

impl SparseMatrix {
    /// Collective: builds a matrix from `(row, column)` pairs, which count from 0.
    ///
    /// Every PE gets an error if any gives an entry outside the matrix, or if its rows and columns
    /// alone would not fit in memory.
    pub fn from_entries(
        team: &Team,
        rows: u64,
        columns: u64,
        entries: impl IntoIterator<Item = (u64, u64)>,
    ) -> Result<Self> {
        let mut sizes = [rows, columns];
        team.broadcast(0, &mut sizes)?;
        team.agree(if sizes == [rows, columns] {
            Self::check_size(team, rows, columns)
        } else {
            let (rank, [first_rows, first_columns]) = (team.rank(), sizes);
            let message = format!(
                "PEs disagree: PE 0 builds a {first_rows} x {first_columns} matrix, \
                 but PE {rank} a {rows} x {columns} one"
            );
            Err(Error::new(ErrorKind::Mismatch, message))
        })?;

        let (layout, mut stray, mut own) = (Cyclic::new(team, rows), None, Vec::new());
        let addressed = entries.into_iter().map_while(|(row, column)| {
            if row >= rows || column >= columns {
                stray = Some((row, column));
                return None;
            }
            let (rank, offset) = layout.locate(row);
            Some((rank, [offset as u64, column]))
        });
        Conveyor::new(team)?.exchange(addressed, |batch| own.extend_from_slice(&batch))?;
        team.agree(stray.map_or(Ok(()), |(row, column)| {
            let message = format!("entry ({row}, {column}) is outside a {rows} x {columns} matrix");
            Err(Error::new(ErrorKind::Input, message))
        }))?;

        let (starts, entries) = compress(layout.local_len(), own);
        let entry_count = team.sum(entries.len() as u64)?;
        Ok(Self { rows: layout, columns: Cyclic::new(team, columns), entry_count, starts, entries })
    }

    /// Refuses a size past the limit or the machine's memory, before any is allocated.
    pub(super) fn check_size(team: &Team, rows: u64, columns: u64) -> Result<()> {
        let task = format!("a {rows} x {columns} matrix");
        if rows.max(columns) > MOST_INDICES {
            let message = format!("{task} is past the limit of 2^48 rows and columns");
            return Err(Error::new(ErrorKind::Input, message));
        }
        team.check_memory(&task, (rows + columns).div_ceil(team.size() as u64) * BYTES_PER_INDEX)
    }

    /// Collective, over the team that built this one: the transposed matrix.
    pub fn transpose(&self, team: &Team) -> Result<Self> {
        let entries =
            self.local_entries().map(|(offset, column)| (column, self.rows.index(offset)));
        Self::from_entries(team, self.columns.len(), self.rows.len(), entries)
    }

    /// How many rows there are, and who owns each.
    pub fn rows(&self) -> Cyclic {
        self.rows
    }

    /// How many columns there are, and who would own each in the transpose.
    pub fn columns(&self) -> Cyclic {
        self.columns
    }

    /// The number of entries on all PEs together.
    pub fn entry_count(&self) -> u64 {
        self.entry_count
    }

    /// The columns, in ascending order, of this PE's row at `offset`.
    ///
    /// # Panics
    ///
    /// If this PE has no such row.
    #[inline]
    pub fn row(&self, offset: usize) -> &[u64] {
        &self.entries[self.starts[offset]..self.starts[offset + 1]]
    }

    /// This PE's entries, row by row, as the offset of the row and the column.
    pub fn local_entries(&self) -> impl Iterator<Item = (usize, u64)> + Clone {
        let row = move |offset| self.row(offset).iter().map(move |&column| (offset, column));
        (0..self.rows.local_len()).flat_map(row)
    }
}

/// Sorts `[row offset, column]` pairs into rows, and drops repeats.
fn compress(rows: usize, pairs: Vec<[u64; 2]>) -> (Vec<usize>, Vec<u64>) {
    let mut starts = vec![0; rows + 1];
    pairs.iter().for_each(|&[row, _]| starts[row as usize] += 1);
    (0..rows).for_each(|row| starts[row + 1] += starts[row]);
    let mut entries = vec![0; pairs.len()];
    for [row, column] in pairs {
        starts[row as usize] -= 1;
        entries[starts[row as usize]] = column;
    }
    let mut kept = 0;
    for row in 0..rows {
        let places = starts[row]..starts[row + 1];
        entries[places.clone()].sort_unstable();
        starts[row] = kept;
        for place in places {
            if kept == starts[row] || entries[kept - 1] != entries[place] {
                entries[kept] = entries[place];
                kept += 1;
            }
        }
    }
    starts[rows] = kept;
    entries.truncate(kept);
    entries.shrink_to_fit();
    (starts, entries)
}
