//! What a program keeps for the vertices of a partition: values, frontiers and visited sets.

use std::ops::{Index, IndexMut};

use crate::graph::local::{Bitmap, GraphId};

/// A vertex in one PE's [`Partition`](super::Partition): an own vertex, or a ghost. A `Vertex` has no
/// meaning on another PE or in another graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Vertex(pub(super) usize);

/// A value for each own vertex and each ghost of a PE. Index it with a [`Vertex`].
///
/// Only the owner's value is a vertex's real value. Steps use the ghosts' values as working space.
#[derive(Clone, Debug)]
pub struct Values<T> {
    pub(super) graph: GraphId,
    pub(super) cells: Vec<T>,
}

impl<T> Index<Vertex> for Values<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, vertex: Vertex) -> &T {
        &self.cells[vertex.0]
    }
}

impl<T> IndexMut<Vertex> for Values<T> {
    #[inline(always)]
    fn index_mut(&mut self, vertex: Vertex) -> &mut T {
        &mut self.cells[vertex.0]
    }
}

/// A set of vertices. Each PE holds the members that it owns, and knows the size of the whole set.
#[derive(Clone, Debug)]
pub struct Frontier {
    pub(super) graph: GraphId,
    /// Distinct own vertices.
    pub(super) own: Vec<Vertex>,
    pub(super) len: u64,
    /// The edges out of the members, on all PEs together.
    pub(super) edges: u64,
}

impl Frontier {
    /// The number of members on all PEs together.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether no PE has a member. All PEs get the same answer.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The members that this PE owns, in no particular order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Vertex> + Clone {
        self.own.iter().copied()
    }
}

/// The vertices that a search has reached. [`Partition::expand`](super::Partition::expand) adds to them.
#[derive(Clone, Debug)]
pub struct Visited {
    pub(super) graph: GraphId,
    /// Exact for own vertices. A ghost is a member only if its vertex has been reached.
    pub(super) set: Bitmap,
    /// The edges out of the members, on all PEs together.
    pub(super) edges: u64,
}

impl Visited {
    /// Whether the search has reached an own vertex.
    #[inline]
    pub fn contains(&self, vertex: Vertex) -> bool {
        self.set.contains(vertex.0)
    }
}
