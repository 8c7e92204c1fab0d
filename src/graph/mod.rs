//! A sparse matrix that is spread over a team, and the files that it is read from.

mod cyclic;
mod lines;
mod market;
mod matrix;

pub use cyclic::Cyclic;
pub use matrix::SparseMatrix;
