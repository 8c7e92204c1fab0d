//! What a reader returns.

use std::fmt;

use crate::graph::{Labels, SparseMatrix};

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

/// How a [`Reader`](super::Reader) took its input. This displays as a sentence, and serializes as the kernels' JSON has it.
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
