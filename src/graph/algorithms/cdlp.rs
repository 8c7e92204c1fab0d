//! Community detection by label propagation, as LDBC Graphalytics defines it.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::Result;
use crate::graph::{Partition, SparseMatrix, Vertex};
use crate::rma::{Call, Team};

/// Collective: the community of each of this PE's vertices, as the index of some vertex.
///
/// Each vertex starts with its own index as its label. In each iteration, all vertices at once take the
/// label that is most frequent among their neighbours, or the least of such labels. A neighbour with an
/// edge in each direction counts twice. Weights are ignored.
///
/// ```
/// use windrow::graph::{SparseMatrix, cdlp};
///
/// let labels = windrow::run_threads(1, |pe| {
///     let edges = [(0, 1), (1, 2), (2, 0), (3, 4), (4, 5), (5, 3)];
///     cdlp(pe.world(), &SparseMatrix::from_entries(pe.world(), 6, 6, edges)?, 10)
/// })?;
/// assert_eq!(labels[0], [0, 0, 0, 3, 3, 3]);
/// # windrow::Result::Ok(())
/// ```
///
/// # Errors
///
/// If the matrix is not square, or the PEs give different iterations.
#[track_caller]
pub fn cdlp(team: &Team, graph: &SparseMatrix, iterations: u64) -> Result<Vec<u64>> {
    let _caller = team.enter_as("propagates labels");
    let text = format_args!(" for {iterations} iterations");
    team.sync_on(&Call { what: "propagates labels", arguments: &[iterations], text })?;
    let matrix = graph.both_directions(team)?;
    let graph = Partition::new(team, &matrix)?;
    let (mut labels, mut heard) = (graph.values_from(|vertex| graph.index(vertex)), Vec::new());
    for _ in 0..iterations {
        // Counts the labels on this PE's edges of a vertex.
        let mut tally = |vertex: Vertex, counts: &mut Vec<[u64; 2]>| {
            heard.clear();
            heard.extend(graph.neighbours(vertex).map(|end| labels[end]));
            heard.sort_unstable();
            counts.extend(heard.chunk_by(u64::eq).map(|same| [same[0], same.len() as u64]));
        };
        let (mut of_pieces, mut of_hubs) =
            (Vec::new(), FxHashMap::<Vertex, Vec<[u64; 2]>>::default());
        let (mut counts, mut changes) = (Vec::new(), Vec::new());
        for ghost in graph.ghosts().filter(|&ghost| graph.neighbours(ghost).len() > 0) {
            tally(ghost, &mut counts);
            of_pieces.extend(counts.drain(..).map(|count| (ghost, count)));
        }
        graph
            .send_to_owners(of_pieces, |hub, count| of_hubs.entry(hub).or_default().push(count))?;
        for vertex in graph.vertices() {
            counts.clear();
            tally(vertex, &mut counts);
            if let Some(more) = of_hubs.get(&vertex) {
                counts.extend(more);
                counts.sort_unstable();
            }
            let totals = counts.chunk_by(|one, other| one[0] == other[0]);
            let totals =
                totals.map(|same| (Reverse(same.iter().map(|it| it[1]).sum::<u64>()), same[0][0]));
            changes.extend(
                totals.min().filter(|best| best.1 != labels[vertex]).map(|best| (vertex, best.1)),
            );
        }
        changes.iter().for_each(|&(vertex, label)| labels[vertex] = label);
        let changed = graph.frontier_of(changes.into_iter().map(|(vertex, _)| vertex))?;
        if changed.is_empty() {
            break;
        }
        graph.update_ghosts_of(&changed, &mut labels)?;
    }
    Ok(graph.by_offset(labels))
}
