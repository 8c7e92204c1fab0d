//! Checks the tree of a search.

use windrow::graph::{Layout, SparseMatrix};
use windrow::{Pe, Result};

use super::deliver;

/// Collective: counts this PE's vertices that have a parent, but whose ancestors do not lead to `root`.
/// `u64::MAX` stands for no parent.
pub fn rootless(pe: &Pe, vertices: Layout, root: u64, parents: &[u64]) -> Result<usize> {
    // Pointer jumping: each round doubles the distance from a vertex to the ancestor that it points
    // to.
    let mut ancestors = parents.to_vec();
    let is_open = |ancestor: u64| ancestor != root && ancestor < vertices.len();
    for _ in 0..=vertices.len().max(1).ilog2() {
        let mut answers = Vec::new();
        let open = vertices.local_indices().zip(&ancestors).filter(|(_, it)| is_open(**it));
        deliver(pe, open.map(|(own, &it)| (vertices.locate(it).0, [own, it])), |[child, own]| {
            answers.push((vertices.locate(child).0, [child, ancestors[vertices.locate(own).1]]));
        })?;
        if pe.world().sum(answers.len())? == 0 {
            break;
        }
        deliver(pe, answers.into_iter(), |[own, it]| ancestors[vertices.locate(own).1] = it)?;
    }
    let strays =
        parents.iter().zip(ancestors).filter(|&(&parent, top)| parent != u64::MAX && top != root);
    Ok(strays.count() + vertices.offset_of(root).map_or(0, |it| usize::from(parents[it] != root)))
}

/// Collective: counts this PE's parents that are not on a shortest path, given the right distances.
pub fn wrong_parents(
    pe: &Pe,
    graph: &SparseMatrix,
    source: u64,
    distances: &[f64],
    parents: &[u64],
) -> Result<usize> {
    let vertices = graph.rows();
    let is_settled = |offset: usize| match distances[offset].is_finite() {
        true => vertices.index(offset) == source,
        false => parents[offset] == u64::MAX,
    };
    let mut is_right = Vec::from_iter((0..distances.len()).map(is_settled));
    let offers = (0..distances.len()).flat_map(|from| {
        graph.weighted_row(from).map(move |(to, weight)| {
            (
                vertices.locate(to).0,
                [to, vertices.index(from), (distances[from] + weight).to_bits()],
            )
        })
    });
    deliver(pe, offers, |[to, from, offer]| {
        let (to, offer) = (vertices.locate(to).1, f64::from_bits(offer));
        is_right[to] |= parents[to] == from && offer == distances[to] && offer.is_finite();
    })?;
    Ok(is_right.iter().filter(|it| !**it).count() + rootless(pe, vertices, source, parents)?)
}

#[test]
fn only_a_tree_of_shortest_paths_passes() {
    let faults = |parents: [u64; 5]| {
        let edges = [(0, 1, 2.0), (1, 2, 0.0), (2, 1, 0.0), (0, 2, 5.0), (2, 3, 1.0)];
        let distances = [0.0, 2.0, 2.0, 3.0, f64::INFINITY];
        let check = |pe: &Pe| {
            wrong_parents(
                pe,
                &SparseMatrix::from_entries(pe.world(), 5, 5, edges)?,
                0,
                &distances,
                &parents,
            )
        };
        windrow::run(check).unwrap()
    };
    let none = u64::MAX;
    assert_eq!(faults([0, 0, 1, 2, none]), 0);
    for wrong in [
        [0, 2, 1, 2, none],
        [0, 0, 0, 2, none],
        [0, 0, 1, 2, 0],
        [0, 0, 1, none, none],
        [1, 0, 1, 2, none],
    ] {
        assert_ne!(faults(wrong), 0, "{wrong:?}");
    }
}
