//! Infers the dialect of an edge list from a sample of its first rows, and finds where the edges
//! start.

use std::collections::HashMap;

use super::digit_groups::{
    doubtful_commas, has_inner_commas, has_spaced_groups, majority, may_have_inner_commas,
};
use super::edges::{Dialect, NONE, Row, column_role, integer_label, split};
use super::fields::{Fields, is_grouped, is_grouped_value, number, quote};
use super::{Format, Reader, Weights};
use crate::io::{Lines, Parsed};

/// The sample ends after this many rows, or after `MOST_BYTES`.
const MOST_ROWS: usize = 1000;
const MOST_BYTES: u64 = 16 << 20;
/// A header row is looked for only among this many rows.
const MOST_HEADER_ROWS: usize = 20;

/// Whether the row has integers in these columns. A number with thousands separators counts, so
/// that such a row is later refused instead of being taken for names or a header.
fn is_numeric(row: &Row, columns: &[usize]) -> bool {
    columns.iter().all(|&column| {
        row.get(column).is_some_and(|it| integer_label(it.clone()).is_ok() || is_grouped(it, b','))
    })
}

fn has_number(row: &Row, column: usize) -> bool {
    row.get(column).is_some_and(|field| number(field).is_ok())
}

/// The columns of the source, the target and the weight, if the row names the first two.
fn named_columns(row: &Row) -> Option<[usize; 3]> {
    let find = |wanted| row.iter().position(|field| column_role(field) == Some(wanted));
    Some([find(0)?, find(1)?, find(2).unwrap_or(NONE)])
}

/// Infers the dialect, and leaves `lines` just before the first edge. `lines` must be rewindable.
pub(super) fn sniff_dialect(lines: &mut Lines, reader: &Reader) -> Parsed<Dialect> {
    let (mut kept, mut tagged, mut mirrored) = (Vec::new(), Vec::new(), 0);
    while kept.len() < MOST_ROWS
        && lines.offset() < MOST_BYTES
        && lines.advance().map_err(|cause| cause.to_string())?
    {
        let (line, fields) = (lines.line(), Fields::new(lines.line()));
        match fields.all() {
            _ if line.contains(&0) => {
                return Err("this is not plain text (ASCII or UTF-8, perhaps in gzip)".into());
            }
            [b"%", b"sym", ..] if lines.count == 1 => mirrored = 1,
            _ if reader.header_rows.is_some_and(|rows| lines.count <= rows) => {}
            [b"%", b"bip", ..] if lines.count == 1 && reader.format.is_none() => {
                return Err("the two sides of a bipartite file use the same numbers; to take those as the same vertices, give --format edges".into());
            }
            [[b'#', _, ..], _, ..] if tagged.len() < MOST_ROWS => {
                tagged.push((lines.count, line.to_vec()))
            }
            _ if !fields.is_comment() => kept.push((lines.count, line.to_vec())),
            _ => {}
        }
    }
    let kept = if kept.is_empty() { tagged } else { kept };
    let texts = Vec::from_iter(kept.iter().map(|(_, text)| &text[..]));
    let (dialect, skipped) = infer_dialect(&texts, reader).map_err(|(row, cause)| {
        lines.count = row.map_or(0, |row| kept[row].0);
        cause
    })?;
    let last = skipped.checked_sub(1).map_or(reader.header_rows.unwrap_or(0), |row| kept[row].0);
    lines.rewind();
    while lines.count < last && lines.advance().map_err(|cause| cause.to_string())? {}
    Ok(Dialect { mirrored, ..dialect })
}

