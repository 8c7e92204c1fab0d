//! A sparse matrix whose rows are distributed over the PEs.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::assemble::{COLUMN_BITS, CompressedRows, assemble};
use super::local::LocalGraph;
use super::{Entry, Layout};
use crate::rma::{Call, Reduce, Team};
use crate::{Error, ErrorKind, Result};

/// An estimate of the memory that a matrix and a kernel need for each row and column, even an empty
/// one.
const BYTES_PER_INDEX: u64 = 32;

/// A distributed sparse matrix, with or without weights. Seen as a graph, its edges go from row to
/// column.
///
/// Each PE holds only the rows that it owns. Pass the team that built the matrix to its collective
/// methods and to the algorithms. They refuse a team with other PEs or ranks with
/// [`ErrorKind::Misuse`].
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
    rows: Layout,
    columns: Layout,
    entry_count: u64,
    pub(super) own: CompressedRows,
    /// The graph's set-up, once a [`Partition`](super::Partition) has been made.
    pub(super) local: OnceLock<Arc<LocalGraph>>,
}

/// Whether each edge of a graph has a reverse edge.
#[derive(Clone, Copy)]
pub(super) struct Symmetry {
    pub of_edges: bool,
    /// Whether the reverse edge also has the same weight.
    pub of_weights: bool,
}

impl SparseMatrix {
    /// Collective: like [`SparseMatrix::build`], with the rows in the cyclic layout.
    #[track_caller]
    pub fn from_entries<E: Entry>(
        team: &Team,
        rows: u64,
        columns: u64,
        entries: impl IntoIterator<Item = E>,
    ) -> Result<Self> {
        Self::build(team, Layout::cyclic(team, rows), columns, entries)
    }

    /// Collective: builds a matrix from the entries of all PEs. Of duplicate entries, the one with
    /// the least weight is kept.
    ///
    /// # Errors
    ///
    /// Fails on every PE if any PE passes an entry outside the matrix, if there are more than 2^48
    /// rows or columns, or if even an empty matrix of this size would not fit in memory.
    #[track_caller]
    pub fn build<E: Entry>(
        team: &Team,
        rows: Layout,
        columns: u64,
        entries: impl IntoIterator<Item = E>,
    ) -> Result<Self> {
        let _caller = team.enter_as("builds");
        let (len, spread) = (rows.len(), rows.spread());
        let text = format_args!(" a {len} x {columns} matrix ({spread:?})");
        team.sync_on(&Call { what: "builds", arguments: &[len, columns, spread as u64], text })?;
        rows.check(team)?;
        Self::check_size(team, len, columns)?;
        let own = assemble(team, rows, columns, entries.into_iter())?;
        let entry_count = team.sum(own.columns.len() as u64)?;
        let columns = Layout::new(team, columns, spread);
        Ok(Self { rows, columns, entry_count, own, local: OnceLock::new() })
    }

    /// Refuses a size that is past the limit or the machine's memory, before anything is allocated.
    pub(super) fn check_size(team: &Team, rows: u64, columns: u64) -> Result<()> {
        let task = format!("a {rows} x {columns} matrix");
        if rows.max(columns) > 1 << COLUMN_BITS {
            let message = format!("{task} is past the limit of 2^48 rows and columns");
            return Err(Error::new(ErrorKind::Input, message));
        }
        team.check_memory(&task, (rows + columns).div_ceil(team.size() as u64) * BYTES_PER_INDEX)
    }

    /// Collective: the layout of the vertices. Fails if the matrix is not square or belongs to
    /// another team.
    pub(super) fn vertices(&self, team: &Team) -> Result<Layout> {
        self.rows.check(team)?;
        let (rows, columns) = (self.rows.len(), self.columns.len());
        let refusal = || Error::new(ErrorKind::Input, not_square(rows, columns));
        (rows == columns).then_some(self.rows).ok_or_else(refusal)
    }

