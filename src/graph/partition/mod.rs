//! The graph engine: each PE works on its own edges in local numbers, and the PEs exchange one value for
//! each ghost instead of one message for each edge.
//!
//! `graph/local` does the set-up. `exchange.rs` moves values between owners and ghosts, and `steps.rs`
//! moves values along edges.

mod exchange;
mod per_edge;
mod steps;
mod values;

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub(super) use self::per_edge::along_edges;
pub use self::values::{Frontier, Values, Vertex, Visited};
use super::local::{Bitmap, GraphId, LocalGraph, Messenger, split_hubs};
use super::{Layout, SparseMatrix};
use crate::rma::{Call, Reduce, Team};
use crate::{Error, ErrorKind, Result};

/// How [`Partition::expand`] and [`Partition::advance`] follow the edges out of a frontier. The result is the same either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Direction {
    /// Each step chooses, by the size of its frontier.
    #[default]
    Auto,
    /// The frontier's vertices visit their edges.
    Push,
    /// All other vertices look for neighbours in the frontier.
    Pull,
}

/// One PE's part of a graph: its own vertices, a share of the edges, and a *ghost* of each other vertex
/// that those edges touch. Write an algorithm as steps over [`Values`] and [`Frontier`]s.
///
/// ```
/// use windrow::graph::{Partition, SparseMatrix};
///
/// let depths = windrow::run_threads(2, |pe| {
///     let matrix = SparseMatrix::from_entries(pe.world(), 4, 4, [(0, 1), (1, 2), (3, 0)])?;
///     let graph = Partition::new(pe.world(), &matrix)?;
///     let (mut depths, mut frontier) = (graph.values(u32::MAX), graph.frontier([0])?);
///     frontier.iter().for_each(|source| depths[source] = 0);
///     while !frontier.is_empty() {
///         frontier = graph.advance(&frontier, &mut depths, |_, depth| depth + 1, |it, _| it, u32::min)?;
///     }
///     Ok(graph.by_offset(depths))
/// })?;
/// assert_eq!(depths, [[0, 2], [1, u32::MAX]]); // Vertices 0 and 2, then 1 and 3.
/// # windrow::Result::Ok(())
/// ```
///
/// The methods that return a `Result` are collective, and their closures must make no collective call.
/// A method panics if it is given values, a frontier or a visited set of another graph.
pub struct Partition<'a> {
    matrix: &'a SparseMatrix,
    /// `None` only within an algorithm that was called without set-up. Then the local numbers are the
    /// offsets, there are no ghosts, and `per_edge.rs` does the steps.
    local: Option<&'a LocalGraph>,
    messenger: Messenger<'a>,
    direction: Direction,
    /// An empty set that steps borrow, so that a small step costs nothing for each vertex.
    scratch: Cell<Option<Bitmap>>,
}

