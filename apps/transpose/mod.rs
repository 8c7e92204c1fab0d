//! Transpose: every entry of a sparse matrix goes to the owner of its column.

use windrow::graph::{SparseMatrix, Weights};
use windrow::{Pe, Result};

use crate::harness::{
    Answer, GraphOptions, Input, Kernel, Mailboxes, Mode, Verdict, Wanted, Work, entries,
    fingerprint, made, make,
};

struct Transpose<'pe> {
    pe: &'pe Pe,
    matrix: SparseMatrix,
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
    let expected = input
        .is_checked
        .then(|| fingerprint(pe, &matrix, |row, column| (column, row)))
        .transpose()?;
    Ok(Box::new(Transpose { pe, matrix, expected, result: None, mailboxes: None }))
}

impl Kernel for Transpose<'_> {
    fn work(&self) -> Work {
        Work::of(&self.matrix)
    }

    fn reset(&mut self, mode: Mode) -> Result<()> {
        self.result = None;
        if mode == Mode::Direct {
            let columns = self.matrix.local_entries().map(|(_, column)| column);
            make(&mut self.mailboxes, || Mailboxes::new(self.pe, self.matrix.columns(), columns))?;
        }
        Ok(())
    }

    fn run(&mut self, mode: Mode) -> Result<()> {
        let matrix = &self.matrix;
        let flipped = entries(matrix).map(|(row, column, weight)| (column, row, weight));
        self.result = Some(match mode {
            Mode::Direct => made(&mut self.mailboxes).build(
                matrix,
                (matrix.columns(), matrix.rows().len()),
                flipped,
            ),
            _ => matrix.transpose(self.pe.world()),
        }?);
        Ok(())
    }

    fn check(&mut self) -> Result<Verdict> {
        Verdict::of_matrix(self.pe, made(&mut self.result), self.expected)
    }

    fn answer(&mut self) -> Result<Answer<'_>> {
        Ok(Answer::matrix(made(&mut self.result)))
    }
}
