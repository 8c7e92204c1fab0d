//! A sparse matrix or graph that is distributed over a team, with readers, generators and
//! algorithms.
//!
#![doc = include_str!("../../docs/graphs.md")]

mod algorithms;
mod assemble;
pub mod generate;
mod labels;
mod layout;
mod matrix;
mod read;
mod relabel;

pub use algorithms::{
    BfsOptions, Neighbour, OrientedGraph, PagerankOptions, SsspOptions, bfs, components, pagerank,
    random_permutation, sssp,
};
pub use assemble::Entry;
pub use labels::{Label, Labels};
pub use layout::{Layout, Spread};
pub use matrix::SparseMatrix;
pub use read::{Format, Graph, Reader, Weights};
