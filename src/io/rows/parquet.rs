//! The rows of a Parquet file. Only the selected columns are decoded, a batch at a time.

use std::fs::File;
use std::ops::Range;

use chrono::DateTime;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;

use crate::error::catch_panic;
use crate::io::cell::{Cell, ColumnType};
use crate::io::files::Parsed;

const BATCH_ROWS: usize = 1024;

fn damaged(cause: ParquetError) -> String {
    format!("the Parquet data is damaged or cut short ({cause})")
}

/// Calls into the parquet crate, which panics at some kinds of damage.
fn guarded<T>(read: impl FnOnce() -> Result<T, ParquetError>) -> Parsed<T> {
    catch_panic(read)
        .unwrap_or_else(|| Err(ParquetError::General("it cannot be decoded".into())))
        .map_err(damaged)
}

/// What a column's stored numbers or bytes stand for. All but the first two are given as text, as a CSV has them.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Plain,
    Unsigned,
    /// With this many digits after the point.
    Decimal(usize),
    Date,
    /// With this many units in a second.
    Timestamp(i64),
    Uuid,
}

impl Meaning {
    fn of(column: &ColumnDescriptor) -> Parsed<Self> {
        use ConvertedType::*;
        let refuse = |what: &str| {
            Err(format!("column {:?} holds {what}, which cannot be read", column.path().parts()[0]))
        };
        Ok(match (column.logical_type_ref(), column.converted_type()) {
            _ if column.path().parts().len() > 1 || column.max_rep_level() > 0 => {
                return refuse("lists, maps or structs");
            }
            (Some(LogicalType::Timestamp(it)), _) if it.unit == TimeUnit::NANOS => {
                Self::Timestamp(1_000_000_000)
            }
            (Some(LogicalType::Uuid), _) => Self::Uuid,
            (Some(LogicalType::Float16), _) => return refuse("16-bit floats"),
            (Some(LogicalType::Time(_)), _) | (_, TIME_MILLIS | TIME_MICROS | INTERVAL) => {
                return refuse("times of day or intervals");
            }
            (_, TIMESTAMP_MILLIS) => Self::Timestamp(1_000),
            (_, TIMESTAMP_MICROS) => Self::Timestamp(1_000_000),
            (_, DATE) => Self::Date,
            (_, DECIMAL) if column.type_precision() > 38 => {
                return refuse("decimals of over 38 digits");
            }
            (_, DECIMAL) => Self::Decimal(column.type_scale().clamp(0, 38) as usize),
            (_, UINT_8 | UINT_16 | UINT_32 | UINT_64) => Self::Unsigned,
            _ => Self::Plain,
        })
    }
}

/// A decoded cell. Text is a range of its batch's `text`.
#[derive(Clone)]
enum Value {
    Other(Cell<'static>),
    Text(Range<usize>),
}

/// One column of the current rows.
#[derive(Default)]
struct Batch {
    values: Vec<Value>,
    text: Vec<u8>,
}

impl Batch {
    fn push_text(&mut self, text: impl AsRef<[u8]>) {
        self.values.push(Value::Text(self.text.len()..self.text.len() + text.as_ref().len()));
        self.text.extend_from_slice(text.as_ref());
    }

    #[inline(always)]
    fn push_integer(&mut self, value: i64, unsigned: u64, meaning: Meaning) {
        match meaning {
            Meaning::Plain | Meaning::Uuid => self.values.push(Value::Other(Cell::Signed(value))),
            Meaning::Unsigned => self.values.push(Value::Other(Cell::Unsigned(unsigned))),
            Meaning::Decimal(scale) => self.push_decimal(value.into(), scale),
            Meaning::Date | Meaning::Timestamp(_) => self.push_time(value, meaning),
        }
    }

