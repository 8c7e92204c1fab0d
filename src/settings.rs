//! The one table that defines every setting of a job.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::fabric::{Fault, Job, MOST_RESOURCES, say};
use crate::{Error, ErrorKind, Result};

/// The most PEs of a job.
pub(crate) const MOST_PES: usize = 1 << 22;
/// The largest buffer of a conveyor.
pub(crate) const MOST_BUFFER_BYTES: usize = 1 << 30;
/// The largest heap, arena or budget: more than a node holds, less than it can address.
const MOST_BYTES: usize = 1 << 46;

type Parsed<T> = std::result::Result<T, String>;

/// One row of the table of settings.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Setting {
    /// Its name, which is also its flag on the command line.
    pub name: &'static str,
    /// The environment variable that sets it.
    pub variable: &'static str,
    /// The form of its value.
    pub values: &'static str,
    /// What it does, and its default.
    pub help: &'static str,
    store: fn(&mut Settings, &str) -> Parsed<()>,
}

impl Setting {
    /// The variable that sets it here, and its value. `SMA_` is an older spelling of `SHMEM_`.
    pub fn in_env(&self) -> Option<(String, String)> {
        [self.variable.into(), self.variable.replace("SHMEM_", "SMA_")].into_iter().find_map(
            |name| {
                let value = std::env::var_os(&name).filter(|value| !value.is_empty())?;
                Some((name, value.to_string_lossy().into_owned()))
            },
        )
    }
}

