//! How the `direct` modes of transpose and permute send entries: one atomic and one put for each
//! entry.

use windrow::graph::{Layout, SparseMatrix};
use windrow::rma::Symmetric;
use windrow::{Pe, Result};

pub struct Mailboxes<'pe> {
    pe: &'pe Pe,
    count: Symmetric<'pe, usize>,
    entries: Symmetric<'pe, [u64; 3]>,
}

impl<'pe> Mailboxes<'pe> {
    /// Collective: allocates mailboxes with room for one entry for each index in `rows`.
    pub fn new(pe: &'pe Pe, layout: Layout, rows: impl Iterator<Item = u64>) -> Result<Self> {
        let mut room = 0;
        super::deliver(pe, rows.map(|row| (layout.locate(row).0, 1_u8)), |_| room += 1)?;
        Ok(Self { pe, count: pe.alloc(1)?, entries: pe.alloc(pe.world().max(room)?)? })
    }

    /// Collective: builds the matrix of these entries. The matrix has weights if `like` has.
    pub fn build(
        &mut self,
        like: &SparseMatrix,
        (rows, columns): (Layout, u64),
        entries: impl Iterator<Item = (u64, u64, f64)>,
    ) -> Result<SparseMatrix> {
        for (row, column, weight) in entries {
            let (rank, _) = rows.locate(row);
            self.entries.put(
                rank,
                self.count.fetch_add(rank, 0, 1),
                [row, column, weight.to_bits()],
            );
        }
        let (world, count) =
            (self.pe.world(), self.count.with_local(|count| std::mem::take(&mut count[0]))?);
        // Every entry is now on the PE that owns its row, so building the matrix only sorts the
        // entries.
        self.entries.with_local(|entries| match (like.weights(), entries[..count].iter()) {
            (Some(_), own) => SparseMatrix::build(
                world,
                rows,
                columns,
                own.map(|it| (it[0], it[1], f64::from_bits(it[2]))),
            ),
            (None, own) => SparseMatrix::build(world, rows, columns, own.map(|it| (it[0], it[1]))),
        })?
    }
}
