//! The fields of CSV and its relatives.
//!
//! A quote counts only if a field starts with one. In such a field, each quote opens or closes a run in which
//! separators and line ends are text, and two quotes in a row stand for one. Blanks around a field are dropped.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::cell::quote;
use super::files::Parsed;

/// How a file separates its fields.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Syntax {
    /// A space stands for any run of spaces and tabs.
    pub separator: u8,
    pub has_quotes: bool,
    /// Whether a line that [is a comment](is_comment) ends at its line end, whatever its quotes.
    pub has_comments: bool,
}

/// Whether a line is blank, or starts with `#` or `%` after any separators.
#[inline]
pub(crate) fn is_comment(line: &[u8]) -> bool {
    let first = line.iter().find(|byte| !b" \t,;|\"\x0b\x0c\x1a".contains(byte));
    first.is_none_or(|first| b"#%".contains(first))
}

/// Whether rows with one more field than their header start with row names, as R's `write.table` saves them.
pub(crate) fn has_row_names<'a>(header: &[u8], mut rows: impl Iterator<Item = &'a [u8]>) -> bool {
    header.starts_with(b"\"") && header.ends_with(b"\"") && rows.all(|row| row.starts_with(b"\""))
}

impl Syntax {
    pub fn new(separator: u8) -> Self {
        Self { separator, has_quotes: true, has_comments: false }
    }

    #[inline(always)]
    fn separates(self, byte: u8) -> bool {
        byte == self.separator || self.separator == b' ' && byte == b'\t'
    }

    /// The field at `start`, without leading blanks, and the number of its quotes that count. `quotes` is 1
    /// if the field was opened on an earlier line.
    #[inline(always)]
    fn field(self, line: &[u8], mut start: usize, mut quotes: usize) -> (Range<usize>, usize) {
        let is_blank = |byte: u8| {
            byte.is_ascii_whitespace() && (self.separator == b' ' || byte != self.separator)
        };
        while line.get(start).is_some_and(|&byte| is_blank(byte)) {
            start += 1;
        }
        let (is_quoted, mut end) =
            (quotes > 0 || self.has_quotes && line.get(start) == Some(&b'"'), start);
        while let Some(&byte) = line.get(end) {
            if quotes % 2 == 1 {
                let Some(at) = memchr::memchr(b'"', &line[end..]) else {
                    return (start..line.len(), quotes);
                };
                (end, quotes) = (end + at, quotes + 1);
            } else if self.separates(byte) {
                break;
            } else {
                quotes += usize::from(is_quoted && byte == b'"');
            }
            end += 1;
        }
        (start..end, quotes)
    }

    /// Whether a quote is open at the end of a line, given whether one `is_open` at its start.
    #[inline]
    pub fn ends_in_quotes(self, line: &[u8], is_open: bool) -> bool {
        if !self.has_quotes || memchr::memchr(b'"', line).is_none() {
            return is_open;
        } else if !is_open
            && self.has_comments
            && matches!(line.trim_ascii_start(), [b'#' | b'%', ..])
        {
            return false;
        }
        let (mut field, mut quotes) = self.field(line, 0, is_open.into());
        while field.end < line.len() {
            (field, quotes) = self.field(line, field.end + 1, 0);
        }
        quotes % 2 == 1
    }
}

/// The places of a row's fields. One `Record` serves many rows, so that a row costs no allocation.
#[derive(Default)]
pub(crate) struct Record {
    /// Ranges of the row. Offsets past the row's length continue in `unescaped`.
    fields: Vec<Range<usize>>,
    /// The fields that had two quotes for one.
    unescaped: Vec<u8>,
}