const TABLE: &[Setting] = &[
    Setting {
        name: "pes",
        variable: "WINDROW_PES",
        values: "N",
        help: "PEs to start [default: the cores that this process may use]",
        store: |to, text| count(text, 1..=MOST_PES).map(|pes| to.pes = Some(pes)),
    },
    Setting {
        name: "fabric",
        variable: "WINDROW_FABRIC",
        values: "auto|shm|ofi|sim",
        help: "What carries bytes between PEs; sim is a simulated network in one process \
               [default: auto, which is shared memory within a node \
               and libfabric between nodes]",
        store: |to, text| {
            let choices =
                [FabricChoice::Auto, FabricChoice::Shm, FabricChoice::Ofi, FabricChoice::Sim];
            word(text, &["auto", "shm", "ofi", "sim"]).map(|choice| to.fabric = choices[choice])
        },
    },
    Setting {
        name: "provider",
        variable: "WINDROW_PROVIDER",
        values: "NAME",
        help: "libfabric's provider; FI_PROVIDER works too [default: the best that is present]",
        store: |to, text| name(text).map(|name| to.provider = Some(name)),
    },
    Setting {
        name: "interface",
        variable: "WINDROW_INTERFACE",
        values: "NAME",
        help: "The provider's interface or card [default: loopback on one machine, else the first other]",
        store: |to, text| name(text).map(|name| to.interface = Some(name)),
    },
    Setting {
        name: "progress",
        variable: "WINDROW_PROGRESS",
        values: "thread|off",
        help: "Serve other nodes from a thread while a PE computes [default: thread]",
        store: |to, text| word(text, &["thread", "off"]).map(|it| to.no_progress_thread = it == 1),
    },
    Setting {
        name: "network-timeout",
        variable: "WINDROW_NETWORK_TIMEOUT",
        values: "SECONDS",
        help: "End the job when a peer is silent this long; needs the progress thread [default: 60]",
        store: |to, text| seconds(text).map(|time| to.network_timeout = Some(time)),
    },
    Setting {
        name: "stall-report",
        variable: "WINDROW_STALL_REPORT",
        values: "SECONDS|off",
        help: "Have a PE that is stuck this long say what it waits in, and for whom [default: 120]",
        store: |to, text| {
            let time = word(text, &["off"]).map(|_| Duration::MAX).or_else(|_| seconds(text));
            time.map(|time| to.stall_report = Some(time)).map_err(|wanted| wanted + ", or off")
        },
    },
    Setting {
        name: "pes-per-node",
        variable: "WINDROW_PES_PER_NODE",
        values: "K",
        help: "Treat each K PEs as a node [default: the real machines]",
        store: |to, text| count(text, 1..=usize::MAX).map(|pes| to.pes_per_node = Some(pes)),
    },
    Setting {
        name: "hops",
        variable: "WINDROW_HOPS",
        values: "auto|1|2|3",
        help: "Hops of a conveyor [default: auto, the fewest that fit the memory budget with \
               buffers of 4KiB or more, along nodes if possible]",
        store: |to, text| {
            word(text, &["auto", "1", "2", "3"]).map(|hops| to.hops = (hops > 0).then_some(hops))
        },
    },
    Setting {
        name: "buffer-bytes",
        variable: "WINDROW_BUFFER_BYTES",
        values: "B",
        help: "Size of a conveyor's buffers [default: 64KiB, or less to fit the memory budget]",
        store: |to, text| bytes(text, MOST_BUFFER_BYTES).map(|size| to.buffer_bytes = Some(size)),
    },
    Setting {
        name: "memory-budget",
        variable: "WINDROW_MEMORY_BUDGET",
        values: "B",
        help: "Buffers of one conveyor or queue on each PE [default: 16MiB]",
        store: |to, text| bytes(text, MOST_BYTES).map(|size| to.memory_budget = Some(size)),
    },
    Setting {
        name: "spill-limit",
        variable: "WINDROW_SPILL_LIMIT",
        values: "B",
        help: "What one queue may hold outside its buffers [default: a quarter of a PE's share of memory]",
        store: |to, text| bytes(text, MOST_BYTES).map(|size| to.spill_limit = Some(size)),
    },
    Setting {
        name: "bind",
        variable: "WINDROW_BIND",
        values: "share|none",
        help: "Give each PE an equal share of the cores, if there are enough [default: share]",
        store: |to, text| word(text, &["share", "none"]).map(|choice| to.unbound = choice == 1),
    },
    Setting {
        name: "symmetric-size",
        variable: "SHMEM_SYMMETRIC_SIZE",
        values: "B",
        help: "Symmetric heap of each PE [default: its share of the machine's memory]",
        store: |to, text| heap_bytes(text).map(|size| to.symmetric_size = Some(size)),
    },
    Setting {
        name: "arena-size",
        variable: "WINDROW_ARENA_SIZE",
        values: "B",
        help: "Room for all the conveyors and teams of each PE [default: 1GiB]",
        store: |to, text| bytes(text, MOST_BYTES).map(|size| to.arena_size = Some(size)),
    },
    Setting {
        name: "context-resources",
        variable: "WINDROW_CONTEXT_RESOURCES",
        values: "N",
        help: "Endpoints of each PE for the contexts that it makes; more contexts share them [default: 16]",
        store: |to, text| {
            count(text, 0..=MOST_RESOURCES).map(|most| to.context_resources = Some(most))
        },
    },
    Setting {
        name: "context-pool",
        variable: "WINDROW_CONTEXT_POOL",
        values: "demand|start",
        help: "Open those endpoints as they are needed, or all at the start [default: demand]",
        store: |to, text| {
            word(text, &["demand", "start"]).map(|it| to.opens_pool_at_start = it == 1)
        },
    },
    Setting {
        name: "say-version",
        variable: "SHMEM_VERSION",
        values: "ANY",
        help: "Print the library's version at the start",
        store: |to, text| name(text).map(|_| to.says_version = true),
    },
    Setting {
        name: "say-settings",
        variable: "SHMEM_INFO",
        values: "ANY",
        help: "Print what each of these variables does at the start",
        store: |to, text| name(text).map(|_| to.says_settings = true),
    },
    Setting {
        name: "debug",
        variable: "SHMEM_DEBUG",
        values: "ANY",
        help: "Have each PE print its fabric and sizes, and each resource that it opens",
        store: |to, text| name(text).map(|_| to.debugs = true),
    },
    Setting {
        name: "sim-seed",
        variable: "WINDROW_SIM_SEED",
        values: "S",
        help: "Fixes all that the simulated network does [default: 1]",
        store: |to, text| {
            text.parse().map(|seed| to.sim_seed = Some(seed)).or(Err("a whole number".into()))
        },
    },
    Setting {
        name: "sim-fault",
        variable: "WINDROW_SIM_FAULT",
        values: "kill:PE:N|cut:PE-PE:N",
        help: "Have the simulator kill a PE, or cut a link, after N of its operations [default: neither]",
        store: |to, text| {
            to.sim_fault =
                Some(Fault::parse(text).ok_or("a fault such as kill:3:100 or cut:0-2:50")?);
            Ok(())
        },
    },
    Setting {
        name: "sim-polls",
        variable: "WINDROW_SIM_POLLS",
        values: "N",
        help: "Polls to no effect, in a simulated program's own loops, that mean deadlock [default: 2M]",
        store: |to, text| count(text, 1..=usize::MAX).map(|polls| to.sim_polls = Some(polls)),
    },
    Setting {
        name: "sim-steps",
        variable: "WINDROW_SIM_STEPS",
        values: "N",
        help: "End a simulation after N turns of its PEs, with what each is doing [default: never]",
        store: |to, text| {
            count(text, 1..=usize::MAX).map(|steps| to.sim_steps = Some(steps as u64))
        },
    },
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum FabricChoice {
    #[default]
    Auto,
    Shm,
    Ofi,
    Sim,
}

/// The settings of a job.
///
/// ```
/// let settings = windrow::Settings::default().with("hops", 2)?.with("buffer-bytes", "8KiB")?;
/// assert!(settings.with("hops", 4).is_err());
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Settings {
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
    pub(crate) spill_limit: Option<usize>,
    pub(crate) symmetric_size: Option<usize>,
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
    /// Every setting there is.
    pub fn table() -> &'static [Setting] {
        TABLE
    }

    /// The defaults, changed by each variable of the table that is set and not empty.
    pub fn from_env() -> Result<Self> {
        TABLE.iter().try_fold(Self::default(), |settings, setting| match setting.in_env() {
            Some((variable, text)) => settings.store(setting, &variable, &text),
            None => Ok(settings),
        })
    }

    /// Changes the setting with this name.
    pub fn with(self, name: &str, value: impl fmt::Display) -> Result<Self> {
        match TABLE.iter().find(|setting| setting.name == name) {
            Some(setting) => self.store(setting, name, &value.to_string()),
            None => Err(Error::new(ErrorKind::Setting, format!("there is no setting {name:?}"))),
        }
    }

    /// How many PEs a launcher is asked to start.
    pub fn pes(&self) -> Option<usize> {
        self.pes
    }

    /// Whether the fabric is `sim`, whose PEs no launcher can start: see
    /// [`run_threads`](crate::run_threads).
    pub fn simulates(&self) -> bool {
        self.fabric == FabricChoice::Sim
    }

    /// Whether a launcher is asked to bind PEs to cores.
    pub fn binds(&self) -> bool {
        !self.unbound
    }

    pub(crate) fn stall_report(&self) -> Duration {
        self.stall_report.unwrap_or(Duration::from_secs(120))
    }

    /// Prints what OpenSHMEM's variables ask for, on standard error.
    pub(crate) fn announce(&self, job: &Job) {
        if job.rank == 0 && self.says_version {
            say("info", concat!("Windrow ", env!("CARGO_PKG_VERSION"), ", OpenSHMEM 1.6"));
        }
        if job.rank == 0 && self.says_settings {
            TABLE.iter().for_each(|it| {
                say("info", format_args!("{}={}: {}", it.variable, it.values, it.help))
            });
        }
        if self.debugs {
            let (Job { rank, pes, fabric, .. }, provider) = (job, job.provider.unwrap_or("none"));
            let [heap, arena] = [job.heap_bytes, job.arena_bytes].map(crate::error::size);
            let sizes = format_args!("heap {heap}, arena {arena}");
            say(
                "debug",
                format_args!("PE {rank} of {pes}: fabric {fabric}, provider {provider}, {sizes}"),
            );
        }
    }

    fn store(mut self, setting: &Setting, label: &str, text: &str) -> Result<Self> {
        match (setting.store)(&mut self, text.trim()) {
            Ok(()) => Ok(self),
            Err(wanted) => {
                Err(Error::new(ErrorKind::Setting, format!("{label} takes {wanted}, not {text:?}")))
            }
        }
    }
}

