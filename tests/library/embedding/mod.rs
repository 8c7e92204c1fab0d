//! Errors that PEs share and survive. tests/command/embedding.rs has the jobs that a host owns.

mod collectives;
mod queries;
mod recovery;
