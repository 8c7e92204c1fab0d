//! `windrow rma`: the latency, message rate and bandwidth of the substrate's own operations.

mod collective;
mod one_sided;
mod report;

use std::time::Duration;

use clap::{Args, ValueEnum};
use windrow::{Error, ErrorKind, Pe, Result};

use crate::failure::Failure;
use crate::harness::{self, count, median};
use crate::job_options::JobOptions;

/// How long one timed run takes, roughly.
const RUN: Duration = Duration::from_millis(20);
const MOST_BYTES: u64 = 1 << 30;
const MOST_THREADS: u64 = 1024;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Op {
    Put,
    Get,
    Add,
    FetchAdd,
    Barrier,
    /// A sum of 64-bit integers
    Reduce,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum ContextKind {
    /// The PE's default context, with one thread
    Default,
    /// A private context for each thread
    Private,
    /// A serialized context for each thread, created by the PE's main thread
    Serialized,
    /// One context that all threads share
    Shared,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Hint {
    None,
    Batch,
}

/// Each option takes a list, and every combination that makes sense is measured.
#[derive(Args)]
pub struct Options {
    /// Operations to time. Puts, gets and atomics go from PE 0 to the last PE, while the other PEs
    /// wait [default: all]
    #[arg(long, value_name = "A,B", value_delimiter = ',', ignore_case = true)]
    op: Vec<Op>,
    /// Sizes of puts, gets and reductions, in whole 8-byte words
    #[arg(long, value_name = "B,B", value_delimiter = ',', value_parser = size, default_value = "8,512,8KiB,1MiB")]
    item_bytes: Vec<usize>,
    /// Threads of PE 0; with more than one, PEs are not bound unless --bind says so
    #[arg(long, value_name = "N,N", value_delimiter = ',', value_parser = threads, default_value = "1")]
    threads: Vec<usize>,
    /// Kinds of context [default: default, or private for several threads]
    #[arg(long, value_name = "A,B", value_delimiter = ',', ignore_case = true)]
    context: Vec<ContextKind>,
    /// Hints to the context: with `batch`, small operations to one PE travel together
    #[arg(
        long,
        value_name = "A,B",
        value_delimiter = ',',
        ignore_case = true,
        default_value = "none"
    )]
    hint: Vec<Hint>,
    /// Timed runs of each row, after a warm-up
    #[arg(long, value_name = "R", value_parser = count::<1>, default_value = "5")]
    repeat: u64,
    /// Print one JSON object a line for each row, and nothing else
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    job: JobOptions,
}

fn size(text: &str) -> std::result::Result<usize, String> {
    let bytes = count::<8>(text).ok().filter(|bytes| bytes % 8 == 0 && *bytes <= MOST_BYTES);
    bytes.map(|bytes| bytes as usize).ok_or("expected a multiple of 8, from 8 to 1GiB".into())
}

fn threads(text: &str) -> std::result::Result<usize, String> {
    let threads = count::<1>(text).ok().filter(|&threads| threads <= MOST_THREADS);
    threads.map(|threads| threads as usize).ok_or(format!("expected 1 to {MOST_THREADS}"))
}

/// One row.
#[derive(Clone, Copy, PartialEq)]
struct Point {
    op: Op,
    bytes: usize,
    threads: usize,
    context: ContextKind,
    hint: Hint,
}

/// Whether each operation is completed before the next starts, or operations are completed a window
/// at a time.
#[derive(Clone, Copy, PartialEq)]
enum Pace {
    Single,
    Streamed,
}

/// One run, as all PEs agree on it.
struct Run {
    seconds: f64,
    /// The operations of each thread.
    ops: u64,
    is_right: bool,
}

/// The runs of one point at one pace.
struct Series {
    point: Point,
    pace: Pace,
    /// The operations, or windows of them, in a run.
    rounds: u64,
    /// For each run, the seconds of one operation on one thread.
    seconds: Vec<f64>,
    is_right: bool,
}

