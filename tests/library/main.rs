//! The Rust library, through its public API, in jobs whose PEs are threads or simulated.
//!
//! The tests share one process. Most take their settings from the environment, so that
//! `WINDROW_FABRIC=ofi cargo test --test library` runs them on another fabric.

#[path = "../common/mod.rs"]
mod common;

mod comm;
mod contexts;
mod conveyor;
mod embedding;
mod graph;
mod market;
mod misuse;
mod plans;
mod queue;
mod readers;
mod rma;
mod sim;
mod soak;
mod teams;
mod tools;
