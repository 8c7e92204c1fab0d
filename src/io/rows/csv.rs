//! The rows of a CSV file, or of a file with another separator.

use super::headings::is_alike;
use crate::io::cell::Cell;
use crate::io::delimited::{Record, Syntax, has_row_names};
use crate::io::files::Parsed;
use crate::io::line_reader::Lines;

/// The most lines of titles that may come before the header.
const MOST_TITLE_LINES: u64 = 100;
const MOST_TITLE_BYTES: u64 = 16 << 20;
const SEPARATORS: &[u8] = b",\t;| ";

/// What a program says about a file that does not tell for itself.
#[derive(Clone, Debug, Default)]
pub(super) struct CsvOptions {
    pub separator: Option<u8>,
    /// For a file without a header.
    pub headings: Option<Vec<String>>,
    pub is_unquoted: bool,
}

pub(super) struct CsvRows {
    pub syntax: Syntax,
    pub headings: Vec<String>,
    /// The header's line, which is skipped where it comes again.
    header: Vec<u8>,
    record: Record,
    /// The field of each selected column.
    pub columns: Vec<Option<usize>>,
}

fn texts(line: &[u8], syntax: Syntax) -> Vec<String> {
    let mut record = Record::default();
    let fields = record.split(line, syntax).map(|()| record.fields(line));
    fields.into_iter().flatten().map(|field| String::from_utf8_lossy(field).into()).collect()
}

impl CsvRows {
    /// Reads the header. That is the first line, split at any usual separator, that has the most of `names`; or with
    /// no names, the first line that is not blank.
    pub fn new(lines: &mut Lines, options: &CsvOptions, names: &[String]) -> Parsed<Self> {
        let separators = options.separator.as_ref().map_or(SEPARATORS, std::slice::from_ref);
        let syntaxes = separators
            .iter()
            .map(|&it| Syntax { has_quotes: !options.is_unquoted, ..Syntax::new(it) });
        // The best rank so far, and that line's number, syntax and bytes.
        let mut best = None::<(usize, u64, Syntax, Vec<u8>)>;
        lines.is_rewindable = true;
        while lines.count < MOST_TITLE_LINES
            && lines.offset() < MOST_TITLE_BYTES
            && lines.advance()?
        {
            if lines.line().contains(&0) {
                return Err("this is not text in ASCII or UTF-8".into());
            }
            let rank = |&syntax: &Syntax| {
                let (fields, is_spaced) = (texts(lines.line(), syntax), syntax.separator == b' ');
                let found = match &options.headings {
                    Some(headings) => usize::from(fields.len() == headings.len()),
                    None => names
                        .iter()
                        .filter(|name| fields.iter().any(|it| is_alike(it, name)))
                        .count(),
                };
                // One word of a title may well be a name, so a space must find more than one.
                let found = found.saturating_sub(usize::from(
                    is_spaced && separators.len() > 1 && options.headings.is_none(),
                ));
                (found, if is_spaced { 0 } else { fields.len() })
            };
            let syntax = syntaxes.clone().rev().max_by_key(rank).expect("there is a separator");
            let found = rank(&syntax).0;
            if !texts(lines.line(), syntax).is_empty()
                && best.as_ref().is_none_or(|&(most, ..)| found > most)
            {
                best = Some((found, lines.count, syntax, lines.line().to_vec()));
                if found == names.len() || names.is_empty() || options.headings.is_some() {
                    break;
                }
            }
        }
        let (record, columns) = Default::default();
        let Some((found, number, syntax, header)) = best else {
            let (syntax, (headings, header)) = (Syntax::new(b','), Default::default());
            return Ok(Self { syntax, headings, header, record, columns });
        };
        if let Some(headings) = options.headings.clone() {
            lines.rewind();
            return Ok(Self { syntax, headings, header: Vec::new(), record, columns });
        }
        let mut headings = texts(&header, syntax);
        lines.rewind_to(number)?;
        if found == 0 && !names.is_empty() {
            let names = names.join(", ");
            return Err(format!(
                "no line is a header with any of the columns {names}; for a file without one, use `RowReader::headings`"
            ));
        }
        let is_longer = lines.advance()? && texts(lines.line(), syntax).len() == headings.len() + 1;
        if is_longer && has_row_names(&header, [lines.line()].into_iter()) {
            headings.insert(0, String::new());
        }
        lines.rewind_to(number).map(|()| Self { syntax, headings, header, record, columns })
    }

    #[inline]
    pub fn advance(&mut self, lines: &mut Lines) -> Parsed<bool> {
        while lines.advance()? {
            let is_plain = self.record.split_plain(lines.line(), self.syntax);
            if !is_plain {
                lines.join_quoted(self.syntax)?;
                self.record.split(lines.line(), self.syntax)?;
            }
            let (row, width) = (lines.line(), self.headings.len());
            let filled = self.record.filled(row);
            if filled == 0 && !row.contains(&b'"') || row == self.header {
                continue;
            } else if filled > width {
                let cure = "put quotes around a field that holds the separator";
                return Err(format!("the row has {filled} fields under {width} headings; {cure}"));
            } else if self.record.get(row, width.saturating_sub(1)).is_none()
                && let Some(&column) =
                    self.columns.iter().flatten().find(|&&it| self.record.get(row, it).is_none())
            {
                return Err(format!(
                    "column {:?}: the row ends before this column",
                    self.headings[column]
                ));
            }
            return Ok(true);
        }
        Ok(false)
    }

    #[inline(always)]
    pub fn cell<'a>(&'a self, lines: &'a Lines, index: usize) -> Option<Cell<'a>> {
        self.record.get(lines.line(), self.columns[index]?).map(Cell::Text)
    }
}
