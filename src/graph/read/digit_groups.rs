//! Tells commas and spaces that separate an edge list's fields from those within its numbers.

use super::edges::Row;
use super::fields::{is_digits, is_grouped, is_grouped_value, number};

/// Whether more than half pass.
pub(super) fn majority<T>(rows: &[T], test: impl Fn(&T) -> bool) -> bool {
    2 * rows.iter().filter(|row| test(row)).count() > rows.len()
}

/// Whether a row that was split at spaces or bars is numbers, so that its commas are within those.
pub(super) fn has_inner_commas(row: &Row) -> bool {
    let [from, to, rest @ ..] = &row[..] else { return false };
    let grouped = [from, to].map(|end| is_grouped(end, b','));
    (grouped[0] || is_digits(from))
        && (grouped[1] || is_digits(to))
        && (grouped.contains(&true)
            || rest.iter().all(|field| number(field).is_ok() || is_grouped_value(field)))
}

/// Whether all the commas of such a row could be within numbers, as in `Ada 1,000` or `Ada Bo 0,5`.
pub(super) fn may_have_inner_commas(row: &Row) -> bool {
    let end = row.iter().skip(1).position(|word| matches!(**word, [b'#' | b'%', ..]));
    let words = &row[..end.map_or(row.len(), |end| end + 1)];
    let mut marked = words.iter().enumerate().filter(|(_, word)| word.contains(&b',')).peekable();
    words.len() > 1
        && marked.peek().is_some()
        && marked.all(|(column, word)| is_grouped_value(word) || column > 1 && number(word).is_ok())
}

/// The first row whose commas may be within numbers, if the later half of the rows leaves that in
/// doubt. `rows` were split at commas, and `others` at other separators.
pub(super) fn doubtful_commas(others: [&[Row]; 2], rows: &[Row]) -> Option<usize> {
    let is_two_groups = |row: &Row| {
        row.len() > 3 && row[..4].chunks(2).all(|pair| is_grouped(&pair.join(&b','), b','))
    };
    let half = rows.len() / 2;
    if let Some(other) = others.iter().find(|other| majority(&other[half..], may_have_inner_commas))
    {
        other.iter().position(may_have_inner_commas)
    } else if majority(&rows[half..], is_two_groups) {
        // Without a leading zero, they are as likely to be four plain numbers.
        rows.iter().position(|row| is_two_groups(row) && (row[1][0] == b'0' || row[3][0] == b'0'))
    } else {
        None
    }
}

/// Whether the ends of a row that was split at tabs have spaces between their thousands. One such
/// end alone could be two plain numbers, unless the second has a leading zero.
pub(super) fn has_spaced_groups(row: &Row) -> bool {
    let Some(ends) = row.get(..2) else { return false };
    let has_zero = |end: &[u8]| end.windows(2).any(|pair| pair == b" 0");
    ends.iter().all(|end| is_grouped(end, b' '))
        || ends.iter().any(|end| is_grouped(end, b' ') && has_zero(end))
}
