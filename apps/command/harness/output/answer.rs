//! A kernel's answer, as the rows of a table.

use serde::ser::SerializeTuple;
use serde::{Serialize, Serializer};
use windrow::graph::{Label, Labels, Layout, SparseMatrix};

#[derive(Clone)]
pub enum Field<'a> {
    Empty,
    Count(u64),
    Real(f64),
    Label(Label<'a>),
}

impl From<u64> for Field<'_> {
    fn from(count: u64) -> Self {
        Self::Count(count)
    }
}

impl From<f64> for Field<'_> {
    fn from(real: f64) -> Self {
        Self::Real(real)
    }
}

impl<'a> From<Label<'a>> for Field<'a> {
    fn from(label: Label<'a>) -> Self {
        Self::Label(label)
    }
}

/// Up to three fields.
pub struct Row<'a> {
    fields: [Field<'a>; 3],
    len: usize,
    /// Whether labels that are numbers are written as text, to share a column with names.
    pub is_textual: bool,
}

impl<'a> Row<'a> {
    pub fn new(fields: impl IntoIterator<Item = Field<'a>>) -> Self {
        let mut row = Self { fields: [const { Field::Empty }; 3], len: 0, is_textual: false };
        for field in fields {
            row.fields[row.len] = field;
            row.len += 1;
        }
        row
    }
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut row = serializer.serialize_tuple(self.len)?;
        for field in &self.fields[..self.len] {
            match field {
                Field::Empty => row.serialize_element(&()),
                Field::Count(count) => row.serialize_element(count),
                Field::Real(real) => row.serialize_element(real),
                Field::Label(Label::Name(name)) => {
                    row.serialize_element(serde_bytes::Bytes::new(name))
                }
                Field::Label(Label::Number(number)) if !self.is_textual => {
                    row.serialize_element(number)
                }
                Field::Label(label) => row.serialize_element(&label.to_string()),
            }?;
        }
        row.end()
    }
}

/// One PE's part of an answer.
pub struct Answer<'a> {
    pub headings: Vec<&'static str>,
    /// If the answer is by default no tab-separated table: the text before rows with spaces between their fields.
    pub preamble: Option<String>,
    /// Whether that text is then the whole answer.
    pub is_all_preamble: bool,
    /// Whether any of this PE's labels is a name.
    pub has_names: bool,
    /// Each with a key that orders the rows of all PEs.
    pub rows: Box<dyn Iterator<Item = (u64, Row<'a>)> + 'a>,
}

impl<'a> Answer<'a> {
    /// These rows, which this PE has under these keys.
    pub fn new(headings: &[&'static str], rows: impl Iterator<Item = (u64, Row<'a>)> + 'a) -> Self {
        Self {
            headings: headings.into(),
            preamble: None,
            is_all_preamble: false,
            has_names: false,
            rows: Box::new(rows),
        }
    }

    /// A row for each index of the layout: the index's label, and then the `fields` of its offset.
    pub fn table<I: IntoIterator<Item = Field<'a>>>(
        headings: &[&'static str],
        layout: Layout,
        labels: &'a Labels,
        fields: impl Fn(usize) -> I + 'a,
    ) -> Self {
        let row = move |offset| {
            Row::new([labels.get(layout, offset).into()].into_iter().chain(fields(offset)))
        };
        // Names come after numbers.
        let last = layout.local_len().checked_sub(1).map(|offset| labels.get(layout, offset));
        let has_names = matches!(last, Some(Label::Name(_)));
        Self {
            has_names,
            ..Self::new(headings, layout.local_indices().zip((0..layout.local_len()).map(row)))
        }
    }

    /// Matrix Market, unless a table is asked for.
    pub fn matrix(matrix: &'a SparseMatrix) -> Self {
        let (layout, is_weighted) = (matrix.rows(), matrix.weights().is_some());
        let (field, len) = if is_weighted { ("real", 3) } else { ("pattern", 2) };
        let size = format!("{} {} {}", layout.len(), matrix.columns().len(), matrix.entry_count());
        let rows = layout.local_indices().enumerate().flat_map(move |(offset, row)| {
            let fields = move |(column, weight): (u64, f64)| {
                [(row + 1).into(), (column + 1).into(), weight.into()]
            };
            matrix
                .weighted_row(offset)
                .map(move |entry| (row, Row::new(fields(entry).into_iter().take(len))))
        });
        let preamble = Some(format!("%%MatrixMarket matrix coordinate {field} general\n{size}\n"));
        Self { preamble, ..Self::new(&["row", "column", "value"][..len], rows) }
    }
}
