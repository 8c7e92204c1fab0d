//! Splits a line into fields at any usual separator, and parses numbers.

use crate::io::{Parsed, quote};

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

/// Refuses a weight that cannot be the length of a path.
#[inline(always)]
pub(super) fn check_length(weight: f64) -> Parsed<()> {
    if weight >= 0.0 {
        Ok(())
    } else {
        Err(format!("the weight {weight} is no length: it must be 0 or more"))
    }
}

/// The number that starts `text`, and its length, if the number has up to 19 digits and no leading zero.
#[inline(always)]
fn leading_number(text: &[u8]) -> Option<(u64, usize)> {
    const ONES: u64 = u64::MAX / 255;
    let (mut value, mut length) = (0, 0);
    // Converts up to eight digits at once, with no branch on their number.
    if let Some(&bytes) = text.first_chunk() {
        let digits = u64::from_le_bytes(bytes) ^ (ONES * 0x30);
        let others = (digits.wrapping_add(ONES * 0x76) | digits) & (ONES * 0x80);
        length = others.trailing_zeros() as usize / 8;
        let digits = digits.checked_shl(64 - 8 * length as u32)?;
        let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
        value = fours.wrapping_mul(10_000 << 32 | 1) >> 32;
    }
    while let Some(digit @ 0..10) = text.get(length).map(|byte| byte.wrapping_sub(b'0')) {
        (value, length) = (value.wrapping_mul(10).wrapping_add(digit.into()), length + 1);
    }
    (((1..20).contains(&length) && text[0] != b'0') || length == 1).then_some((value, length))
}

/// The fast path for a typical row: two unsigned integers, and a value if `valued` is set. One `separator` stands
/// between them; or if that is `None`, one space, tab, comma or semicolon. The value is 1 if `valued` is not set.
///
/// Returns the row that starts `text` and its length, or `None` if `text` starts otherwise.
#[inline(always)]
pub(super) fn plain_prefix(
    text: &[u8],
    valued: bool,
    separator: Option<u8>,
) -> Option<((u64, u64, f64), usize)> {
    let (row, first) = leading_number(text)?;
    let is_gap =
        |&gap: &u8| separator.map_or(matches!(gap, b' ' | b'\t' | b',' | b';'), |it| it == gap);
    let gap = text.get(first).copied().filter(is_gap)?;
    let (column, second) = leading_number(&text[first + 1..])?;
    let length = first + 1 + second;
    if !valued {
        return Some(((row, column, 1.0), length));
    }
    let (value, third) = fast_float2::parse_partial(text[length..].strip_prefix(&[gap])?).ok()?;
    Some(((row, column, value), length + 1 + third))
}

/// As [`plain_prefix`], for a whole line.
#[inline]
pub(super) fn plain_entry(line: &[u8], valued: bool) -> Option<(u64, u64, f64)> {
    plain_prefix(line, valued, None)
        .filter(|&(_, length)| length == line.len())
        .map(|(entry, _)| entry)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_leading_number_is_what_the_standard_library_parses() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let mut text = Vec::from_iter((0..random.usize(..22)).map(|_| random.u8(b'0'..=b'9')));
            text.extend((0..random.usize(..10)).map(|_| random.u8(..)));
            let length = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
            let digits = str::from_utf8(&text[..length]).unwrap();
            let number =
                digits.parse::<u64>().ok().filter(|it| it.to_string() == digits && length < 20);
            assert_eq!(super::leading_number(&text), number.map(|it| (it, length)), "{text:?}");
        }
    }
}
