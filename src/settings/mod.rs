//! The settings of a job, and how they are read from text and from the environment.

mod fault;
mod table;
mod tool_choice;
mod values;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

pub(crate) use self::fault::Fault;
pub use self::table::Setting;
use self::table::{TABLE, WRITABLE};
pub(crate) use self::tool_choice::ToolChoice;
use crate::error::print_diagnostic;
use crate::{Error, ErrorKind, Result};

/// The most PEs that a job may have.
pub(crate) const MOST_PES: usize = 1 << 22;
/// The largest buffer that a conveyor may have.
pub(crate) const MOST_BUFFER_BYTES: usize = 1 << 30;
/// The largest heap, arena or memory budget: more than a node's memory, and less than its address
/// space.
pub(crate) const MOST_BYTES: usize = 1 << 46;
/// The most network resources (endpoints) that a PE may open, besides the default context's.
pub(crate) const MOST_RESOURCES: usize = 255;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum FabricChoice {
    #[default]
    Auto,
    Shm,
    Ofi,
    Sim,
}

/// The settings of a job. [`Settings::table`] lists them.
///
/// ```
/// let settings = windrow::Settings::default().with("hops", 2)?.with("buffer-bytes", "8KiB")?;
/// assert!(settings.with("hops", 4).is_err());
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The text of each setting that was given, by name. The other fields hold the parsed values,
    /// where `None` or `false` means the default.
    given: BTreeMap<&'static str, String>,
    pub(crate) tools: Vec<ToolChoice>,
    sample_interval: Option<Duration>,
    pub(crate) counts_bytes: bool,
    /// Whether the job is a single process that no launcher started.
    pub(crate) owns_process: bool,
    pes: Option<usize>,
    unbound: bool,
    pub(crate) fabric: FabricChoice,
    pub(crate) provider: Option<String>,
    pub(crate) interface: Option<String>,
    pub(crate) no_progress_thread: bool,
    pub(crate) network_timeout: Option<Duration>,
    stall_report: Option<Duration>,
    pub(crate) pes_per_node: Option<usize>,
    pub(crate) hops: Option<usize>,
    pub(crate) buffer_bytes: Option<usize>,
    pub(crate) memory_budget: Option<usize>,
    /// Whether conveyors must use the scalar sort, even on a processor with AVX-512.
    pub(crate) no_simd: bool,
    pub(crate) packing: bool,
    /// Replaces the limits of the machine and its cgroups.
    pub(crate) memory_limit: Option<usize>,
    pub(crate) spill_limit: Option<usize>,
    pub(crate) symmetric_size: Option<usize>,
    /// Extra heap, beyond `symmetric_size`, for a C program's global variables.
    pub(crate) globals_bytes: usize,
    pub(crate) arena_size: Option<usize>,
    pub(crate) context_resources: Option<usize>,
    pub(crate) opens_pool_at_start: bool,
    says_version: bool,
    says_settings: bool,
    pub(crate) debugs: bool,
    pub(crate) sim_seed: Option<u64>,
    pub(crate) sim_fault: Option<Fault>,
    pub(crate) sim_polls: Option<usize>,
    pub(crate) sim_steps: Option<u64>,
}

impl Settings {
    /// All the settings, each with its name, variable and help text.
    pub fn table() -> &'static [Setting] {
        TABLE
    }

    /// The defaults, overridden by each setting's environment variable that is set and not empty.
    pub fn from_env() -> Result<Self> {
        TABLE.iter().try_fold(Self::default(), |settings, setting| match setting.in_env() {
            Some((variable, text)) => settings.store(setting, &variable, &text),
            None => Ok(settings),
        })
    }

    /// Changes the setting with this name. Fails if there is no such setting or the value is
    /// invalid.
    pub fn with(self, name: &str, value: impl fmt::Display) -> Result<Self> {
        match TABLE.iter().find(|setting| setting.name == name) {
            Some(setting) => self.store(setting, name, &value.to_string()),
            None => Err(Error::new(ErrorKind::Setting, format!("there is no setting {name:?}"))),
        }
    }

    /// Like [`with`](Self::with), but refuses a setting that cannot change while the job runs.
    pub(crate) fn rewrite(self, name: &str, value: impl fmt::Display) -> Result<Self> {
        let changed = self.with(name, value)?;
        let fixed =
            || format!("{name} is fixed once a job runs; only {} can change", WRITABLE.join(", "));
        WRITABLE
            .contains(&name)
            .then_some(changed)
            .ok_or_else(|| Error::new(ErrorKind::Setting, fixed()))
    }

    /// The value given to the setting with this name, or `None` if the setting has its default.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.given.get(name).map(String::as_str)
    }

    /// The time between two readings of a sampling tool.
    pub fn sample_interval(&self) -> Duration {
        self.sample_interval.unwrap_or(Duration::from_millis(10))
    }

    /// How many PEs a launcher is asked to start.
    #[doc(hidden)]
    pub fn pes(&self) -> Option<usize> {
        self.pes
    }

    /// Whether the fabric is the simulator, `sim`. A launcher cannot start simulated PEs; use
    /// [`run_threads`](crate::run_threads).
    pub fn simulates(&self) -> bool {
        self.fabric == FabricChoice::Sim
    }

    /// Whether a launcher is asked to bind PEs to cores.
    #[doc(hidden)]
    pub fn binds(&self) -> bool {
        !self.unbound
    }

    pub(crate) fn owning_process(self) -> Self {
        Self { owns_process: true, ..self }
    }

    /// How long a PE may be stuck before it reports what it waits for.
    pub(crate) fn stall_report(&self) -> Duration {
        self.stall_report.unwrap_or(Duration::from_secs(120))
    }

    /// Prints what `SHMEM_VERSION`, `SHMEM_INFO` and `SHMEM_DEBUG` ask for, on standard error.
    ///
    /// `job` describes this PE's job, for `SHMEM_DEBUG`.
    pub(crate) fn announce(&self, rank: usize, job: impl fmt::Display) {
        if rank == 0 && self.says_version {
            let version = concat!("Windrow ", env!("CARGO_PKG_VERSION"), ", OpenSHMEM 1.6");
            print_diagnostic("info", version);
        }
        if rank == 0 && self.says_settings {
            for Setting { variable, values, help, .. } in TABLE {
                print_diagnostic("info", format_args!("{variable}={values}: {help}"));
            }
        }
        if self.debugs {
            print_diagnostic("debug", job);
        }
    }

    /// Parses and stores a value. An error calls the setting `label`: its name or its variable.
    fn store(mut self, setting: &Setting, label: &str, text: &str) -> Result<Self> {
        match (setting.store)(&mut self, text.trim()) {
            Ok(()) => {
                self.given.insert(setting.name, text.trim().into());
                Ok(self)
            }
            Err(wanted) => {
                Err(Error::new(ErrorKind::Setting, format!("{label} takes {wanted}, not {text:?}")))
            }
        }
    }
}
