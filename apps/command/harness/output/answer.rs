//! A kernel's answer as text.

use std::fmt::Display;
use std::io::{self, Write};

use windrow::graph::{Label, Labels, Layout, SparseMatrix};
use windrow::tools::spreadsheet_text;

type Writer<'a> = dyn Fn(usize, &mut Vec<u8>) -> io::Result<()> + 'a;

/// One PE's part of an answer.
pub struct Answer<'a> {
    pub heading: String,
    /// Who has which row.
    pub rows: Layout,
    /// Roughly, the lines of all rows together.
    pub lines: u64,
    /// Writes those of the row at an offset.
    pub write: Box<Writer<'a>>,
}

/// A name stays one field of text, whatever is in it.
pub fn write_label(label: &Label, out: &mut Vec<u8>) -> io::Result<()> {
    let Label::Name(name) = label else { return write!(out, "{label}") };
    let text = label.to_string();
    let is_formula = spreadsheet_text(&text) != text && text.parse::<i64>().is_err();
    let quote: &[u8] = if name.iter().any(|byte| b"\t\"".contains(byte)) { b"\"" } else { b"" };
    let doubled = name.split(|&byte| byte == b'"').collect::<Vec<_>>().join(&b"\"\""[..]);
    out.write_all(&[quote, &b"'"[..is_formula.into()], &doubled, quote].concat())
}

impl<'a> Answer<'a> {
    /// A line for each row: its label, a tab, and what `fields` writes for its offset.
    pub fn table(
        rows: Layout,
        labels: &'a Labels,
        fields: impl Fn(usize, &mut Vec<u8>) -> io::Result<()> + 'a,
    ) -> Self {
        Self::lines(rows, move |offset, out| {
            write_label(&labels.get(rows, offset), out)?;
            out.push(b'\t');
            fields(offset, out)
        })
    }

    /// The same, with one value.
    pub fn values<T: Display>(
        rows: Layout,
        labels: &'a Labels,
        value: impl Fn(usize) -> T + 'a,
    ) -> Self {
        Self::table(rows, labels, move |offset, out| write!(out, "{}", value(offset)))
    }

    /// A line for each row, without its end.
    pub fn lines(rows: Layout, line: impl Fn(usize, &mut Vec<u8>) -> io::Result<()> + 'a) -> Self {
        let write =
            Box::new(move |offset, out: &mut Vec<u8>| line(offset, out).map(|()| out.push(b'\n')));
        Self { heading: String::new(), rows, lines: rows.len(), write }
    }

    /// Matrix Market.
    pub fn matrix(matrix: &'a SparseMatrix) -> Self {
        let (rows, lines, is_weighted) =
            (matrix.rows(), matrix.entry_count(), matrix.weights().is_some());
        let (field, columns) =
            (if is_weighted { "real" } else { "pattern" }, matrix.columns().len());
        let heading = format!(
            "%%MatrixMarket matrix coordinate {field} general\n{} {columns} {lines}\n",
            rows.len()
        );
        let write = move |offset, out: &mut Vec<u8>| {
            matrix.weighted_row(offset).try_for_each(|(column, weight)| {
                write!(out, "{} {}", rows.index(offset) + 1, column + 1)?;
                if is_weighted { writeln!(out, " {}", Real(weight)) } else { writeln!(out) }
            })
        };
        Self { heading, rows, lines, write: Box::new(write) }
    }
}

/// Shows the fewest digits that read back the same, with an exponent if they would be far from the point.
pub struct Real(pub f64);

impl Display for Real {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.0 == 0.0 || (1e-5..1e16).contains(&self.0.abs()) {
            self.0.fmt(out)
        } else {
            write!(out, "{:e}", self.0)
        }
    }
}
