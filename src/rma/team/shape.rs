//! The shape of a team's tree: a k-nomial tree over the ranks of each node, and another over the
//! nodes' first ranks. So a round crosses the network twice for each node.

use crate::rma::context::Nodes;

const RADIX: usize = 8;

/// The most children that any index has in a k-nomial tree over `count` indices.
const fn max_degree(count: usize) -> usize {
    if count <= RADIX { count - 1 } else { RADIX - 1 + max_degree(count.div_ceil(RADIX)) }
}

/// An upper bound on the children of any rank in a team of this size. Numbering ranks by node and
/// by position in the node takes at most two more digits than numbering them directly.
pub(crate) const fn max_children(size: usize) -> usize {
    let bound = max_degree(size) + 2 * (RADIX - 1);
    if bound < size { bound } else { size - 1 }
}

/// An index's parent is the index with its lowest nonzero digit cleared.
fn parent(index: usize) -> Option<usize> {
    let place = 1 << (index.trailing_zeros() / RADIX.ilog2() * RADIX.ilog2());
    (index > 0).then(|| index - index / place % RADIX * place)
}

/// The indices below `count` whose parent is `index`, in ascending order.
fn children(index: usize, count: usize) -> impl Iterator<Item = usize> {
    let places = std::iter::successors(Some(1), |place| Some(place * RADIX));
    let places =
        places.take_while(move |&place| place < count && index.is_multiple_of(place * RADIX));
    let all = places.flat_map(move |place| (1..RADIX).map(move |digit| index + digit * place));
    all.filter(move |&child| child < count)
}

fn parent_of(nodes: Nodes, rank: usize) -> Option<usize> {
    let (node, first) = (nodes.node_of(rank), nodes.first_of(nodes.node_of(rank)));
    let on_node = parent(rank - first).map(|parent| first + parent);
    on_node.or_else(|| parent(node).map(|node| nodes.first_of(node)))
}

/// A rank's children in ascending order, which puts the children on its own node first.
fn children_of(nodes: Nodes, rank: usize) -> Vec<usize> {
    let (node, first) = (nodes.node_of(rank), nodes.first_of(nodes.node_of(rank)));
    let on_node =
        children(rank - first, nodes.first_of(node + 1) - first).map(|child| first + child);
    let child_nodes = children(node, if rank == first { nodes.count() } else { 0 });
    on_node.chain(child_nodes.map(|node| nodes.first_of(node))).collect()
}

/// A rank's neighbours in the tree. The root and its last child are *partners*, and have no parent.
pub(crate) struct TreePosition {
    /// The parent's rank, and this rank's index among the parent's children.
    pub parent: Option<(usize, usize)>,
    pub partner: Option<usize>,
    /// In ascending order. The root's partner is not among them.
    pub children: Vec<usize>,
}

impl TreePosition {
    pub(super) fn new(nodes: Nodes, rank: usize) -> Self {
        let mut children = children_of(nodes, rank);
        let parent = parent_of(nodes, rank).map(|parent| (parent, children_of(nodes, parent)));
        let (parent, partner) = match parent {
            None => (None, children.pop()),
            Some((0, siblings)) if siblings.last() == Some(&rank) => (None, Some(0)),
            Some((parent, siblings)) => {
                (Some((parent, siblings.partition_point(|&other| other < rank))), None)
            }
        };
        Self { parent, partner, children }
    }
}
