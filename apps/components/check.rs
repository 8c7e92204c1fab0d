//! Checks components: no edge joins two components, each is named for its least vertex, and a
//! second algorithm finds equally many.

use windrow::graph::SparseMatrix;
use windrow::{Pe, Result};

use crate::harness::{deliver, entries};

/// The number of edges that are linked at a time.
const BATCH: usize = 1 << 20;

/// Collective: counts the faults that this PE finds.
pub fn faults(pe: &Pe, graph: &SparseMatrix, leasts: &[u64]) -> Result<usize> {
    let vertices = graph.rows();
    let mut faults =
        vertices.local_indices().zip(leasts).filter(|(vertex, least)| *least > vertex).count();
    // A vertex must be in the same component as the least vertex that it names, so check that pair
    // like an edge.
    let own = leasts.iter().map(|&least| (least.min(vertices.len() - 1), least));
    let claims = graph.local_entries().map(|(from, to)| (to, leasts[from])).chain(own).map(
        |(vertex, least)| {
            let (rank, offset) = vertices.locate(vertex);
            (rank, [offset as u64, least])
        },
    );
    deliver(pe, claims, |[offset, least]| faults += usize::from(leasts[offset as usize] != least))?;
    let named = pe.world().sum(
        vertices.local_indices().zip(leasts).filter(|(vertex, least)| *least == vertex).count(),
    )?;
    Ok(faults + usize::from(named != count(pe, graph)?))
}

/// Counts components. Each vertex keeps one link, to a vertex that is lower in a random order. A
/// vertex that gets a second link keeps the lower target, and links the two targets to each other.
/// At the end, one vertex of each component has no link.
fn count(pe: &Pe, graph: &SparseMatrix) -> Result<usize> {
    let (vertices, mut edges) = (graph.rows(), entries(graph).map(|(from, to, _)| [from, to]));
    let order = |vertex: u64| (fastrand::Rng::with_seed(vertex).u64(..), vertex);
    let sorted = |[one, other]: [u64; 2]| {
        if order(one) < order(other) { [one, other] } else { [other, one] }
    };
    let (mut links, mut pending) = (Vec::from_iter(vertices.local_indices()), Vec::new());
    loop {
        pending.extend(
            edges
                .by_ref()
                .filter(|[from, to]| from != to)
                .take(BATCH.saturating_sub(pending.len()))
                .map(sorted),
        );
        if pe.world().sum(pending.len())? == 0 {
            return pe.world().sum(
                vertices.local_indices().zip(links).filter(|(vertex, link)| vertex == link).count(),
            );
        }
        let round =
            std::mem::take(&mut pending).into_iter().map(|pair| (vertices.locate(pair[1]).0, pair));
        deliver(pe, round, |[lower, vertex]| {
            let link = &mut links[vertices.locate(vertex).1];
            let pair = sorted([lower, *link]);
            pending.extend((*link != vertex && *link != lower).then_some(pair));
            *link = pair[0];
        })?;
    }
}

#[test]
fn only_the_least_vertices_of_the_true_components_pass() {
    let count = |leasts: [u64; 5]| {
        let edges = [(3, 1), (1, 4), (4, 3), (2, 2)];
        windrow::run(|pe| {
            faults(pe, &SparseMatrix::from_entries(pe.world(), 5, 5, edges)?, &leasts)
        })
        .unwrap()
    };
    assert_eq!(count([0, 1, 2, 1, 1]), 0);
    for wrong in [[0, 1, 0, 1, 1], [0, 3, 2, 3, 3], [0, 1, 2, 3, 1], [0, 0, 2, 0, 0]] {
        assert_ne!(count(wrong), 0, "{wrong:?}");
    }
}
