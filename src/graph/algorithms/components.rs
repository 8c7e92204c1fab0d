//! Weakly connected components.
//!
//! A shallow breadth-first search from the vertex of highest degree covers most of a skewed graph. The
//! edges that the search has not followed then join the trees of a [`Forest`]. So the number of rounds does
//! not grow with the graph's diameter.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::bfs::{BfsOptions, depths};
use crate::Result;
use crate::containers::Forest;
use crate::graph::partition::along_edges;
use crate::graph::{Partition, SparseMatrix, Values, Vertex};
use crate::rma::Team;

/// The depth limit of the first search. The edges out of a vertex of lesser depth need no further look.
const DEPTH: u64 = 8;
/// Without ghosts, the last pass has this many slices. After each slice, trees are joined if many pairs of
/// roots are waiting.
const SLICES: usize = 16;

/// Collective: for each of this PE's vertices, the least vertex in its component. The direction of
/// edges is ignored.
///
/// ```
/// use windrow::graph::{SparseMatrix, components};
///
/// let leasts = windrow::run_threads(1, |pe| {
///     components(pe.world(), &SparseMatrix::from_entries(pe.world(), 4, 4, [(3, 1), (0, 3)])?)
/// })?;
/// assert_eq!(leasts[0], [0, 0, 2, 0]);
/// # windrow::Result::Ok(())
/// ```
///
/// # Errors
///
/// If the matrix is not square.
#[track_caller]
pub fn components(team: &Team, graph: &SparseMatrix) -> Result<Vec<u64>> {
    let _caller = team.enter_as("finds components");
    let (partition, vertices) = (Partition::as_it_is(team, graph)?, graph.rows());
    let degrees = (0..vertices.local_len()).map(|offset| (graph.span(offset).len(), offset));
    let mut hub =
        [degrees.max().map_or([0; 2], |(degree, it)| [degree as u64, vertices.index(it)])];
    team.reduce_with(&mut hub, Ord::max)?;
    if vertices.is_empty() {
        return Ok(Vec::new());
    }
    let depths = depths(&partition, hub[0][1], BfsOptions::new().max_depth(DEPTH))?;
    let reached = (0..vertices.local_len()).find(|&it| depths[partition.vertex_at(it)] <= DEPTH);
    let least = team.min(reached.map_or(u64::MAX, |offset| vertices.index(offset)))?;
    match partition.has_ghosts() {
        true => join_with_ghosts(&partition, depths, least),
        false => join_per_edge(&partition, graph, &partition.by_offset(depths), least),
    }
}

/// Disjoint sets of a PE's own vertices and ghosts, as the parent of each.
struct LocalSets(Values<Vertex>);

impl LocalSets {
    #[inline(always)]
    fn find(&mut self, mut vertex: Vertex) -> Vertex {
        while self.0[vertex] != vertex {
            self.0[vertex] = self.0[self.0[vertex]];
            vertex = self.0[vertex];
        }
        vertex
    }

    /// Joins a vertex's set to the set with this root, and returns the root of the union.
    #[inline(always)]
    fn join(&mut self, root: Vertex, vertex: Vertex) -> Vertex {
        let other = self.find(vertex);
        self.0[root.max(other)] = root.min(other);
        root.min(other)
    }
}

/// Collective: contracts each PE's edges locally, so that only the ghosts join trees of different PEs.
/// `least` is the least vertex that the first search has reached.
fn join_with_ghosts(graph: &Partition, depths: Values<u64>, least: u64) -> Result<Vec<u64>> {
    let (vertices, all) = (graph.layout(), graph.vertices().chain(graph.ghosts()));
    let reached = graph.vertices().find(|&vertex| depths[vertex] <= DEPTH);
    let first_root = |vertex| reached.filter(|_| depths[vertex] <= DEPTH).unwrap_or(vertex);
    let mut sets = LocalSets(graph.values_from(first_root));
    // The ghosts at the ends of the edges that are followed here.
    let (mut is_used, mut used) = (graph.values(false), Vec::new());
    for vertex in
        all.filter(|&vertex| depths[vertex] >= DEPTH && graph.neighbours(vertex).len() > 0)
    {
        let mut root = sets.find(vertex);
        for end in graph.neighbours(vertex).chain([vertex]) {
            root = sets.join(root, end);
            if !graph.owns(end) && !std::mem::replace(&mut is_used[end], true) {
                used.push(end);
            }
        }
    }

    // Each set becomes a tree whose root is the set's least own vertex.
    let mut labels = depths;
    graph.vertices().chain(used.iter().copied()).for_each(|vertex| labels[vertex] = u64::MAX);
    let mut label = |offset: usize| {
        let vertex = graph.vertex_at(offset);
        let root = sets.find(vertex);
        labels[root] = labels[root].min(vertices.index(offset));
        labels[root]
    };
    let parents = Vec::from_iter((0..vertices.local_len()).map(&mut label));
    let mut forest = Forest::new(graph.team(), vertices, parents)?;
    // A ghost's set joins the tree of the ghost's vertex, and the set of the reached vertices joins that of `least`.
    let links = used.into_iter().map(|ghost| (ghost, graph.index(ghost)));
    let links = Vec::from_iter(links.chain(reached.map(|vertex| (vertex, least))));
    let theirs = forest.parents_of(links.iter().map(|&(_, index)| index))?;
    let mut pairs = FxHashSet::default();
    for ((member, _), theirs) in links.into_iter().zip(theirs) {
        // A set of ghosts alone, from the piece of a hub, takes the label of its first member.
        let label = &mut labels[sets.find(member)];
        *label = if *label == u64::MAX { theirs } else { *label };
        pairs.extend((*label != theirs).then_some([*label, theirs]));
    }
    forest.join(pairs.into_iter().collect()).map(|()| forest.parents)
}

/// Collective: joins along two edges of each vertex, which makes most other edges idle. One pass over
/// those then finds the few that still join different trees.
fn join_per_edge(
    graph: &Partition,
    matrix: &SparseMatrix,
    depths: &[u64],
    least: u64,
) -> Result<Vec<u64>> {
    let (team, vertices) = (graph.team(), graph.layout());
    let parents = vertices.local_indices().zip(depths);
    let parents = parents.map(|(index, &depth)| if depth <= DEPTH { least } else { index });
    let mut forest = Forest::new(team, vertices, parents.collect())?;
    let left = |offset: usize| if depths[offset] < DEPTH { 0..0 } else { matrix.span(offset) };

    let ends = vertices.local_indices().enumerate().flat_map(|(offset, from)| {
        let mut row = matrix.ends()[left(offset)].iter();
        [row.next(), row.next_back()].into_iter().flatten().flat_map(move |&to| [from, to])
    });
    let roots = forest.parents_of(Vec::from_iter(ends).into_iter())?;
    forest.join(roots.as_chunks().0.into())?;

    let (mut pairs, rows) = (Vec::new(), vertices.local_len());
    for slice in 0..SLICES {
        let first = slice * rows / SLICES;
        let roots = forest.parents[first..(slice + 1) * rows / SLICES].to_vec();
        let inner = |span: Range<usize>| span.start + 1..span.end.saturating_sub(1);
        let spans = roots.into_iter().zip((first..).map(left).map(inner));
        along_edges(
            graph,
            spans,
            |root, _| root,
            &mut forest.parents,
            |_, &mut own, root| {
                pairs.extend((own != root).then_some([own, root]));
            },
        )?;
        if team.max(pairs.len())? > vertices.max_local_len() || slice + 1 == SLICES {
            forest.join(std::mem::take(&mut pairs))?;
        }
    }
    Ok(forest.parents)
}
