//! Weakly connected components, by hooking trees together and flattening them.
//!
//! Two edges of each vertex join most of a real graph. Then one pass over all edges finds the few
//! that still join different trees. Rounds grow with the logarithm of the graph, not its diameter.

use std::ops::Range;

use super::{along, scatter};
use crate::graph::{Layout, SparseMatrix};
use crate::rma::Team;
use crate::{Conveyor, RequestReply, Result};

/// The pass stops so many times, to join trees if many edges are waiting.
const SLICES: usize = 16;

struct Forest<'a> {
    team: &'a Team,
    vertices: Layout,
    /// No vertex has a greater parent, and a root is its own.
    parents: Vec<u64>,
    conveyor: Conveyor<'a, [u64; 2]>,
    asker: RequestReply<'a, usize, u64>,
}

/// The least vertex of each vertex's component, whichever way the edges point.
///
/// ```
/// use windrow::graph::{SparseMatrix, components};
///
/// let leasts = windrow::run(|pe| {
///     components(pe.world(), &SparseMatrix::from_entries(pe.world(), 4, 4, [(3, 1), (0, 3)])?)
/// })?;
/// assert_eq!(leasts, [0, 0, 2, 0]);
/// # windrow::Result::Ok(())
/// ```
pub fn components(team: &Team, graph: &SparseMatrix) -> Result<Vec<u64>> {
    let vertices = graph.vertices()?;
    let (conveyor, asker) = (Conveyor::new(team)?, RequestReply::new(team)?);
    let mut forest = Forest { team, vertices, parents: vertices.own().collect(), conveyor, asker };
    let ends = vertices.own().enumerate().flat_map(|(offset, from)| {
        let row = graph.row(offset);
        row.first()
            .into_iter()
            .chain(row.last().filter(|_| row.len() > 1))
            .map(move |&to| [from, to])
    });
    forest.join(ends.collect())?;

    let (mut pairs, rows) = (Vec::new(), vertices.local_len());
    for slice in 0..SLICES {
        let first = slice * rows / SLICES;
        let roots = forest.parents[first..(slice + 1) * rows / SLICES].to_vec();
        let spans = (first..).map(|offset| graph.span(offset));
        let inner = |span: Range<usize>| span.start + 1..span.end.saturating_sub(1);
        let edges = along(graph, roots.into_iter().zip(spans.map(inner)));
        forest.conveyor.exchange(edges, |batch| {
            scatter(&batch, &mut forest.parents, |_, &mut own, root| {
                pairs.extend((own != root).then_some([own, root]))
            });
        })?;
        if team.max(pairs.len())? > vertices.most_local() || slice + 1 == SLICES {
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
            let mut climbing = hooked.clone();
            while self.team.sum(climbing.len())? > 0 {
                self.climb(&mut climbing)?;
            }
            pairs = bytemuck::cast_slice(&self.parents_of(pairs.as_flattened().iter().copied())?)
                .into();
            rounds.push(hooked);
        }
        // What was hooked in a round is a child of a root of that time, and the rest of an older one.
        rounds.pop().map_or(Ok(()), |_| {
            rounds.iter_mut().rev().try_for_each(|hooked| self.climb(hooked))?;
            self.climb(
                &mut (0..vertices.local_len())
                    .filter(|&it| self.parents[it] != vertices.index(it))
                    .collect(),
            )
        })
    }

    /// Gives each of these offsets its grandparent, and keeps those for which that is a change.
    fn climb(&mut self, offsets: &mut Vec<usize>) -> Result<()> {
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
        self.asker.gather(requests, move |offset| parents[offset], &mut found).map(|()| found)
    }
}
