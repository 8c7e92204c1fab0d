//! Reads a graph or a matrix in parallel, from any of the usual formats.

mod digit_groups;
mod dimacs;
mod edges;
mod fields;
mod header;
mod load;
mod market;
mod metis;
mod sniff;

use std::path::{Path, PathBuf};

use bytemuck::{Pod, Zeroable};

use self::edges::Dialect;
use self::fields::Fields;
use self::header::Header;
use self::load::Loader;
use super::matrix::not_square;
use super::{Labels, SparseMatrix, Spread};
use crate::Result;
use crate::io::{FileSplit, Lines, Parsed};
use crate::rma::Team;

/// The most lines of title text that may precede a file's header.
const MOST_TITLE_LINES: u64 = 100;
/// The most bytes of titles and comments that are searched for a header.
const MOST_TITLE_BYTES: u64 = 16 << 20;

/// A file format. A file of any format may be compressed with gzip.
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
    /// An edge list. Its vertices are read as numbers if most of them are numbers, and otherwise as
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
}

/// A configurable reader of graph files. Every PE uses the same options. Only [`read`](Self::read)
/// is collective.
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
    vertices: Option<PathBuf>,
    spread: Spread,
    chooses_spread: bool,
    weights: Weights,
    is_square: bool,
    is_undirected: bool,
}

/// What PE 0 learns from the start of a file, and broadcasts. An edge list has a `dialect`; the
/// other formats have a `header`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Preamble {
    format: usize,
    header: Header,
    dialect: Dialect,
}

/// The file's extension in lower case, ignoring a final `.gz`.
fn extension(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.trim_end_matches(".gz").rsplit_once('.').map_or("", |it| it.1).into()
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

    /// Skips exactly this many lines at the start of an edge list, and takes the first columns as
    /// the source, target and weight.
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

    /// Collective: reads a file or a pipe, such as `/dev/stdin`.
    ///
    /// # Errors
    ///
    /// If the input is unreadable, damaged or ambiguous, every PE gets the same error, of kind
    /// [`Input`](crate::ErrorKind::Input), with the file and line. If the message suggests a flag,
    /// such as `--header-rows`, use the method of the same name.
    #[track_caller]
    pub fn read(&self, team: &Team, path: impl AsRef<Path>) -> Result<Graph> {
        let _caller = team.enter_as("reads a graph");
        let path = path.as_ref();
        let (Preamble { format, header, dialect }, input) =
            FileSplit::open(team, path, |lines| self.read_preamble(team, path, lines))?;
        let loader = Loader { team, path, reader: self };
        match format {
            _ if format == Format::MatrixMarket as usize => {
                loader.entries(header, input, Header::market_entry)
            }
            _ if format == Format::Dimacs as usize => {
                loader.entries(header, input, Header::dimacs_entry)
            }
            _ if format == Format::Metis as usize => loader.metis(header, input),
            _ => loader.edges(dialect, input, self.vertex_file(team, path)?.as_deref()),
        }
    }

    /// Collective: the file of extra vertices, if one was given or every PE finds one beside
    /// `path`.
    fn vertex_file(&self, team: &Team, path: &Path) -> Result<Option<PathBuf>> {
        let is_gzip = path.extension().is_some_and(|it| it == "gz");
        let stem = if is_gzip { path.with_extension("") } else { path.into() };
        let beside = ["v", "v.gz"].map(|end| stem.with_extension(end));
        let found = beside.iter().position(|it| extension(path) == "e" && it.is_file());
        Ok(self.vertices.clone().or(beside.get(team.min(found.unwrap_or(beside.len()))?).cloned()))
    }

    fn read_preamble(&self, team: &Team, path: &Path, lines: &mut Lines) -> Parsed<Preamble> {
        lines.is_rewindable = true;
        let format = self.format.map_or_else(|| recognize(path, lines), Ok)?;
        let mut preamble = Preamble { format: format as usize, ..Preamble::zeroed() };
        lines.rewind();
        lines.is_rewindable = matches!(format, Format::Edges | Format::Names);
        match format {
            Format::MatrixMarket => preamble.header = Header::of_market(lines)?,
            Format::Dimacs => preamble.header = Header::of_dimacs(lines)?,
            Format::Metis => {
                (preamble.header, lines.most_bytes) =
                    (Header::of_metis(lines)?, metis::MOST_LINE_BYTES)
            }
            Format::Edges | Format::Names => preamble.dialect = sniff::sniff_dialect(lines, self)?,
        }
        let is_list = std::mem::take(&mut lines.is_rewindable);
        let Header { rows, columns, values, skew, .. } = preamble.header;
        if self.is_square && rows != columns {
            return Err(not_square(rows, columns));
        } else if self.weights == Weights::Lengths && (values == 2 || values == 1 && skew != 0) {
            return Err(
                "the weights are no lengths: they are complex, or negative in one triangle".into(),
            );
        } else if !is_list && (self.vertices.is_some() || self.header_rows.is_some()) {
            return Err("--vertices and --header-rows are for lists of edges; to read it as one, give --format edges".into());
        }
        SparseMatrix::check_size(team, rows, columns)
            .map(|()| preamble)
            .map_err(|cause| cause.to_string())
    }
}

/// Detects the format from a header line that only one format has, or else from the file's
/// extension.
fn recognize(path: &Path, lines: &mut Lines) -> Parsed<Format> {
    let mut titles = 0;
    while titles < MOST_TITLE_LINES
        && lines.offset() < MOST_TITLE_BYTES
        && lines.advance().map_err(|cause| cause.to_string())?
    {
        let fields = Fields::new(lines.line());
        if market::banner(lines.line()).is_some() {
            return Ok(Format::MatrixMarket);
        } else if dimacs::is_problem(lines.line()) {
            return Ok(Format::Dimacs);
        } else if fields.all().len() > 1
            && fields.all().iter().all(|field| fields::number(field).is_ok())
        {
            break;
        }
        titles += u64::from(!dimacs::is_comment(&fields));
    }
    Ok(match &*extension(path) {
        "mtx" | "mm" => Format::MatrixMarket,
        "gr" => Format::Dimacs,
        "graph" | "metis" => Format::Metis,
        _ => Format::Edges,
    })
}
