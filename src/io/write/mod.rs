//! [`write_rows`], which writes the rows of all PEs as one table.

mod encode;
mod merge;
#[cfg(feature = "parquet")]
mod parquet;
mod serialize;
mod target;

use std::hash::BuildHasher;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use rustc_hash::FxBuildHasher;
use serde::Serialize;

use self::encode::{Columns, Encoding};
use self::merge::{Merger, Runs};
use self::target::{Target, unwritable};
use crate::rma::{Call, Team};
use crate::{Error, ErrorKind, Result};

/// All PEs together encode about this many bytes ahead, and each at least `LEAST_BATCH_BYTES`.
const BATCH_BYTES: usize = 8 << 20;
const LEAST_BATCH_BYTES: usize = 64 << 10;

/// The format of a table that is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TableFormat {
    /// Comma-separated text.
    Csv,
    /// Tab-separated text, quoted as CSV is.
    Tsv,
    /// Parquet with Snappy. This needs the crate's feature `parquet`.
    Parquet,
}

impl TableFormat {
    fn extension(self) -> &'static str {
        ["csv", "tsv", "parquet"][self as usize]
    }
}

/// Collective: writes the rows of all PEs to one file, in order of rank. A row is a struct, whose fields name the
/// columns. The file is CSV, unless its name ends in `.tsv` or `.parquet`.
///
/// ```
/// #[derive(serde::Serialize)]
/// struct Row { pe: usize, note: &'static str }
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("notes.csv");
/// windrow::run_threads(2, |pe| {
///     windrow::io::write_rows(pe.world(), &path, [Row { pe: pe.rank(), note: "a, b" }])
/// })?;
/// assert_eq!(std::fs::read_to_string(&path)?, "pe,note\n0,\"a, b\"\n1,\"a, b\"\n");
/// # windrow::Result::Ok(())
/// ```
///
/// The file appears whole or not at all, and any error reaches every PE. [`RowWriter`] has the options.
#[track_caller]
pub fn write_rows(
    team: &Team,
    path: impl AsRef<Path>,
    rows: impl IntoIterator<Item = impl Serialize>,
) -> Result<()> {
    RowWriter::new().create(team, path)?.write(rows)
}

/// As [`write_rows`], with options. Every PE uses the same options.
///
/// ```
/// use windrow::io::{RowWriter, TableFormat};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("squares");
/// windrow::run_threads(2, |pe| {
///     let file = RowWriter::new().format(TableFormat::Tsv).parts().create(pe.world(), &path)?;
///     file.headings(["n", "square"]).write([(pe.rank() + 2, (pe.rank() + 2).pow(2))])
/// })?;
/// assert_eq!(std::fs::read_to_string(path.join("part-00001.tsv"))?, "n\tsquare\n3\t9\n");
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Debug, Default, Hash)]
#[must_use]
pub struct RowWriter {
    format: Option<TableFormat>,
    has_parts: bool,
    omits_header: bool,
    is_verbatim: bool,
}

impl RowWriter {
    /// A writer of one file with a header, in the format that the file's name gives.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the format, whatever the name.
    pub fn format(self, format: TableFormat) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Makes the path a folder, in which each PE writes its own file. All PEs must see the folder's parent. An
    /// existing folder is replaced only if it holds nothing but such files.
    pub fn parts(self) -> Self {
        Self { has_parts: true, ..self }
    }

    /// Leaves out the header of a text file.
    pub fn without_header(self) -> Self {
        Self { omits_header: true, ..self }
    }

    /// Writes text as it is. Otherwise a text file has an apostrophe before any text that starts with `=`, `+`, `-`
    /// or `@` and is no integer, so that a spreadsheet does not run the text as a formula.
    pub fn verbatim(self) -> Self {
        Self { is_verbatim: true, ..self }
    }