opaque_debug!(Partition<'_>, |this| own: this.vertices().len(), ghosts: this.ghosts().len());

impl<'a> Partition<'a> {
    /// Collective: sets up the ghosts of a graph, unless an earlier call has done so.
    ///
    /// The matrix keeps the set-up. From then on this call is cheap, and the built-in algorithms run
    /// faster on the matrix.
    ///
    /// # Errors
    ///
    /// If the matrix is not square or belongs to another team, or if a PE would have 2^32 own vertices
    /// and ghosts.
    #[track_caller]
    pub fn new(team: &'a Team, matrix: &'a SparseMatrix) -> Result<Self> {
        let _caller = team.enter_as("partitions a graph");
        Self::as_it_is(team, matrix)?.set_up()
    }

    /// Collective: the graph with its set-up if all PEs have one, and otherwise without ghosts.
    pub(super) fn as_it_is(team: &'a Team, matrix: &'a SparseMatrix) -> Result<Self> {
        matrix.vertices(team)?;
        let local = matrix.local.get().map(|local| &**local);
        // The PEs may hold different clones of the matrix, so they agree on the state of its set-up.
        let state = team.min(local.map_or(0, |local| 1 + local.direction.load(Relaxed)))?;
        let directions = [Direction::Auto, Direction::Push, Direction::Pull];
        let direction = directions[usize::from(state.saturating_sub(1))];
        let (local, messenger) = (local.filter(|_| state > 0), Messenger::new(team)?);
        Ok(Self { matrix, local, messenger, direction, scratch: Cell::default() })
    }

    /// Collective: the same graph, with ghosts.
    pub(super) fn set_up(self) -> Result<Self> {
        if self.local.is_some() {
            return Ok(self);
        }
        let (team, vertices, rows) = (self.team(), self.layout(), &self.matrix.own);
        let (pieces, symmetry) = (split_hubs(team, vertices, rows)?, self.matrix.symmetry(team)?);
        let (local, _) =
            LocalGraph::new(&self.messenger, vertices, rows, &pieces, symmetry.of_weights)?;
        drop(pieces);
        // A graph with weights is mostly searched by pushing, so its transpose waits for the first pull.
        if self.matrix.weights().is_none() {
            local.incoming(false);
        }
        // Set-up is deterministic, so a PE that has one already may keep it.
        let local = &**self.matrix.local.get_or_init(|| Arc::new(local));
        Ok(Self { local: Some(local), scratch: Cell::default(), ..self })
    }

    /// Collective: sets the direction of [`Partition::expand`] and [`Partition::advance`]. The matrix keeps the
    /// direction with its set-up, so later partitions and the built-in algorithms use it too.
    #[track_caller]
    pub fn with_direction(self, direction: Direction) -> Result<Self> {
        let _caller = self.team().enter_as("sets a direction");
        let (arguments, text) = ([direction as u64], format_args!(" {direction:?}"));
        self.team().sync_on(&Call { what: "sets the direction", arguments: &arguments, text })?;
        self.local().direction.store(direction as u8, Relaxed);
        Ok(Self { direction, ..self })
    }

    /// This PE's own vertices, in no particular order.
    pub fn vertices(&self) -> impl ExactSizeIterator<Item = Vertex> + Clone + use<> {
        (0..self.layout().local_len()).map(Vertex)
    }

    /// This PE's ghosts.
    pub fn ghosts(&self) -> impl ExactSizeIterator<Item = Vertex> + Clone + use<> {
        (self.layout().local_len()..self.len()).map(Vertex)
    }

    /// The vertex with this index, if this PE owns the vertex.
    #[inline]
    pub fn vertex(&self, index: u64) -> Option<Vertex> {
        self.layout().offset_of(index).map(|offset| self.vertex_at(offset))
    }

    /// The index of an own vertex or a ghost.
    #[inline]
    pub fn index(&self, vertex: Vertex) -> u64 {
        self.local.map_or_else(|| self.layout().index(vertex.0), |local| local.indices[vertex.0])
    }

    /// The number of edges out of an own vertex, on all PEs together. For a ghost, only this PE's edges count.
    #[inline(always)]
    pub fn degree(&self, vertex: Vertex) -> usize {
        match self.local {
            Some(local) => {
                let whole = local.has_pieces.then(|| local.split_degree(vertex.0)).flatten();
                whole.unwrap_or(local.outgoing.span(vertex.0).len())
            }
            None => self.matrix.span(vertex.0).len(),
        }
    }

    /// The targets of this PE's edges out of a vertex, in ascending order of index.
    ///
    /// An own vertex has all its edges here and a ghost has none, except for a hub. The edges of a hub
    /// are split between its owner and some of its ghosts, so that no PE has over twice the mean.
    #[inline]
    pub fn neighbours(&self, vertex: Vertex) -> impl ExactSizeIterator<Item = Vertex> + Clone {
        self.local().outgoing.row(vertex.0).iter().map(|&end| Vertex(end as usize))
    }

    /// As [`Partition::neighbours`], with each edge's weight. Edges weigh 1 if the matrix has no weights.
    #[inline]
    pub fn edges(&self, vertex: Vertex) -> impl Iterator<Item = (Vertex, f64)> + Clone {
        let weights = self.local().outgoing.weights(vertex.0);
        self.neighbours(vertex)
            .enumerate()
            .map(|(at, end)| (end, weights.get(at).copied().unwrap_or(1.0)))
    }

    /// Whether every edge has a reverse edge of the same weight.
    pub fn is_symmetric(&self) -> bool {
        self.local().is_symmetric
    }

    /// The same value for each own vertex and each ghost.
    pub fn values<T: Clone>(&self, value: T) -> Values<T> {
        Values { graph: self.id(), cells: vec![value; self.len()] }
    }

    /// A value of its own for each own vertex and each ghost.
    pub fn values_from<T>(&self, value: impl FnMut(Vertex) -> T) -> Values<T> {
        Values { graph: self.id(), cells: (0..self.len()).map(Vertex).map(value).collect() }
    }

    /// The values of this PE's own vertices, by offset in the matrix's layout.
    #[track_caller]
    pub fn by_offset<T: Copy>(&self, mut values: Values<T>) -> Vec<T> {
        self.check(values.graph);
        let Some(local) = self.local.filter(|local| local.is_reordered) else {
            values.cells.truncate(self.vertices().len());
            return values.cells;
        };
        local.numbers.iter().map(|&number| values.cells[number as usize]).collect()
    }

    /// Collective: the frontier of the vertices with these indices. Any PE may give any index.
    ///
    /// # Errors
    ///
    /// Fails on every PE if any PE gives an index that the graph lacks.
    #[track_caller]
    pub fn frontier(&self, indices: impl IntoIterator<Item = u64>) -> Result<Frontier> {
        let _caller = self.team().enter_as("makes a frontier");
        let (indices, layout) = (Vec::from_iter(indices), self.layout());
        let missing = indices.iter().find(|&&index| index >= layout.len());
        self.team().agree(missing.map_or(Ok(()), |&index| Err(no_vertex(layout, index))))?;
        let mut own = Vec::new();
        self.messenger.exchange(
            indices.into_iter().map(|index| layout.locate(index)),
            |offsets| {
                own.extend(offsets.iter().map(|&offset| self.vertex_at(offset)));
            },
        )?;
        self.frontier_of(own)
    }

    /// Collective: the frontier of the own vertices that each PE gives. Panics if one is a ghost.
    #[track_caller]
    pub fn frontier_of(&self, vertices: impl IntoIterator<Item = Vertex>) -> Result<Frontier> {
        let _caller = self.team().enter_as("makes a frontier");
        let (mut own, mut seen) = (Vec::from_iter(vertices), self.take_scratch());
        assert!(own.iter().all(|&vertex| self.owns(vertex)), "a frontier cannot hold a ghost");
        own.retain(|vertex| seen.insert(vertex.0));
        self.return_scratch(seen, own.iter().copied());
        self.measure(own)
    }

    /// The visited set of a search that starts from `frontier`.
    #[track_caller]
    pub fn visited(&self, frontier: &Frontier) -> Visited {
        Visited { graph: self.id(), set: self.set_of(frontier), edges: frontier.edges }
    }

    pub(super) fn team(&self) -> &'a Team {
        self.messenger.team
    }

    pub(super) fn layout(&self) -> Layout {
        self.matrix.rows()
    }

    pub(super) fn has_ghosts(&self) -> bool {
        self.local.is_some()
    }

    /// This PE's vertex at an offset of the matrix's layout.
    #[inline(always)]
    pub fn vertex_at(&self, offset: usize) -> Vertex {
        Vertex(self.local.map_or(offset, |local| local.numbers[offset] as usize))
    }

    #[inline(always)]
    fn local(&self) -> &'a LocalGraph {
        self.local.expect("the caller has set the graph up")
    }

    /// Whether a vertex is this PE's own, and not a ghost.
    #[inline(always)]
    pub fn owns(&self, vertex: Vertex) -> bool {
        vertex.0 < self.matrix.own.starts.len() - 1
    }

    /// The number of own vertices and ghosts.
    fn len(&self) -> usize {
        self.local.map_or(self.layout().local_len(), |local| local.indices.len())
    }

    fn id(&self) -> GraphId {
        self.local.map(|local| local.id).unwrap_or_default()
    }

    #[track_caller]
    fn check(&self, graph: GraphId) {
        assert!(graph == self.id(), "used values, a frontier or a visited set of another graph");
    }

    /// Collective: the frontier of these distinct own vertices.
    fn measure(&self, own: Vec<Vertex>) -> Result<Frontier> {
        // The sum of the edges only chooses a direction, and without ghosts there is no choice.
        let degrees = own.iter().take_while(|_| self.has_ghosts()).map(|&it| self.degree(it));
        let mut sums = [own.len() as u64, degrees.sum::<usize>() as u64];
        self.team().reduce(Reduce::Sum, &mut sums)?;
        Ok(Frontier { graph: self.id(), own, len: sums[0], edges: sums[1] })
    }

    #[track_caller]
    fn set_of(&self, frontier: &Frontier) -> Bitmap {
        self.check(frontier.graph);
        let mut set = Bitmap::new(self.len());
        frontier.iter().for_each(|vertex| _ = set.insert(vertex.0));
        set
    }

    /// A step that fails never returns the set, so the next step makes a new one.
    fn take_scratch(&self) -> Bitmap {
        self.scratch.take().unwrap_or_else(|| Bitmap::new(self.len()))
    }

    fn return_scratch(&self, mut set: Bitmap, members: impl Iterator<Item = Vertex>) {
        members.for_each(|vertex| set.remove(vertex.0));
        self.scratch.set(Some(set));
    }
}

pub(super) fn no_vertex(vertices: Layout, index: u64) -> Error {
    Error::new(ErrorKind::Input, format!("a graph of {} has no vertex {index}", vertices.len()))
}
