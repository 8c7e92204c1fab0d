//! The `windrow` command: kernels, sweeps over them, and a launcher for any program.

mod bfs;
mod components;
mod files;
mod harness;
mod help;
mod histogram;
#[path = "index-gather/mod.rs"]
mod index_gather;
mod info;
mod job_options;
mod json;
mod kernels;
mod pagerank;
mod permute;
mod randperm;
mod report;
mod results;
mod rma;
mod run;
mod scatter;
mod sssp;
mod sweep;
mod text;
mod toposort;
mod transpose;
mod triangles;
mod units;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::harness::{GraphOptions, KernelOptions, SearchOptions, TableOptions};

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
    /// Store items of any size at random places of a distributed table
    #[command(mut_args = scatter::without_files)]
    Scatter(KernelOptions<scatter::Options>),
    /// Permute a sparse matrix to upper-triangular form with a full diagonal
    Toposort(KernelOptions<toposort::Options>),
    /// Transpose a sparse matrix
    Transpose(KernelOptions<GraphOptions>),
    /// Move the rows and the columns of a sparse matrix to random places
    Permute(KernelOptions<GraphOptions>),
    /// Make a random permutation
    Randperm(KernelOptions<randperm::Options>),
    /// Count the triangles of a graph, without its directions, loops and repeats
    Triangles(KernelOptions<GraphOptions>),
    /// Find the shortest paths from one vertex
    Sssp(KernelOptions<SearchOptions>),
    /// Find the fewest edges from one vertex to each other
    Bfs(KernelOptions<SearchOptions>),
    /// Find the connected components of a graph, whichever way its edges point
    Components(KernelOptions<GraphOptions>),
    /// Rank the vertices of a graph
    Pagerank(KernelOptions<pagerank::Options>),
    /// Run kernels over lists of settings, and report what aggregation gains on this machine
    Sweep(Box<sweep::Options>),
    /// Draw a sweep's stored results again, or compare several sweeps
    Report(report::Options),
    #[command(hide = true)]
    Keep(sweep::Keeper),
    /// Measure the latency, rate and bandwidth of puts, gets, atomics, barriers and reductions
    Rma(rma::Options),
    /// Start a program as the PEs of a job on this machine
    Run(run::Options),
    /// Show libfabric's providers and interfaces, the choice among them, every setting and performance variable; with
    /// --pes, the links and memory of a conveyor in such a job
    Info(job_options::JobOptions),
}

fn main() -> ExitCode {
    let matches = kernels::name_modes(Cli::command())
        .try_get_matches()
        .unwrap_or_else(|error| help::exit(error));
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let name = matches.subcommand_name().expect("one is required");
    let outcome = match cli.command {
        Command::Histogram(options) => options.start(name, histogram::prepare),
        Command::IndexGather(options) => options.start(name, index_gather::prepare),
        Command::Scatter(options) => options.start(name, scatter::prepare),
        Command::Toposort(options) => options.start(name, toposort::prepare),
        Command::Transpose(options) => options.start(name, transpose::prepare),
        Command::Permute(options) => options.start(name, permute::prepare),
        Command::Randperm(options) => options.start(name, randperm::prepare),
        Command::Triangles(options) => options.start(name, triangles::prepare),
        Command::Sssp(options) => options.start(name, sssp::prepare),
        Command::Bfs(options) => options.start(name, bfs::prepare),
        Command::Components(options) => options.start(name, components::prepare),
        Command::Pagerank(options) => options.start(name, pagerank::prepare),
        Command::Sweep(options) => options.start(),
        Command::Report(options) => options.start(),
        Command::Keep(keeper) => keeper.start(),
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