/// The index of `text` among `words`.
fn word(text: &str, words: &[&str]) -> Parsed<usize> {
    let found = words.iter().position(|word| word.eq_ignore_ascii_case(text));
    found.ok_or_else(|| format!("one of {}", words.join(", ")))
}

fn name(text: &str) -> Parsed<String> {
    Some(text.to_owned()).filter(|name| !name.is_empty()).ok_or("a name".into())
}

fn seconds(text: &str) -> Parsed<Duration> {
    let seconds = text.parse().ok().filter(|seconds| (0.1..=1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("0.1 seconds or more".into())
}

fn count(text: &str, range: RangeInclusive<usize>) -> Parsed<usize> {
    let value = parse_size::parse_size(text).ok().map(|value| value as usize);
    value.filter(|value| range.contains(value)).ok_or_else(|| match range.into_inner() {
        (least, usize::MAX) => format!("a count of {least} or more"),
        (least, most) => format!("a count from {least} to {most}"),
    })
}

/// As OpenSHMEM has it: any number, rounded up, with nothing read after a multiplier.
fn heap_bytes(text: &str) -> Parsed<usize> {
    let text = text.to_ascii_lowercase();
    let (number, power) = match text.find(['k', 'm', 'g', 't']) {
        Some(at) => (&text[..at], 1 + "kmgt".find(&text[at..=at]).unwrap_or(0)),
        None => (text.trim_end_matches('b'), 0),
    };
    let value =
        number.trim().parse().map(|number: f64| (number * 1024_f64.powi(power as i32)).ceil());
    let value = value.ok().filter(|value| (0.0..=MOST_BYTES as f64).contains(value));
    let wanted = || format!("a size such as 64M, up to {}", crate::error::size(MOST_BYTES));
    value.map(|value| (value as usize).max(1)).ok_or_else(wanted)
}

/// K, M, G and T are powers of 1024 here, as they are for the heap.
fn bytes(text: &str, most: usize) -> Parsed<usize> {
    let value = parse_size::Config::new().with_binary().parse_size(text).ok();
    let value = value.map(|value| value as usize).filter(|value| (1..=most).contains(value));
    value.ok_or_else(|| format!("a size such as 64KiB, from 1 B to {}", crate::error::size(most)))
}
