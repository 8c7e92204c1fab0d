//! The options of a [`Reader`].

use std::path::PathBuf;

use crate::Result;
use crate::graph::Spread;
use crate::rma::Team;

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
    pub(super) format: Option<Format>,
    pub(super) header_rows: Option<u64>,
    pub(super) columns: Vec<String>,
    pub(super) vertices: Option<PathBuf>,
    pub(super) spread: Spread,
    pub(super) chooses_spread: bool,
    pub(super) weights: Weights,
    pub(super) is_square: bool,
    pub(super) is_undirected: bool,
    pub(super) is_directed: bool,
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

    /// Collective: the spread for a square matrix of `len` rows, which has these edges among others.
    pub(super) fn spread_for(
        &self,
        team: &Team,
        len: u64,
        edges: impl Iterator<Item = (u64, u64)>,
    ) -> Result<Spread> {
        if self.chooses_spread { Spread::for_edges(team, len, edges) } else { Ok(self.spread) }
    }
}
