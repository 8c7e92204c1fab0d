//! What all kernels share: their flags, their launch, and the trait `Kernel`. docs/extending.md
//! says how to add a kernel.

mod checks;
mod counts;
mod figures;
mod footprint;
mod graphs;
mod input;
mod mailbox;
mod output;
mod pacing;
mod progress;
mod report;
mod search;
mod start;
mod targets;
mod timing;
mod traffic;

use std::path::Path;

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};
use windrow::conveyor::{Shape, Statistics};
use windrow::graph::SparseMatrix;
use windrow::{Pe, Result};

pub use self::checks::{
    Confirmed, deliver, differences, entries, fingerprint, misplaced, rootless, wrong_distances,
};
pub use self::counts::{all_statistics, usual_shape};
pub use self::figures::Figures;
pub use self::graphs::{DirectedOptions, Graph, GraphOptions, Wanted};
pub use self::input::{Input, without_files};
pub use self::mailbox::Mailboxes;
pub use self::output::{Answer, Field, Row};
use self::output::{OutputOptions, is_standard_output};
pub use self::pacing::{MOST_INPUTS, part};
pub use self::report::{FORMAT, host, median, name, place, unprinted};
pub use self::search::{Search, SearchOptions};
pub use self::start::{check_pes, start, start_processes};
pub use self::targets::{
    TableOptions, Targets, USUAL_BYTES, USUAL_TABLE_WORDS, WORD, draw, item_bytes, pack, skew,
    unpack,
};
pub use self::timing::timed;
use self::traffic::Meter;
use crate::failure::Failure;
use crate::job_options::JobOptions;

/// How a kernel moves its items.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Aggregate items in a conveyor's buffers
    Conveyor,
    /// One raw put, get or atomic for each item
    Direct,
    /// One non-blocking put for each item
    DirectNbi,
    /// Send items as the ops of a queue
    Queue,
    /// Send items as the ops of a queue, and merge ops at the sender
    Combine,
}

impl Mode {
    /// Whether the mode does not aggregate, and so has no buffers or hops.
    pub fn is_raw(self) -> bool {
        matches!(self, Self::Direct | Self::DirectNbi)
    }
}

/// The shape of a mode's conveyor or queue, and its statistics on this PE.
pub type Carrier = (Shape, Statistics);

/// The size of a kernel's run.
pub struct Work {
    /// The items of all PEs together.
    pub items: u64,
    pub item_bytes: usize,
}

impl Work {
    /// The work of sending each entry of `matrix` once.
    pub fn of(matrix: &SparseMatrix) -> Self {
        Self {
            items: matrix.entry_count(),
            item_bytes: if matrix.weights().is_some() { 24 } else { 16 },
        }
    }
}

/// What a check found, over the whole job.
pub struct Verdict {
    /// The number of cells, rows or entries that are wrong.
    pub wrong: u64,
    pub result: Vec<(&'static str, u64)>,
}

impl Verdict {
    /// Collective: checks that `matrix` has the `expected` [`fingerprint`], and that each row is
    /// sorted. If `expected` is `None`, nothing is checked.
    pub fn of_matrix(pe: &Pe, matrix: &SparseMatrix, expected: Option<u64>) -> Result<Self> {
        let result = vec![("rows", matrix.rows().len()), ("entries", matrix.entry_count())];
        let Some(expected) = expected else { return Ok(Self { wrong: 0, result }) };
        let unsorted =
            (0..matrix.rows().local_len()).filter(|&it| !matrix.row(it).is_sorted_by(|a, b| a < b));
        let differs = fingerprint(pe, matrix, |row, column| (row, column))? != expected;
        let wrong = pe.world().sum(unsorted.count() as u64)? + u64::from(differs);
        Ok(Self { wrong, result })
    }
}

/// A kernel with its input. Its methods that can fail are collective, and only `run` is timed.
pub trait Kernel {
    fn work(&self) -> Work;
    /// The conveyor or queue that the kernel keeps for this mode, if it keeps one.
    fn carrier(&self, _mode: Mode) -> Option<Carrier> {
        None
    }
    /// Clears the last answer, so that a run which does nothing fails its check. The first call for
    /// a mode also allocates what that mode needs.
    fn reset(&mut self, mode: Mode) -> Result<()>;
    fn run(&mut self, mode: Mode) -> Result<()>;
    /// Checks the whole answer, with code that no mode uses.
    fn check(&mut self) -> Result<Verdict>;
    fn answer(&mut self) -> Result<Answer<'_>>;
    /// The fields of the last run's `result` that are not counts.
    fn real_results(&self) -> Vec<(&'static str, f64)> {
        Vec::new()
    }
    /// The seconds of set-up between loading the input and the first run, if the kernel has a
    /// set-up.
    fn setup_seconds(&self) -> Option<f64> {
        None
    }
    /// The time of the last run, for a kernel whose run has parts that must not count. Such a kernel repeats
    /// its own work, so it runs once by default, with no warm-up.
    fn own_seconds(&self) -> Option<f64> {
        None
    }
    /// Text to print below the table.
    fn summary(&self) -> String {
        String::new()
    }
}

/// Returns the value in `place`, after creating it with `new` if `place` is empty.
pub fn make<T>(place: &mut Option<T>, new: impl FnOnce() -> Result<T>) -> Result<&mut T> {
    let value = place.take().map_or_else(new, Ok)?;
    Ok(place.insert(value))
}

/// The value that [`make`] has put in `place`.
pub fn made<T>(place: &mut Option<T>) -> &mut T {
    place.as_mut().expect("reset comes before run")
}

/// The options that say how large a kernel's generated input is.
pub trait Size: Args + Sized + Sync {
    /// The smallest fraction of the input that a sweep may time a mode on.
    const LEAST_SHARE: f64 = 0.0;

