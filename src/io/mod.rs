//! Reads and writes text and tables in parallel.
//!
#![doc = include_str!("../../docs/tables.md")]

mod cell;
mod copies;
mod delimited;
mod files;
mod line_reader;
mod lines;
mod read_lines;
mod rows;
mod share;
mod source;
mod split;
mod write;

pub(crate) use cell::{Cell, ColumnType, quote};
pub(crate) use delimited::{Record, Syntax, has_row_names, is_comment};
pub(crate) use files::{Parsed, input_error};
pub(crate) use line_reader::Lines;
pub use lines::{Line, lines};
pub use read_lines::read_lines;
pub use rows::{RowReader, Rows, rows};
pub(crate) use rows::{Table, find_heading};
pub(crate) use share::{Piece, Share};
pub(crate) use source::{Content, content};
pub(crate) use split::FileSplit;
pub use write::{RowWriter, TableFile, TableFormat, write_rows};
