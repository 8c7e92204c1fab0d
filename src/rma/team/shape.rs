//! Who is whose parent in a team's tree. The ranks of each node form a subtree, so a round crosses
//! the network twice for each node.

use crate::rma::context::Nodes;

const RADIX: usize = 8;

/// The most children that the root of a subtree over so many has.
const fn most_numbers(count: usize) -> usize {
    if count <= RADIX { count - 1 } else { RADIX - 1 + most_numbers(count.div_ceil(RADIX)) }
}

/// No rank of a team of this size has more children. Ranks in nodes take at most two digits more.
pub(super) const fn most_children(size: usize) -> usize {
    let most = most_numbers(size) + 2 * (RADIX - 1);
    if most < size { most } else { size - 1 }
}

/// A number's parent is that number without its lowest digit that is not zero.
fn parent(number: usize) -> Option<usize> {
    let place = 1 << (number.trailing_zeros() / RADIX.ilog2() * RADIX.ilog2());
    (number > 0).then(|| number - number / place % RADIX * place)
}

/// The numbers below `count` that have this parent, ascending.
fn children(number: usize, count: usize) -> impl Iterator<Item = usize> {
    let places = std::iter::successors(Some(1), |place| Some(place * RADIX));
    let places =
        places.take_while(move |&place| place < count && number.is_multiple_of(place * RADIX));
    let all = places.flat_map(move |place| (1..RADIX).map(move |digit| number + digit * place));
    all.filter(move |&child| child < count)
}

pub(super) fn parent_of(nodes: Nodes, rank: usize) -> Option<usize> {
    let (node, first) = (nodes.node_of(rank), nodes.first_of(nodes.node_of(rank)));
    let within = parent(rank - first).map(|parent| first + parent);
    within.or_else(|| parent(node).map(|node| nodes.first_of(node)))
}

pub(super) fn children_of(nodes: Nodes, rank: usize) -> Vec<usize> {
    let (node, first) = (nodes.node_of(rank), nodes.first_of(nodes.node_of(rank)));
    let within =
        children(rank - first, nodes.first_of(node + 1) - first).map(|child| first + child);
    let beyond = children(node, if rank == first { nodes.count() } else { 0 });
    within.chain(beyond.map(|node| nodes.first_of(node))).collect()
}
