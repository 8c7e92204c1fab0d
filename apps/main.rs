//! The `windrow` command: kernels, and a launcher for any program.

mod harness;
mod histogram;
#[path = "index-gather/mod.rs"]
mod index_gather;
mod info;
mod job_options;
mod rma;
mod run;
mod toposort;

use std::process::ExitCode;

use clap::{Parser, Subcommand, ValueEnum};

use crate::harness::{KernelOptions, Mode, TableOptions};

/// Moves billions of small messages between the PEs of a parallel job.
#[derive(Parser)]
#[command(name = "windrow", version, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Add 1 to random cells of a distributed table; with a file, count each column's entries
    Histogram(KernelOptions<TableOptions>),
    /// Fetch random cells of a distributed table; with a file, each entry fetches its column's
    /// count
    IndexGather(KernelOptions<TableOptions>),
    /// Permute a sparse matrix to upper-triangular form with a full diagonal
    Toposort(KernelOptions<toposort::Options>),
    /// Measure the latency, rate and bandwidth of puts, gets, atomics, barriers and reductions
    Rma(rma::Options),
    /// Start a program as the PEs of a job on this machine
    Run(run::Options),
    /// Show libfabric's providers and interfaces, the choice among them, every setting and performance variable; with
    /// --pes, the links and memory of a conveyor in such a job
    Info(job_options::JobOptions),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Histogram(options) => {
            options.start("histogram", Mode::value_variants(), histogram::prepare)
        }
        Command::IndexGather(options) => {
            options.start("index-gather", Mode::USUAL, index_gather::prepare)
        }
        Command::Toposort(options) => options.start("toposort", Mode::USUAL, toposort::prepare),
        Command::Rma(options) => options.start(),
        Command::Run(options) => options.start(),
        Command::Info(options) => info::show(&options),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

/// Why a command failed, and the status that it exits with.
struct Failure {
    /// `None` if it has been said already.
    message: Option<String>,
    status: u8,
}

impl Failure {
    fn new(status: u8, message: impl ToString) -> Self {
        Self { message: Some(message.to_string()), status }
    }

    /// A wrong command line.
    fn usage(message: impl ToString) -> Self {
        Self::new(2, message)
    }

    fn report(self) -> ExitCode {
        use std::io::Write;
        if let Some(message) = self.message {
            // One write, so that nothing comes between its parts; and no panic if nobody listens.
            let _ = std::io::stderr().write_all(format!("error: {message}\n").as_bytes());
        }
        ExitCode::from(self.status)
    }
}