/// Returns the dialect and the number of rows before the edges, or an error with the index of the
/// row at fault.
fn infer_dialect(
    texts: &[&[u8]],
    reader: &Reader,
) -> Result<(Dialect, usize), (Option<usize>, String)> {
    // The second half of the sample is assumed to hold no title or header.
    let half = texts.len() / 2;
    let split_all = |separator| {
        Vec::from_iter(texts.iter().map(|text| split(text, separator).unwrap_or_default()))
    };
    let (comma, [spaced, barred]) = (usize::from(b','), b" |".map(|it| split_all(it.into())));
    let top_rows = if reader.header_rows.is_some() { 0 } else { MOST_HEADER_ROWS.min(texts.len()) };
    let is_heading = |row: &Row| named_columns(row).is_some() && !row.concat().contains(&b',');
    let are_commas_inner = [&spaced, &barred].iter().any(|rows| {
        majority(&rows[half..], has_inner_commas)
            || majority(&rows[half..], may_have_inner_commas)
                && rows[..top_rows].iter().any(is_heading)
    });
    let splits_most = |&separator: &usize| {
        majority(&split_all(separator)[half..], |row| row.len() > 1)
            && !(separator == comma && are_commas_inner)
    };
    let Some(mut separator) = b"\t;,| ".map(usize::from).into_iter().find(splits_most) else {
        return Err((
            (!texts.is_empty()).then_some(half),
            "expected edges, each a line with a source and a target".into(),
        ));
    };
    let mut rows = split_all(separator);
    let header = (0..top_rows).find_map(|row| Some((row, named_columns(&rows[row])?)));
    if separator == comma
        && top_rows > 0
        && header.is_none()
        && let Some(row) = doubtful_commas([&spaced, &barred], &rows)
    {
        let advice = "save numbers without commas, or if the commas separate fields, \
                      give --header-rows with the number of lines before the edges, even 0";
        let row_text = quote(texts[row]);
        let cause = format!("the commas in {row_text} may mark thousands or decimals; {advice}");
        return Err((Some(row), cause));
    }
    // A first column without a heading holds row numbers, as a data frame writes them. Skip that
    // column.
    let first = usize::from(
        top_rows > 0
            && rows[0].len() > 2
            && rows[0][0].is_empty()
            && majority(&rows[half..], |row| row.len() > 2 && !row[0].is_empty()),
    );
    let mut columns = header.map_or([first, first + 1, NONE], |(_, columns)| columns);
    let is_named = reader.format == Some(Format::Names);
    let is_plain = |row: &Row| {
        is_numeric(row, &[0, 1]) && (2..row.len()).all(|column| has_number(row, column))
    };
    // Spaces and tabs may be mixed, or repeated to line numbers up.
    let is_tabbed = separator == usize::from(b'\t');
    let is_loose = separator == usize::from(b' ')
        || is_tabbed
            && !majority(&rows[half..], is_plain)
            && header.is_none()
            && !rows.iter().any(has_spaced_groups);
    if is_loose
        && !is_named
        && !spaced.iter().any(|row| row.first().is_some_and(|from| is_grouped(from, b',')))
        && matches!(columns, [0, 1, 2 | NONE])
        && majority(&split_all(NONE)[half..], is_plain)
    {
        (separator, rows) = (NONE, split_all(NONE));
    }
    let mut widths = HashMap::<usize, usize>::new();
    rows[half..].iter().for_each(|row| *widths.entry(row.len()).or_default() += 1);
    let width =
        widths.into_iter().max_by_key(|&(width, count)| (count, width)).map_or(0, |it| it.0);
    let after = columns[0].max(columns[1]) + 1;
    if columns[2] == NONE
        && (header.is_none() || width == after + 1)
        && majority(&rows[half..], |row| has_number(row, after))
    {
        columns[2] = after;
    }
    let numeric = !is_named && majority(&rows[half..], |row| is_numeric(row, &columns[..2]));
    let headings = header.map_or(0, |(row, _)| rows[row].len());
    let decimal_comma = (rows.iter().filter_map(|row| row.get(columns[2]))).any(|weight| {
        weight.contains(&b',') && number(weight).is_ok() && !is_grouped_value(weight)
    });
    let dialect = Dialect {
        separator,
        width,
        headings,
        columns,
        numeric: numeric.into(),
        mirrored: 0,
        decimal_comma: decimal_comma.into(),
    };
    let skipped = match header {
        Some((last, _)) => {
            match (0..=last).find(|&row| !numeric && has_recurring_vertex(&dialect, &rows, row)) {
                Some(row) => Err(row),
                None => Ok(last + 1),
            }
        }
        None if top_rows == 0 || first == 1 => Ok(first),
        None => unnamed_header(&dialect, &rows),
    };
    let skipped = skipped.map_err(|row| {
        let advice = "give --header-rows with the number of lines before the edges, even 0";
        (Some(row), format!("{} may be an edge or a heading; {advice}", quote(texts[row])))
    })?;
    check_weights(&dialect, &rows, skipped, reader.weights)
        .map_err(|(row, cause)| (Some(row), cause.into()))?;
    Ok((dialect, skipped))
}

