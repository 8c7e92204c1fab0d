//! Reads a graph or a matrix in parallel, from any of the usual formats.

mod dimacs;
mod fields;
mod header;
mod list;
mod load;
mod market;
mod metis;
mod recognize;

use std::fmt;
use std::path::{Path, PathBuf};

use self::header::Header;
use self::load::Loader;
use self::recognize::{NOT_SEVERAL, by_name, extension, recognize};
use super::matrix::not_square;
use super::{Labels, SparseMatrix, Spread};
use crate::io::{Content, FileSplit, Lines, Parsed, Share, content, input_error};
use crate::rma::Team;
use crate::{Error, ErrorKind, Result};

/// The most lines of title text that may precede a file's header.
const MOST_TITLE_LINES: u64 = 100;

/// A file format. A file of any format may be compressed.
///
/// ```
/// use windrow::graph::{Format, Reader};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("graph");
/// std::fs::write(&path, "3 2\n2\n1 3\n2\n")?;
/// let reader = Reader::new().format(Format::Metis);
/// let graphs = windrow::run_threads(2, |pe| reader.read(pe.world(), &path))?;
/// assert_eq!(graphs[0].matrix.entry_count(), 4);
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Matrix Market.
    MatrixMarket,
    /// DIMACS.
    Dimacs,
    /// METIS.
    Metis,
    /// An edge list, as text, JSON Lines or Parquet. Its vertices are read as numbers if most of them are numbers, and otherwise as
    /// names.
    Edges,
    /// An edge list whose vertices are names, even where they look like numbers.
    Names,
}

/// What the reader does with a file's weights.
///
/// ```
/// use windrow::graph::{Reader, Weights};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("graph");
/// std::fs::write(&path, "1 2 0.5\n")?;
/// let reader = Reader::new().weights(Weights::Kept);
/// let graphs = windrow::run_threads(1, |pe| reader.read(pe.world(), &path))?;
/// assert_eq!(graphs[0].matrix.weights(), Some(&[0.5][..]));
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Weights {
    /// Drop the weights.
    #[default]
    Ignored,
    /// Keep the weights, unless they are complex numbers.
    Kept,
    /// Keep the weights as path lengths: a negative, NaN or complex weight is an error.
    Lengths,
}

/// A matrix, with the labels that its file uses for the rows and columns.
///
/// ```
/// use windrow::graph::{Graph, Reader};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("graph");
/// std::fs::write(&path, "10 30\n30 20\n")?;
/// windrow::run_threads(1, |pe| {
///     let Graph { matrix, labels, .. } = Reader::new().read(pe.world(), &path)?;
///     assert_eq!(matrix.row(0), [2]);
///     assert_eq!(labels.get(matrix.rows(), 2).to_string(), "30");
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Graph {
    /// The adjacency matrix. Edges go from row to column.
    pub matrix: SparseMatrix,
    /// The labels. Use them with the layout of the matrix's rows or of its columns.
    pub labels: Labels,
    /// How the input was read.
    pub input: InputSummary,
}

/// How a [`Reader`] took its input. This displays as a sentence, and serializes as the kernels' JSON has it.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct InputSummary {
    /// `mtx`, `dimacs` or `metis`; or for an edge list, `edges` (text), `jsonl` or `parquet`, as its first file is.
    pub format: String,
    /// For an edge list: the source, the target and any weight that was kept, each as its heading or else its
    /// number from 1.
    pub columns: Vec<String>,
    /// Whether any edge was taken without its reverse.
    #[serde(rename = "directed")]
    pub is_directed: bool,
    /// The number of files.
    pub files: usize,
    /// The edges or entries that the files list, with repeats.
    pub rows: u64,
}

impl fmt::Display for InputSummary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { format, rows, files, .. } = self;
        let plural = |count: u64| if count == 1 { "" } else { "s" };
        let direction = if self.is_directed { "directed" } else { "undirected" };
        write!(
            out,
            "read {rows} row{} of {files} file{} as {format}, {direction}",
            plural(*rows),
            plural(*files as u64)
        )?;
        let mut roles = ["; source", ", target", ", weight"].iter().zip(&self.columns);
        roles.try_for_each(|(role, column)| write!(out, "{role} {column:?}"))
    }
}

