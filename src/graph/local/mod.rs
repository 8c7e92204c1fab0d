//! Set-up: turns a PE's rows into a graph in local numbers, with ghosts.

mod adjacency;
mod bitmap;
mod ghosts;
mod hubs;
mod messenger;
mod numbering;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use rustc_hash::FxHashMap;

use self::adjacency::{Adjacency, GROUP};
pub use self::bitmap::Bitmap;
pub use self::ghosts::ghosts_of;
use self::ghosts::{Ghosts, Mirror, too_many};
pub use self::hubs::{Pieces, split_hubs};
pub use self::messenger::Messenger;
pub use self::numbering::IndexTable;
use crate::Result;
use crate::graph::Layout;
use crate::graph::assemble::CompressedRows;

/// Tells the graphs of a process apart. The default is for a graph that has not been set up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct GraphId(u64);

impl GraphId {
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// A PE's edges, and the vertices at their ends. Each edge of the graph is on exactly one PE.
#[derive(Debug)]
pub struct LocalGraph {
    pub id: GraphId,
    /// The last direction that a partition was given.
    pub direction: AtomicU8,
    /// The vertex index of each local number.
    pub indices: Vec<u64>,
    /// The local number of each own vertex, by offset.
    pub numbers: Vec<u32>,
    /// Whether the numbers of own vertices differ from their offsets.
    pub is_reordered: bool,
    /// The edges by source, in ascending order of their targets' indices.
    pub outgoing: Adjacency,
    pub ghosts: Ghosts,
    /// Whether each edge has a reverse edge of the same weight.
    pub is_symmetric: bool,
    /// Unless the graph is symmetric: this PE's edges by target, without weights and with weights.
    transposed: [OnceLock<Adjacency>; 2],
    /// Whether any PE has split a row.
    pub has_pieces: bool,
    /// The whole length of each split row of this PE, by local number.
    pub split_degrees: FxHashMap<usize, usize>,
    /// The ghosts whose rows are not empty.
    pub piece_rows: Vec<usize>,
    /// The ghosts on other PEs that have pieces of this PE's rows, in ascending order.
    pub piece_mirrors: Vec<Mirror>,
}

impl LocalGraph {
    /// Collective. Also returns the table from indices to local numbers.
    pub fn new(
        messenger: &Messenger,
        vertices: Layout,
        rows: &CompressedRows,
        pieces: &Pieces,
        is_symmetric: bool,
    ) -> Result<(Self, IndexTable)> {
        let (team, owned) = (messenger.team, vertices.local_len());
        let whole = |offset: usize| rows.starts[offset]..rows.starts[offset + 1];
        let span = |offset: usize| match pieces.kept.get(&offset) {
            Some(kept) => rows.starts[offset]..rows.starts[offset] + kept,
            None => whole(offset),
        };
        let edges = (0..owned).map(|it| span(it).len()).sum::<usize>() + pieces.taken.len();
        let mut table = IndexTable::new(vertices, owned + edges);
        for (offset, index) in vertices.local_indices().enumerate() {
            table.count(index, 1 + whole(offset).len());
            rows.columns[span(offset)].iter().for_each(|&end| table.count(end, 1));
        }
        pieces.taken.iter().flat_map(|edge| &edge[..2]).for_each(|&end| table.count(end, 1));
        let indices = table.number(vertices, team.rank());
        team.agree(u32::try_from(indices.len() + 1).map_err(|_| too_many("vertices")))?;

        let number = |index: u64| table.find(index).expect("every end was counted");
        let (mut starts, mut ends) =
            (Vec::with_capacity(indices.len() + 1), Vec::with_capacity(edges + GROUP));
        let mut weights = Vec::with_capacity(if rows.weights.is_some() { edges } else { 0 });
        for &index in &indices[..owned] {
            let span = span(vertices.locate(index).1);
            starts.push(ends.len());
            ends.extend(rows.columns[span.clone()].iter().map(|&end| number(end)));
            rows.weights.iter().for_each(|all| weights.extend_from_slice(&all[span.clone()]));
        }
        let mut taken = Vec::from_iter(pieces.taken.chunk_by(|one, other| one[0] == other[0]));
        taken.sort_by_cached_key(|piece| number(piece[0][0]));
        let piece_rows = Vec::from_iter(taken.iter().map(|piece| number(piece[0][0]) as usize));
        for (piece, row) in taken.into_iter().zip(&piece_rows) {
            starts.resize(row + 1, ends.len());
            ends.extend(piece.iter().map(|edge| number(edge[1])));
            let bits = piece.iter().filter(|_| rows.weights.is_some());
            weights.extend(bits.map(|edge| f64::from_bits(edge[2])));
        }
        starts.resize(indices.len() + 1, ends.len());

        let numbers = Vec::from_iter(vertices.local_indices().map(number));
        let places = indices[owned..].iter().map(|&index| vertices.locate(index));
        let ghosts = Ghosts::new(messenger, &numbers, places)?;
        let mut piece_mirrors = Vec::new();
        let claims = piece_rows.iter().map(|&ghost| {
            let (rank, own) = ghosts.home(ghost);
            (rank, [own, team.rank() as u32, ghost as u32])
        });
        messenger.exchange(claims, |batch| piece_mirrors.extend_from_slice(batch))?;
        piece_mirrors.sort_unstable();
        let split_degrees = pieces
            .kept
            .keys()
            .map(|&offset| (numbers[offset] as usize, whole(offset).len()))
            .collect();
        let graph = Self {
            id: GraphId::new(),
            direction: AtomicU8::default(),
            indices,
            is_reordered: !numbers.is_sorted(),
            numbers,
            outgoing: Adjacency::new(starts, ends, weights),
            ghosts,
            is_symmetric,
            transposed: Default::default(),
            has_pieces: pieces.any,
            split_degrees,
            piece_rows,
            piece_mirrors,
        };
        Ok((graph, table))
    }

    /// Edges by target, such that each edge of the graph is on exactly one PE. In a symmetric graph, the
    /// targets are own vertices, apart from pieces. In any other graph, the sources are.
    pub fn incoming(&self, with_weights: bool) -> &Adjacency {
        if self.is_symmetric {
            return &self.outgoing;
        }
        self.transposed[usize::from(with_weights)]
            .get_or_init(|| self.outgoing.transpose(with_weights))
    }

    /// Whether other PEs have pieces of this own vertex's row.
    #[inline(always)]
    pub fn is_split(&self, own: usize) -> bool {
        self.has_pieces && self.split_degree(own).is_some()
    }

    #[inline(never)]
    pub fn split_degree(&self, own: usize) -> Option<usize> {
        self.split_degrees.get(&own).copied()
    }
}
