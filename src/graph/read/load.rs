//! Builds a matrix from the lines in each PE's split of a file.

use std::cmp::Ordering;
use std::path::Path;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::edges::{Dialect, NONE, split};
use super::fields::Fields;
use super::metis::OR_EDGES;
use super::{Graph, Header, Reader, Weights};
use crate::Result;
use crate::containers::SAMPLE_EDGES;
use crate::graph::relabel::relabel;
use crate::graph::{Label, Labels, Layout, SparseMatrix, Spread};
use crate::io::{FileSplit, Parsed, input_error};
use crate::rma::Team;

type Edge = (u64, u64, f64);

pub(super) struct Loader<'a> {
    pub team: &'a Team,
    pub path: &'a Path,
    pub reader: &'a Reader,
}

/// Numbers the distinct labels that this PE reads, in order of first appearance.
#[derive(Default)]
struct LabelInterner(IndexSet<Label<'static>, FxBuildHasher>);

/// A lookup key for a label that borrows its name, so that a known label costs no allocation.
#[derive(Hash)]
struct BorrowedLabel<'a>(&'a Label<'a>);

impl indexmap::Equivalent<Label<'static>> for BorrowedLabel<'_> {
    fn equivalent(&self, other: &Label<'static>) -> bool {
        self.0 == other
    }
}

impl LabelInterner {
    #[inline]
    fn intern(&mut self, label: Label<'_>) -> Parsed<u32> {
        let index = self
            .0
            .get_index_of(&BorrowedLabel(&label))
            .unwrap_or_else(|| self.0.insert_full(label.into_owned()).0);
        index
            .try_into()
            .map_err(|_| "one PE's share has 2^32 vertices or more; use more PEs".into())
    }
}

impl Loader<'_> {
    /// Refuses a negative or NaN weight, if the weights are to be path lengths.
    #[inline]
    fn check_weight(&self, weight: f64) -> Parsed<()> {
        if self.reader.weights == Weights::Lengths && (weight.is_nan() || weight < 0.0) {
            return Err(format!("the weight {weight} is no length: it must be 0 or more"));
        }
        Ok(())
    }

    /// Whether to keep the weights of a file in which an entry's value has `values` numbers.
    fn keeps_weights(&self, values: u64) -> bool {
        values == 1 && self.reader.weights != Weights::Ignored
    }

    /// Collective: builds the matrix. If `mirror` is given, each entry off the diagonal also stands
    /// for its transpose, with the weight multiplied by `mirror`.
    fn build(
        &self,
        rows: Layout,
        columns: u64,
        values: u64,
        mirror: Option<f64>,
        edges: impl Iterator<Item = Edge>,
    ) -> Result<SparseMatrix> {
        let (mut edges, mut image) = (edges, None);
        let mirror = mirror.or(self.reader.is_undirected.then_some(1.0));
        let edges = std::iter::from_fn(|| {
            image.take().or_else(|| {
                edges.next().inspect(|&(from, to, weight)| {
                    image = mirror.filter(|_| from != to).map(|by| (to, from, by * weight))
                })
            })
        });
        match self.keeps_weights(values) {
            true => SparseMatrix::build(self.team, rows, columns, edges),
            false => {
                SparseMatrix::build(self.team, rows, columns, edges.map(|(from, to, _)| (from, to)))
            }
        }
    }

    /// Collective: the spread for a square matrix of `len` rows, which has these edges among others.
    fn spread(&self, len: u64, edges: impl Iterator<Item = (u64, u64)>) -> Result<Spread> {
        match self.reader.chooses_spread {
            true => Spread::for_edges(self.team, len, edges),
            false => Ok(self.reader.spread),
        }
    }

    fn build_declared(&self, header: &Header, edges: impl Iterator<Item = Edge>) -> Result<Graph> {
        let mut edges = edges.fuse();
        let sample = Vec::from_iter(edges.by_ref().take(SAMPLE_EDGES));
        let spread = match header.rows == header.columns {
            true => self.spread(header.rows, sample.iter().map(|&(from, to, _)| (from, to)))?,
            false => self.reader.spread,
        };
        let edges = sample.into_iter().chain(edges);
        let mirror = (header.mirrored != 0).then_some(if header.skew != 0 { -1.0 } else { 1.0 });
        let rows = Layout::new(self.team, header.rows, spread);
        let matrix = self.build(rows, header.columns, header.values, mirror, edges)?;
        Ok(Graph { matrix, labels: Labels::counted_from(1) })
    }

    /// Fails unless the file has as many of `what` as it declares. An error names the file's last
    /// line, `last`.
    fn check_count(&self, last: u64, what: &str, counts: [u64; 2], advice: &str) -> Result<()> {
        let [declared, found] = counts;
        let problem = match found.cmp(&declared) {
            Ordering::Less => "the file is cut short".into(),
            Ordering::Greater => format!("too many {what}"),
            Ordering::Equal => return Ok(()),
        };
        let cause = format!("{problem}: it declares {declared} {what} and has {found}{advice}");
        Err(input_error(self.path, last, cause))
    }

    /// Collective: loads a file with one entry on each line, which `parse` extracts. Sparse entries
    /// are sent to their owners as they are read.
    pub fn entries(
        &self,
        header: Header,
        mut input: FileSplit,
        parse: impl Fn(&Header, &[u8]) -> Parsed<Option<Edge>>,
    ) -> Result<Graph> {
        let mut stored = 0;
        let entries = std::iter::from_fn(|| {
            input.next(|line| {
                let edge = parse(&header, line)?;
                edge.map(|edge| self.check_weight(edge.2).map(|()| edge)).transpose()
            })
        });
        let entries = entries.inspect(|_| stored += 1);
        if header.is_dense() {
            let values = Vec::from_iter(entries.map(|entry| entry.2));
            let (before, all) = self.team.prefix_sum(stored)?;
            self.check_count(input.finish(self.team)?, "entries", [header.stored, all], "")?;
            let places = header.array_positions().skip(before as usize);
            let entries = values.into_iter().zip(places).map(|(value, at)| (at.0, at.1, value));
            return self.build_declared(&header, entries);
        }
        let graph = self.build_declared(&header, entries)?;
        let (last, all) = (input.finish(self.team)?, self.team.sum(stored)?);
        self.check_count(last, "entries", [header.stored, all], "").map(|()| graph)
    }

    /// Collective: loads a METIS file, where line `i` lists the neighbours of vertex `i`.
    pub fn metis(&self, header: Header, input: FileSplit) -> Result<Graph> {
        // `rows` counts the rows of this split, and `filled` the rows up to the last one that is
        // not blank.
        let (mut edges, mut rows, mut filled) = (Vec::new(), 0, 0);
        let last = input.each(self.team, |line| {
            let take =
                |to, weight| self.check_weight(weight).map(|()| edges.push((rows, to, weight)));
            if let Some(is_blank) =
                header.neighbours(line, take).map_err(|cause| cause + OR_EDGES)?
            {
                rows += 1;
                filled = if is_blank { filled } else { rows };
            }
            Ok(())
        })?;
        let (before, all) = self.team.prefix_sum(rows)?;
        let filled = self.team.max(if filled > 0 { before + filled } else { 0 })?;
        // Editors add and drop blank lines at the end of a file, so tolerate either if the edges
        // add up.
        let edges_found = self.team.sum(edges.len() as u64)?;
        let found = if filled <= header.rows && edges_found == header.stored {
            header.rows
        } else {
            all.min(header.rows).max(filled)
        };
        self.check_count(last, "vertices", [header.rows, found], OR_EDGES)?;
        self.check_count(last, "neighbours", [header.stored, edges_found], OR_EDGES)?;
        // An extra or missing blank line shifts every later vertex, which breaks the symmetry.
        // Detect that by summing hash(u, v) - hash(v, u) over all edges.
        let edge_hash = |from: u64, to: u64| {
            let seed = from << 32 ^ from >> 32 ^ to.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            fastrand::Rng::with_seed(seed).u64(..)
        };
        let asymmetry = |sum: u64, &(row, to, _): &Edge| {
            sum.wrapping_add(edge_hash(before + row, to)).wrapping_sub(edge_hash(to, before + row))
        };
        if self.team.sum(edges.iter().fold(0, asymmetry))? != 0 {
            let cause = "not every edge is listed at both its ends; each vertex must have one line, blank if it has no edges";
            return Err(input_error(self.path, 0, cause.to_owned() + OR_EDGES));
        }
        let edges = edges.into_iter().map(|(row, to, weight)| (before + row, to, weight));
        self.build_declared(&header, edges)
    }

    /// Collective: loads an edge list, and the extra vertices in the file `vertices`.
    pub fn edges(
        &self,
        dialect: Dialect,
        input: FileSplit,
        vertices: Option<&Path>,
    ) -> Result<Graph> {
        let (values, mut seen) = (dialect.is_weighted().into(), LabelInterner::default());
        let (mut edges, mut weights) = (Vec::new(), Vec::new());
        input.each(self.team, |line| {
            let Some(([from, to], weight)) = dialect.edge(line, self.keeps_weights(values))? else {
                return Ok(());
            };
            edges.push([seen.intern(from)?, seen.intern(to)?]);
            weights.extend(self.keeps_weights(values).then_some(weight));
            self.check_weight(weight)
        })?;
        if let Some(path) = vertices {
            let (_, input) = FileSplit::open(self.team, path, |_| Ok(()))?;
            input.each(self.team, |line| {
                dialect.check_first_word(line)?;
                let fields =
                    split(line, if dialect.numeric != 0 { NONE } else { dialect.separator })?;
                let first = fields.into_iter().next().filter(|_| !Fields::new(line).is_comment());
                first.map_or(Ok(()), |field| seen.intern(dialect.label(field)?).map(drop))
            })?;
        }
        let spread = |len, indices: &[u64]| {
            let sample = edges.iter().step_by(edges.len() / SAMPLE_EDGES + 1);
            self.spread(
                len,
                sample.map(|&[from, to]| (indices[from as usize], indices[to as usize])),
            )
        };
        let (indices, layout, labels) = relabel(self.team, seen.0.into_iter().collect(), spread)?;
        let weights = weights.into_iter().chain(std::iter::repeat(1.0));
        let edges = edges
            .into_iter()
            .zip(weights)
            .map(|([from, to], weight)| (indices[from as usize], indices[to as usize], weight));
        let mirror = (dialect.mirrored != 0).then_some(1.0);
        let matrix = self.build(layout, layout.len(), values, mirror, edges)?;
        Ok(Graph { matrix, labels })
    }
}
