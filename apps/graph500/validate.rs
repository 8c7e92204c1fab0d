//! The specification's five checks of a search. They use the input list, and none of the graph's set-up.

use windrow::graph::Layout;
use windrow::{Pe, Result};

use super::Tuple;
use crate::harness::{deliver, rootless};

/// How many tuples a PE checks at once, which bounds the memory.
const BATCH: usize = 1 << 19;

/// A search's answer for this PE's vertices. For a search by levels, every edge counts as 1.
pub struct Tree {
    pub vertices: Layout,
    pub root: u64,
    pub distances: Vec<f64>,
    pub parents: Vec<u64>,
    pub is_weighted: bool,
}

/// Collective: the faults on all PEs, and the number of tuples within the tree's component.
pub fn validate(pe: &Pe, tuples: &[Tuple], tree: &Tree) -> Result<(u64, u64)> {
    let &Tree { vertices, root, ref distances, ref parents, is_weighted } = tree;
    // Check 1: the parents form a tree. Exactly the tree's vertices have a distance.
    let mut faults = rootless(pe, vertices, root, parents)?;
    faults += distances
        .iter()
        .zip(parents)
        .filter(|(it, parent)| it.is_finite() == (**parent == u64::MAX))
        .count();
    faults += vertices.offset_of(root).map_or(0, |offset| usize::from(distances[offset] != 0.0));

    let own =
        Vec::from_iter(distances.iter().zip(parents).map(|(it, &parent)| [it.to_bits(), parent]));
    let (mut within, mut joined) = (0_u64, Vec::new());
    let mut batches = tuples.chunks(BATCH);
    for _ in 0..pe.world().max(batches.len())? {
        let batch = batches.next().unwrap_or_default();
        let ends = Vec::from_iter(batch.iter().flat_map(|&(from, to, _)| [from, to]));
        let answers = vertices.fetch(pe.world(), &own, &ends)?;
        for (&(from, to, weight), &[at_from, at_to]) in batch.iter().zip(answers.as_chunks().0) {
            let weight = if is_weighted { f64::from(weight) } else { 1.0 };
            within += u64::from(at_from[1] != u64::MAX);
            for (near, far, [near_distance, _], [far_distance, parent]) in
                [(from, to, at_from, at_to), (to, from, at_to, at_from)]
            {
                let (offer, distance) =
                    (f64::from_bits(near_distance) + weight, f64::from_bits(far_distance));
                // Checks 3 and 4: no edge shortens a distance, and so none leaves the tree.
                faults += usize::from(offer < distance);
                joined.extend((parent == near && offer == distance).then(|| vertices.locate(far)));
            }
        }
    }
    // Checks 2 and 5: an input edge joins each vertex to its parent, and accounts for the difference.
    let is_exempt = |(index, &parent): (u64, &u64)| index == root || parent == u64::MAX;
    let mut is_joined = Vec::from_iter(vertices.local_indices().zip(parents).map(is_exempt));
    deliver(pe, joined.into_iter(), |offset| is_joined[offset] = true)?;
    faults += is_joined.iter().filter(|it| !**it).count();
    Ok((pe.world().sum(faults as u64)?, pe.world().sum(within)?))
}

#[test]
fn each_check_can_fail() {
    let tuples = [(0, 1, 0.0), (1, 2, 0.0), (2, 2, 0.5), (0, 3, 0.5), (2, 3, 0.25), (4, 5, 0.5)];
    let outcome = |distances: [f64; 4], parents: [u64; 4], is_weighted| {
        let check = |pe: &Pe| {
            let (distances, parents) = (
                [&distances[..], &[f64::INFINITY; 2]].concat(),
                [&parents[..], &[u64::MAX; 2]].concat(),
            );
            validate(
                pe,
                &tuples,
                &Tree {
                    vertices: Layout::cyclic(pe.world(), 6),
                    root: 0,
                    distances,
                    parents,
                    is_weighted,
                },
            )
        };
        windrow::run(check).unwrap()
    };
    assert_eq!(outcome([0.0, 0.0, 0.0, 0.25], [0, 0, 1, 2], true), (0, 5));
    assert_eq!(outcome([0.0, 1.0, 2.0, 1.0], [0, 0, 1, 0], false), (0, 5));
    for (check, distances, parents, is_weighted) in [
        (1, [0.0, 0.0, 0.0, 0.25], [0, 2, 1, 2], true),
        (2, [0.0, 1.0, 1.0, 1.0], [0, 0, 1, 0], false),
        (3, [0.0, 0.0, 0.0, 0.5], [0, 0, 1, 0], true),
        (4, [0.0, 1.0, f64::INFINITY, 1.0], [0, 0, u64::MAX, 0], false),
        (5, [0.0, 1.0, 1.0, 1.0], [0, 0, 0, 0], false),
    ] {
        assert_ne!(outcome(distances, parents, is_weighted).0, 0, "check {check}");
    }
}
