//! The flags that decide what a sweep measures. A sweep is resumed only if all are the same.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use clap::builder::PossibleValuesParser;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;
use windrow::Settings;

use super::Packing;
use crate::failure::Failure;
use crate::harness::{Mode, count, item_bytes, skew};
use crate::job_options::JobOptions;
use crate::kernels::KERNELS;

const MOST_REPEATS: u64 = 1000;

/// An empty list means that the flag was not given.
#[derive(clap::Args, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Asked {
    /// Kernels to run [default: scatter]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = PossibleValuesParser::new(KERNELS.iter().map(|it| it.name)))]
    pub kernel: Vec<String>,
    /// Modes to run [default: all that each kernel has]
    #[arg(long, value_name = "A,B", value_delimiter = ',', ignore_case = true)]
    pub mode: Vec<Mode>,
    /// Fabrics [default: shm, and ofi if libfabric is present; with a launcher, auto]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = ["auto", "shm", "ofi", "sim"])]
    pub fabric: Vec<String>,
    /// Numbers of PEs [default: the number of cores, but at least 2 and at most 16]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = pes)]
    pub pes: Vec<u64>,
    /// Hop counts: auto, 1, 2 or 3 [default: auto]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = hops)]
    pub hops: Vec<Choice>,
    /// Item sizes of scatter: multiples of 8, up to 64KiB [default: 8]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = item_bytes)]
    pub item_bytes: Vec<u64>,
    /// Buffer sizes, or auto [default: auto]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = buffer_bytes)]
    pub buffer_bytes: Vec<Choice>,
    /// Whether buffers are packed on links that cross a network [default: off]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub packing: Vec<Packing>,
    /// Cells of the table on each PE, for histogram and index-gather [default: 10K]
    #[arg(short = 'T', long, value_name = "A,B", value_delimiter = ',', value_parser = count::<1>)]
    pub table_words: Vec<u64>,
    /// Zipf exponents of the targets [default: 0]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = skew)]
    pub skew: Vec<f64>,
    /// Items or rows for each PE; slower modes get fewer [default: as many items as take about 30
    /// ms, or a graph kernel's default rows]
    #[arg(short = 'n', long, value_name = "A,B", value_delimiter = ',', value_parser = count::<1>, conflicts_with = "file")]
    pub items: Vec<u64>,
    /// The first of the input's paths.
    #[arg(skip)]
    pub file: Option<String>,
    /// Read this file or folder instead of generating input; repeat the flag for more
    // `complete` moves the first path to `file`.
    #[arg(id = "file", short, long, value_name = "F")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub more_files: Vec<String>,
    /// Seed of the generated input
    #[arg(short, long, value_name = "S", default_value_t = 1)]
    pub seed: u64,
    /// Timed runs of each point, after a warm-up
    #[arg(long, value_name = "R", default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..=MOST_REPEATS))]
    pub repeat: u64,
    /// Start each job with this command, such as 'srun -n {pes}'. The command is split into words
    /// as in a shell, but no shell runs
    #[arg(long, value_name = "COMMAND")]
    pub launcher: Option<String>,
    /// More options for every kernel, such as `-- --scale 16`
    #[arg(last = true, value_name = "KERNEL OPTIONS")]
    pub arguments: Vec<String>,
    /// The other job options, whether from flags or from variables.
    #[arg(skip)]
    pub settings: BTreeMap<String, String>,
    #[arg(skip)]
    pub file_bytes: Option<u64>,
    /// A hash of the input's contents. Older sweeps have no hash.
    #[arg(skip)]
    pub file_hash: Option<String>,
    /// libfabric's own variable, which the jobs inherit.
    #[arg(skip)]
    pub fi_provider: Option<String>,
}

/// A number, or `None` for the library's own choice.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Choice(pub Option<u64>);

/// Asks the library whether `text` is a valid value of `setting`.
fn check(setting: &str, text: &str) -> Result<(), String> {
    Settings::default().with(setting, text).map(drop).map_err(|cause| cause.to_string())
}

fn pes(text: &str) -> Result<u64, String> {
    check("pes", text).and_then(|()| count::<1>(text))
}

fn hops(text: &str) -> Result<Choice, String> {
    check("hops", text).map(|()| Choice(text.trim().parse().ok()))
}

fn buffer_bytes(text: &str) -> Result<Choice, String> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text.trim()).ok();
    if text == "auto" { Ok(()) } else { check("buffer-bytes", text) }.map(|()| Choice(bytes))
}

/// Continues an FNV-1a hash, which is stored and so must be the same in every release.
fn hash(start: u64, path: &Path) -> io::Result<u64> {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    BufReader::new(File::open(path)?)
        .bytes()
        .try_fold(start, |hash, byte| byte.map(|it| step(hash, it)))
}

impl Asked {
    /// Whether both sweeps generate their input, or both appear to read the same files.
    pub fn has_input_of(&self, other: &Self) -> bool {
        match (&self.file_hash, &other.file_hash) {
            (Some(own), Some(theirs)) => own == theirs,
            _ => (&self.file, self.file_bytes) == (&other.file, other.file_bytes),
        }
    }

    /// Adds what the command line does not show, such as variables and the input's hash.
    pub fn complete(mut self, job: &JobOptions<true>) -> Result<Self, Failure> {
        let given = |it: &windrow::Setting| Some((it.name.into(), job.value(it)?.0));
        self.settings = JobOptions::<true>::table().filter_map(given).collect();
        self.fi_provider = std::env::var("FI_PROVIDER").ok();
        self.file = (!self.more_files.is_empty()).then(|| self.more_files.remove(0));
        let (mut bytes, mut sum) = (0, 0xcbf2_9ce4_8422_2325);
        for path in self.file.iter().chain(&self.more_files) {
            let refuse =
                |cause: &dyn std::fmt::Display| Failure::new(1, format!("{path}: {cause}"));
            let facts = std::fs::metadata(path).map_err(|cause| refuse(&cause))?;
            if !facts.is_file() && !facts.is_dir() {
                return Err(refuse(
                    &"a sweep reads its input many times, so needs a file, not a pipe",
                ));
            }
            for entry in WalkDir::new(path).follow_links(true).sort_by_file_name() {
                let entry = entry.map_err(|cause| refuse(&cause))?;
                if entry.file_type().is_file() {
                    bytes += entry.metadata().map_err(|cause| refuse(&cause))?.len();
                    sum = hash(sum, entry.path()).map_err(|cause| refuse(&cause))?;
                }
            }
            (self.file_bytes, self.file_hash) = (Some(bytes), Some(format!("{sum:016x}")));
        }
        Ok(self)
    }

    /// Whether the user gave no list that chooses experiments, so that the sweep runs its default
    /// ones.
    pub fn is_tour(&self) -> bool {
        let lists = [&self.item_bytes, &self.table_words].map(Vec::len);
        let others = [self.kernel.len(), self.hops.len(), self.buffer_bytes.len(), self.skew.len()];
        lists.iter().chain(&others).all(|&len| len == 0) && self.packing.is_empty()
    }
}