    /// Collective: starts the table, which appears once its rows are written. Call this before a long computation, so
    /// that a wrong path costs no time. The path `-` is PE 0's standard output.
    #[track_caller]
    pub fn create<'a>(&self, team: &'a Team, path: impl AsRef<Path>) -> Result<TableFile<'a>> {
        let (_caller, path) = (team.enter_as("creates a table"), path.as_ref());
        let (arguments, text) =
            ([FxBuildHasher.hash_one((self, path))], format_args!(" {path:?} with {self:?}"));
        team.sync_on(&Call { what: "creates", arguments: &arguments, text })?;
        let is_named = |format: &TableFormat| {
            path.extension().is_some_and(|it| it.eq_ignore_ascii_case(format.extension()))
        };
        let named = [TableFormat::Tsv, TableFormat::Parquet].into_iter().find(is_named);
        let format = self.format.or(named).unwrap_or(TableFormat::Csv);
        let target = match self.has_parts {
            _ if format == TableFormat::Parquet && cfg!(not(feature = "parquet")) => {
                Err(io::Error::other("Parquet needs the feature `parquet` of the windrow crate"))
            }
            true => Target::part(path).map(Some),
            false => (team.rank() == 0).then(|| Target::file(path)).transpose(),
        };
        let target = team.agree(target.map_err(|cause| unwritable(path, cause)))?;
        let (options, is_verbatim) = (self.clone(), self.is_verbatim);
        let encoding = match format {
            TableFormat::Csv => Encoding::Text { separator: b',', is_verbatim },
            TableFormat::Tsv => Encoding::Text { separator: b'\t', is_verbatim },
            TableFormat::Parquet => Encoding::Tagged,
        };
        Ok(TableFile {
            team,
            path: path.into(),
            target,
            format,
            options,
            encoding,
            headings: None,
            preamble: String::new(),
        })
    }
}

/// A table that has been [created](RowWriter::create). Dropping it unwritten leaves no file.
#[must_use]
pub struct TableFile<'a> {
    team: &'a Team,
    path: PathBuf,
    /// On each PE that writes.
    target: Option<Target>,
    format: TableFormat,
    options: RowWriter,
    encoding: Encoding,
    headings: Option<Vec<String>>,
    /// Text before the header.
    preamble: String,
}

