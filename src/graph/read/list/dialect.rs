//! Parses the lines of an edge list, once its dialect is known.

use serde::{Deserialize, Serialize};

use super::buffer::EdgeBuffer;
use super::columns::{Columns, role};
use super::sample::is_rule;
use crate::graph::Label;
use crate::graph::read::fields::{
    Fields, is_digits, is_grouped, is_grouped_value, number, plain_prefix,
};
use crate::io::{Lines, Parsed, Record, Syntax, is_comment, quote};

/// How an edge list is written as text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Dialect {
    /// `None` stands for any separator that [`Fields`] accepts.
    pub separator: Option<u8>,
    /// The usual number of fields in a row.
    pub width: usize,
    /// The fields of the header row, if the header names the columns.
    pub headings: Vec<String>,
    /// The rows before the edges. Joined files repeat these rows, which are skipped each time.
    pub preamble: Vec<Vec<u8>>,
    pub columns: Columns,
    /// Whether the vertices are numbers.
    pub is_numeric: bool,
    /// Whether the first column is text and no end, so that it may start with `#`.
    pub starts_with_text: bool,
    pub is_undirected: bool,
    /// Whether the comments call the graph both directed and undirected.
    pub is_direction_unclear: bool,
    /// Whether a weight in the sample has a comma that cannot be a thousands separator.
    pub has_decimal_comma: bool,
    /// If rows end with a dictionary, as networkx writes them: the key of the weight.
    pub attribute: Option<String>,
}

pub(super) type Row = Vec<Vec<u8>>;

/// The fields of a row, trimmed and unquoted, without trailing empty fields.
pub(super) fn split(row: &[u8], separator: Option<u8>) -> Parsed<Row> {
    let Some(separator) = separator else {
        return Ok(Fields::new(row).data().iter().map(|&field| field.into()).collect());
    };
    let mut record = Record::default();
    record.split(row, Syntax::new(separator))?;
    Ok(record.fields(row).map(Into::into).collect())
}

/// Splits `1 2 {'weight': 4}` into the ends and the dictionary's contents.
pub(super) fn split_attributes(row: &[u8]) -> Option<(&[u8], &str)> {
    let row = row.trim_ascii_end().strip_suffix(b"}")?;
    let start =
        row.windows(2).position(|pair| matches!(pair, [b' ' | b'\t' | b',' | b';', b'{']))?;
    let inner = str::from_utf8(&row[start + 2..]).ok()?;
    (inner.is_empty() || inner.starts_with(['\'', '"'])).then(|| (&row[..start], inner))
}

/// The keys of a dictionary, with their values. NumPy writes a number as `np.float64(0.5)`.
pub(super) fn attributes(inner: &str) -> impl Iterator<Item = (&str, &str)> {
    inner.split(',').filter_map(|entry| {
        let (key, value) = entry.split_once(':')?;
        let value = value
            .trim()
            .strip_suffix(')')
            .and_then(|it| it.split_once('('))
            .map_or(value, |it| it.1);
        Some((key.trim().strip_prefix(['\'', '"'])?.strip_suffix(['\'', '"'])?, value.trim()))
    })
}

/// The field's label if it is an integer in any usual notation, such as `12`, `12.0` or `1.2e1`.
pub(super) fn integer_label(field: &[u8]) -> Option<Label<'_>> {
    if is_digits(field.strip_prefix(b"-").unwrap_or(field)) {
        return Some(Label::of(field.into()));
    }
    let is_whole = |value: &f64| value.fract() == 0.0 && (0.0..1e15).contains(value);
    // 1.000 may be one, or a thousand.
    let is_doubtful = matches!(field, [.., b'.' | b',', b'0', b'0', b'0']);
    number(field)
        .ok()
        .filter(|value| is_whole(value) && !is_doubtful)
        .map(|it| Label::Number(it as u64))
}

/// Whether a cell of the column `Type` makes its edge undirected.
pub(super) fn says_undirected(cell: &[u8]) -> bool {
    cell.eq_ignore_ascii_case(b"undirected")
}

/// A number or one letter is more likely a vertex than a heading that comes again.
fn is_same_heading(heading: &str, field: &[u8]) -> bool {
    field.len() > 1 && heading.as_bytes().eq_ignore_ascii_case(field) && !is_digits(field)
}

fn grouped_vertex(field: &[u8]) -> String {
    format!(
        "vertex {} has a mark for thousands; save it without, or give --format names",
        quote(field)
    )
}

impl Dialect {
    pub fn syntax(&self) -> Syntax {
        let has_quotes = self.separator.is_some() && self.attribute.is_none();
        Syntax { separator: self.separator.unwrap_or(b' '), has_quotes, has_comments: true }
    }

    pub fn is_weighted(&self) -> bool {
        self.columns.weight.is_some() || self.attribute.as_ref().is_some_and(|key| !key.is_empty())
    }

    fn is_spaced(&self) -> bool {
        self.separator.is_none_or(|separator| separator == b' ')
    }

    /// Adds the edges of the remaining rows.
    pub fn read(&self, lines: &mut Lines, edges: &mut EdgeBuffer) -> Parsed<()> {
        let (has_value, syntax, mut record) =
            (self.columns.weight.is_some(), self.syntax(), Record::default());
        let is_plain = self.is_numeric
            && self.columns.are_first()
            && self.width == 2 + usize::from(has_value)
            && !(1..self.width).contains(&self.headings.len());
        loop {
            if is_plain {
                while let Some((from, to, weight)) = lines.take_with(
                    #[inline(always)]
                    |it| plain_prefix(it, has_value, self.separator),
                ) {
                    edges.push_numbers(from, to, weight, self.is_undirected)?;
                }
            }
            if !lines.advance()? {
                return Ok(());
            }
            let is_split = self.attribute.is_none()
                && self.separator.is_some()
                && record.split_plain(lines.line(), syntax);
            if !is_split {
                lines.join_quoted(syntax)?;
            }
            self.read_row(lines.line(), &mut record, is_split, edges)?;
        }
    }

