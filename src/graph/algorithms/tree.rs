//! Finds the parents of a search from its distances.
//!
//! An edge is *tight* if it lies on a shortest path. A vertex's parent is the least vertex with a tight
//! edge to it and a lesser distance. Edges that add nothing to a distance could form a cycle of parents, so
//! the vertices that only such edges reach get their parents afterwards, level by level.

use bytemuck::{Pod, Zeroable};

use crate::Result;
use crate::graph::{Partition, Values};

const NO_PARENT: u64 = u64::MAX;

/// The result of [`bfs_tree`](super::bfs_tree) or [`sssp_tree`](super::sssp_tree), for this PE's vertices
/// by offset.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SearchTree<D> {
    /// What [`bfs`](super::bfs()) or [`sssp`](super::sssp()) would return.
    pub distances: Vec<D>,
    /// The index of the vertex before each vertex on a shortest path. The source is its own parent, and a
    /// vertex that is not reached has `u64::MAX`. The choice is the same on any number of PEs.
    pub parents: Vec<u64>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Offer<D> {
    distance: D,
    parent: u64,
}

/// Collective. `along` adds an edge of some weight to a distance.
///
/// In a symmetric graph, each vertex looks for its own parent. But a hub near the source would look for long. So in
/// a search by levels, the vertices up to the depth `pushing` offer themselves as parents instead.
pub(super) fn parents<D: Pod + PartialOrd>(
    graph: &Partition,
    source: u64,
    distances: &mut Values<D>,
    unreached: D,
    pushing: Option<D>,
    along: impl Fn(D, f64) -> D,
) -> Result<Values<u64>> {
    graph.update_ghosts(distances)?;
    let leads_to = |from: D, weight, to: D| along(from, weight) == to && from < to;
    let (mut parents, rows) = (graph.values(NO_PARENT), graph.vertices().chain(graph.ghosts()));
    for row in rows.filter(|&row| distances[row] != unreached) {
        let (own, mut edges) = (distances[row], graph.edges(row));
        if graph.is_symmetric() && pushing.is_none_or(|depth| own > depth) {
            if pushing.is_some_and(|depth| own == along(depth, 1.0)) {
                continue;
            }
            // Edges ascend by index, so the first tight edge comes from the least parent.
            // An edge that is longer than the whole path cannot be tight, whatever its far end's distance.
            let is_short = |weight| along(D::zeroed(), weight) <= own;
            let tight = edges
                .find(|&(end, weight)| is_short(weight) && leads_to(distances[end], weight, own));
            parents[row] = tight.map_or(NO_PARENT, |(end, _)| graph.index(end));
        } else {
            for (end, _) in edges.filter(|&(end, weight)| leads_to(own, weight, distances[end])) {
                if distances[end] != unreached {
                    parents[end] = parents[end].min(graph.index(row));
                }
            }
        }
    }
    let found = graph.ghosts().filter(|&ghost| parents[ghost] != NO_PARENT);
    let found = Vec::from_iter(found.map(|ghost| (ghost, parents[ghost])));
    graph.send_to_owners(found, |own, parent| parents[own] = parents[own].min(parent))?;
    graph.vertex(source).inspect(|&own| parents[own] = source);

    let is_orphan =
        |parents: &Values<u64>, it| parents[it] == NO_PARENT && distances[it] != unreached;
    if graph.team().sum(graph.vertices().filter(|&it| is_orphan(&parents, it)).count())? == 0 {
        return Ok(parents);
    }
    let mut frontier =
        graph.frontier_of(graph.vertices().filter(|&it| parents[it] != NO_PARENT))?;
    let mut offers = graph.values(Offer { distance: unreached, parent: NO_PARENT });
    while !frontier.is_empty() {
        let key = |Offer { distance, parent }| (distance, parent);
        let changed = graph.advance(
            &frontier,
            &mut offers,
            |own, _| Offer { distance: distances[own], parent: graph.index(own) },
            |offer, weight| Offer { distance: along(offer.distance, weight), ..offer },
            |one, other| if key(other) < key(one) { other } else { one },
        )?;
        let is_adopted = |&it: &_| is_orphan(&parents, it) && key(offers[it]).0 == distances[it];
        frontier = graph.frontier_of(changed.iter().filter(is_adopted))?;
        frontier.iter().for_each(|own| parents[own] = offers[own].parent);
    }
    Ok(parents)
}
