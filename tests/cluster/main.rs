//! Jobs that MPICH's and Open MPI's launchers start, each in a sandbox of namespaces.
//!
//! These tests are a program of their own, so that no other job competes for the cores: a starved
//! PE could be taken for a silent one.

#[path = "../common/command.rs"]
mod command;
#[path = "../common/sandbox.rs"]
mod sandbox;

mod launchers;
mod machines;
mod mpi;
mod providers;
mod scale;
