//! One open table of any format: its headings, and the selected cells of one row at a time.

use std::fmt::Display;

use super::csv::{CsvOptions, CsvRows};
use super::headings::find_all;
use super::json::JsonRows;
#[cfg(feature = "parquet")]
use super::parquet::ParquetRows;
use crate::Error;
use crate::io::cell::{Cell, ColumnType};
use crate::io::delimited::Syntax;
use crate::io::files::Parsed;
use crate::io::line_reader::Lines;
use crate::io::share::Piece;
use crate::io::source::Content;

/// The limit on a row of a text file, with any line ends in its quotes.
const MOST_ROW_BYTES: usize = 64 << 20;

enum Format {
    Csv(CsvRows),
    Json(JsonRows),
    #[cfg(feature = "parquet")]
    Parquet(Box<ParquetRows>),
}

/// The methods that take `lines` need the reader that the table was opened with.
pub(crate) struct Table(Format);

impl Table {
    /// Opens a file that names its columns itself: JSON Lines or Parquet.
    pub fn new(lines: &mut Lines, content: Content) -> Parsed<Self> {
        Self::with_header(lines, content, &CsvOptions::default(), &[])
    }

    /// Opens a file of any format. In a CSV file, the header is the line that has the most of `names`.
    pub(super) fn with_header(
        lines: &mut Lines,
        content: Content,
        options: &CsvOptions,
        names: &[String],
    ) -> Parsed<Self> {
        lines.most_bytes = MOST_ROW_BYTES;
        Ok(Self(match (content, &lines.file) {
            (Content::Text, _) => Format::Csv(CsvRows::new(lines, options, names)?),
            (Content::JsonLines, _) => Format::Json(JsonRows::new(lines)?),
            #[cfg(feature = "parquet")]
            (Content::Parquet, Some(file)) => {
                let file = file.try_clone().map_err(|cause| crate::ulimit::describe(&cause))?;
                Format::Parquet(Box::new(ParquetRows::new(file)?))
            }
            (Content::Parquet, None) => {
                return Err(
                    "Parquet must be a plain file: not a pipe, and not compressed again".into()
                );
            }
            #[cfg(not(feature = "parquet"))]
            (Content::Parquet, _) => {
                return Err("Parquet needs the feature `parquet` of the windrow crate".into());
            }
        }))
    }

    /// Empty for a text file with no rows and no header.
    pub fn headings(&self) -> &[String] {
        match &self.0 {
            Format::Csv(rows) => &rows.headings,
            Format::Json(rows) => &rows.headings,
            #[cfg(feature = "parquet")]
            Format::Parquet(rows) => &rows.headings,
        }
    }

    /// The type of the column at this position among the headings.
    pub fn column_type(&self, column: usize) -> ColumnType {
        match &self.0 {
            Format::Csv(_) => ColumnType::Other,
            Format::Json(rows) => rows.types[column],
            #[cfg(feature = "parquet")]
            Format::Parquet(rows) => rows.column_type(column),
        }
    }

    /// How the file's lines make rows, if the file has lines.
    pub fn syntax(&self) -> Option<Syntax> {
        match &self.0 {
            Format::Csv(rows) => Some(rows.syntax),
            Format::Json(_) => Some(Syntax { has_quotes: false, ..Syntax::new(b',') }),
            #[cfg(feature = "parquet")]
            Format::Parquet(_) => None,
        }
    }

    /// Selects the columns with these names, or with no names all columns. Then moves to the piece's first row.
    pub fn begin(&mut self, lines: &mut Lines, piece: &Piece, names: &[String]) -> Parsed<()> {
        let columns =
            find_all(self.headings(), if names.is_empty() { self.headings() } else { names })?;
        match &mut self.0 {
            Format::Csv(rows) => rows.columns = columns,
            Format::Json(rows) => rows.select(names, &columns),
            #[cfg(feature = "parquet")]
            Format::Parquet(rows) => {
                rows.restrict(&piece.range);
                return rows.select(&columns);
            }
        }
        piece.restrict(lines, self.syntax())
    }

    /// Moves to the next row. Returns false at the end of the piece.
    #[inline(always)]
    pub fn advance(&mut self, lines: &mut Lines) -> Parsed<bool> {
        match &mut self.0 {
            Format::Csv(rows) => rows.advance(lines),
            Format::Json(rows) => rows.advance(lines),
            #[cfg(feature = "parquet")]
            Format::Parquet(rows) => rows.advance(),
        }
    }

    /// The names of the current row's cells, if those differ from row to row.
    pub(super) fn row_keys(&self) -> Option<Vec<String>> {
        if let Format::Json(rows) = &self.0 { rows.keys() } else { None }
    }

    /// The current row's cell in a selected column; or `None` if the file lacks that column.
    #[inline(always)]
    pub fn cell<'a>(&'a self, lines: &'a Lines, index: usize) -> Option<Cell<'a>> {
        match &self.0 {
            Format::Csv(rows) => rows.cell(lines, index),
            Format::Json(rows) => rows.cell(index),
            #[cfg(feature = "parquet")]
            Format::Parquet(rows) => rows.cell(index),
        }
    }

    /// The fast path for a cell that the file stores as an integer of 0 or more.
    #[inline(always)]
    #[cfg_attr(not(feature = "parquet"), allow(unused_variables))]
    pub fn natural(&self, index: usize) -> Option<u64> {
        match &self.0 {
            #[cfg(feature = "parquet")]
            Format::Parquet(rows) => rows.natural(index),
            _ => None,
        }
    }

    /// An error that names the file and the current row.
    pub fn error(&self, lines: &Lines, piece: &Piece, cause: impl Display) -> Error {
        match &self.0 {
            #[cfg(feature = "parquet")]
            Format::Parquet(rows) => piece.error(0, format_args!("row {}: {cause}", rows.number)),
            _ => piece.error(lines.count, cause),
        }
    }
}