impl Record {
    /// Splits a row, unless the row has a quote that counts. Returns whether it did.
    #[inline]
    pub fn split_plain(&mut self, row: &[u8], syntax: Syntax) -> bool {
        if syntax.separator == b' ' {
            return false;
        }
        self.fields.clear();
        let (separators, quotes) = (wide::u8x16::splat(syntax.separator), wide::u8x16::splat(b'"'));
        let mut start = 0;
        for offset in (0..row.len()).step_by(16) {
            // The last block overlaps the one before, which saves a copy.
            let (block, seen) = match (row[offset..].first_chunk(), row.last_chunk()) {
                (Some(&block), _) => (block, 0),
                (_, Some(&last)) => (last, offset + 16 - row.len()),
                _ => (std::array::from_fn(|at| row.get(at).copied().unwrap_or(b'\n')), 0),
            };
            let block = wide::u8x16::from_array(block);
            if syntax.has_quotes && block.simd_eq(quotes).to_bitmask() != 0 {
                return false;
            }
            let mut ends = block.simd_eq(separators).to_bitmask() >> seen;
            while ends != 0 {
                let end = offset + ends.trailing_zeros() as usize;
                self.fields.push(trimmed(row, start..end));
                (start, ends) = (end + 1, ends & (ends - 1));
            }
        }
        self.fields.push(trimmed(row, start..row.len()));
        true
    }

    /// Splits any row. A field with text after its closing quote is kept as it is written.
    pub fn split(&mut self, row: &[u8], syntax: Syntax) -> Parsed<()> {
        self.fields.clear();
        self.unescaped.clear();
        let mut start = 0;
        while start <= row.len() {
            let (field, quotes) = syntax.field(row, start, 0);
            start = field.end + 1;
            let field = trimmed(row, field);
            let text = &row[field.clone()];
            self.fields.push(match text {
                _ if quotes == 0 => field,
                [b'"', .., b'"'] if quotes == 2 => field.start + 1..field.end - 1,
                [b'"', inner @ .., b'"'] if quotes % 2 == 0 && has_only_pairs(inner) => {
                    let first = row.len() + 1 + self.unescaped.len();
                    let pieces = inner.split_inclusive(|&byte| byte == b'"');
                    pieces.step_by(2).for_each(|piece| self.unescaped.extend(piece));
                    first..row.len() + 1 + self.unescaped.len()
                }
                // A stray quote must not swallow the rows up to the next stray quote.
                _ if quotes % 2 == 1 || memchr::memchr2(b'\n', b'\r', text).is_some() => {
                    return Err(format!("the quote in {} is not closed", quote(text)));
                }
                _ => field,
            });
        }
        Ok(())
    }

    /// The number of fields, without empty ones at the end. DOS ends a file with Ctrl-Z.
    #[inline]
    pub fn filled(&self, row: &[u8]) -> usize {
        let is_filled = |&index: &usize| !matches!(self.get(row, index), Some([] | [0x1a]));
        (0..self.fields.len()).rfind(is_filled).map_or(0, |last| last + 1)
    }

    #[inline(always)]
    pub fn get<'a>(&'a self, row: &'a [u8], index: usize) -> Option<&'a [u8]> {
        let Range { start, end } = *self.fields.get(index)?;
        Some(
            row.get(start..end)
                .unwrap_or_else(|| &self.unescaped[start - row.len() - 1..end - row.len() - 1]),
        )
    }

    /// The fields, without empty ones at the end.
    pub fn fields<'a>(&'a self, row: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        (0..self.filled(row)).filter_map(|index| self.get(row, index))
    }
}

/// Whether every quote is one of two in a row.
fn has_only_pairs(text: &[u8]) -> bool {
    text.split(|&byte| byte == b'"').skip(1).step_by(2).all(<[u8]>::is_empty)
}

#[inline(always)]
fn trimmed(row: &[u8], field: Range<usize>) -> Range<usize> {
    if let [b'!'..=255, .., b'!'..=255] = row[field.clone()] {
        return field;
    }
    let text = row[field.clone()].trim_ascii_start();
    let start = field.end - text.len();
    start..start + text.trim_ascii_end().len()
}
