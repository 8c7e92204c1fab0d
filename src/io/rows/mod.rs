//! [`rows`], which streams each PE's share of the rows of tables.

mod csv;
mod deserialize;
mod headings;
mod json;
#[cfg(feature = "parquet")]
mod parquet;
mod table;

use std::fmt::Display;
use std::marker::PhantomData;
use std::path::Path;

use serde::de::DeserializeOwned;

use self::csv::CsvOptions;
use self::deserialize::{Fault, Row, field_names};
pub(crate) use self::headings::find_heading;
pub(crate) use self::table::Table;
use super::files::Parsed;
use super::line_reader::Lines;
use super::share::{Piece, Share};
use super::source::content;
use crate::rma::Team;
use crate::{Error, ErrorKind, Result};

/// Collective: this PE's share of the rows of CSV, JSON Lines or Parquet files, and of such files in folders.
/// `T` is a struct whose fields name the columns, or a map that takes all columns.
///
/// ```
/// #[derive(serde::Deserialize)]
/// struct Person {
///     name: String,
///     age: Option<u32>,
/// }
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("people.csv");
/// std::fs::write(&path, "Age,Town,Name\n36,London,Ada\n,Oslo,Bo\n")?;
/// let people = windrow::run_threads(2, |pe| {
///     let people = windrow::io::rows::<Person>(pe.world(), &[&path])?;
///     people.map(|row| row.map(|it| (it.name, it.age))).collect::<windrow::Result<Vec<_>>>()
/// })?;
/// assert_eq!(people.concat(), [("Ada".into(), Some(36)), ("Bo".into(), None)]);
/// # windrow::Result::Ok(())
/// ```
///
/// Only this call waits for other PEs. The iterator does not, so a program may update containers and push to
/// queues as it reads. The [module's page](crate::io) has the rules.
///
/// # Errors
///
/// If a file cannot be opened, every PE gets the error from this call. A fault within a file is an item of one
/// PE's iterator, which names the file, the line and any column.
#[track_caller]
pub fn rows<T: DeserializeOwned>(team: &Team, paths: &[impl AsRef<Path>]) -> Result<Rows<T>> {
    RowReader::new().read(team, paths)
}

/// As [`rows`], with options for CSV files that do not tell how they are written. Every PE uses the same options.
///
/// ```
/// use std::collections::HashMap;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("passwd");
/// std::fs::write(&path, "ada:1000\n")?;
/// let reader = windrow::io::RowReader::new().separator(b':').headings(["user", "id"]);
/// windrow::run_threads(1, |pe| {
///     let mut rows = reader.read::<HashMap<String, String>>(pe.world(), &[&path])?;
///     assert_eq!(rows.next().unwrap()?["id"], "1000");
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RowReader(CsvOptions);

impl RowReader {
    /// A reader that finds each file's separator and header.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the separator. A space stands for any run of spaces and tabs.
    pub fn separator(self, separator: u8) -> Self {
        Self(CsvOptions { separator: Some(separator), ..self.0 })
    }

    /// Names the columns of CSV files that have no header.
    pub fn headings(self, headings: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(CsvOptions {
            headings: Some(headings.into_iter().map(Into::into).collect()),
            ..self.0
        })
    }

    /// Takes quotes as text, for files whose writer does not quote fields.
    pub fn unquoted(self) -> Self {
        Self(CsvOptions { is_unquoted: true, ..self.0 })
    }

    /// Collective: as [`rows`].
    #[track_caller]
    pub fn read<T: DeserializeOwned>(
        &self,
        team: &Team,
        paths: &[impl AsRef<Path>],
    ) -> Result<Rows<T>> {
        let _caller = team.enter_as("reads rows");
        let misuse = |message: String| Error::new(ErrorKind::Misuse, message);
        let name = std::any::type_name::<T>();
        let names = field_names::<T>().ok_or_else(|| {
            misuse(format!(
                "cannot read rows as `{name}`: use a struct with named fields, or a map"
            ))
        })?;
        if self.0.separator.is_some_and(|it| b"\"\n\r".contains(&it)) {
            return Err(misuse("a quote or a line end cannot be the separator".into()));
        }
        let mut share = Share::new(team, paths)?;
        share.survey(team, |_, lines| Ok(open(lines, &self.0, &names)?.syntax()))?;
        let (pieces, options) = (share.pieces.into_iter(), self.0.clone());
        Ok(Rows { pieces, open: None, options, names, row: PhantomData })
    }
}

fn open(lines: &mut Lines, options: &CsvOptions, names: &[String]) -> Parsed<Table> {
    let content = content(lines)?;
    Table::with_header(lines, content, options, names)
}

/// One PE's rows, in the order of the files. The iterator holds one block of one file at a time.
///
/// After a cell that does not fit its field, the iterator goes on, so a program may skip such rows. Any other
/// error is the last item.
pub struct Rows<T> {
    pieces: std::vec::IntoIter<Piece>,
    open: Option<(Piece, Lines, Table)>,
    options: CsvOptions,
    /// The columns that `T` asks for, or none if `T` takes all.
    names: Vec<String>,
    row: PhantomData<fn() -> T>,
}

opaque_debug!([T] Rows<T>, |this| names: this.names);

impl<T> Rows<T> {
    /// An error of kind [`Input`](ErrorKind::Input) that names the file and the line of the latest row.
    pub fn error(&self, cause: impl Display) -> Error {
        match &self.open {
            Some((piece, lines, table)) => table.error(lines, piece, cause),
            None => Error::new(ErrorKind::Input, cause),
        }
    }

    /// Moves to the first row of the next piece that has one. After the last piece, nothing is open.
    #[cold]
    fn next_piece(&mut self) -> Result<()> {
        self.open = None;
        for mut piece in &mut self.pieces {
            let Some(mut lines) = piece.open()? else { continue };
            let mut table = open(&mut lines, &self.options, &self.names)
                .and_then(|mut table| table.begin(&mut lines, &piece, &self.names).map(|()| table))
                .map_err(|cause| piece.error(lines.count, cause))?;
            if table.advance(&mut lines).map_err(|cause| table.error(&lines, &piece, cause))? {
                self.open = Some((piece, lines, table));
                break;
            }
        }
        Ok(())
    }

    #[cold]
    fn stop(&mut self, error: Error) -> Error {
        (self.open, self.pieces) = Default::default();
        error
    }
}

impl<T: DeserializeOwned> Iterator for Rows<T> {
    type Item = Result<T>;

    #[inline]
    fn next(&mut self) -> Option<Result<T>> {
        match self.open.as_mut().map(|(_, lines, table)| table.advance(lines)) {
            Some(Ok(true)) => {}
            Some(Err(cause)) => return Some(Err(self.stop(self.error(cause)))),
            _ => {
                if let Err(error) = self.next_piece() {
                    return Some(Err(self.stop(error)));
                }
            }
        }
        let (_, lines, table) = self.open.as_ref()?;
        let keys = if self.names.is_empty() { table.row_keys() } else { None };
        let names = if self.names.is_empty() {
            keys.as_deref().unwrap_or(table.headings())
        } else {
            &self.names
        };
        Some(match T::deserialize(Row::new(names, |index| table.cell(lines, index))) {
            Ok(row) => Ok(row),
            Err(fault @ Fault::Missing(_)) => {
                let headings = &table.headings()[..table.headings().len().min(50)];
                let error = self.error(format!("{fault}, only {headings:?}"));
                Err(self.stop(error))
            }
            Err(fault) => Err(self.error(fault)),
        })
    }
}
