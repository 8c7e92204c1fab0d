//! Builds a matrix from a file that declares its size: Matrix Market, DIMACS or METIS.

use std::cmp::Ordering;
use std::path::Path;

use super::fields::check_length;
use super::header::Header;
use super::loaded::{Graph, InputSummary};
use super::metis::OR_EDGES;
use super::options::{Reader, Weights};
use crate::Result;
use crate::containers::SAMPLE_EDGES;
use crate::graph::{Labels, Layout, SparseMatrix};
use crate::io::{FileSplit, Parsed, input_error};
use crate::rma::Team;

type Edge = (u64, u64, f64);

pub(super) struct Loader<'a> {
    pub team: &'a Team,
    pub path: &'a Path,
    pub reader: &'a Reader,
    /// The format's name in an [`InputSummary`].
    pub format: &'a str,
}

impl Loader<'_> {
    /// Refuses a negative or NaN weight, if the weights are to be path lengths.
    #[inline]
    fn check_weight(&self, weight: f64) -> Parsed<()> {
        if self.reader.weights == Weights::Lengths { check_length(weight) } else { Ok(()) }
    }

    /// Collective: builds the matrix.
    fn build_declared(&self, header: &Header, edges: impl Iterator<Item = Edge>) -> Result<Graph> {
        let Self { team, reader, .. } = *self;
        let mut edges = edges.fuse();
        let sample = Vec::from_iter(edges.by_ref().take(SAMPLE_EDGES));
        let spread = match header.rows == header.columns {
            true => reader.spread_for(
                team,
                header.rows,
                sample.iter().map(|&(from, to, _)| (from, to)),
            )?,
            false => reader.spread,
        };
        // If there is a `mirror`, an entry off the diagonal also stands for its transpose, with its weight times that.
        let is_mirrored = header.mirrored != 0 && !reader.is_directed || reader.is_undirected;
        let mirror = is_mirrored.then_some(if header.skew != 0 { -1.0 } else { 1.0 });
        let (mut edges, mut image) = (sample.into_iter().chain(edges), None);
        let edges = std::iter::from_fn(|| {
            image.take().or_else(|| {
                edges.next().inspect(|&(from, to, weight)| {
                    image = mirror.filter(|_| from != to).map(|by| (to, from, by * weight))
                })
            })
        });
        let (rows, columns) = (Layout::new(team, header.rows, spread), header.columns);
        let matrix = match header.values == 1 && reader.weights != Weights::Ignored {
            true => SparseMatrix::build(team, rows, columns, edges),
            false => {
                SparseMatrix::build(team, rows, columns, edges.map(|(from, to, _)| (from, to)))
            }
        }?;
        let (format, is_directed) = (self.format.into(), !is_mirrored && self.format != "metis");
        let input = InputSummary {
            format,
            columns: Vec::new(),
            is_directed,
            files: 1,
            rows: header.stored,
        };
        Ok(Graph { matrix, labels: Labels::counted_from(1), input })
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
        // Entries past the declared number are only counted, so that they take no memory.
        let entries = entries.filter(|_| {
            stored += 1;
            stored <= header.stored
        });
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
        self.check_count(last, "entries", [header.stored, all], header.advice()).map(|()| graph)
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
}
