//! Writes tagged cells as a Parquet file, a row group at a time.

use std::io::{self, Write};
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use super::encode::{BOOL, BYTES, FLOAT, NULL, SIGNED, TEXT, UNSIGNED};
use crate::io::cell::Cell;

/// A row group ends at this many rows, or at this many bytes of tagged cells.
const GROUP_ROWS: usize = 1 << 20;
const GROUP_BYTES: usize = 32 << 20;

/// One column of the current row group.
struct Column {
    heading: String,
    kind: u8,
    /// 0 for each null, and 1 for each value.
    levels: Vec<i16>,
    /// Each value; or for text, its end in `text`.
    words: Vec<u64>,
    text: Vec<u8>,
}

impl Column {
    /// A column that has had several kinds, or only nulls, holds text.
    fn new(heading: &str, kinds: u8) -> Self {
        let kind = match kinds {
            _ if kinds & BYTES != 0 => BYTES,
            _ if kinds.is_power_of_two() => kinds,
            _ => TEXT,
        };
        Self {
            heading: heading.into(),
            kind,
            levels: Vec::new(),
            words: Vec::new(),
            text: Vec::new(),
        }
    }

    fn schema(&self) -> Result<Arc<Type>> {
        let (physical, logical) = match self.kind {
            BOOL => (Physical::BOOLEAN, None),
            SIGNED => (Physical::INT64, None),
            UNSIGNED => (Physical::INT64, Some(LogicalType::integer(64, false))),
            FLOAT => (Physical::DOUBLE, None),
            TEXT => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
            _ => (Physical::BYTE_ARRAY, None),
        };
        let builder =
            Type::primitive_type_builder(&self.heading, physical).with_logical_type(logical);
        builder.with_repetition(Repetition::OPTIONAL).build().map(Arc::new)
    }

    fn push(&mut self, kind: u8, word: u64, text: &[u8]) -> io::Result<()> {
        self.levels.push((kind != NULL).into());
        match (kind, self.kind) {
            (NULL, _) => {}
            (..TEXT, ..TEXT) if kind == self.kind => self.words.push(word),
            (_, ..TEXT) | (BYTES, TEXT) => {
                let heading = &self.heading;
                return Err(io::Error::other(format!(
                    "column {heading:?} changes its type after its first rows"
                )));
            }
            _ => {
                let cell = match kind {
                    BOOL => Cell::Bool(word != 0),
                    SIGNED => Cell::Signed(word as i64),
                    UNSIGNED => Cell::Unsigned(word),
                    FLOAT => Cell::Float(f64::from_bits(word)),
                    _ => Cell::Text(text),
                };
                self.text.extend_from_slice(&cell.text());
                self.words.push(self.text.len() as u64);
            }
        }
        Ok(())
    }

    fn flush(&mut self, writer: &mut ColumnWriter<'_>) -> Result<()> {
        let (words, levels) = (&self.words[..], Some(&self.levels[..]));
        match writer {
            ColumnWriter::BoolColumnWriter(it) => {
                it.write_batch(&Vec::from_iter(words.iter().map(|&word| word != 0)), levels, None)
            }
            ColumnWriter::Int64ColumnWriter(it) => {
                it.write_batch(bytemuck::cast_slice(words), levels, None)
            }
            ColumnWriter::DoubleColumnWriter(it) => {
                it.write_batch(bytemuck::cast_slice(words), levels, None)
            }
            ColumnWriter::ByteArrayColumnWriter(it) => {
                let (text, mut start) = (ByteArray::from(std::mem::take(&mut self.text)), 0);
                let values = words.iter().map(|&end| {
                    let start = std::mem::replace(&mut start, end as usize);
                    text.slice(start, end as usize - start)
                });
                it.write_batch(&Vec::from_iter(values), levels, None)
            }
            _ => unreachable!("the schema has no other type"),
        }?;
        self.levels.clear();
        self.words.clear();
        Ok(())
    }
}

pub(super) struct ParquetWriter<W: Write> {
    file: SerializedFileWriter<W>,
    columns: Vec<Column>,
    /// The size of the current row group's tagged cells.
    bytes: usize,
}

impl<W: Write + Send> ParquetWriter<W> {
    /// `kinds` has the set of kinds that each column has had.
    pub fn new(out: W, headings: &[String], kinds: &[u8]) -> io::Result<Self> {
        let kinds = kinds.iter().copied().chain(std::iter::repeat(NULL));
        let columns = Vec::from_iter(
            headings.iter().zip(kinds).map(|(heading, kinds)| Column::new(heading, kinds)),
        );
        let fields = columns.iter().map(Column::schema).collect::<Result<_>>()?;
        let schema = Type::group_type_builder("schema").with_fields(fields).build()?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        Ok(Self {
            file: SerializedFileWriter::new(out, schema.into(), properties.into())?,
            columns,
            bytes: 0,
        })
    }

    /// Adds whole rows of tagged cells.
    pub fn write(&mut self, mut rows: &[u8]) -> io::Result<()> {
        while !rows.is_empty() {
            for column in &mut self.columns {
                let ([kind, word @ ..], rest) =
                    rows.split_first_chunk::<9>().expect("the row is whole");
                let (word, text) = (u64::from_le_bytes(*word), *kind >= TEXT);
                let (text, rest) = rest.split_at(if text { word as usize } else { 0 });
                column.push(*kind, word, text)?;
                (self.bytes, rows) = (self.bytes + 9 + text.len(), rest);
            }
            if self.bytes >= GROUP_BYTES || self.columns[0].levels.len() >= GROUP_ROWS {
                self.end_group()?;
            }
        }
        Ok(())
    }

    fn end_group(&mut self) -> Result<()> {
        if std::mem::take(&mut self.bytes) == 0 {
            return Ok(());
        }
        let mut group = self.file.next_row_group()?;
        for column in &mut self.columns {
            let mut writer = group.next_column()?.expect("the schema has the column");
            column.flush(writer.untyped())?;
            writer.close()?;
        }
        group.close().map(drop)
    }

    pub fn finish(mut self) -> io::Result<()> {
        Ok(self.end_group().and_then(|()| self.file.close()).map(drop)?)
    }
}
