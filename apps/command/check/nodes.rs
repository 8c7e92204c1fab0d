//! Finds the job's nodes, and gives each PE its partners within its node and on other nodes.

use itertools::Itertools;
use serde::Serialize;
use windrow::{Pe, Result};

/// Where an operation's target is.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Path {
    WithinNode,
    BetweenNodes,
}

impl Path {
    pub fn words(self) -> &'static str {
        if self == Self::WithinNode { "within a node" } else { "between nodes" }
    }
}

/// In a trial, each PE has one target, and is the target of one source.
#[derive(Clone, Copy)]
pub struct Partners {
    pub target: usize,
    pub source: usize,
}

/// The ranks on each node, ascending. The nodes are in order of their first ranks.
pub struct Nodes(pub Vec<Vec<usize>>);

/// The lowest rank on this PE's node.
pub fn first_of_node(pe: &Pe) -> usize {
    pe.shared().translate(0, pe.world()).expect("every PE is in the world")
}

impl Nodes {
    /// Collective.
    pub fn find(pe: &Pe) -> Result<Self> {
        let firsts = pe.world().fcollect(&[first_of_node(pe)])?;
        let nodes = (0..pe.size()).into_group_map_by(|&rank| firsts[rank]);
        Ok(Self(nodes.into_values().sorted().collect()))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The index of a PE's node.
    pub fn node_of(&self, rank: usize) -> usize {
        self.0.iter().position(|node| node.contains(&rank)).expect("every PE is on a node")
    }

    /// The paths that the job has. In a job of one PE, that PE is its own partner within its node.
    pub fn paths(&self) -> impl Iterator<Item = Path> {
        let within = self.count() == 1 || self.0.iter().any(|node| node.len() > 1);
        let paths =
            [within.then_some(Path::WithinNode), (self.count() > 1).then_some(Path::BetweenNodes)];
        paths.into_iter().flatten()
    }

    /// Between nodes, every PE's partners are on other nodes, unless one node has over half of all PEs.
    pub fn partners(&self, rank: usize, path: Path) -> Partners {
        let (ring, step) = match path {
            Path::WithinNode => (self.0[self.node_of(rank)].clone(), 1),
            Path::BetweenNodes => (self.0.concat(), self.0.iter().map(Vec::len).max().unwrap_or(1)),
        };
        let own = ring.iter().position(|&it| it == rank).expect("the ring has this PE");
        let after = |steps: usize| ring[(own + steps) % ring.len()];
        Partners { target: after(step), source: after(ring.len() - step) }
    }
}

#[test]
fn partners_are_mutual_and_cross_nodes_however_ranks_are_placed() {
    let nodes = Nodes(vec![vec![0, 3, 5], vec![1, 4], vec![2]]);
    for (rank, path) in (0..6).cartesian_product([Path::WithinNode, Path::BetweenNodes]) {
        let target = nodes.partners(rank, path).target;
        assert_eq!(nodes.partners(target, path).source, rank);
        assert_eq!(nodes.node_of(target) == nodes.node_of(rank), path == Path::WithinNode);
    }
}