/// A configurable reader of graph files. Every PE uses the same options. Only the methods that read
/// are collective.
///
/// ```
/// use windrow::graph::Reader;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("friends.csv");
/// std::fs::write(&path, "from,to\nAda,Bo\nBo,Cy\n")?;
/// windrow::run_threads(2, |pe| {
///     let graph = Reader::new().undirected().read(pe.world(), &path)?;
///     assert_eq!(graph.matrix.entry_count(), 4);
///     assert_eq!(graph.labels.find(pe.world(), graph.matrix.rows(), "Cy")?, Some(2));
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Reader {
    format: Option<Format>,
    header_rows: Option<u64>,
    columns: Vec<String>,
    vertices: Option<PathBuf>,
    spread: Spread,
    chooses_spread: bool,
    weights: Weights,
    is_square: bool,
    is_undirected: bool,
    is_directed: bool,
}

impl Reader {
    /// A reader that detects the format, ignores weights, and uses the cyclic layout.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the format.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Names the columns of an edge list: the source, the target, and perhaps the weight. Each is a heading, or a
    /// number from 1. With no third column, each edge weighs 1.
    pub fn columns(self, columns: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { columns: columns.into_iter().map(|it| it.to_string()).collect(), ..self }
    }

    /// Skips exactly this many lines at the start of each file of an edge list. Without [`columns`](Self::columns),
    /// the first columns are then the source, target and weight.
    pub fn header_rows(self, lines: u64) -> Self {
        Self { header_rows: Some(lines), ..self }
    }

    /// Adds the vertices listed in this file, one on each line, to the vertices of an edge list.
    /// For an edge list `NAME.e`, the default is `NAME.v`, if that file exists.
    pub fn vertices(self, path: impl Into<PathBuf>) -> Self {
        Self { vertices: Some(path.into()), ..self }
    }

    /// Sets how rows are distributed over the PEs.
    pub fn spread(self, spread: Spread) -> Self {
        Self { spread, chooses_spread: false, ..self }
    }

    /// Lets [`Spread::for_edges`] choose how the rows of a square matrix are distributed.
    pub fn choose_spread(self) -> Self {
        Self { chooses_spread: true, ..self }
    }

    /// Sets what the reader does with weights.
    pub fn weights(self, weights: Weights) -> Self {
        Self { weights, ..self }
    }

    /// Refuses a matrix that is not square.
    pub fn square(self) -> Self {
        Self { is_square: true, ..self }
    }

    /// Adds the reverse of each edge, and refuses a matrix that is not square.
    pub fn undirected(self) -> Self {
        Self { is_undirected: true, ..self.square() }
    }

    /// Takes each edge in its written direction only, even if the file calls itself undirected or symmetric.
    /// [`undirected`](Self::undirected) overrides this.
    pub fn directed(self) -> Self {
        Self { is_directed: true, ..self }
    }

    /// Collective: reads a file, the files in a folder, or a pipe such as `/dev/stdin`. If the columns of an edge list
    /// are in doubt, one PE prints a warning.
    ///
    /// # Errors
    ///
    /// If the input is unreadable, damaged or ambiguous, every PE gets the same error, of kind
    /// [`Input`](crate::ErrorKind::Input), with the file and line. If the message suggests a flag,
    /// such as `--columns`, use the method of the same name.
    #[track_caller]
    pub fn read(&self, team: &Team, path: impl AsRef<Path>) -> Result<Graph> {
        self.read_all(team, &[path])
    }

