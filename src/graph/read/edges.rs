//! Parses the lines of an edge list, once its dialect is known.

use std::borrow::Cow;

use bytemuck::{Pod, Zeroable};

use super::fields::{Fields, is_digits, is_grouped, is_grouped_value, number, plain_entry, quote};
use crate::graph::Label;
use crate::io::Parsed;

/// As the weight column, this value means that there are no weights. As the separator, it means any
/// separator that [`Fields`] accepts.
pub(super) const NONE: usize = 255;

/// How an edge list is written. PE 0 infers the dialect and broadcasts it, so it is plain data: a
/// flag is set if it is not zero.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Dialect {
    pub separator: usize,
    /// The usual number of fields in a row.
    pub width: usize,
    /// The number of fields in the header row that names the source and target; 0 if there is no
    /// such row.
    pub headings: usize,
    /// The columns of the source, the target and the weight.
    pub columns: [usize; 3],
    /// Whether the vertices are numbers.
    pub numeric: usize,
    /// Whether each edge also stands for its reverse.
    pub mirrored: usize,
    /// Whether a weight in the sample has a comma that cannot be a thousands separator.
    pub decimal_comma: usize,
}

pub(super) type Row<'a> = Vec<Cow<'a, [u8]>>;

/// The fields of a line, trimmed and unquoted, without trailing empty fields.
pub(super) fn split(line: &[u8], separator: usize) -> Parsed<Row<'_>> {
    if separator == NONE {
        return Ok(Fields::new(line).data().iter().map(|&field| field.into()).collect());
    }
    let (is_spaced, mut fields, mut rest) = (separator == usize::from(b' '), Row::new(), line);
    let parts = |byte: &u8| usize::from(*byte) == separator || is_spaced && *byte == b'\t';
    while !rest.is_empty() {
        let start =
            rest.iter().position(|byte| !byte.is_ascii_whitespace() || !is_spaced && parts(byte));
        rest = &rest[start.unwrap_or(rest.len())..];
        let quoted = rest.first().is_some_and(|&byte| byte == b'"');
        // A separator counts where an even number of quotes has come before it.
        let mut quotes = 0;
        let end = rest.iter().position(|byte| {
            quotes += usize::from(quoted && *byte == b'"');
            parts(byte) && quotes % 2 == 0
        });
        let field = rest[..end.unwrap_or(rest.len())].trim_ascii_end();
        fields.push(match field {
            [b'"', inner @ .., b'"'] if quotes == 2 => inner.into(),
            [b'"', inner @ .., b'"'] if quotes % 2 == 0 => {
                let pieces = inner.split_inclusive(|&byte| byte == b'"');
                pieces.step_by(2).flatten().copied().collect::<Vec<_>>().into()
            }
            _ if quotes % 2 == 1 => {
                return Err(format!("the quote in {} is not closed on its line", quote(field)));
            }
            _ => field.into(),
        });
        rest = &rest[end.map_or(rest.len(), |end| end + 1)..];
    }
    fields.truncate(
        fields.iter().rposition(|field| !matches!(**field, [] | [0x1a])).map_or(0, |last| last + 1),
    );
    Ok(fields)
}

/// The field's label if it is an integer in any usual notation, such as `12`, `12.0` or `1.2e1`.
/// Otherwise gives the field back.
pub(super) fn integer_label(field: Cow<'_, [u8]>) -> Result<Label<'_>, Cow<'_, [u8]>> {
    if is_digits(field.strip_prefix(b"-").unwrap_or(&field)) {
        return Ok(Label::of(field));
    }
    let is_whole = |value: &f64| value.fract() == 0.0 && (0.0..1e15).contains(value);
    // 1.000 may be one, or a thousand.
    let is_doubtful = matches!(*field, [.., b'.' | b',', b'0', b'0', b'0']);
    number(&field)
        .ok()
        .filter(|value| is_whole(value) && !is_doubtful)
        .map(|it| Label::Number(it as u64))
        .ok_or(field)
}

fn grouped_vertex(field: &[u8]) -> String {
    format!(
        "vertex {} has a mark for thousands; save it without, or give --format names",
        quote(field)
    )
}

/// Which column a heading names: the source (0), the target (1) or the weight (2).
pub(super) fn column_role(heading: &[u8]) -> Option<usize> {
    const ROLES: [&str; 3] = [
        "source src from start origin node1 vertex1 id1 row u",
        "target dst dest destination to end node2 vertex2 id2 column col v",
        "weight value cost length distance dist",
    ];
    let letters = heading.iter().filter(|byte| byte.is_ascii_alphanumeric());
    let plain = String::from_iter(letters.map(|byte| char::from(byte.to_ascii_lowercase())));
    let suffixes = ["", "id", "node", "nodeid", "vertex", "name"];
    let is_heading = |name| suffixes.iter().any(|end| plain.strip_suffix(end) == Some(name));
    ROLES.iter().position(|names| names.split(' ').any(is_heading))
}

