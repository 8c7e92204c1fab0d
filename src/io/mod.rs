//! Reads text files in parallel: each PE takes the lines of one byte range of a file.

mod copies;
mod line_reader;
mod lines;
mod read_lines;
mod split;

pub(crate) use line_reader::Lines;
pub use lines::{Line, lines};
pub use read_lines::read_lines;
pub(crate) use split::{FileSplit, Parsed, input_error};
