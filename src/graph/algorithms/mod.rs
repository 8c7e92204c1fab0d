//! Graph algorithms. All are collective. Each PE gets the results for its own vertices, and the results
//! do not depend on the number of PEs.

mod bfs;
mod cdlp;
mod components;
mod intersect;
mod kcore;
mod pagerank;
mod permutation;
mod sssp;
mod tree;
mod triangles;

pub use bfs::{BfsOptions, bfs, bfs_tree};
pub use cdlp::cdlp;
pub use components::components;
pub use kcore::kcore;
pub use pagerank::{PagerankOptions, Ranks, pagerank, pagerank_from};
pub use permutation::random_permutation;
pub use sssp::{SsspOptions, sssp, sssp_tree};
pub use tree::SearchTree;
pub use triangles::{Neighbour, OrientedGraph, lcc};