impl Dialect {
    pub fn is_weighted(&self) -> bool {
        self.columns[2] != NONE
    }

    /// The edge on a line, if there is one. Unless `reads_weight` is set, the weight need not be
    /// read, and may be given as 1.
    #[inline]
    pub fn edge<'a>(
        &self,
        line: &'a [u8],
        reads_weight: bool,
    ) -> Parsed<Option<([Label<'a>; 2], f64)>> {
        if self.numeric != 0
            && matches!((self.columns, self.width), ([0, 1, NONE], 2) | ([0, 1, 2], 3))
            && (self.separator == NONE
                || line.contains(&(self.separator as u8))
                    && !(1..self.width).contains(&self.headings))
            && let Some((from, to, weight)) = plain_entry(line, self.width == 3)
        {
            return Ok(Some(([from, to].map(Label::Number), weight)));
        }
        let row = split(line, self.separator);
        if Fields::new(line).is_comment()
            && !row.as_ref().is_ok_and(|row| self.is_hashtag_edge(line, row))
        {
            return Ok(None);
        }
        let (row, is_spaced) =
            (row?, self.separator == NONE || self.separator == usize::from(b' '));
        if is_spaced {
            self.check_first_word(line)?;
        }
        if !is_spaced && (1..row.len()).contains(&self.headings) {
            return Err(format!(
                "it has {} fields under {} headings; put quotes around one that holds the separator",
                row.len(),
                self.headings
            ));
        } else if (is_spaced || self.numeric != 0 && self.headings == 0) && row.len() != self.width
        {
            return Err(format!(
                "it has {} fields where other lines have {}; if the file starts with sizes give --header-rows, \
                 and if it lists neighbours give --format metis",
                row.len(),
                self.width
            ));
        }
        let field = |role: usize| {
            let field = row.get(self.columns[role]).filter(|field| !field.is_empty());
            field
                .cloned()
                .ok_or_else(|| format!("it has no {}", ["source", "target", "weight"][role]))
        };
        let weight = if reads_weight { self.weight(&field(2)?)? } else { 1.0 };
        Ok(Some(([self.label(field(0)?)?, self.label(field(1)?)?], weight)))
    }

    /// Refuses a first vertex such as `1,000`, which [`Fields`] would split in two.
    pub fn check_first_word(&self, line: &[u8]) -> Parsed<()> {
        let first = line.trim_ascii_start().split(u8::is_ascii_whitespace).next();
        let is_split = self.numeric != 0 && self.separator != usize::from(b',');
        first
            .filter(|word| is_split && is_grouped(word, b','))
            .map_or(Ok(()), |word| Err(grouped_vertex(word)))
    }

    fn weight(&self, field: &[u8]) -> Parsed<f64> {
        if self.decimal_comma == 0 && is_grouped_value(field) {
            return Err(format!(
                "the comma in weight {} may mark thousands or decimals; \
                 save weights without marks for thousands, and with a point for decimals",
                quote(field)
            ));
        }
        number(field)
    }

    /// Whether a line that looks like a comment is really an edge, whose source is a name such as
    /// `#rust` or is quoted.
    fn is_hashtag_edge(&self, line: &[u8], row: &Row) -> bool {
        // A spreadsheet's error value is not a comment either.
        if matches!(
            row.first().map(|it| &**it),
            Some(b"#N/A" | b"#DIV/0!" | b"#REF!" | b"#VALUE!" | b"#NAME?" | b"#NUM!")
        ) {
            return true;
        }
        let is_tag = matches!(row.first().map(|it| &**it), Some([b'#', name @ ..]) if !name.is_empty() && !name.contains(&b' '));
        (is_tag || line.starts_with(b"\""))
            && self.numeric == 0
            && row.len() == self.width
            && column_role(&row[0]).is_none()
    }

    pub fn label<'a>(&self, field: Cow<'a, [u8]>) -> Parsed<Label<'a>> {
        if self.numeric == 0 {
            return Ok(Label::of(field));
        }
        integer_label(field).map_err(|field| {
            if is_grouped(&field, b',') {
                return grouped_vertex(&field);
            }
            format!("vertex {} is not a whole number, as the others are; if they are names, give --format names", quote(&field))
        })
    }
}
