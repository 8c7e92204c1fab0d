//! Tests on the sampled rows of an edge list.

use std::collections::HashMap;

use super::dialect::{Dialect, Row, integer_label};
use crate::graph::read::fields::{is_grouped, number};

/// A header row is looked for only among this many rows.
pub(super) const MOST_HEADER_ROWS: usize = 20;

/// Whether the row has integers in these columns. A number with thousands separators counts, so
/// that such a row is later refused instead of being taken for names or a header.
pub(super) fn is_numeric(row: &Row, columns: &[usize]) -> bool {
    columns.iter().all(|&column| {
        row.get(column).is_some_and(|it| integer_label(it).is_some() || is_grouped(it, b','))
    })
}

pub(super) fn has_number(row: &Row, column: usize) -> bool {
    row.get(column).is_some_and(|field| number(field).is_ok())
}

pub(super) fn texts(row: &Row) -> Vec<String> {
    row.iter().map(|field| String::from_utf8_lossy(field).into()).collect()
}

/// The rows that surely hold no title or header.
pub(super) fn later(rows: &[Row]) -> &[Row] {
    &rows[rows.len() / 2..]
}

pub(super) fn usual_width(rows: &[Row]) -> usize {
    let mut widths = HashMap::<usize, usize>::new();
    later(rows).iter().for_each(|row| *widths.entry(row.len()).or_default() += 1);
    widths.into_iter().max_by_key(|&(width, count)| (count, width)).map_or(0, |it| it.0)
}

/// Whether a row is `0,1,2` and so on, as pandas heads columns that have no names.
pub(super) fn is_frame_header(row: &Row) -> bool {
    row.len() > 1
        && row
            .iter()
            .zip(0..)
            .all(|(field, column): (_, u32)| *field == column.to_string().as_bytes())
}

/// Whether the first column could be the row numbers of a data frame.
pub(super) fn has_ascending_start(rows: &[Row]) -> bool {
    let labels = rows.iter().map(|row| integer_label(row.first()?)).collect::<Option<Vec<_>>>();
    labels.is_some_and(|labels| labels.is_sorted_by(|one, other| one < other))
}

/// Whether a row's source or target appears in a later, different row, which suggests that the row is an edge and
/// not a header.
pub(super) fn has_recurring_vertex(dialect: &Dialect, rows: &[Row], index: usize) -> bool {
    let ends =
        |index: usize| dialect.columns.ends.iter().filter_map(move |&end| rows[index].get(end));
    let others = (index + 1..rows.len()).filter(|&other| rows[other] != rows[index]);
    rows[index].len() > 1
        && ends(index).any(|name| others.clone().flat_map(ends).any(|it| it == name))
}
