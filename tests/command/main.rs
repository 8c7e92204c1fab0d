//! The `windrow` command, and jobs whose PEs are processes.

#[path = "../common/command.rs"]
mod command;
#[path = "../common/mod.rs"]
mod common;

mod check;
mod copies;
mod embedding;
mod graph_kernels;
mod kernels;
mod memory;
mod network;
mod output;
mod plain_data;
mod processes;
mod sweep;
mod sweep_report;
mod tables;
mod ulimit;
