//! Encodes rows on the PE that has them, and checks that all rows have the same columns.

use serde::Serialize;

use super::serialize::for_each_cell;
use crate::encoding::{decode, encode};
use crate::io::cell::Cell;
use crate::io::files::Parsed;
use crate::rma::Team;
use crate::tools::spreadsheet_text;
use crate::{Error, ErrorKind, Result};

/// The kinds of cell, as bits of a set. In a tagged cell, a kind or [`NULL`] is the first byte.
pub(super) const NULL: u8 = 0;
pub(super) const BOOL: u8 = 1;
pub(super) const SIGNED: u8 = 2;
pub(super) const UNSIGNED: u8 = 4;
pub(super) const FLOAT: u8 = 8;
pub(super) const TEXT: u8 = 16;
/// Text that is not UTF-8.
pub(super) const BYTES: u8 = 32;

#[derive(Clone, Copy)]
pub(super) enum Encoding {
    /// The lines of a text file. Unless the text `is_verbatim`, no cell can be taken for a formula.
    Text { separator: u8, is_verbatim: bool },
    /// For Parquet. Each cell is its kind, 8 bytes with its value or length, and any text.
    Tagged,
}

impl Encoding {
    /// Appends a cell, and returns the cell's kind if the encoding has kinds.
    #[inline]
    fn append(self, cell: Cell<'_>, column: usize, out: &mut Vec<u8>) -> u8 {
        let Self::Text { separator, is_verbatim } = self else { return append_tagged(cell, out) };
        out.extend((column > 0).then_some(separator));
        match cell {
            Cell::Signed(value) => {
                out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes())
            }
            Cell::Unsigned(value) => {
                out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes())
            }
            Cell::Text(text) => append_text(text, separator, is_verbatim, out),
            other => out.extend_from_slice(&other.text()),
        }
        NULL
    }

    /// Ends the row that starts at `start`, and has this many cells.
    #[inline]
    fn end_row(self, start: usize, width: usize, out: &mut Vec<u8>) {
        if let Self::Text { .. } = self {
            // Readers skip a row of separators alone.
            out.extend_from_slice(if out.len() - start < width { b"\"\"\n" } else { b"\n" });
        }
    }

    pub fn header(self, headings: &[String]) -> Vec<u8> {
        let mut out = Vec::new();
        for (column, heading) in headings.iter().enumerate() {
            self.append(Cell::Text(heading.as_bytes()), column, &mut out);
        }
        self.end_row(0, headings.len(), &mut out);
        out
    }
}

fn append_text(text: &[u8], separator: u8, is_verbatim: bool, out: &mut Vec<u8>) {
    let is_special = |&byte: &u8| byte == separator || matches!(byte, b'"' | b'\n' | b'\r');
    let needs_quotes = text.iter().any(is_special) || text.trim_ascii().len() < text.len();
    out.extend(needs_quotes.then_some(b'"'));
    if !is_verbatim && !text.first().is_some_and(u8::is_ascii_alphanumeric) {
        let text = String::from_utf8_lossy(text);
        out.extend(
            (spreadsheet_text(&text) != text && text.parse::<i64>().is_err()).then_some(b'\''),
        );
    }
    for piece in text.split_inclusive(|&byte| needs_quotes && byte == b'"') {
        out.extend_from_slice(piece);
        out.extend(piece.ends_with(b"\"").then_some(b'"'));
    }
    out.extend(needs_quotes.then_some(b'"'));
}

fn append_tagged(cell: Cell<'_>, out: &mut Vec<u8>) -> u8 {
    let (kind, word, text) = match cell {
        Cell::Null => (NULL, 0, &[][..]),
        Cell::Bool(value) => (BOOL, value.into(), &[][..]),
        Cell::Signed(value) => (SIGNED, value as u64, &[][..]),
        Cell::Unsigned(value) => (UNSIGNED, value, &[][..]),
        Cell::Float(value) => (FLOAT, value.to_bits(), &[][..]),
        Cell::Text(text) => {
            (if str::from_utf8(text).is_ok() { TEXT } else { BYTES }, text.len() as u64, text)
        }
        Cell::Json(text) => (TEXT, text.len() as u64, text.as_bytes()),
    };
    out.push(kind);
    out.extend_from_slice(&word.to_le_bytes());
    out.extend_from_slice(text);
    kind
}

/// The columns of a table.
#[derive(Default)]
pub(super) struct Columns {
    /// The names that the rows give, which are empty for a tuple. `None` until there is a row.
    pub names: Option<Vec<String>>,
    /// The set of kinds that each column has had so far.
    pub kinds: Vec<u8>,
}

impl Columns {
    /// Appends the encoding of a row.
    #[inline]
    pub fn encode(
        &mut self,
        row: &impl Serialize,
        encoding: Encoding,
        out: &mut Vec<u8>,
    ) -> Parsed<()> {
        let names = match &self.names {
            Some(names) => names,
            None => {
                let mut names = Vec::new();
                for_each_cell(row, |name, _| names.push(name.unwrap_or_default().to_owned()))?;
                self.kinds = vec![NULL; names.len()];
                self.names.insert(names)
            }
        };
        let (start, mut width, mut fits) = (out.len(), 0, true);
        for_each_cell(row, |name, cell| {
            fits &= names.get(width).is_some_and(|known| known == name.unwrap_or_default());
            if fits {
                self.kinds[width] |= encoding.append(cell, width, out);
            }
            width += 1;
        })?;
        encoding.end_row(start, width, out);
        if fits && width == names.len() { Ok(()) } else { Err(DIFFERENT.into()) }
    }

    /// Collective: gives every PE the columns of all PEs' rows so far.
    pub fn agree(&mut self, team: &Team) -> Result<()> {
        let root = team.min(if self.names.is_some() { team.rank() } else { team.size() })?;
        if root == team.size() {
            return Ok(());
        }
        let mut own = Vec::new();
        team.agree(encode(&self.names, &mut own))?;
        let bytes = team.collect(if team.rank() == root { &own[..] } else { &[] })?;
        let fits = self.names.is_none() || own == bytes;
        team.agree(fits.then_some(()).ok_or_else(|| Error::new(ErrorKind::Misuse, DIFFERENT)))?;
        self.names = decode(&bytes)?;
        self.kinds.resize(self.names.as_ref().map_or(0, Vec::len), NULL);
        team.reduce_with(&mut self.kinds, |one: u8, other| one | other)
    }
}

const DIFFERENT: &str =
    "the rows do not all have the same columns in the same order; for maps, use a `BTreeMap`";