    /// Collective: as [`read`](Self::read), for one edge list in several files or folders.
    #[track_caller]
    pub fn read_all(&self, team: &Team, paths: &[impl AsRef<Path>]) -> Result<Graph> {
        const FORMATS: [Format; 5] =
            [Format::MatrixMarket, Format::Dimacs, Format::Metis, Format::Edges, Format::Names];
        let _caller = team.enter_as("reads a graph");
        if paths.is_empty() {
            return Err(Error::new(ErrorKind::Misuse, "gave the reader no file"));
        } else if !matches!(self.columns.len(), 0 | 2 | 3) {
            return Err(Error::new(
                ErrorKind::Setting,
                "--columns takes two or three columns: FROM,TO[,WEIGHT]",
            ));
        }
        let mut share = Share::new(team, paths)?;
        let path = share.paths().next().expect("each path has a file").to_owned();
        let format = team.agree(if team.rank() == 0 {
            self.find_format(&mut share)
        } else {
            Ok(FORMATS[0])
        })?;
        let format = FORMATS[team.max(format as usize)?];
        if matches!(format, Format::Edges | Format::Names) {
            return list::load(team, self, share, self.vertex_file(team, &path)?.as_deref());
        }
        let (header, input) =
            FileSplit::open(team, share, |lines| self.read_header(team, format, lines))?;
        let loader = |format| Loader { team, path: &path, reader: self, format };
        match format {
            Format::MatrixMarket => loader("mtx").entries(header, input, Header::market_entry),
            Format::Dimacs => loader("dimacs").entries(header, input, Header::dimacs_entry),
            _ => loader("metis").metis(header, input),
        }
    }

    /// On PE 0: the format of the first file.
    fn find_format(&self, share: &mut Share) -> Result<Format> {
        let path = share.paths().next().expect("there is a file").to_owned();
        let format = share.peek(0, |lines| match (content(lines)?, self.format) {
            (_, Some(format)) => Ok(format),
            (Content::Text, None) => Ok(recognize(lines)?.unwrap_or_else(|| by_name(&path))),
            _ => Ok(Format::Edges),
        })?;
        match share.paths().len() > 1 && !matches!(format, Format::Edges | Format::Names) {
            true => Err(input_error(&path, 0, NOT_SEVERAL)),
            false => Ok(format),
        }
    }

    /// Collective: the spread for a square matrix of `len` rows, which has these edges among others.
    fn spread_for(
        &self,
        team: &Team,
        len: u64,
        edges: impl Iterator<Item = (u64, u64)>,
    ) -> Result<Spread> {
        if self.chooses_spread { Spread::for_edges(team, len, edges) } else { Ok(self.spread) }
    }

    /// Collective: the file of extra vertices, if one was given or every PE finds one beside
    /// `path`.
    fn vertex_file(&self, team: &Team, path: &Path) -> Result<Option<PathBuf>> {
        let is_compressed = path.extension().is_some_and(|it| !it.eq_ignore_ascii_case("e"));
        let stem = if is_compressed { path.with_extension("") } else { path.into() };
        let beside = ["v", "v.gz", "v.bz2", "v.xz", "v.zst"].map(|end| stem.with_extension(end));
        let found = beside.iter().position(|it| extension(path) == "e" && it.is_file());
        Ok(self.vertices.clone().or(beside.get(team.min(found.unwrap_or(beside.len()))?).cloned()))
    }

    fn read_header(&self, team: &Team, format: Format, lines: &mut Lines) -> Parsed<Header> {
        let header = match format {
            Format::MatrixMarket => Header::of_market(lines)?,
            Format::Dimacs => Header::of_dimacs(lines)?,
            _ => Header::of_metis(lines).inspect(|_| lines.most_bytes = metis::MOST_LINE_BYTES)?,
        };
        let Header { rows, columns, values, skew, .. } = header;
        if self.is_square && rows != columns {
            Err(not_square(rows, columns) + header.advice())
        } else if self.weights == Weights::Lengths && (values == 2 || values == 1 && skew != 0) {
            Err("the weights are no lengths: they are complex, or negative in one triangle".into())
        } else if self.vertices.is_some() || self.header_rows.is_some() || !self.columns.is_empty()
        {
            Err("--vertices, --columns and --header-rows are for lists of edges; to read it as one, give --format edges".into())
        } else {
            SparseMatrix::check_size(team, rows, columns)
                .map(|()| header)
                .map_err(|cause| cause.to_string())
        }
    }
}
