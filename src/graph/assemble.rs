//! Sends entries to the owners of their rows, and sorts them there.
//!
//! An owner first collects its entries in buckets of rows, each small enough to sort in cache. An
//! entry takes one word there, and another for a weight, so peak memory is about twice that of the
//! finished matrix.

use bytemuck::Pod;

use super::Layout;
use crate::rma::Team;
use crate::{Conveyor, Error, ErrorKind, Result};

/// A column fits in this many low bits of a word, which leaves the high bits for a sort key.
pub(super) const COLUMN_BITS: u32 = 48;
const BUCKET_ROWS: usize = 1 << 12;

/// An entry of a matrix: `(row, column)`, or `(row, column, weight)`. Rows and columns count from
/// 0.
///
/// This trait is sealed: no other type can implement it.
///
/// ```
/// use windrow::graph::SparseMatrix;
///
/// windrow::run_threads(1, |pe| {
///     let matrix = SparseMatrix::from_entries(pe.world(), 2, 2, [(0, 1, 2.5), (0, 1, 0.5)])?;
///     assert_eq!(matrix.weights(), Some(&[0.5][..]));
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
pub trait Entry: Copy + sealed::Words {}

impl Entry for (u64, u64) {}
impl Entry for (u64, u64, f64) {}

mod sealed {
    pub trait Words {
        /// An entry as it is sent: the row, the column, and any weight.
        #[doc(hidden)]
        type Wire: bytemuck::Pod + AsRef<[u64]> + AsMut<[u64]>;
        /// An entry in a bucket: the row within the bucket and the column in one word, and any
        /// weight.
        #[doc(hidden)]
        type Record: bytemuck::Pod + Ord + AsRef<[u64]> + AsMut<[u64]>;
        #[doc(hidden)]
        fn wire(self) -> Self::Wire;
    }
}

impl sealed::Words for (u64, u64) {
    type Wire = [u64; 2];
    type Record = [u64; 1];

    #[inline(always)]
    fn wire(self) -> [u64; 2] {
        self.into()
    }
}

impl sealed::Words for (u64, u64, f64) {
    type Wire = [u64; 3];
    type Record = [u64; 2];

    #[inline(always)]
    fn wire(self) -> [u64; 3] {
        [self.0, self.1, sortable(self.2.to_bits()) ^ 1 << 63]
    }
}

/// Maps a float's bits so that they sort as signed integers in the order of the floats. The map is
/// its own inverse.
#[inline(always)]
fn sortable(bits: u64) -> u64 {
    bits ^ ((bits as i64 >> 63) as u64 >> 1)
}

/// One PE's rows, in compressed sparse row (CSR) form.
#[derive(Clone, Debug)]
pub(super) struct CompressedRows {
    /// The start of each row in `columns`, followed by the end of the last row.
    pub starts: Vec<usize>,
    /// Ascending and distinct in each row.
    pub columns: Vec<u64>,
    /// One weight for each element of `columns`.
    pub weights: Option<Vec<f64>>,
    /// The first weight that is negative or NaN, so that a search need not look for one.
    pub invalid_length: Option<f64>,
}

/// Collective: builds each PE's rows. Of duplicate entries, the one with the least weight is kept.
pub(super) fn assemble<E: Entry>(
    team: &Team,
    rows: Layout,
    columns: u64,
    entries: impl Iterator<Item = E>,
) -> Result<CompressedRows> {
    let mut outside = None;
    let addressed = entries.map_while(|entry| {
        let mut wire = entry.wire();
        let (row, column) = (wire.as_ref()[0], wire.as_ref()[1]);
        if row >= rows.len() || column >= columns {
            outside = Some((row, column));
            return None;
        }
        let (rank, offset) = rows.locate(row);
        wire.as_mut()[0] = offset as u64;
        Some((rank, wire))
    });
    let mut buckets = vec![Vec::<E::Record>::new(); rows.local_len().div_ceil(BUCKET_ROWS)];
    Conveyor::new(team)?.exchange(addressed, |batch| {
        for wire in batch.iter().map(AsRef::as_ref) {
            let mut record: E::Record =
                bytemuck::pod_read_unaligned(bytemuck::cast_slice(&wire[1..]));
            record.as_mut()[0] |= (wire[0] % BUCKET_ROWS as u64) << COLUMN_BITS;
            buckets[wire[0] as usize / BUCKET_ROWS].push(record);
        }
    })?;
    team.agree(outside.map_or(Ok(()), |(row, column)| {
        let message =
            format!("entry ({row}, {column}) is outside a {} x {columns} matrix", rows.len());
        Err(Error::new(ErrorKind::Input, message))
    }))?;
    Ok(compress(rows.local_len(), buckets))
}

/// Sorts each bucket by row and column, drops duplicates, and joins the buckets into `count` rows.
fn compress<R: Pod + Ord + AsRef<[u64]>>(count: usize, buckets: Vec<Vec<R>>) -> CompressedRows {
    let (most, is_weighted) =
        (buckets.iter().map(Vec::len).sum(), size_of::<R>() > size_of::<u64>());
    let (mut starts, mut columns) = (Vec::with_capacity(count + 1), Vec::with_capacity(most));
    let (mut weights, mut sorted) =
        (Vec::with_capacity(if is_weighted { most } else { 0 }), Vec::new());
    let row_of = |record: &R| (record.as_ref()[0] >> COLUMN_BITS) as usize % BUCKET_ROWS;
    for bucket in buckets {
        // Counting sort: each cursor moves from its row's start in `sorted` to the row's end.
        let mut cursors = [0; BUCKET_ROWS + 1];
        bucket.iter().for_each(|record| cursors[row_of(record) + 1] += 1);
        (0..BUCKET_ROWS).for_each(|row| cursors[row + 1] += cursors[row]);
        sorted.resize(bucket.len(), R::zeroed());
        for record in bucket {
            sorted[cursors[row_of(&record)]] = record;
            cursors[row_of(&record)] += 1;
        }
        let mut start = 0;
        for &end in &cursors[..BUCKET_ROWS.min(count - starts.len())] {
            let row = &mut sorted[std::mem::replace(&mut start, end)..end];
            row.sort_unstable();
            starts.push(columns.len());
            for record in row
                .chunk_by(|one, other| one.as_ref()[0] == other.as_ref()[0])
                .map(|it| it[0].as_ref())
            {
                columns.push(record[0] & ((1 << COLUMN_BITS) - 1));
                weights.extend(record.get(1).map(|&bits| f64::from_bits(sortable(bits ^ 1 << 63))));
            }
        }
    }
    starts.push(columns.len());
    columns.shrink_to_fit();
    weights.shrink_to_fit();
    let invalid_length = weights.iter().copied().find(|weight| weight.is_nan() || *weight < 0.0);
    CompressedRows { starts, columns, weights: is_weighted.then_some(weights), invalid_length }
}
