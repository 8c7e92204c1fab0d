//! Distinguishes the commas and spaces that separate an edge list's fields from those inside its
//! numbers, as in `1,000` or `0,5`.

use super::dialect::Row;
use crate::graph::read::fields::{is_digits, is_grouped, is_grouped_value, number};

/// Whether more than half of `rows` pass `test`.
pub(super) fn majority<T>(rows: &[T], test: impl Fn(&T) -> bool) -> bool {
    2 * rows.iter().filter(|row| test(row)).count() > rows.len()
}

/// Whether a row that was split at spaces or bars consists of numbers, so that any commas are
/// inside those numbers.
pub(super) fn has_inner_commas(row: &Row) -> bool {
    let [from, to, rest @ ..] = &row[..] else { return false };
    let grouped = [from, to].map(|end| is_grouped(end, b','));
    (grouped[0] || is_digits(from))
        && (grouped[1] || is_digits(to))
        && (grouped.contains(&true)
            || rest.iter().all(|field| number(field).is_ok() || is_grouped_value(field)))
}

/// Whether every comma in a row that was split at spaces or bars could be inside a number, as in
/// `Ada 1,000` or `Ada Bo 0,5`.
pub(super) fn may_have_inner_commas(row: &Row) -> bool {
    let end = row.iter().skip(1).position(|word| matches!(word[..], [b'#' | b'%', ..]));
    let words = &row[..end.map_or(row.len(), |end| end + 1)];
    let mut marked = words.iter().enumerate().filter(|(_, word)| word.contains(&b',')).peekable();
    words.len() > 1
        && marked.peek().is_some()
        && marked.all(|(column, word)| is_grouped_value(word) || column > 1 && number(word).is_ok())
}

/// If the second half of the sample leaves the meaning of commas in doubt, returns the first row
/// whose commas may be inside numbers. `rows` is the sample split at commas, and `others` is the
/// sample split at other separators.
pub(super) fn doubtful_commas(others: [&[Row]; 2], rows: &[Row]) -> Option<usize> {
    let is_two_groups = |row: &Row| {
        row.len() > 3 && row[..4].chunks(2).all(|pair| is_grouped(&pair.join(&b','), b','))
    };
    let half = rows.len() / 2;
    if let Some(other) = others.iter().find(|other| majority(&other[half..], may_have_inner_commas))
    {
        other.iter().position(may_have_inner_commas)
    } else if majority(&rows[half..], is_two_groups) {
        // Unless a group has a leading zero, the fields are just as likely to be four plain
        // numbers.
        rows.iter().position(|row| is_two_groups(row) && (row[1][0] == b'0' || row[3][0] == b'0'))
    } else {
        None
    }
}

/// Whether the source and target of a row that was split at tabs have spaces between thousands, as
/// in `1 000`. A single such field could be two plain numbers, so it counts only if a later group
/// has a leading zero.
pub(super) fn has_spaced_groups(row: &Row) -> bool {
    let Some(ends) = row.get(..2) else { return false };
    let has_zero = |end: &[u8]| end.windows(2).any(|pair| pair == b" 0");
    ends.iter().all(|end| is_grouped(end, b' '))
        || ends.iter().any(|end| is_grouped(end, b' ') && has_zero(end))
}