    /// Collective: the transposed matrix.
    #[track_caller]
    pub fn transpose(&self, team: &Team) -> Result<Self> {
        let _caller = team.enter_as("transposes a matrix");
        self.rearrange(team, self.columns, self.rows.len(), |_, row, column| {
            [(column, self.rows.index(row))]
        })
    }

    /// Collective: the union of the matrix and its transpose, which is the undirected graph.
    ///
    /// # Errors
    ///
    /// If the matrix is not square.
    #[track_caller]
    pub fn symmetrize(&self, team: &Team) -> Result<Self> {
        let _caller = team.enter_as("symmetrizes a matrix");
        self.rearrange(team, self.vertices(team)?, self.rows.len(), |_, row, column| {
            [(self.rows.index(row), column), (column, self.rows.index(row))]
        })
    }

    /// Collective: compares a square matrix with its transpose, by 64-bit sums of hashes of their entries.
    pub(super) fn symmetry(&self, team: &Team) -> Result<Symmetry> {
        let hash = |seed: u64| fastrand::Rng::with_seed(seed).u64(..);
        let mut sums = [0_u64; 2];
        for (offset, row) in self.rows.local_indices().enumerate() {
            for (column, weight) in self.weighted_row(offset).filter(|&(column, _)| column != row) {
                // An edge adds its hash, and the reverse edge subtracts the same hash.
                let edge = hash(hash(row.min(column)) ^ row.max(column));
                let sign = if row < column { 1 } else { u64::MAX };
                for (sum, hash) in sums.iter_mut().zip([edge, hash(edge ^ weight.to_bits())]) {
                    *sum = sum.wrapping_add(sign.wrapping_mul(hash));
                }
            }
        }
        team.reduce(Reduce::Sum, &mut sums)?;
        Ok(Symmetry { of_edges: sums[0] == 0, of_weights: sums == [0; 2] })
    }

    /// Collective: whether each edge of a square matrix has a reverse edge. A set-up knows the answer.
    pub(super) fn is_symmetric(&self, team: &Team) -> Result<bool> {
        let is_known = self.local.get().is_some_and(|local| local.is_symmetric);
        Ok(team.max(u8::from(is_known))? == 1 || self.symmetry(team)?.of_edges)
    }