impl Series {
    fn run(&mut self, pe: &Pe) -> Result<Run> {
        let run = match self.point.op {
            Op::Barrier | Op::Reduce => collective::run(pe, self.point, self.rounds),
            _ => one_sided::run(pe, self.point, self.pace, self.rounds),
        }?;
        self.is_right &= run.is_right;
        Ok(run)
    }

    /// Warms up, and finds how many rounds fill a run.
    fn new(pe: &Pe, point: Point, pace: Pace) -> Result<Self> {
        let mut series = Self { point, pace, rounds: 1, seconds: Vec::new(), is_right: true };
        series.run(pe)?;
        loop {
            let short = RUN.as_secs_f64() / series.run(pe)?.seconds;
            series.rounds = (series.rounds as f64 * short.min(30.0)).ceil() as u64;
            if short < 4.0 {
                return Ok(series);
            }
        }
    }

    fn median(&self) -> f64 {
        median(&self.seconds).expect("there is a run")
    }
}

impl Options {
    pub fn start(&self) -> std::result::Result<(), Failure> {
        let (mut settings, points) = (self.job.settings()?, self.points());
        if settings.simulates() {
            return Err(Failure::usage("rma measures time, so it cannot run on --fabric sim"));
        } else if points.is_empty() {
            return Err(Failure::usage(
                "the default context has only one thread; with --threads, give --context private, serialized or shared",
            ));
        } else if points.iter().any(|point| point.threads > 1) && !self.job.is_set("bind") {
            settings = settings.with("bind", "none").map_err(Failure::usage)?;
        }
        harness::start(&settings, |pe| self.measure(pe, &points))
    }

    fn points(&self) -> Vec<Point> {
        let is_threaded = self.threads.iter().any(|&threads| threads > 1);
        let usual = [if is_threaded { ContextKind::Private } else { ContextKind::Default }];
        let contexts = if self.context.is_empty() { &usual } else { &self.context[..] };
        let ops = if self.op.is_empty() { Op::value_variants() } else { &self.op };
        let all = itertools::iproduct!(ops, &self.item_bytes, contexts, &self.threads, &self.hint);
        let mut points = Vec::new();
        for (&op, &bytes, &context, &threads, &hint) in all {
            let alone =
                Point { op, bytes, threads: 1, context: ContextKind::Default, hint: Hint::None };
            let point = match op {
                Op::Barrier => Point { bytes: 0, ..alone },
                Op::Reduce => alone,
                _ if context == ContextKind::Default && threads > 1 => continue,
                Op::Put | Op::Get => Point { op, bytes, threads, context, hint },
                Op::Add | Op::FetchAdd => Point { op, bytes: 8, threads, context, hint },
            };
            points.extend((!points.contains(&point)).then_some(point));
        }
        points
    }

    fn measure(&self, pe: &Pe, points: &[Point]) -> Result<()> {
        let row = |&point: &Point| {
            let paces = match point.op {
                Op::Barrier | Op::Reduce => &[Pace::Single][..],
                _ => &[Pace::Single, Pace::Streamed],
            };
            paces.iter().map(|&pace| Series::new(pe, point, pace)).collect()
        };
        let mut rows: Vec<Vec<Series>> = points.iter().map(row).collect::<Result<_>>()?;
        // The rows take turns, so that noise on the machine slows all rows alike.
        for _ in 0..self.repeat {
            for series in rows.iter_mut().flatten() {
                let Run { seconds, ops, .. } = series.run(pe)?;
                series.seconds.push(seconds / ops as f64);
            }
        }
        let printed = if pe.rank() == 0 { report::print(pe, &rows, self.json) } else { Ok(()) };
        let wrong = rows.iter().flatten().find(|series| !series.is_right).map(|series| {
            let Point { op, bytes, .. } = series.point;
            Error::new(
                ErrorKind::Other,
                format!("{} of {bytes} bytes gave wrong values", harness::name(op)),
            )
        });
        pe.world().agree(printed.map_err(harness::unprinted).and(wrong.map_or(Ok(()), Err)))
    }
}