opaque_debug!(TableFile<'_>, |this| path: this.path);

impl TableFile<'_> {
    /// Names the columns. Rows that are tuples need this, and so does a table that may have no rows.
    pub fn headings(self, headings: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { headings: Some(headings.into_iter().map(Into::into).collect()), ..self }
    }

    /// Makes the file Matrix Market or the like: this text, and then rows with spaces between their cells.
    ///
    /// The `windrow` command shares this method. It is not part of the API.
    #[doc(hidden)]
    pub fn after_text(self, preamble: String) -> Self {
        Self { preamble, encoding: Encoding::Text { separator: b' ', is_verbatim: true }, ..self }
    }

    /// Collective: writes the rows of all PEs, in order of rank. A row is a struct, a tuple or a `BTreeMap`, whose
    /// cells are numbers, Booleans, text or `None`. The iterator must make no collective call.
    #[track_caller]
    pub fn write(self, rows: impl IntoIterator<Item = impl Serialize>) -> Result<()> {
        self.write_by_key(rows.into_iter().map(|row| (0, row)))
    }

    /// Collective: as [`TableFile::write`], but one file has the rows in the order of their keys, such as vertex
    /// indices. Each PE's keys must ascend.
    #[track_caller]
    pub fn write_by_key(
        mut self,
        rows: impl IntoIterator<Item = (u64, impl Serialize)>,
    ) -> Result<()> {
        let (team, _caller) = (self.team, self.team.enter_as("writes a table"));
        let (path, encoding, mut rows) = (self.path.clone(), self.encoding, rows.into_iter());
        let misuse = |cause: &str| {
            Error::new(ErrorKind::Misuse, format!("cannot write {}: {cause}", path.display()))
        };
        let failed = |cause: io::Error| unwritable(&path, cause);
        let (mut runs, mut columns) = (Runs::default(), Columns::default());
        let (batch_bytes, mut has_more) = (LEAST_BATCH_BYTES.max(BATCH_BYTES / team.size()), true);
        // Encodes the next batch, and returns whether rows may be left.
        let mut fill = |runs: &mut Runs, columns: &mut Columns| {
            while has_more && runs.len() < batch_bytes {
                match rows.next() {
                    None => has_more = false,
                    Some((key, _)) if key < runs.key => {
                        return Err(misuse("the keys of the rows must ascend"));
                    }
                    Some((key, row)) => runs
                        .push(key, |out| columns.encode(&row, encoding, out))
                        .map_err(|it| misuse(&it))?,
                }
            }
            Ok(has_more)
        };
        team.agree(fill(&mut runs, &mut columns))?;
        columns.agree(team)?;
        let headings = team.agree(self.all_headings(columns.names.as_deref()).map_err(misuse))?;
        let mut target = self.target.take();
        let sink = target.as_mut().map(|target| self.sink(target.out(), &headings, &columns.kinds));
        let mut sink = team.agree(sink.transpose().map_err(failed))?;
        if let (true, Some(sink)) = (self.options.has_parts, &mut sink) {
            let mut write_all = || loop {
                let has_more = fill(&mut runs, &mut columns)?;
                runs.drain(|rows| sink.write(rows)).map_err(failed)?;
                if !has_more {
                    return Ok(());
                }
            };
            team.agree(write_all())?;
        } else {
            let (mut merger, mut written, mut goes_on) = (Merger::new(team)?, Ok(()), true);
            while goes_on {
                let has_more = team
                    .agree(written.map_err(failed).and_then(|()| fill(&mut runs, &mut columns)))?;
                written = Ok(());
                goes_on = merger.round(&mut runs, has_more, |rows| {
                    if let (Ok(()), Some(sink)) = (&written, &mut sink) {
                        written = sink.write(rows);
                    }
                })?;
            }
            team.agree(written.map_err(failed))?;
        }
        team.agree(sink.map_or(Ok(()), Sink::finish).map_err(failed))?;
        match target {
            Some(target) if self.options.has_parts => {
                target.commit_part(team, &path, self.format.extension())
            }
            target => team.agree(target.map_or(Ok(()), Target::commit).map_err(failed)),
        }
    }

    /// The headings, given the `names` that the rows have if there are any rows.
    fn all_headings(
        &self,
        names: Option<&[String]>,
    ) -> std::result::Result<Vec<String>, &'static str> {
        let needs_names = !self.options.omits_header || self.format == TableFormat::Parquet;
        match (&self.headings, names) {
            (Some(headings), Some(names)) if headings.len() != names.len() => {
                Err("the rows do not have one cell for each heading")
            }
            (Some(headings), _) => Ok(headings.clone()),
            (None, Some(names)) if needs_names && names.iter().all(String::is_empty) => {
                Err("the rows do not name their columns; use structs, or `TableFile::headings`")
            }
            (None, names) => Ok(names.unwrap_or_default().into()),
        }
    }

    #[cfg_attr(not(feature = "parquet"), allow(unused_variables))]
    fn sink<'w>(
        &self,
        out: &'w mut (dyn Write + Send),
        headings: &[String],
        kinds: &[u8],
    ) -> io::Result<Sink<'w>> {
        #[cfg(feature = "parquet")]
        if let Encoding::Tagged = self.encoding {
            return Ok(Sink::Parquet(Box::new(parquet::ParquetWriter::new(out, headings, kinds)?)));
        }
        let mut out = BufWriter::with_capacity(LEAST_BATCH_BYTES, out);
        out.write_all(self.preamble.as_bytes())?;
        if !self.options.omits_header && !headings.is_empty() {
            out.write_all(&self.encoding.header(headings))?;
        }
        Ok(Sink::Text(out))
    }
}

/// Takes encoded rows on a PE that writes.
enum Sink<'w> {
    Text(BufWriter<&'w mut (dyn Write + Send)>),
    #[cfg(feature = "parquet")]
    Parquet(Box<parquet::ParquetWriter<&'w mut (dyn Write + Send)>>),
}

impl Sink<'_> {
    fn write(&mut self, rows: &[u8]) -> io::Result<()> {
        match self {
            Self::Text(out) => out.write_all(rows),
            #[cfg(feature = "parquet")]
            Self::Parquet(out) => out.write(rows),
        }
    }

    fn finish(self) -> io::Result<()> {
        match self {
            Self::Text(mut out) => out.flush(),
            #[cfg(feature = "parquet")]
            Self::Parquet(out) => out.finish(),
        }
    }
}