    /// Adds the edge of a row, if the row has one. If the row `is_split`, `record` has its fields.
    #[inline]
    fn read_row(
        &self,
        whole: &[u8],
        record: &mut Record,
        is_split: bool,
        edges: &mut EdgeBuffer,
    ) -> Parsed<()> {
        if self.preamble.iter().any(|known| known == whole) || is_rule(whole) {
            return Ok(());
        }
        let (row, inner) =
            self.attribute.as_ref().and_then(|_| split_attributes(whole)).unwrap_or((whole, ""));
        let loose = self.separator.is_none().then(|| Fields::new(row));
        let outcome = match self.separator.filter(|_| !is_split) {
            Some(separator) => record.split(row, Syntax::new(separator)),
            None => Ok(()),
        };
        let width = loose.as_ref().map_or_else(|| record.filled(row), |it| it.data().len());
        let field = |column: usize| match &loose {
            Some(fields) => fields.data().get(column).copied(),
            None => record.get(row, column),
        };
        if is_comment(row)
            && !(outcome.is_ok() && self.is_hashtag_edge(row, field(0).unwrap_or_default(), width))
        {
            return Ok(());
        }
        outcome?;
        if self.is_spaced() {
            self.check_first_word(row)?;
        }
        self.check_width(width)?;
        let filled = |column: usize, role: &str| {
            field(column).filter(|it| !it.is_empty()).ok_or_else(|| format!("it has no {role}"))
        };
        let ends =
            [filled(self.columns.ends[0], "source")?, filled(self.columns.ends[1], "target")?];
        let is_heading =
            |field: &[u8]| self.headings.iter().any(|heading| is_same_heading(heading, field));
        if is_heading(ends[0]) && (0..width).filter_map(field).all(is_heading) {
            return self.check_repeated_header(ends);
        }
        let weight = match (self.columns.weight, &self.attribute) {
            _ if !edges.has_weights() => 1.0,
            (Some(column), _) => self.weight(filled(column, "weight")?)?,
            // To networkx, an edge without the attribute weighs 1.
            (_, key) => (attributes(inner).find(|it| Some(it.0) == key.as_deref()))
                .map_or(Ok(1.0), |(_, value)| number(value.as_bytes()))?,
        };
        let is_undirected = self.is_undirected
            || self.columns.direction.and_then(field).is_some_and(says_undirected);
        edges.push([self.label(ends[0])?, self.label(ends[1])?], weight, is_undirected)
    }

    #[inline]
    fn check_width(&self, width: usize) -> Parsed<()> {
        let (usual, headings) = (self.width, self.headings.len());
        if !self.is_spaced() && (1..width).contains(&headings) {
            let cure = "put quotes around one that holds the separator";
            Err(format!("it has {width} fields under {headings} headings; {cure}"))
        } else if (self.is_spaced() || self.is_numeric && headings == 0) && width != usual {
            let advice = match self.columns.are_first() && self.preamble.is_empty() {
                true => {
                    "; if lines come before the edges, give their number as --header-rows, and the ends as --columns. \
                     Lists of neighbours are read only as METIS, with --format metis"
                }
                false => "",
            };
            Err(format!("it has {width} fields where other lines have {usual}{advice}"))
        } else {
            Ok(())
        }
    }

    /// For a row of nothing but headings: passes the same header again, but no other order of the columns.
    #[cold]
    fn check_repeated_header(&self, ends: [&[u8]; 2]) -> Parsed<()> {
        let is_same = |(column, end): (usize, &[u8])| {
            self.headings.get(column).is_some_and(|heading| is_same_heading(heading, end))
        };
        match self.columns.ends.into_iter().zip(ends).all(is_same) {
            true => Ok(()),
            false => Err("this looks like the header, with its columns in another order; keep such parts as separate files".into()),
        }
    }

    /// Refuses a first vertex such as `1,000`, which [`Fields`] would split in two.
    pub fn check_first_word(&self, line: &[u8]) -> Parsed<()> {
        let first = line.trim_ascii_start().split(u8::is_ascii_whitespace).next();
        let is_split = self.is_numeric && self.separator != Some(b',');
        first
            .filter(|word| is_split && is_grouped(word, b','))
            .map_or(Ok(()), |word| Err(grouped_vertex(word)))
    }

    fn weight(&self, field: &[u8]) -> Parsed<f64> {
        if !self.has_decimal_comma && is_grouped_value(field) {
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
    #[cold]
    fn is_hashtag_edge(&self, row: &[u8], first: &[u8], width: usize) -> bool {
        // A spreadsheet's error value is not a comment either.
        if matches!(first, b"#N/A" | b"#DIV/0!" | b"#REF!" | b"#VALUE!" | b"#NAME?" | b"#NUM!") {
            return true;
        }
        let is_tag =
            matches!(first, [b'#', name @ ..] if !name.is_empty() && !name.contains(&b' '));
        (is_tag || row.starts_with(b"\""))
            && (!self.is_numeric || self.starts_with_text)
            && width == self.width
            && role(&String::from_utf8_lossy(first)).is_none()
    }

    #[inline]
    pub fn label<'a>(&self, field: &'a [u8]) -> Parsed<Label<'a>> {
        if !self.is_numeric {
            return Ok(Label::of(field.into()));
        }
        integer_label(field).ok_or_else(|| {
            if is_grouped(field, b',') {
                return grouped_vertex(field);
            }
            format!("vertex {} is not a whole number, as the others are; if they are names, give --format names", quote(field))
        })
    }
}
