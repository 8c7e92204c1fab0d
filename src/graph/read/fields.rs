//! Splits a line into fields at any usual separator, and parses numbers.

use crate::io::Parsed;

/// One more than the most fields on a valid line, so that an extra field is noticed.
const MOST_FIELDS: usize = 6;

pub(super) struct Fields<'a> {
    fields: [&'a [u8]; MOST_FIELDS],
    count: usize,
}

fn is_separator(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b';' | b'|' | b'"' | 0x0b | 0x0c | 0x1a)
}

impl<'a> Fields<'a> {
    /// Splits at spaces, tabs, semicolons and bars, and drops quotes. If a comma follows the first
    /// field, commas are separators too; otherwise they are decimal marks.
    pub fn new(line: &'a [u8]) -> Self {
        let mut rest = line;
        let (mut fields, mut count, mut commas) = ([&line[..0]; MOST_FIELDS], 0, true);
        while count < MOST_FIELDS {
            let splits = |byte: u8, commas: bool| is_separator(byte) || (commas && byte == b',');
            let Some(start) = rest.iter().position(|&byte| !splits(byte, commas)) else { break };
            if count == 1 {
                commas = rest[..start].contains(&b',');
            }
            let length = rest[start..].iter().position(|&byte| splits(byte, commas));
            (fields[count], rest) = rest[start..].split_at(length.unwrap_or(rest.len() - start));
            count += 1;
        }
        Self { fields, count }
    }

    pub fn all(&self) -> &[&'a [u8]] {
        &self.fields[..self.count]
    }

    /// Whether the line is blank or a comment.
    pub fn is_comment(&self) -> bool {
        self.all().first().is_none_or(|first| matches!(first[0], b'%' | b'#'))
    }

    /// Whether the line names columns, as a spreadsheet's first row does.
    pub fn is_heading(&self) -> bool {
        self.all().iter().all(|field| field[0].is_ascii_alphabetic() && number(field).is_err())
    }

    /// The fields before any comment.
    pub fn data(&self) -> &[&'a [u8]] {
        let comment = self.all().iter().position(|field| matches!(field[0], b'%' | b'#'));
        &self.all()[..comment.unwrap_or(self.count)]
    }
}

/// Quotes text from a file for an error message, truncated and escaped.
pub(super) fn quote(text: &[u8]) -> String {
    let more = if text.len() > 40 { "..." } else { "" };
    format!("{:?}{more}", String::from_utf8_lossy(&text[..text.len().min(40)]))
}

fn parse<T: std::str::FromStr>(field: &[u8]) -> Option<T> {
    str::from_utf8(field).ok()?.parse().ok()
}

/// Parses an unsigned integer. An error calls the field `what`.
pub(super) fn whole_number(field: &[u8], what: &str) -> Parsed<u64> {
    parse(field).ok_or_else(|| match field.iter().all(u8::is_ascii_digit) {
        true => format!("{what} {} is too large", quote(field)),
        false => format!("{what} {} is not a whole number of 0 or more", quote(field)),
    })
}

/// Parses a float, which may have a decimal comma or Fortran's `D` for its exponent.
pub(super) fn number(field: &[u8]) -> Parsed<f64> {
    let usual = |&byte: &u8| match byte {
        b',' => b'.',
        b'd' | b'D' => b'e',
        other => other,
    };
    let value = parse::<f64>(field).or_else(|| parse(&Vec::from_iter(field.iter().map(usual))));
    value.ok_or_else(|| format!("value {} is not a number", quote(field)))
}

/// Whether a field may be a whole number with `mark` between its thousands, as `12,345` may.
pub(super) fn is_grouped(field: &[u8], mark: u8) -> bool {
    let mut groups = field.split(|&byte| byte == mark);
    matches!(field, [b'1'..=b'9', ..])
        && field.len() > 4
        && groups.next().is_some_and(|first| first.len() <= 3 && is_digits(first))
        && groups.all(|group| group.len() == 3 && is_digits(group))
}

/// Whether a value may have commas between its thousands, after any sign.
pub(super) fn is_grouped_value(field: &[u8]) -> bool {
    is_grouped(if let [b'-' | b'+', rest @ ..] = field { rest } else { field }, b',')
}

pub(super) fn is_digits(field: &[u8]) -> bool {
    !field.is_empty() && field.iter().all(u8::is_ascii_digit)
}

/// The fast path for a typical line: two unsigned integers, and a value if `valued` is set,
/// separated by a single space, tab, comma or semicolon. The value is 1 if `valued` is not set.
/// Returns `None` for any other line.
#[inline]
pub(super) fn plain_entry(line: &[u8], valued: bool) -> Option<(u64, u64, f64)> {
    let whole = |text: &[u8]| {
        let (mut value, mut length) = (0, 0);
        while let Some(digit @ 0..10) = text.get(length).map(|byte| byte.wrapping_sub(b'0')) {
            (value, length) = (u64::wrapping_mul(value, 10).wrapping_add(digit.into()), length + 1);
        }
        (length == 1 || (2..20).contains(&length) && text[0] != b'0').then_some((value, length))
    };
    let (row, length) = whole(line)?;
    let (&gap, rest) =
        line[length..].split_first().filter(|it| matches!(it.0, b' ' | b'\t' | b',' | b';'))?;
    let (column, length) = whole(rest)?;
    match &rest[length..] {
        [] if !valued => Some((row, column, 1.0)),
        [next, value @ ..] if valued && *next == gap => {
            Some((row, column, fast_float2::parse(value).ok()?))
        }
        _ => None,
    }
}
