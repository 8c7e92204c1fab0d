//! DIMACS: `p sp VERTICES ARCS` and then `a FROM TO WEIGHT`; or `p edge` and `e ONE OTHER`.

use super::fields::{Fields, number, plain_entry, whole_number};
use super::header::{Header, MOST_TITLE_LINES};
use crate::io::{self, Lines, Parsed, quote};

/// Whether a line is the problem line, such as `p sp 14 256`.
pub(super) fn is_problem(line: &[u8]) -> bool {
    matches!(
        Fields::new(line).data(),
        [[b'p' | b'P'], [b'a'..=b'z' | b'A'..=b'Z', _, ..], [b'0'..=b'9', ..], [b'0'..=b'9', ..]]
    )
}

pub(super) fn is_comment(line: &[u8], fields: &Fields) -> bool {
    io::is_comment(line) || matches!(fields.all()[0], [b'c' | b'C'])
}

impl Header {
    pub(super) fn of_dimacs(lines: &mut Lines) -> Parsed<Self> {
        let mut titles = 0;
        while titles < MOST_TITLE_LINES && lines.advance()? {
            let fields = Fields::new(lines.line());
            if let (true, &[_, problem, vertices, arcs]) = (is_problem(lines.line()), fields.data())
            {
                let rows = whole_number(vertices, "the number of vertices")?;
                let stored = whole_number(arcs, "the number of arcs")?;
                let values = problem.eq_ignore_ascii_case(b"sp").into();
                return Ok(Self { stored, values, mirrored: 1 - values, ..Self::square(rows) });
            }
            titles += u64::from(!is_comment(lines.line(), &fields));
        }
        lines.count = 0;
        Err("it has no line such as `p sp 14 256`; if it is a list of edges, give --format edges"
            .into())
    }

    #[inline]
    pub(super) fn dimacs_entry(&self, line: &[u8]) -> Parsed<Option<(u64, u64, f64)>> {
        let plain = line
            .strip_prefix(b"a ")
            .and_then(|rest| plain_entry(rest, true))
            .filter(|_| self.values == 1);
        let (from, to, weight) = match (plain, plain.is_none().then(|| Fields::new(line))) {
            (Some(arc), _) => arc,
            (_, Some(fields)) if !is_comment(line, &fields) => match (fields.data(), self.values) {
                ([[b'a' | b'A'], from, to, weight], 1) => {
                    (whole_number(from, "vertex")?, whole_number(to, "vertex")?, number(weight)?)
                }
                ([[b'e' | b'E'], from, to], 0) => {
                    (whole_number(from, "vertex")?, whole_number(to, "vertex")?, 1.0)
                }
                (_, values) => {
                    let form = if values == 1 { "a FROM TO WEIGHT" } else { "e ONE OTHER" };
                    return Err(format!("expected `{form}`, found {}", quote(line)));
                }
            },
            _ => return Ok(None),
        };
        self.check_position(from, to).map(|(from, to)| Some((from, to, weight)))
    }
}
