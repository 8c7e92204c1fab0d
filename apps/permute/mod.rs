//! Permute: the rows of a sparse matrix, and its columns, go to random new places.

use windrow::graph::generate::scramble;
use windrow::graph::{Layout, SparseMatrix, Weights};
use windrow::rma::Symmetric;
use windrow::{Pe, Result};

use crate::harness::{
    Answer, GraphOptions, Input, Kernel, Mailboxes, Mode, Verdict, Wanted, Work, fingerprint, made,
    make,
};

struct Permute<'pe> {
    pe: &'pe Pe,
    matrix: SparseMatrix,
    /// The new places of this PE's rows and columns. A run asks other PEs for the places of theirs.
    new_rows: Vec<u64>,
    new_columns: Symmetric<'pe, u64>,
    expected: Option<u64>,
    result: Option<SparseMatrix>,
    mailboxes: Option<Mailboxes<'pe>>,
}

pub fn prepare<'pe>(
    pe: &'pe Pe,
    input: &Input,
    options: &GraphOptions,
) -> Result<Box<dyn Kernel + 'pe>> {
    let matrix =
        options.load(pe, input, Wanted { weights: Weights::Kept, ..Wanted::default() })?.matrix;
    let shuffle = |layout: Layout, stream| {
        let place = scramble(layout.len(), input.random(stream).u64(..));
        (place, Vec::from_iter(layout.local_indices().map(place)))
    };
    let ((rows, new_rows), (columns, places)) =
        (shuffle(matrix.rows(), 0), shuffle(matrix.columns(), 1));
    let new_columns = pe.alloc(matrix.columns().max_local_len())?;
    new_columns.put_slice(pe.rank(), 0, &places);
    let expected = input
        .is_checked
        .then(|| fingerprint(pe, &matrix, |row, column| (rows(row), columns(column))))
        .transpose()?;
    Ok(Box::new(Permute {
        pe,
        matrix,
        new_rows,
        new_columns,
        expected,
        result: None,
        mailboxes: None,
    }))
}

impl Kernel for Permute<'_> {
    fn work(&self) -> Work {
        Work::of(&self.matrix)
    }

    fn reset(&mut self, mode: Mode) -> Result<()> {
        self.result = None;
        if mode == Mode::Direct {
            let rows = self.matrix.local_entries().map(|(row, _)| self.new_rows[row]);
            make(&mut self.mailboxes, || Mailboxes::new(self.pe, self.matrix.rows(), rows))?;
        }
        Ok(())
    }

    fn run(&mut self, mode: Mode) -> Result<()> {
        let Self { pe, matrix, new_rows, new_columns, mailboxes, .. } = self;
        let columns = matrix.columns();
        self.result = Some(if mode == Mode::Direct {
            let moved = new_rows.iter().enumerate().flat_map(|(offset, &row)| {
                let new_columns = &*new_columns;
                matrix.weighted_row(offset).map(move |(column, weight)| {
                    let (rank, offset) = columns.locate(column);
                    (row, new_columns.get(rank, offset), weight)
                })
            });
            made(mailboxes).build(matrix, (matrix.rows(), columns.len()), moved)?
        } else {
            new_columns.with_local(|own| {
                matrix.permute(pe.world(), new_rows, &own[..columns.local_len()])
            })??
        });
        Ok(())
    }

    fn check(&mut self) -> Result<Verdict> {
        Verdict::of_matrix(self.pe, made(&mut self.result), self.expected)
    }

    fn answer(&mut self) -> Result<Answer<'_>> {
        Ok(Answer::matrix(made(&mut self.result)))
    }
}