    /// A smaller size that `direct` finishes quickly over a network; `None` if this size is small
    /// enough.
    fn reduced(&self) -> Option<Self> {
        None
    }
    /// Options for about `share` (0 to 1) of this size; `None` if the input cannot be scaled.
    fn scaled(&self, _share: f64) -> Option<Self> {
        None
    }
    /// The name of a flag that the user gave and that the raw modes do not support.
    fn aggregating_flag(&self) -> Option<&'static str> {
        None
    }
    /// An error message, if one of the given flags would have no effect.
    fn conflict(&self) -> Option<&'static str> {
        None
    }
}

/// Makes a kernel's input.
pub type Prepare<T> = for<'pe> fn(&'pe Pe, &Input, &T) -> Result<Box<dyn Kernel + 'pe>>;

#[derive(Args)]
pub struct KernelOptions<T: Args> {
    #[command(flatten)]
    own: T,
    #[command(flatten)]
    input: Input,
    /// Modes to run [default: all that the kernel has]
    #[arg(long, value_name = "A,B", value_delimiter = ',', ignore_case = true)]
    mode: Vec<Mode>,
    /// Timed runs of each mode, after one warm-up [default: 5; on sim, one run and no warm-up]
    #[arg(long, value_name = "R", value_parser = count::<1>)]
    repeat: Option<u64>,
    /// Compute the answer instead of benchmarking: one run of the fastest mode, with no warm-up and
    /// no check. Without --output or --json, the answer goes to standard output
    #[arg(long, conflicts_with_all = ["repeat", "pace"])]
    once: bool,
    /// With --once, check the answer too
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    output: OutputOptions,
    /// Print one line of JSON for each mode, and nothing else
    #[arg(long)]
    json: bool,
    /// For the jobs of a sweep: scale each mode's input so that the mode takes as long as the
    /// fastest mode, but at most these seconds; and add a sweep's fields to the JSON
    #[arg(long, hide = true, requires = "json", conflicts_with = "output")]
    pace: Option<f64>,
    #[command(flatten)]
    job: JobOptions,
}

/// Parses a count of at least `LEAST`, which may have a suffix such as `K`, `M` or `Mi`.
pub fn count<const LEAST: u64>(text: &str) -> std::result::Result<u64, String> {
    let value = parse_size::parse_size(text).ok().filter(|&value| value >= LEAST);
    value.ok_or_else(|| format!("expected a count of {LEAST} or more, such as 5000 or 5M"))
}

/// Parses a [`count`] that may also have a fraction.
pub fn mean<const LEAST: u64>(text: &str) -> std::result::Result<f64, String> {
    let value = text.parse().ok().or(count::<LEAST>(text).ok().map(|count| count as f64));
    let value = value.filter(|value| (LEAST as f64..f64::INFINITY).contains(value));
    value.ok_or_else(|| format!("expected a number of {LEAST} or more"))
}

impl<T: Size> KernelOptions<T> {
    /// Where the answer goes, if anywhere.
    fn output_path(&self) -> Option<&Path> {
        self.output.output.as_deref().or((self.once && !self.json).then_some(Path::new("-")))
    }

    /// Runs the kernel `name`, whose modes are `known`.
    pub fn start(
        &self,
        name: &str,
        known: &[Mode],
        prepare: Prepare<T>,
    ) -> std::result::Result<(), Failure> {
        let (mut settings, mut modes) = (self.job.settings()?, Vec::new());
        if let Some(conflict) = self.own.conflict().or(self.output.conflict(self.output_path())) {
            return Err(Failure::usage(conflict));
        }
        if self.json && self.output_path().is_some_and(is_standard_output) {
            return Err(Failure::usage(
                "--json takes all of standard output; give --output a file",
            ));
        }
        for &mode in if self.mode.is_empty() { known } else { &self.mode } {
            match self.own.aggregating_flag().filter(|_| mode.is_raw() && known.contains(&mode)) {
                Some(_) if self.mode.is_empty() => continue,
                Some(flag) => return Err(Failure::usage(format!("{flag} needs --mode conveyor"))),
                None => {}
            }
            if !known.contains(&mode) {
                return Err(Failure::usage(format!(
                    "{name} has no {} mode; see --help for its modes",
                    self::name(mode)
                )));
            }
            modes.extend((!modes.contains(&mode)).then_some(mode));
        }
        if self.once && !self.mode.is_empty() && modes.len() > 1 {
            return Err(Failure::usage("--once runs one mode; give --mode a single value"));
        }
        // Each kernel lists its fastest mode first.
        modes.truncate(if self.once { 1 } else { modes.len() });
        let meter = self.pace.map(|_| Meter::default());
        if let Some(meter) = &meter {
            settings = meter.attach(settings);
        }
        start(&settings, |pe| {
            if pe.traffic().is_some() && !modes.iter().all(|mode| mode.is_raw()) {
                footprint::check_simulated_links(pe, &settings)?;
            }
            self.measure(pe, name, &modes, prepare, meter.as_ref())
        })
    }
}
