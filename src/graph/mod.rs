//! A sparse matrix or graph that is distributed over a team, with readers, generators and
//! algorithms.
//!
#![doc = include_str!("../../docs/graphs.md")]

mod algorithms;
mod assemble;
mod expand;
pub mod generate;
mod labels;
mod local;
mod matrix;
mod partition;
mod read;
mod relabel;

pub use crate::containers::{Layout, Spread};
pub use algorithms::{
    BfsOptions, Neighbour, OrientedGraph, PagerankOptions, Ranks, SearchTree, SsspOptions, bfs,
    bfs_tree, cdlp, components, kcore, lcc, pagerank, pagerank_from, random_permutation, sssp,
    sssp_tree,
};
pub use assemble::Entry;
pub use labels::{Label, Labels};
pub use matrix::SparseMatrix;
pub use partition::{Direction, Frontier, Partition, Values, Vertex, Visited};
pub use read::{Format, Graph, InputSummary, Reader, Weights};
