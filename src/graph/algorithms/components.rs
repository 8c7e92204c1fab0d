//! Weakly connected components, by hooking trees together and shortcutting them (pointer jumping).
//!
//! A shallow breadth-first search from the vertex of highest degree covers most of a skewed graph.
//! Hooking along two edges of every other vertex joins most of the rest. One pass over the
//! remaining edges then finds the few that still join different trees. The number of rounds grows
//! with the logarithm of the graph's size, not with its diameter.

use std::ops::Range;

use super::{BfsOptions, along_edges, bfs, scatter};
use crate::graph::{Layout, SparseMatrix};
use crate::rma::Team;
use crate::{Conveyor, RequestReply, Result};

/// The last pass has this many slices. After each slice, trees are joined if many pairs of roots
/// are waiting.
const SLICES: usize = 16;
/// The depth limit of the first search.
const DEPTH: u64 = 8;

struct Forest<'a> {
    team: &'a Team,
    vertices: Layout,
    /// The parent of each local vertex. A parent's index is never above its child's, and a root is
    /// its own parent.
    parents: Vec<u64>,
    conveyor: Conveyor<'a, [u64; 2]>,
    lookups: RequestReply<'a, usize, u64>,
}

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
    let vertices = graph.vertices(team)?;
    let (conveyor, lookups) = (Conveyor::new(team)?, RequestReply::new(team)?);
    let hubs = vertices
        .local_indices()
        .enumerate()
        .map(|(offset, it)| [graph.span(offset).len() as u64, it]);
    let mut hub = [hubs.max().unwrap_or([0; 2])];
    team.reduce_with(&mut hub, Ord::max)?;
    if vertices.is_empty() {
        return Ok(Vec::new());
    }
    let depths = bfs(team, graph, hub[0][1], BfsOptions::new().max_depth(DEPTH))?;
    let reached = || vertices.local_indices().zip(depths.iter().map(|&depth| depth <= DEPTH));
    let least = team.min(reached().find(|it| it.1).map_or(u64::MAX, |it| it.0))?;
    let parents = reached().map(|(it, is_reached)| if is_reached { least } else { it }).collect();
    let mut forest = Forest { team, vertices, parents, conveyor, lookups };
    let left = |offset: usize| if depths[offset] < DEPTH { 0..0 } else { graph.span(offset) };

    let ends = vertices.local_indices().enumerate().flat_map(|(offset, from)| {
        let mut row = graph.ends()[left(offset)].iter();
        [row.next(), row.next_back()].into_iter().flatten().flat_map(move |&to| [from, to])
    });
    let roots = forest.parents_of(Vec::from_iter(ends).into_iter())?;
    forest.join(roots.as_chunks().0.into())?;

    let (mut pairs, rows) = (Vec::new(), vertices.local_len());
    for slice in 0..SLICES {
        let first = slice * rows / SLICES;
        let roots = forest.parents[first..(slice + 1) * rows / SLICES].to_vec();
        let spans = (first..).map(left);
        let inner = |span: Range<usize>| span.start + 1..span.end.saturating_sub(1);
        let edges = along_edges(graph, roots.into_iter().zip(spans.map(inner)));
        forest.conveyor.exchange(edges, |batch| {
            scatter(&batch, &mut forest.parents, |_, &mut own, root| {
                pairs.extend((own != root).then_some([own, root]))
            });
        })?;
        if team.max(pairs.len())? > vertices.max_local_len() || slice + 1 == SLICES {
            forest.join(std::mem::take(&mut pairs))?;
        }
    }
    Ok(forest.parents)
}

impl Forest<'_> {
    /// Joins the trees of each pair of roots, and leaves every vertex a child of its root.
    fn join(&mut self, mut pairs: Vec<[u64; 2]>) -> Result<()> {
        let (vertices, mut rounds) = (self.vertices, Vec::new());
        loop {
            pairs.retain(|[one, other]| one != other);
            if self.team.sum(pairs.len())? == 0 {
                break;
            }
            let mut hooked = Vec::new();
            let hooks = pairs.iter().map(|&[one, other]| {
                let (rank, offset) = vertices.locate(one.max(other));
                (rank, [offset as u64, one.min(other)])
            });
            self.conveyor.exchange(hooks, |batch| {
                scatter(&batch, &mut self.parents, |offset, parent, lesser| {
                    hooked.extend((*parent == vertices.index(offset)).then_some(offset));
                    *parent = lesser.min(*parent);
                });
            })?;
            let mut unfinished = hooked.clone();
            while self.team.sum(unfinished.len())? > 0 {
                self.shortcut(&mut unfinished)?;
            }
            pairs = bytemuck::cast_slice(&self.parents_of(pairs.as_flattened().iter().copied())?)
                .into();
            rounds.push(hooked);
        }
        // A vertex hooked in one round points to a root of that round, and every other vertex to an
        // older root. So shortcut the latest rounds first, and all vertices last.
        rounds.pop().map_or(Ok(()), |_| {
            rounds.iter_mut().rev().try_for_each(|hooked| self.shortcut(hooked))?;
            let is_child = |&offset: &usize| self.parents[offset] != vertices.index(offset);
            self.shortcut(&mut (0..vertices.local_len()).filter(is_child).collect())
        })
    }

    /// Points each vertex in `offsets` at its grandparent. Keeps in `offsets` only the vertices
    /// whose parent changed.
    fn shortcut(&mut self, offsets: &mut Vec<usize>) -> Result<()> {
        let parents = Vec::from_iter(offsets.iter().map(|&offset| self.parents[offset]));
        let mut higher = self.parents_of(parents.into_iter())?.into_iter();
        offsets.retain(|&offset| {
            let grandparent = higher.next().expect("each has one");
            std::mem::replace(&mut self.parents[offset], grandparent) != grandparent
        });
        Ok(())
    }

    fn parents_of(&mut self, indices: impl ExactSizeIterator<Item = u64>) -> Result<Vec<u64>> {
        let (vertices, parents, mut found) =
            (self.vertices, &self.parents[..], vec![0; indices.len()]);
        let requests = indices.map(move |index| vertices.locate(index));
        self.lookups.gather(requests, move |offset| parents[offset], &mut found).map(|()| found)
    }
}
