//! Tells the formats that declare their size from edge lists.

use std::path::Path;

use super::fields::{Fields, number};
use super::header::MOST_TITLE_LINES;
use super::options::Format;
use super::{dimacs, market};
use crate::io::{Lines, Parsed};

/// The most bytes of titles and comments that are searched for a header.
const MOST_TITLE_BYTES: u64 = 16 << 20;

pub(super) const NOT_SEVERAL: &str =
    "Matrix Market, DIMACS and METIS are read one file at a time; only edge lists can be joined";

/// The format of a header line that only one format has, if the file has such a line.
pub(super) fn recognize(lines: &mut Lines) -> Parsed<Option<Format>> {
    let mut titles = 0;
    while titles < MOST_TITLE_LINES && lines.offset() < MOST_TITLE_BYTES && lines.advance()? {
        let fields = Fields::new(lines.line());
        if market::banner(lines.line()).is_some() {
            return Ok(Some(Format::MatrixMarket));
        } else if dimacs::is_problem(lines.line()) {
            return Ok(Some(Format::Dimacs));
        } else if fields.all().len() > 1 && fields.all().iter().all(|field| number(field).is_ok()) {
            break;
        }
        titles += u64::from(!dimacs::is_comment(lines.line(), &fields));
    }
    Ok(None)
}

/// The file's extension in lower case, before any extension of a compressed file.
pub(super) fn extension(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let parts = name.split('.').skip(1).filter(|part| !["gz", "bz2", "xz", "zst"].contains(part));
    parts.last().unwrap_or_default().into()
}

pub(super) fn by_name(path: &Path) -> Format {
    match &*extension(path) {
        "mtx" | "mm" => Format::MatrixMarket,
        "gr" => Format::Dimacs,
        "graph" | "metis" => Format::Metis,
        _ => Format::Edges,
    }
}
