//! The `windrow` command: kernels, sweeps over them, and a launcher for any program.

mod check;
mod failure;
mod files;
mod harness;
mod help;
mod info;
mod job_options;
mod json;
mod kernels;
mod report;
mod results;
mod run;
mod sweep;
mod text;
mod units;

// The kernels, each in a folder beside this one. No other file imports them.
#[path = "../bfs/mod.rs"]
mod bfs;
#[path = "../cdlp/mod.rs"]
mod cdlp;
#[path = "../components/mod.rs"]
mod components;
#[path = "../graph500/mod.rs"]
mod graph500;
#[path = "../histogram/mod.rs"]
mod histogram;
#[path = "../index-gather/mod.rs"]
mod index_gather;
#[path = "../kcore/mod.rs"]
mod kcore;
#[path = "../lcc/mod.rs"]
mod lcc;
#[path = "../pagerank/mod.rs"]
mod pagerank;
#[path = "../permute/mod.rs"]
mod permute;
#[path = "../randperm/mod.rs"]
mod randperm;
#[path = "../rma/mod.rs"]
mod rma;
#[path = "../scatter/mod.rs"]
mod scatter;
#[path = "../sort/mod.rs"]
mod sort;
#[path = "../sssp/mod.rs"]
mod sssp;
#[path = "../toposort/mod.rs"]
mod toposort;
#[path = "../transpose/mod.rs"]
mod transpose;
#[path = "../triangles/mod.rs"]
mod triangles;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::failure::Failure;
use crate::harness::{
    DirectedOptions, GraphOptions, KernelOptions, Mode, SearchOptions, TableOptions,
};

#[global_allocator]
static ALLOCATOR: windrow::CheckedAllocator = windrow::CheckedAllocator::new();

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
    /// Count the triangles of a graph, ignoring edge directions, self-loops and duplicate edges
    Triangles(KernelOptions<GraphOptions>),
    /// Find the shortest paths from one vertex
    Sssp(KernelOptions<SearchOptions>),
    /// Search breadth-first, to find each vertex's distance in edges from one source
    Bfs(KernelOptions<SearchOptions>),
    /// Find the connected components of a graph, ignoring edge directions
    Components(KernelOptions<GraphOptions>),
    /// Compute the PageRank of each vertex
    Pagerank(KernelOptions<pagerank::Options>),
    /// Find communities by label propagation
    Cdlp(KernelOptions<cdlp::Options>),
    /// Find the local clustering coefficient of each vertex
    Lcc(KernelOptions<DirectedOptions>),
    /// Find the core number of each vertex, ignoring edge directions, self-loops and duplicate
    /// edges
    Kcore(KernelOptions<GraphOptions>),
    /// Run the Graph500 benchmark: construction, breadth-first searches and shortest paths
    #[command(mut_args = graph500::without_files)]
    Graph500(KernelOptions<graph500::Options>),
    /// Sort random 8-byte keys, each with an 8-byte payload
    #[command(mut_args = sort::without_files)]
    Sort(KernelOptions<sort::Options>),
    /// Run kernels over lists of settings, and report what aggregation gains on this machine
    Sweep(Box<sweep::Options>),
    /// Draw a sweep's stored results again, or compare several sweeps
    Report(report::Options),
    #[command(hide = true)]
    Keep(sweep::Keeper),
    /// Measure the latency, rate and bandwidth of puts, gets, atomics, barriers and reductions
    Rma(rma::Options),
    /// Test a cluster: show the job's machines, limits and cards, try every kind of operation, and say what
    /// is wrong
    Check(check::Options),
    /// Start a program as the PEs of a job on this machine
    Run(run::Options),
    /// Show libfabric's providers and the one that a job would use, every setting, and every
    /// performance variable. With --pes, also show the links and memory of a conveyor in a job of
    /// that size
    Info(job_options::JobOptions),
}

fn main() -> ExitCode {
    let matches = kernels::name_modes(Cli::command())
        .try_get_matches()
        .unwrap_or_else(|error| help::exit(error));
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let name = matches.subcommand_name().expect("one is required");
    let modes = kernels::Profile::of(name).map_or(&[][..], |kernel| kernel.modes);
    let outcome = match cli.command {
        Command::Histogram(options) => options.start(name, modes, histogram::prepare),
        Command::IndexGather(options) => options.start(name, modes, index_gather::prepare),
        Command::Scatter(options) => options.start(name, modes, scatter::prepare),
        Command::Toposort(options) => options.start(name, modes, toposort::prepare),
        Command::Transpose(options) => options.start(name, modes, transpose::prepare),
        Command::Permute(options) => options.start(name, modes, permute::prepare),
        Command::Randperm(options) => options.start(name, modes, randperm::prepare),
        Command::Triangles(options) => options.start(name, modes, triangles::prepare),
        Command::Sssp(options) => options.start(name, modes, sssp::prepare),
        Command::Bfs(options) => options.start(name, modes, bfs::prepare),
        Command::Components(options) => options.start(name, modes, components::prepare),
        Command::Pagerank(options) => options.start(name, modes, pagerank::prepare),
        Command::Cdlp(options) => options.start(name, modes, cdlp::prepare),
        Command::Lcc(options) => options.start(name, modes, lcc::prepare),
        Command::Kcore(options) => options.start(name, modes, kcore::prepare),
        // Sweeps cannot run these two kernels, so `KERNELS` does not list them.
        Command::Sort(options) => options.start(name, &[Mode::Conveyor], sort::prepare),
        Command::Graph500(options) => options.start(name, &[Mode::Conveyor], graph500::prepare),
        Command::Sweep(options) => options.start(&Cli::command()),
        Command::Report(options) => options.start(),
        Command::Keep(keeper) => keeper.start(),
        Command::Rma(options) => options.start(),
        Command::Check(options) => options.start(),
        Command::Run(options) => options.start(),
        Command::Info(options) => info::show(&options),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