    fn push_decimal(&mut self, value: i128, scale: usize) {
        let digits = format!("{:01$}", value.unsigned_abs(), scale + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        let (sign, point) = (if value < 0 { "-" } else { "" }, if scale > 0 { "." } else { "" });
        self.push_text([sign, whole, point, fraction].concat());
    }

    /// A time that no calendar has is left as its number.
    fn push_time(&mut self, value: i64, meaning: Meaning) {
        let text = match meaning {
            Meaning::Timestamp(units) => {
                let nanos = value.rem_euclid(units) * (1_000_000_000 / units);
                DateTime::from_timestamp(value.div_euclid(units), nanos as u32)
                    .map(|it| it.naive_utc().to_string())
            }
            _ => DateTime::from_timestamp(value.saturating_mul(86_400), 0)
                .map(|it| it.date_naive().to_string()),
        };
        self.push_text(text.unwrap_or_else(|| value.to_string()));
    }

    #[inline]
    fn push_bytes(&mut self, bytes: &[u8], meaning: Meaning) {
        match meaning {
            Meaning::Decimal(scale) => {
                let sign = if bytes.first().is_some_and(|&it| it >= 0x80) { -1 } else { 0 };
                self.push_decimal(
                    bytes.iter().fold(sign, |value, &byte| value << 8 | i128::from(byte)),
                    scale,
                );
            }
            Meaning::Uuid if bytes.len() == 16 => {
                self.push_text(
                    [0..4, 4..6, 6..8, 8..10, 10..16].map(|it| hex::encode(&bytes[it])).join("-"),
                );
            }
            _ => self.push_text(bytes),
        }
    }

    /// Replaces the batch by the next `count` rows. `push` adds a value that is not null.
    fn fill<T: DataType>(
        &mut self,
        reader: &mut ColumnReaderImpl<T>,
        count: usize,
        push: impl Fn(&mut Self, &T::T),
    ) -> Parsed<()> {
        let (mut levels, mut values) = (Vec::with_capacity(count), Vec::with_capacity(count));
        guarded(|| reader.read_records(count, Some(&mut levels), None, &mut values))?;
        self.values.clear();
        self.text.clear();
        let mut values = values.iter();
        for row in 0..count {
            // A column that cannot have nulls has no levels.
            match levels.get(row) {
                Some(0) => self.values.push(Value::Other(Cell::Null)),
                _ => push(
                    self,
                    values.next().ok_or("the Parquet data is damaged: a column is too short")?,
                ),
            }
        }
        Ok(())
    }

    fn read(&mut self, reader: &mut ColumnReader, count: usize, meaning: Meaning) -> Parsed<()> {
        use ColumnReader::*;
        let other = |batch: &mut Self, cell| batch.values.push(Value::Other(cell));
        match reader {
            BoolColumnReader(it) => self.fill(it, count, |all, &it| other(all, Cell::Bool(it))),
            Int32ColumnReader(it) => self.fill(it, count, |all, &it| {
                all.push_integer(it.into(), (it as u32).into(), meaning)
            }),
            Int64ColumnReader(it) => {
                self.fill(it, count, |all, &it| all.push_integer(it, it as u64, meaning))
            }
            Int96ColumnReader(it) => self.fill(it, count, |all, it| {
                all.push_time(it.to_micros(), Meaning::Timestamp(1_000_000))
            }),
            FloatColumnReader(it) => {
                self.fill(it, count, |all, &it| other(all, Cell::Float(it.into())))
            }
            DoubleColumnReader(it) => self.fill(it, count, |all, &it| other(all, Cell::Float(it))),
            ByteArrayColumnReader(it) => {
                self.fill(it, count, |all, it| all.push_bytes(it.data(), meaning))
            }
            FixedLenByteArrayColumnReader(it) => {
                self.fill(it, count, |all, it| all.push_bytes(it.data(), meaning))
            }
        }
    }
}

struct Column {
    /// The column's position among the schema's leaves.
    leaf: usize,
    meaning: Meaning,
    /// For the current row group.
    reader: Option<ColumnReader>,
    batch: Batch,
}

pub(super) struct ParquetRows {
    file: SerializedFileReader<File>,
    size: u64,
    pub headings: Vec<String>,
    columns: Vec<Option<Column>>,
    /// The row groups that are still to be read.
    groups: Range<usize>,
    /// The rows of the current group that are still to be decoded.
    undecoded: usize,
    /// The rows of the batch that come after the current row.
    batch: Range<usize>,
    /// The current row's number in the file, from 1.
    pub number: u64,
}

impl ParquetRows {
    pub fn new(file: File) -> Parsed<Self> {
        let size = file.metadata().map_err(|cause| cause.to_string())?.len();
        let file = guarded(|| SerializedFileReader::new(file))?;
        let fields = file.metadata().file_metadata().schema().get_fields();
        let headings = fields.iter().map(|field| field.name().into()).collect();
        let (groups, (columns, undecoded, batch, number)) =
            (0..file.num_row_groups(), Default::default());
        Ok(Self { file, size, headings, columns, groups, undecoded, batch, number })
    }

