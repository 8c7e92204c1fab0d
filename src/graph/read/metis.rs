//! METIS: `VERTICES EDGES [FORM [WEIGHTS]]`, and then a line of neighbours for each vertex.

use super::fields::{Fields, number, whole_number};
use super::header::{Header, MOST_TITLE_LINES};
use crate::io::{Lines, Parsed, is_comment};

/// Above the default limit, because a vertex of any degree has all its neighbours on one line.
pub(super) const MOST_LINE_BYTES: usize = 256 << 20;
pub(super) const OR_EDGES: &str = "; if it is a list of edges and not METIS, give --format edges";

impl Header {
    pub(super) fn of_metis(lines: &mut Lines) -> Parsed<Self> {
        let mut titles = 0;
        while titles < MOST_TITLE_LINES && lines.advance()? {
            let fields = Fields::new(lines.line());
            if is_comment(lines.line()) || !fields.all()[0][0].is_ascii_digit() {
                titles += u64::from(!is_comment(lines.line()));
                continue;
            }
            let numbers = fields.data().iter().map(|field| whole_number(field, "the header's"));
            let (rows, edges, form, weights) = match numbers.collect::<Parsed<Vec<_>>>().as_deref()
            {
                Ok(&[rows, edges]) => (rows, edges, 0, 1),
                Ok(&[rows, edges, form]) => (rows, edges, form, 1),
                Ok(&[rows, edges, form, weights]) => (rows, edges, form, weights.max(1)),
                _ => break,
            };
            if ![0, 1, 10, 11, 100, 101, 110, 111].contains(&form) {
                break;
            }
            let (stored, vertex_fields) =
                (edges.saturating_mul(2), (form / 10 % 10 * weights).saturating_add(form / 100));
            return Ok(Self { stored, values: form % 10, vertex_fields, ..Self::square(rows) });
        }
        Err(format!("expected the header `VERTICES EDGES [FORM [WEIGHTS]]`{OR_EDGES}"))
    }

    /// Calls `take` with each neighbour on a line, and its weight. Returns `None` for a comment,
    /// and otherwise whether the line is blank.
    pub(super) fn neighbours(
        &self,
        line: &[u8],
        mut take: impl FnMut(u64, f64) -> Parsed<()>,
    ) -> Parsed<Option<bool>> {
        let words =
            line.split(|byte| b" \t,;\"\x1a".contains(byte)).filter(|word| !word.is_empty());
        let Some(first) = words.clone().next() else { return Ok(Some(true)) };
        if matches!(first[0], b'%' | b'#') {
            return Ok(None);
        }
        let mut words = words.skip(self.vertex_fields as usize);
        while let Some(word) = words.next() {
            let (_, to) = self.check_position(1, whole_number(word, "neighbour")?)?;
            let weight =
                (self.values == 1).then(|| words.next().ok_or("the last neighbour has no weight"));
            take(to, weight.transpose()?.map_or(Ok(1.0), number)?)?;
        }
        Ok(Some(false))
    }
}
