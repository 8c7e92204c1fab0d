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
        help: "Number of PEs (processes) to start [default: the cores that this process may use]",
        store: |to, text| count(text, 1..=MOST_PES).map(|pes| to.pes = Some(pes)),
    },
    Setting {
        name: "fabric",
        variable: "WINDROW_FABRIC",
        values: "auto|shm|ofi|sim",
        help: "The transport between PEs: shm is shared memory, ofi is libfabric, and sim is a \
               simulated network in one process \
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
        help: "libfabric's provider; FI_PROVIDER works too [default: the fastest that is present]",
        store: |to, text| name(text).map(|name| to.provider = Some(name)),
    },
    Setting {
        name: "interface",
        variable: "WINDROW_INTERFACE",
        values: "NAME",
        help: "The network interface or card to use, or a list with commas [default: loopback on \
               one machine, else the card nearest to the PE]",
        store: |to, text| name(text).map(|name| to.interface = Some(name)),
    },
    Setting {
        name: "progress",
        variable: "WINDROW_PROGRESS",
        values: "thread|off",
        help: "Run a thread that serves other nodes' operations while a PE computes [default: thread]",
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
        help: "After this long without progress, a PE prints the call that it is blocked in, and \
               the PEs that it waits for [default: 120]",
        store: |to, text| {
            let time = word(text, &["off"]).map(|_| Duration::MAX).or_else(|_| seconds(text, 0.1));
            time.map(|time| to.stall_report = Some(time)).map_err(|wanted| wanted + ", or off")
        },
    },
    Setting {
        name: "pes-per-node",
        variable: "WINDROW_PES_PER_NODE",
        values: "K",
        help: "Treat each K consecutive PEs as a node [default: each machine is a node]",
        store: |to, text| count(text, 1..=usize::MAX).map(|pes| to.pes_per_node = Some(pes)),
    },
    Setting {
        name: "hops",
        variable: "WINDROW_HOPS",
        values: "auto|1|2|3",
        help: "Hops that an item takes through a conveyor or queue; more hops need fewer buffers \
               [default: auto, the fewest that fit the memory budget with \
               buffers of 4KiB or more, along nodes if possible]",
        store: |to, text| {
            word(text, &["auto", "1", "2", "3"]).map(|hops| to.hops = (hops > 0).then_some(hops))
        },
    },
    Setting {
        name: "buffer-bytes",
        variable: "WINDROW_BUFFER_BYTES",
        values: "B",
        help: "Size of each buffer of a conveyor or queue [default: 64KiB, or 128KiB across nodes; \
               less if the memory budget requires]",
        store: |to, text| bytes(text, MOST_BUFFER_BYTES).map(|size| to.buffer_bytes = Some(size)),
    },
    Setting {
        name: "memory-budget",
        variable: "WINDROW_MEMORY_BUDGET",
        values: "B",
        help: "Memory for the buffers of one conveyor or queue, on each PE [default: 16MiB; less \
               if memory is short]",
        store: |to, text| bytes(text, MOST_BYTES).map(|size| to.memory_budget = Some(size)),
    },
    Setting {
        name: "memory-limit",
        variable: "WINDROW_MEMORY_LIMIT",
        values: "B",
        help: "Memory that the job's PEs on one machine may use together [default: the machine's \
               memory, or its cgroup's limit]",
        store: |to, text| bytes(text, MOST_BYTES).map(|size| to.memory_limit = Some(size)),
    },
    Setting {
        name: "spill-limit",
        variable: "WINDROW_SPILL_LIMIT",
        values: "B",
        help: "Memory that one queue may use for ops that wait outside its buffers \
               [default: a quarter of a PE's share of memory]",
        store: |to, text| bytes(text, MOST_BYTES).map(|size| to.spill_limit = Some(size)),
    },
    Setting {
        name: "bind",
        variable: "WINDROW_BIND",
        values: "share|none",
        help: "Bind each PE to an equal share of the cores, unless PEs outnumber cores [default: share]",
        store: |to, text| switch(text, "share", "none").map(|yes| to.unbound = yes),
    },
    Setting {
        name: "symmetric-size",
        variable: "SHMEM_SYMMETRIC_SIZE",
        values: "B",
        help: "Size of each PE's symmetric heap [default: the PE's share of memory]",
        store: |to, text| heap_bytes(text).map(|size| to.symmetric_size = Some(size)),
    },
    Setting {
        name: "arena-size",
        variable: "WINDROW_ARENA_SIZE",
        values: "B",
        help: "Size of each PE's arena, which holds the buffers of all its conveyors, queues and \
               teams [default: 1GiB; less if memory is short]",
        store: |to, text| bytes(text, MOST_BYTES).map(|size| to.arena_size = Some(size)),
    },
    Setting {
        name: "context-resources",
        variable: "WINDROW_CONTEXT_RESOURCES",
        values: "N",
        help: "The most network endpoints that a PE opens for its contexts; further contexts share \
               endpoints [default: 16]",
        store: |to, text| count(text, 0..=MOST_RESOURCES).map(|n| to.context_resources = Some(n)),
    },
    Setting {
        name: "context-pool",
        variable: "WINDROW_CONTEXT_POOL",
        values: "demand|start",
        help: "Open the contexts' endpoints as they are needed, or all at start-up [default: demand]",
        store: |to, text| switch(text, "demand", "start").map(|it| to.opens_pool_at_start = it),
    },
    Setting {
        name: "tools",
        variable: "WINDROW_TOOLS",
        values: "A,B",
        help: "Tools that observe the job: any of profile, trace, traffic and sample [default: none]",
        store: |to, text| ToolChoice::parse_list(text).map(|tools| to.tools = tools),
    },
    Setting {
        name: "tools-dir",
        variable: "WINDROW_TOOLS_DIR",
        values: "DIR",
        help: "The folder for the tools' files, which PE 0 creates if it is missing \
               [default: the current folder]",
        store: |_, text| name(text).map(drop),
    },
    Setting {
        name: "sample-interval",
        variable: "WINDROW_SAMPLE_INTERVAL",
        values: "SECONDS",
        help: "Time between two readings of the `sample` tool [default: 0.01]",
        store: |to, text| seconds(text, 0.0001).map(|time| to.sample_interval = Some(time)),
    },
    Setting {
        name: "count-bytes",
        variable: "WINDROW_COUNT_BYTES",
        values: "off|on",
        help: "Count the bytes of puts, gets and atomics, which slows those operations within a node [default: off]",
        store: |to, text| switch(text, "off", "on").map(|yes| to.counts_bytes = yes),
    },
    Setting {
        name: "say-version",
        variable: "SHMEM_VERSION",
        values: "ANY",
        help: "With any value, print the library's version at start-up",
        store: |to, text| name(text).map(|_| to.says_version = true),
    },
    Setting {
        name: "say-settings",
        variable: "SHMEM_INFO",
        values: "ANY",
        help: "With any value, print every setting's variable and meaning at start-up",
        store: |to, text| name(text).map(|_| to.says_settings = true),
    },
    Setting {
        name: "debug",
        variable: "SHMEM_DEBUG",
        values: "ANY",
        help: "With any value, each PE prints its fabric, its heap and arena sizes, and each \
               endpoint that it opens",
        store: |to, text| name(text).map(|_| to.debugs = true),
    },
    Setting {
        name: "sim-seed",
        variable: "WINDROW_SIM_SEED",
        values: "S",
        help: "Seed of the simulator; the same seed replays the same run [default: 1]",
        store: |to, text| {
            text.parse().map(|seed| to.sim_seed = Some(seed)).or(Err("a whole number".into()))
        },
    },
    Setting {
        name: "sim-fault",
        variable: "WINDROW_SIM_FAULT",
        values: "kill:PE:N|cut:PE-PE:N",
        help: "Make the simulator kill a PE after the PE's Nth operation, or cut a link after the \
               link's Nth [default: no fault]",
        store: |to, text| {
            let fault = Fault::parse(text).ok_or("a fault such as kill:3:100 or cut:0-2:50".into());
            fault.map(|fault| to.sim_fault = Some(fault))
        },
    },
    Setting {
        name: "sim-polls",
        variable: "WINDROW_SIM_POLLS",
        values: "N",
        help: "Report a deadlock once a simulated program's own loops have polled N times without \
               progress [default: 2M]",
        store: |to, text| count(text, 1..=usize::MAX).map(|polls| to.sim_polls = Some(polls)),
    },
    Setting {
        name: "sim-steps",
        variable: "WINDROW_SIM_STEPS",
        values: "N",
        help: "End a simulation after its PEs have taken N turns, and print what each PE is doing \
               [default: never]",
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
        help: "Compress buffers that cross a network, by sending only their items' significant \
               bits [default: off]",
        store: |to, text| switch(text, "off", "on").map(|yes| to.packing = yes),
    },
];
