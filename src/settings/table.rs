//! The table that defines every setting of a job.

use std::time::Duration;

use super::values::{Parsed, bytes, count, heap_bytes, name, seconds, switch, word};
use super::{
    FabricChoice, Fault, MOST_BUFFER_BYTES, MOST_BYTES, MOST_PES, MOST_RESOURCES, Settings,
    ToolChoice,
};

/// One row of the table of settings.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Setting {
    /// The setting's name, which is also its flag on the command line.
    pub name: &'static str,
    /// The environment variable for the setting.
    pub variable: &'static str,
    /// The form of a value, such as `auto|1|2|3`.
    pub values: &'static str,
    /// What the setting does, and its default.
    pub help: &'static str,
    /// Parses a value into its field of [`Settings`].
    pub(super) store: fn(&mut Settings, &str) -> Parsed<()>,
}

/// The settings that may change while a job runs, because each use reads them again.
pub(super) const WRITABLE: [&str; 4] = ["hops", "buffer-bytes", "memory-budget", "spill-limit"];

impl Setting {
    /// Whether [`Pe::set`](crate::Pe::set) can change this setting while the job runs.
    pub fn is_writable(&self) -> bool {
        WRITABLE.contains(&self.name)
    }

    /// The name and value of the setting's environment variable, if the variable is set and not
    /// empty. `SMA_` is accepted as the older spelling of `SHMEM_`.
    pub fn in_env(&self) -> Option<(String, String)> {
        [self.variable.into(), self.variable.replace("SHMEM_", "SMA_")].into_iter().find_map(
            |name| {
                let value = std::env::var_os(&name).filter(|value| !value.is_empty())?;
                Some((name, value.to_string_lossy().into_owned()))
            },
        )
    }
}

pub(super) const TABLE: &[Setting] = &[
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
        help: "The provider's interface or card, or a list of them with commas [default: loopback on one machine, else the nearest]",
        store: |to, text| name(text).map(|name| to.interface = Some(name)),
    },
    Setting {
        name: "progress",
        variable: "WINDROW_PROGRESS",
        values: "thread|off",
        help: "Serve other nodes from a thread while a PE computes [default: thread]",
        store: |to, text| switch(text, "thread", "off").map(|yes| to.no_progress_thread = yes),
    },
    Setting {
        name: "network-timeout",
        variable: "WINDROW_NETWORK_TIMEOUT",
        values: "SECONDS",
        help: "End the job when a peer is silent this long; needs the progress thread [default: 60]",
        store: |to, text| seconds(text, 0.1).map(|time| to.network_timeout = Some(time)),
    },
    Setting {
        name: "stall-report",
        variable: "WINDROW_STALL_REPORT",
        values: "SECONDS|off",
        help: "Have a PE that is stuck this long say what it waits in, and for whom [default: 120]",
        store: |to, text| {
            let time = word(text, &["off"]).map(|_| Duration::MAX).or_else(|_| seconds(text, 0.1));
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
        help: "Size of a conveyor's buffers [default: 64KiB, 128KiB across nodes, or less to fit]",
        store: |to, text| bytes(text, MOST_BUFFER_BYTES).map(|size| to.buffer_bytes = Some(size)),
    },
    Setting {
        name: "memory-budget",
        variable: "WINDROW_MEMORY_BUDGET",
        values: "B",
        help: "Buffers of one conveyor or queue on each PE [default: 16MiB, or less to fit]",
        store: |to, text| bytes(text, MOST_BYTES).map(|size| to.memory_budget = Some(size)),
    },
    Setting {
        name: "memory-limit",
        variable: "WINDROW_MEMORY_LIMIT",
        values: "B",
        help: "Memory of all the job's PEs on one machine [default: the machine's, or its cgroup's limit]",
        store: |to, text| bytes(text, MOST_BYTES).map(|size| to.memory_limit = Some(size)),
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
        store: |to, text| switch(text, "share", "none").map(|yes| to.unbound = yes),
    },
    Setting {
        name: "symmetric-size",
        variable: "SHMEM_SYMMETRIC_SIZE",
        values: "B",
        help: "Symmetric heap of each PE [default: its share of memory]",
        store: |to, text| heap_bytes(text).map(|size| to.symmetric_size = Some(size)),
    },
    Setting {
        name: "arena-size",
        variable: "WINDROW_ARENA_SIZE",
        values: "B",
        help: "Room for all the conveyors and teams of each PE [default: 1GiB, or less to fit]",
        store: |to, text| bytes(text, MOST_BYTES).map(|size| to.arena_size = Some(size)),
    },
    Setting {
        name: "context-resources",
        variable: "WINDROW_CONTEXT_RESOURCES",
        values: "N",
        help: "Endpoints of each PE for the contexts that it makes; more contexts share them [default: 16]",
        store: |to, text| count(text, 0..=MOST_RESOURCES).map(|n| to.context_resources = Some(n)),
    },
    Setting {
        name: "context-pool",
        variable: "WINDROW_CONTEXT_POOL",
        values: "demand|start",
        help: "Open those endpoints as they are needed, or all at the start [default: demand]",
        store: |to, text| switch(text, "demand", "start").map(|it| to.opens_pool_at_start = it),
    },
    Setting {
        name: "tools",
        variable: "WINDROW_TOOLS",
        values: "A,B",
        help: "The stack of tools, from profile, trace, traffic and sample [default: none]",
        store: |to, text| ToolChoice::parse_list(text).map(|tools| to.tools = tools),
    },
    Setting {
        name: "tools-dir",
        variable: "WINDROW_TOOLS_DIR",
        values: "DIR",
        help: "Where PE 0 writes the tools' files; it is made if need be [default: the current folder]",
        store: |_, text| name(text).map(drop),
    },
    Setting {
        name: "sample-interval",
        variable: "WINDROW_SAMPLE_INTERVAL",
        values: "SECONDS",
        help: "The time between readings of the tool sample [default: 0.01]",
        store: |to, text| seconds(text, 0.0001).map(|time| to.sample_interval = Some(time)),
    },
    Setting {
        name: "count-bytes",
        variable: "WINDROW_COUNT_BYTES",
        values: "off|on",
        help: "Count the bytes of puts, gets and atomics, which slows them within a node [default: off]",
        store: |to, text| switch(text, "off", "on").map(|yes| to.counts_bytes = yes),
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
            let fault = Fault::parse(text).ok_or("a fault such as kill:3:100 or cut:0-2:50".into());
            fault.map(|fault| to.sim_fault = Some(fault))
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
        store: |to, text| count(text, 1..=usize::MAX).map(|n| to.sim_steps = Some(n as u64)),
    },
    Setting {
        name: "simd",
        variable: "WINDROW_SIMD",
        values: "auto|off",
        help: "Let conveyors sort with AVX-512 if the processor has it [default: auto]",
        store: |to, text| switch(text, "auto", "off").map(|yes| to.no_simd = yes),
    },
    Setting {
        name: "packing",
        variable: "WINDROW_PACKING",
        values: "off|on",
        help: "Pack conveyors' buffers that cross a network into their significant bits [default: off]",
        store: |to, text| switch(text, "off", "on").map(|yes| to.packing = yes),
    },
];