    /// Collective: an undirected multigraph without weights, whose rows list a neighbour once for each
    /// direction that has an edge. Returns this matrix instead if every neighbour would be listed twice.
    pub(super) fn both_directions(&self, team: &Team) -> Result<Cow<'_, Self>> {
        let vertices = self.vertices(team)?;
        if self.is_symmetric(team)? {
            return Ok(Cow::Borrowed(self));
        }
        let reversed = self.local_entries().map(|(row, column)| (column, vertices.index(row)));
        let reversed = Self::build(team, vertices, vertices.len(), reversed)?;
        let mut starts = vec![0];
        let mut columns = Vec::with_capacity(self.ends().len() + reversed.ends().len());
        for offset in 0..vertices.local_len() {
            columns.extend(self.row(offset).iter().chain(reversed.row(offset)));
            columns[starts[offset]..].sort();
            starts.push(columns.len());
        }
        let own = CompressedRows { starts, columns, weights: None, invalid_length: None };
        let entry_count = 2 * self.entry_count;
        Ok(Cow::Owned(Self { entry_count, own, local: OnceLock::new(), ..reversed }))
    }

    /// Collective: permutes the rows and the columns. Each PE passes the new index of each row and
    /// each column that it owns, by offset.
    ///
    /// ```
    /// use windrow::graph::SparseMatrix;
    ///
    /// let rows = windrow::run_threads(2, |pe| {
    ///     let matrix = SparseMatrix::from_entries(pe.world(), 2, 3, [(0, 0), (1, 1), (1, 2)])?;
    ///     let swapped = Vec::from_iter(matrix.rows().local_indices().map(|row| 1 - row));
    ///     let reversed = Vec::from_iter(matrix.columns().local_indices().map(|column| 2 - column));
    ///     Ok(matrix.permute(pe.world(), &swapped, &reversed)?.row(0).to_vec())
    /// })?;
    /// assert_eq!(rows, [vec![0, 1], vec![2]]);
    /// # windrow::Result::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a PE passes too few or too many indices, or an entry would land outside the matrix.
    /// Repeated indices are not an error: their entries merge.
    #[track_caller]
    pub fn permute(&self, team: &Team, new_rows: &[u64], new_columns: &[u64]) -> Result<Self> {
        let _caller = team.enter_as("permutes a matrix");
        let fits = [new_rows.len(), new_columns.len()]
            == [self.rows, self.columns].map(|it| it.local_len());
        let message = "a permutation must have a place for each row or column that the PE owns";
        team.agree(fits.then_some(()).ok_or_else(|| Error::new(ErrorKind::Misuse, message)))?;
        let columns = self.columns.fetch(team, new_columns, &self.own.columns)?;
        self.rearrange(team, self.rows, self.columns.len(), |entry, row, _| {
            [(new_rows[row], columns[entry])]
        })
    }

    /// Collective: builds a matrix by moving each entry to `N` positions. `places` computes the
    /// positions from the entry's local number, its row's offset and its column.
    fn rearrange<const N: usize>(
        &self,
        team: &Team,
        rows: Layout,
        columns: u64,
        places: impl Fn(usize, usize, u64) -> [(u64, u64); N],
    ) -> Result<Self> {
        let entries = self.local_entries().enumerate().flat_map(|(entry, (row, column))| {
            places(entry, row, column).map(|(row, column)| (row, column, entry))
        });
        match &self.own.weights {
            Some(weights) => {
                Self::build(team, rows, columns, entries.map(|it| (it.0, it.1, weights[it.2])))
            }
            None => Self::build(team, rows, columns, entries.map(|it| (it.0, it.1))),
        }
    }

    /// The layout of the rows: their number, and the owner of each.
    pub fn rows(&self) -> Layout {
        self.rows
    }

    /// The layout of the columns: their number, and the owner of each as a row of the transpose.
    pub fn columns(&self) -> Layout {
        self.columns
    }

    /// The number of entries on all PEs together.
    pub fn entry_count(&self) -> u64 {
        self.entry_count
    }

    /// The range of this PE's entries that make up its row at `offset`.
    ///
    /// # Panics
    ///
    /// If this PE has no such row.
    #[inline]
    pub fn span(&self, offset: usize) -> Range<usize> {
        self.own.starts[offset]..self.own.starts[offset + 1]
    }

    /// The columns of this PE's row at `offset`, in ascending order.
    ///
    /// # Panics
    ///
    /// If this PE has no such row.
    #[inline]
    pub fn row(&self, offset: usize) -> &[u64] {
        &self.own.columns[self.span(offset)]
    }

    /// The columns of this PE's entries, row by row.
    pub(super) fn ends(&self) -> &[u64] {
        &self.own.columns
    }

    /// The weights of this PE's entries, row by row, if the matrix has any.
    pub fn weights(&self) -> Option<&[f64]> {
        self.own.weights.as_deref()
    }

    /// Like [`row`](Self::row), with each entry's weight. The weights are 1 if the matrix has none.
    #[inline]
    pub fn weighted_row(&self, offset: usize) -> impl Iterator<Item = (u64, f64)> + Clone {
        self.span(offset)
            .map(|entry| (self.own.columns[entry], self.weights().map_or(1.0, |it| it[entry])))
    }

    /// This PE's entries, row by row. Each is a pair of the row's offset and the column.
    #[inline]
    pub fn local_entries(&self) -> impl ExactSizeIterator<Item = (usize, u64)> + Clone {
        let mut row = 0;
        self.own.columns.iter().enumerate().map(move |(entry, &column)| {
            while self.own.starts[row + 1] <= entry {
                row += 1;
            }
            (row, column)
        })
    }
}

pub(super) fn not_square(rows: u64, columns: u64) -> String {
    format!("a {rows} x {columns} matrix is not square, so it cannot be used as a graph")
}
