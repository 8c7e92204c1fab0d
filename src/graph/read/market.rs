//! Matrix Market: the banner, the size line and the entries.

use bytemuck::Zeroable;

use super::fields::{Fields, is_digits, number, plain_entry, whole_number};
use super::header::{Header, MOST_TITLE_LINES};
use crate::io::{Lines, Parsed, is_comment, quote};

/// If the line is a `%%MatrixMarket` banner, returns the words after the first, in lower case.
pub(super) fn banner(line: &[u8]) -> Option<Vec<String>> {
    let fields = Fields::new(line);
    let mut words = fields.all().iter().map(|word| String::from_utf8_lossy(word).to_lowercase());
    let first = words.next()?;
    (first.starts_with('%') && first.trim_start_matches('%') == "matrixmarket")
        .then(|| words.collect())
}

impl Header {
    /// Reads the banner and the size line.
    pub(super) fn of_market(lines: &mut Lines) -> Parsed<Self> {
        let mut header = loop {
            if !lines.advance()? || lines.count > MOST_TITLE_LINES {
                lines.count = 0;
                return Err("it has no %%MatrixMarket banner; if it is a list of edges, give --format edges".into());
            }
            if let Some(words) = banner(lines.line()) {
                break Self::from_banner(words.iter().map(String::as_str))?;
            }
        };
        loop {
            if !lines.advance()? {
                return Err("the file is cut short: it has no size line".into());
            }
            let fields = Fields::new(lines.line());
            if !is_comment(lines.line()) && !fields.is_heading() {
                return header
                    .set_size(fields.data())
                    .map(|()| header)
                    .map_err(|it| it + header.advice());
            }
            let words =
                lines.line().split(|byte| b"% \t".contains(byte)).filter(|word| !word.is_empty());
            header.commented_sizes |=
                u64::from(words.clone().count() == 3 && words.clone().all(is_digits));
        }
    }

    fn from_banner<'a>(mut words: impl Iterator<Item = &'a str>) -> Parsed<Self> {
        let mut choose = |what: &str, default: &'a str, choices: &[&str]| {
            let word = words.next().unwrap_or(default);
            choices.contains(&word).then_some(word).ok_or_else(|| {
                let (word, choices) = (quote(word.as_bytes()), choices.join(", "));
                format!("the banner's {what} is {word}, not one of: {choices}")
            })
        };
        choose("object", "", &["matrix"])?;
        let dense = choose("format", "", &["coordinate", "array"])? == "array";
        let fields = ["real", "double", "integer", "unsigned-integer", "complex", "pattern"];
        let values = match choose("field", "", &fields)? {
            "pattern" if dense => return Err("an array cannot be a pattern".into()),
            "pattern" => 0,
            "complex" => 2,
            _ => 1,
        };
        let symmetries = ["general", "symmetric", "skew-symmetric", "hermitian"];
        let symmetry = choose("symmetry", "general", &symmetries)?;
        let [dense, mirrored, skew] =
            [dense, symmetry != "general", symmetry == "skew-symmetric"].map(u64::from);
        Ok(Self { values, dense, mirrored, skew, ..Self::zeroed() })
    }

    fn set_size(&mut self, fields: &[&[u8]]) -> Parsed<()> {
        let stored = match (fields, self.is_dense()) {
            ([_, _], true) => None,
            ([_, _, stored], false) => Some(whole_number(stored, "the number of entries")?),
            (_, true) => return Err("the size line of an array must be: rows columns".into()),
            (_, false) => return Err("the size line must be: rows columns entries".into()),
        };
        let rows = whole_number(fields[0], "the number of rows")?;
        let columns = whole_number(fields[1], "the number of columns")?;
        if self.mirrored != 0 && rows != columns {
            return Err(format!(
                "a {rows} x {columns} matrix is not square, so it has no symmetry"
            ));
        }
        let all = u128::from(rows) * u128::from(columns);
        let in_array = match (self.mirrored, self.skew) {
            (0, _) => all,
            (_, 0) => (all + u128::from(rows)) / 2,
            _ => (all - u128::from(rows)) / 2,
        };
        let absurd = || format!("a {rows} x {columns} array has more values than a file can hold");
        self.stored = stored.or(in_array.try_into().ok()).ok_or_else(absurd)?;
        (self.rows, self.columns) = (rows, columns);
        Ok(())
    }

    pub(super) fn is_dense(&self) -> bool {
        self.dense != 0
    }

    /// The row and column of each value of a dense array, in the order of the file.
    pub(super) fn array_positions(self) -> impl Iterator<Item = (u64, u64)> {
        let first_row = move |column: u64| if self.mirrored == 0 { 0 } else { column + self.skew };
        (0..self.columns)
            .flat_map(move |column| (first_row(column)..self.rows).map(move |row| (row, column)))
    }

    /// The entry on a line, if there is one. An entry of a dense array is returned with row 0 and
    /// column 0.
    #[inline]
    pub(super) fn market_entry(&self, line: &[u8]) -> Parsed<Option<(u64, u64, f64)>> {
        if let Some((row, column, value)) =
            plain_entry(line, self.values == 1).filter(|_| self.values < 2 && self.dense == 0)
        {
            return self
                .check_position(row, column)
                .map(|(row, column)| Some((row, column, value)));
        }
        let fields = Fields::new(line);
        // Skipping a heading cannot hide a damaged entry, because the number of entries is checked.
        if is_comment(line) || fields.is_heading() {
            return Ok(None);
        }
        let (fields, indices) = (fields.data(), if self.is_dense() { 0 } else { 2 });
        let (wanted, found) = (indices + self.values as usize, fields.len());
        if found != wanted {
            let names = ["row ", "column "][..indices].concat()
                + ["", "value", "real imaginary"][self.values as usize];
            let hint = if found < wanted { "; is the file cut short?" } else { "" };
            return Err(format!(
                "expected {wanted} fields ({}), found {found}{hint}",
                names.trim()
            ));
        }
        let value = fields[indices..].iter().try_fold(1.0, |_, value| number(value))?;
        let (row, column) = match self.is_dense() {
            true => (0, 0),
            false => self.check_position(
                whole_number(fields[0], "row")?,
                whole_number(fields[1], "column")?,
            )?,
        };
        Ok(Some((row, column, value)))
    }
}
