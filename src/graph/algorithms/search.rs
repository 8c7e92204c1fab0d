//! Shortest paths from one vertex. A step costs only the edges of its own vertices.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{AHEAD, fan, scatter};
use crate::conveyor::prefetch;
use crate::graph::{Layout, SparseMatrix};
use crate::rma::Team;
use crate::{Conveyor, Error, ErrorKind, Result};

/// The layout of the vertices, and the offset of the source if this PE owns it.
fn start(team: &Team, graph: &SparseMatrix, source: u64) -> Result<(Layout, Option<usize>)> {
    let vertices = graph.vertices(team)?;
    let refusal = || {
        Error::new(
            ErrorKind::Input,
            format!("a graph of {} has no vertex {source}", vertices.len()),
        )
    };
    (source < vertices.len()).then(|| (vertices, vertices.offset_of(source))).ok_or_else(refusal)
}

/// Breadth-first search: the fewest edges from `source` to each vertex, or `u64::MAX`.
///
/// ```
/// use windrow::graph::{SparseMatrix, bfs};
///
/// let depths = windrow::run(|pe| {
///     bfs(pe.world(), &SparseMatrix::from_entries(pe.world(), 3, 3, [(0, 1), (2, 0)])?, 0)
/// })?;
/// assert_eq!(depths, [0, 1, u64::MAX]);
/// # windrow::Result::Ok(())
/// ```
pub fn bfs(team: &Team, graph: &SparseMatrix, source: u64) -> Result<Vec<u64>> {
    bfs_within(team, graph, source, u64::MAX)
}

/// The same, without following the edges of the vertices at depth `most`.
pub(super) fn bfs_within(
    team: &Team,
    graph: &SparseMatrix,
    source: u64,
    most: u64,
) -> Result<Vec<u64>> {
    let (vertices, source) = start(team, graph, source)?;
    let (mut conveyor, mut depths) =
        (Conveyor::<usize>::new(team)?, vec![u64::MAX; vertices.local_len()]);
    // A bit for each vertex fits a cache where the depths do not.
    let mut seen = vec![0_u64; depths.len().div_ceil(64)];
    source.inspect(|offset| seen[offset / 64] |= 1 << (offset % 64));
    let (mut level, mut next) = (Vec::from_iter(source), Vec::new());
    for depth in 0.. {
        if team.sum(level.len())? == 0 {
            break;
        }
        level.sort_unstable();
        level.iter().for_each(|&offset| depths[offset] = depth);
        if depth == most {
            break;
        }
        let edges =
            level.iter().flat_map(|&offset| graph.row(offset)).map(move |&to| vertices.locate(to));
        conveyor.exchange(edges, |batch| {
            for &offset in batch.iter() {
                if seen[offset / 64] >> (offset % 64) & 1 == 0 {
                    seen[offset / 64] |= 1 << (offset % 64);
                    next.push(offset);
                }
            }
        })?;
        level.clear();
        std::mem::swap(&mut level, &mut next);
    }
    Ok(depths)
}

/// A width of step for [`sssp`], at which a vertex has about one edge that is lighter.
pub fn step_width(team: &Team, graph: &SparseMatrix) -> Result<f64> {
    graph.rows().check(team)?;
    let Some(weights) = graph.weights() else { return Ok(1.0) };
    // Unlike their mean, that of their logarithms takes no harm from a few that are vast.
    let mut sums = [0.0; 2];
    for weight in
        weights.iter().step_by(weights.len() / 1000 + 1).filter(|weight| weight.is_normal())
    {
        sums = [sums[0] + weight.abs().ln(), sums[1] + 1.0];
    }
    team.reduce(crate::rma::Reduce::Sum, &mut sums)?;
    let degree = graph.entry_count() as f64 / graph.rows().len() as f64;
    Ok(Some(3.0 * (sums[0] / sums[1]).exp() / degree)
        .filter(|width| width.is_normal())
        .unwrap_or(1.0))
}

/// Delta-stepping: the least weight of a path from `source` to each vertex, or infinity.
///
/// Without weights each edge weighs 1. A weight that is negative or NaN is an error.
pub fn sssp(team: &Team, graph: &SparseMatrix, source: u64) -> Result<Vec<f64>> {
    let (vertices, source) = start(team, graph, source)?;
    let (ends, weights) = (graph.ends(), graph.weights().unwrap_or(&[]));
    let stray = weights.iter().find(|weight| weight.is_nan() || **weight < 0.0);
    let refusal =
        |weight| Error::new(ErrorKind::Input, format!("the weight {weight} is no length"));
    team.agree(stray.map_or(Ok(()), |weight| Err(refusal(weight))))?;
    let width = step_width(team, graph)?;
    // The bits of a float that is not negative are in its order.
    let step_of = |distance: f64| (distance / width).floor().to_bits();

    let (mut conveyor, mut distances) =
        (Conveyor::new(team)?, vec![f64::INFINITY; vertices.local_len()]);
    source.inspect(|&offset| distances[offset] = 0.0);
    // Vertices, each with a distance that it has had.
    let mut steps = BTreeMap::from_iter(source.map(|offset| (0, vec![(offset, 0.0)])));
    loop {
        let step = team.min(steps.keys().next().copied().unwrap_or(u64::MAX))?;
        if step == u64::MAX {
            return Ok(distances);
        }
        let mut due = steps.remove(&step).unwrap_or_default();
        due.retain(|&(offset, distance)| distances[offset] == distance);
        due.sort_unstable_by_key(|&(offset, _)| offset);
        let spans = due.iter().enumerate().map(|(index, &(offset, distance))| {
            if let Some(&(later, _)) = due.get(index + AHEAD / 3) {
                let Range { start, end } = graph.span(later);
                for entry in [start, end.wrapping_sub(1)] {
                    prefetch(ends, entry);
                    prefetch(weights, entry);
                }
            }
            (distance, graph.span(offset))
        });
        let edges = fan(
            spans,
            #[inline(always)]
            move |distance, entry| {
                let ((rank, offset), weight) =
                    (vertices.locate(ends[entry]), weights.get(entry).unwrap_or(&1.0));
                (rank, [offset as u64, (distance + weight).to_bits()])
            },
        );
        conveyor.exchange(edges, |batch| {
            scatter(&batch, &mut distances, |offset, best, bits| {
                if f64::from_bits(bits) < *best {
                    *best = f64::from_bits(bits);
                    steps.entry(step_of(*best)).or_default().push((offset, *best));
                }
            });
        })?;
    }
}