    pub fn column_type(&self, field: usize) -> ColumnType {
        let schema = self.file.metadata().file_metadata().schema_descr();
        let leaf =
            (0..schema.num_columns()).find(|&leaf| schema.get_column_root_idx(leaf) == field);
        match leaf
            .map(|leaf| (Meaning::of(&schema.column(leaf)), schema.column(leaf).physical_type()))
        {
            Some((Ok(Meaning::Unsigned | Meaning::Decimal(_)), _))
            | Some((Ok(Meaning::Plain), Type::INT32 | Type::INT64 | Type::FLOAT | Type::DOUBLE)) => {
                ColumnType::Number
            }
            Some((Ok(_), _)) => ColumnType::Other,
            _ => ColumnType::Unreadable,
        }
    }

    /// Selects columns by their positions among the headings.
    pub fn select(&mut self, columns: &[Option<usize>]) -> Parsed<()> {
        let schema = self.file.metadata().file_metadata().schema_descr();
        let leaves =
            Vec::from_iter((0..schema.num_columns()).map(|leaf| schema.get_column_root_idx(leaf)));
        let column = |field: usize| {
            let leaf =
                leaves.binary_search(&field).map_err(|_| "a column of the schema has no type")?;
            Ok(Column {
                leaf,
                meaning: Meaning::of(&schema.column(leaf))?,
                reader: None,
                batch: Batch::default(),
            })
        };
        self.columns =
            columns.iter().map(|field| field.map(column).transpose()).collect::<Parsed<_>>()?;
        Ok(())
    }

    /// Keeps the row groups whose middles are in `range`, if the file's bytes were spread evenly over its rows.
    pub fn restrict(&mut self, range: &Range<u64>) {
        let sizes = self.file.metadata().row_groups().iter().map(|it| it.num_rows().max(0) as u128);
        let (total, mut rows) = (sizes.clone().sum::<u128>().max(1), 0);
        self.groups = 0..0;
        for size in sizes {
            let middle = ((rows + size / 2) as f64 / total as f64 * (self.size - 1) as f64) as u64;
            rows += size;
            if middle < range.start {
                (self.groups.start, self.number) = (self.groups.start + 1, rows as u64);
            }
            self.groups.end += usize::from(middle < range.end);
        }
    }

    #[inline]
    pub fn advance(&mut self) -> Parsed<bool> {
        self.number = self.number.wrapping_add(1);
        Ok(self.batch.next().is_some() || self.decode_batch()?)
    }

    #[cold]
    fn decode_batch(&mut self) -> Parsed<bool> {
        while self.undecoded == 0 {
            let Some(group) = self.groups.next() else { return Ok(false) };
            let group = guarded(|| self.file.get_row_group(group))?;
            for column in self.columns.iter_mut().flatten() {
                column.reader = Some(guarded(|| group.get_column_reader(column.leaf))?);
            }
            let rows = group.metadata().num_rows().try_into();
            self.undecoded =
                rows.map_err(|_| "the Parquet data is damaged: a count of rows is negative")?;
        }
        let count = self.undecoded.min(BATCH_ROWS);
        for Column { reader, batch, meaning, .. } in self.columns.iter_mut().flatten() {
            batch.read(reader.as_mut().expect("the group is open"), count, *meaning)?;
        }
        (self.undecoded, self.batch) = (self.undecoded - count, 1..count);
        Ok(true)
    }

    #[inline(always)]
    pub fn natural(&self, index: usize) -> Option<u64> {
        match self.columns[index].as_ref()?.batch.values[self.batch.start - 1] {
            Value::Other(Cell::Signed(value)) => value.try_into().ok(),
            Value::Other(Cell::Unsigned(value)) => Some(value),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn cell(&self, index: usize) -> Option<Cell<'_>> {
        let batch = &self.columns[index].as_ref()?.batch;
        Some(match &batch.values[self.batch.start - 1] {
            Value::Other(cell) => *cell,
            Value::Text(place) => Cell::Text(&batch.text[place.clone()]),
        })
    }
}