/// If weights are wanted, fails when the rows after `skipped` leave their column or their notation
/// in doubt. The error has the row and the cause.
fn check_weights(
    dialect: &Dialect,
    rows: &[Row],
    skipped: usize,
    weights: Weights,
) -> Result<(), (usize, &'static str)> {
    let (edges, [source, target, weight]) = (&rows[skipped..], dialect.columns);
    let has_digits = |column: usize| {
        majority(edges, |row| row.get(column).is_some_and(|it| it.iter().any(u8::is_ascii_digit)))
    };
    let mut others = source.max(target) + 1..dialect.width;
    // Rows with more fields than headings are refused later, with a more precise message.
    let is_overfull =
        dialect.separator == usize::from(b',') && (1..dialect.width).contains(&dialect.headings);
    if weights == Weights::Lengths
        && !dialect.is_weighted()
        && !is_overfull
        && others.any(has_digits)
    {
        let cause =
            "no column is known to be the weights; make it plain numbers, and head it `weight`";
        return Err((skipped.saturating_sub(1), cause));
    }
    let mark =
        |mark| edges.iter().position(|row| row.get(weight).is_some_and(|it| it.contains(&mark)));
    if weights != Weights::Ignored
        && let (Some(point), Some(comma)) = (mark(b'.'), mark(b','))
    {
        let cause = "weights have both points and commas; save them without marks for thousands";
        return Err((skipped + point.max(comma), cause));
    }
    Ok(())
}

/// Whether a row's source or target appears again in a later row, which suggests that the row is an
/// edge and not a header.
fn has_recurring_vertex(dialect: &Dialect, rows: &[Row], index: usize) -> bool {
    let ends =
        |index: usize| dialect.columns[..2].iter().filter_map(move |&end| rows[index].get(end));
    rows[index].len() > 1
        && ends(index).any(|name| (index + 1..rows.len()).flat_map(ends).any(|it| it == name))
}

/// Counts the rows before the edges, when no row names the columns with known words. The error is
/// the index of a row that could be either an edge or a header.
fn unnamed_header(dialect: &Dialect, rows: &[Row]) -> Result<usize, usize> {
    let (ends, weight) = (&dialect.columns[..2], dialect.columns[2]);
    if dialect.numeric != 0 {
        let is_text = |row: &&Row| {
            !(0..row.len()).all(|column| has_number(row, column)) && !is_numeric(row, ends)
        };
        let skipped = rows.iter().take_while(is_text).count();
        let alike = rows[..skipped].iter().filter(|row| row.len() == dialect.width).count();
        let is_damaged = |row: &Row| {
            row.len() == dialect.width && ends.iter().any(|&end| is_numeric(row, &[end]))
        };
        return if let Some(row) = rows[..skipped].iter().position(is_damaged) {
            Err(row)
        } else if alike <= 2 && skipped < rows.len() && skipped <= MOST_HEADER_ROWS {
            Ok(skipped)
        } else {
            Err(0)
        };
    }
    for (index, row) in rows.iter().enumerate().take(MOST_HEADER_ROWS) {
        if has_recurring_vertex(dialect, rows, index) || index + 1 == rows.len() {
            return Ok(index);
        } else if row.len() == dialect.width && dialect.is_weighted() {
            return Ok(index + usize::from(!has_number(row, weight)));
        } else if row.len() == dialect.width
            || row.len() > 1 && dialect.separator != usize::from(b' ')
        {
            return Err(index);
        }
    }
    Err(0)
}
