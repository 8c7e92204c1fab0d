//! The banner and size line of a Matrix Market file, and the entries that they allow.

use std::io::BufRead;

use bytemuck::{Pod, Zeroable};

use super::fields::{Fields, Parsed, number, quote, whole_number};
use crate::graph::lines::Lines;

/// A title may come before the banner, but not many lines.
const MOST_TITLE_LINES: u64 = 100;

/// What a file says of itself. It is plain data, as one PE reads it for all.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    pub rows: u64,
    pub columns: u64,
    /// The lines of data that follow.
    pub stored: u64,
    /// The numbers in a value: 0, 1 or 2.
    values: u16,
    dense: u16,
    mirrored: u16,
    skew: u16,
}

impl Header {
    /// Reads up to the size line.
    pub fn read(lines: &mut Lines<impl BufRead>) -> Parsed<Self> {
        let mut header = loop {
            if !lines.advance().map_err(|cause| cause.to_string())?
                || lines.count > MOST_TITLE_LINES
            {
                lines.count = 0;
                return Err(
                    "this is not plain Matrix Market text (ASCII or UTF-8, not compressed): \
                     it has no %%MatrixMarket banner"
                        .into(),
                );
            }
            let line = String::from_utf8_lossy(lines.line()).to_lowercase();
            let fields = Fields::new(line.as_bytes());
            let mut words = fields.all().iter().map(|word| str::from_utf8(word).unwrap_or(""));
            let first = words.next().unwrap_or("");
            if first.starts_with('%') && first.trim_start_matches('%') == "matrixmarket" {
                break Self::from_banner(words)?;
            }
        };
        loop {
            if !lines.advance().map_err(|cause| cause.to_string())? {
                return Err("the file is cut short: it has no size line".into());
            }
            let fields = Fields::new(lines.line());
            if !fields.is_remark() && !fields.is_heading() {
                return header.set_size(fields.data()).map(|()| header);
            }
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
            [dense, symmetry != "general", symmetry == "skew-symmetric"].map(u16::from);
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

    pub fn is_dense(&self) -> bool {
        self.dense != 0
    }

    /// Whether an array stores the value at this place, or its mirror image.
    pub fn array_has(&self, row: u64, column: u64) -> bool {
        self.skew == 0 || row != column
    }

    /// The entries that a stored one stands for.
    pub fn expand(&self, (row, column): (u64, u64)) -> impl Iterator<Item = (u64, u64)> + use<> {
        let count = if self.mirrored != 0 && row != column { 2 } else { 1 };
        [(row, column), (column, row)].into_iter().take(count)
    }

    /// Checks a line of data, and returns its row and column from 0; an array's line has none.
    pub fn entry(&self, fields: &[&[u8]]) -> Parsed<Option<(u64, u64)>> {
        let indices = if self.is_dense() { 0 } else { 2 };
        let (wanted, found) = (indices + usize::from(self.values), fields.len());
        if found != wanted {
            let names = ["row ", "column "][..indices].concat()
                + ["", "value", "real imaginary"][usize::from(self.values)];
            let hint = if found < wanted { "; is the file cut short?" } else { "" };
            return Err(format!(
                "expected {wanted} fields ({}), found {found}{hint}",
                names.trim()
            ));
        }
        fields[indices..].iter().try_for_each(|value| number(value))?;
        let index = |field, what, most| match whole_number(field, what)? {
            0 => Err(format!("{what} 0 is out of range, as Matrix Market counts from 1")),
            index if index <= most => Ok(index - 1),
            index => Err(format!(
                "{what} {index} is outside the declared {} x {}",
                self.rows, self.columns
            )),
        };
        if self.is_dense() {
            return Ok(None);
        }
        Ok(Some((index(fields[0], "row", self.rows)?, index(fields[1], "column", self.columns)?)))
    }
}
