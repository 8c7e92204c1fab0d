//! The rows of a JSON Lines file: one object on each line, whose keys are the headings.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use indexmap::IndexMap;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::headings::is_alike;
use crate::io::cell::{Cell, ColumnType};
use crate::io::files::Parsed;
use crate::io::line_reader::Lines;

/// The headings are the keys of this many lines, or of the lines in `SAMPLE_BYTES`.
const SAMPLE_LINES: u64 = 1000;
const SAMPLE_BYTES: u64 = 1 << 20;

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Calls its function with each key of an object, and the key's value as it is written.
struct Entries<F>(F);

impl<'a, F: FnMut(&str, &'a str)> Visitor<'a> for Entries<F> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<(), M::Error> {
        while let Some((Text(key), value)) = map.next_entry::<_, &RawValue>()? {
            (self.0)(&key, value.get());
        }
        Ok(())
    }
}

fn for_each_entry<'a>(line: &'a [u8], take: impl FnMut(&str, &'a str)) -> Parsed<()> {
    let mut source = serde_json::Deserializer::from_slice(line);
    source.deserialize_map(Entries(take)).and_then(|()| source.end()).map_err(|cause| {
        format!(
            "this is not a JSON object: {}",
            cause.to_string().replace(" at line 1 column", " at byte")
        )
    })
}

/// A selected column.
struct Column {
    key: String,
    /// Whether the first lines have the key. If so, a row without the key has a null there. If not, any key that
    /// is like this one counts.
    is_known: bool,
    /// The value's place in `JsonRows::values`, and whether the value is a string.
    value: Option<(Range<usize>, bool)>,
}

pub(super) struct JsonRows {
    pub headings: Vec<String>,
    /// The type of each heading's first value.
    pub types: Vec<ColumnType>,
    columns: Vec<Column>,
    /// The selected values of the current row. Strings are unescaped.
    values: String,
    /// Whether each row has a column for each of its own keys, and no others.
    takes_all: bool,
}

impl JsonRows {
    /// Finds the headings, and rewinds `lines`.
    pub fn new(lines: &mut Lines) -> Parsed<Self> {
        let mut headings = IndexMap::<String, Option<ColumnType>>::new();
        lines.is_rewindable = true;
        while lines.count < SAMPLE_LINES && lines.offset() < SAMPLE_BYTES {
            if !lines.advance().map_err(|cause| format!("in JSON Lines, {cause}"))? {
                break;
            }
            // A bad line is an error when its turn comes.
            let _ = for_each_entry(lines.line(), |key, value| {
                let kind = match value.as_bytes()[0] {
                    b'n' => None,
                    b'-' | b'0'..=b'9' => Some(ColumnType::Number),
                    b'[' | b'{' => Some(ColumnType::JsonTree),
                    _ => Some(ColumnType::Other),
                };
                let known = headings.entry(key.into()).or_default();
                *known = known.or(kind);
            });
        }
        lines.rewind();
        let (columns, values, takes_all) = Default::default();
        let (headings, types) = headings
            .into_iter()
            .map(|(key, kind)| (key, kind.unwrap_or(ColumnType::Other)))
            .unzip();
        Ok(Self { headings, types, columns, values, takes_all })
    }

    /// Selects the columns with these names, of which `found` has the positions among the headings. With no names,
    /// selects every key.
    pub fn select(&mut self, names: &[String], found: &[Option<usize>]) {
        let column = |(name, found): (&String, &Option<usize>)| {
            let key = found.map_or(name, |column| &self.headings[column]).clone();
            Column { key, is_known: found.is_some(), value: None }
        };
        self.columns = names.iter().zip(found).map(column).collect();
        self.takes_all = names.is_empty();
    }

    pub fn advance(&mut self, lines: &mut Lines) -> Parsed<bool> {
        while lines.advance()? {
            if lines.line().trim_ascii().is_empty() {
                continue;
            }
            let (Self { columns, values, takes_all, .. }, mut fault) = (&mut *self, None);
            values.clear();
            columns.truncate(if *takes_all { 0 } else { columns.len() });
            columns.iter_mut().for_each(|column| column.value = None);
            for_each_entry(lines.line(), |key, value| {
                let column = match takes_all {
                    true => {
                        columns.push(Column { key: key.into(), is_known: true, value: None });
                        Some(columns.len() - 1)
                    }
                    false => {
                        (columns.iter().position(|it| it.is_known && it.key == key)).or_else(|| {
                            columns.iter().position(|it| !it.is_known && is_alike(&it.key, key))
                        })
                    }
                };
                let Some(column) = column.filter(|_| value != "null") else { return };
                let (start, is_text) = (values.len(), value.starts_with('"'));
                match is_text.then(|| serde_json::from_str(value)) {
                    None => values.push_str(value),
                    Some(Ok(Text(text))) => values.push_str(&text),
                    Some(Err(_)) => {
                        fault = Some(format!("column {key:?}: the text has half a surrogate pair"))
                    }
                }
                if columns[column].value.replace((start..values.len(), is_text)).is_some() {
                    fault = Some(format!("column {key:?}: the row has this key twice"));
                }
            })?;
            return fault.map_or(Ok(true), Err);
        }
        Ok(false)
    }

    /// If every key is selected: the current row's keys.
    pub fn keys(&self) -> Option<Vec<String>> {
        self.takes_all.then(|| self.columns.iter().map(|column| column.key.clone()).collect())
    }

    #[inline]
    pub fn cell(&self, index: usize) -> Option<Cell<'_>> {
        match &self.columns[index] {
            Column { value: Some((place, true)), .. } => {
                Some(Cell::Text(self.values[place.clone()].as_bytes()))
            }
            Column { value: Some((place, false)), .. } => {
                Some(Cell::Json(&self.values[place.clone()]))
            }
            Column { is_known, .. } => is_known.then_some(Cell::Null),
        }
    }
}
