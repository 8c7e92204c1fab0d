//! What each PE knows of its machine, its cores, its limits and its card.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CpuSet, sched_getaffinity};
use serde::{Deserialize, Serialize};
use windrow::{Error, ErrorKind, Pe, Result, Settings};

use super::nodes::first_of_node;
use crate::harness::host;
use crate::job_options::JobOptions;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PeSetup {
    pub rank: usize,
    /// The lowest rank on the PE's node.
    pub node: usize,
    /// The name of the PE's machine. The second machine with the same name gets `#2` after it, and so on.
    pub host: String,
    /// The kernel's release and the processor's architecture.
    pub system: String,
    /// libfabric's version, if the PE uses libfabric.
    pub libfabric: Option<String>,
    pub machine_cores: usize,
    pub machine_memory_bytes: u64,
    /// The cores that the PE may run on.
    pub cores: Vec<usize>,
    /// The PE's card or interface, if the PE uses libfabric.
    pub card: Option<String>,
    /// The machine's RDMA cards that are up, if the job's provider uses none of them.
    pub idle_cards: Vec<String>,
    /// `ulimit -l`, `-v` and `-n`. `None` is unlimited.
    pub locked_bytes_limit: Option<u64>,
    pub address_bytes_limit: Option<u64>,
    pub open_files_limit: Option<u64>,
    /// The address of the PE's first symmetric array, unless the heap had no room for an array.
    pub heap_address: Option<usize>,
}

impl PeSetup {
    /// All that a process can tell without a job.
    pub fn of_process() -> Self {
        let (system, allowed) =
            (rustix::system::uname(), sched_getaffinity(None).unwrap_or_default());
        let (limit, memory) = (|resource| getrlimit(resource).current, rustix::system::sysinfo());
        let [release, machine] =
            [system.release(), system.machine()].map(|it| it.to_string_lossy());
        let statistics = std::fs::read_to_string("/proc/stat").unwrap_or_default();
        let is_core = |line: &&str| line.starts_with("cpu") && !line.starts_with("cpu ");
        Self {
            host: host(),
            system: format!("Linux {release} {machine}"),
            machine_cores: statistics.lines().filter(is_core).count(),
            machine_memory_bytes: memory.totalram * u64::from(memory.mem_unit),
            cores: (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect(),
            locked_bytes_limit: limit(Resource::Memlock),
            address_bytes_limit: limit(Resource::As),
            open_files_limit: limit(Resource::Nofile),
            ..Self::default()
        }
    }

    /// Collective.
    pub fn of(pe: &Pe, settings: &Settings) -> Result<Self> {
        let array = match pe.alloc::<u8>(1) {
            Err(error) if error.kind() == ErrorKind::Memory => None,
            outcome => Some(outcome?),
        };
        let network = pe.network();
        let version = |text: String| Some(text.lines().next()?.strip_prefix("libfabric ")?.into());
        Ok(Self {
            rank: pe.rank(),
            node: first_of_node(pe),
            libfabric: network
                .as_ref()
                .and_then(|_| version(windrow::describe_network(settings).ok()?)),
            card: network.as_ref().map(|it| it.interface.clone()),
            idle_cards: network.map(|it| it.idle_cards).unwrap_or_default(),
            heap_address: array.and_then(|it| Some(it.as_ptr(pe.rank())?.addr().get())),
            ..Self::of_process()
        })
    }

    /// Collective: returns the setups of all PEs on PE 0, and none on the other PEs.
    pub fn gather(&self, pe: &Pe) -> Result<Vec<Self>> {
        let own = serde_json::to_vec(&(machine_id(), self)).expect("a setup has no map");
        let all = pe.world().collect(&own)?;
        if pe.rank() > 0 {
            return Ok(Vec::new());
        }
        let records = serde_json::Deserializer::from_slice(&all).into_iter::<(String, Self)>();
        let mut namesakes = BTreeMap::<String, IndexSet<String>>::new();
        let setups = Vec::from_iter(records.map_while(|record| {
            let (machine, mut setup) = record.ok()?;
            let (index, _) = namesakes.entry(setup.host.clone()).or_default().insert_full(machine);
            if index > 0 {
                setup.host += &format!("#{}", index + 1);
            }
            Some(setup)
        }));
        match setups.iter().map(|it| it.rank).eq(0..pe.size()) {
            true => Ok(setups),
            false => Err(Error::new(ErrorKind::Network, "the PEs' descriptions arrived damaged")),
        }
    }
}

/// Tells apart machines that have the same host name.
fn machine_id() -> String {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
    format!("{boot:?} {:?}", std::fs::read_link("/proc/self/ns/net").ok())
}

/// A PE's share of memory in bytes, and the words for the limit that decides the share.
pub fn memory_share(pe: &Pe) -> (u64, String) {
    let fits = |bytes: u64| pe.check_memory("", bytes).is_ok();
    let add_bit =
        |share: u64, bit: u32| if fits(share | 1 << bit) { share | 1 << bit } else { share };
    let refusal = pe.check_memory("", u64::MAX).err().map(|it| it.to_string()).unwrap_or_default();
    let limit = refusal.split_once(", under ").map_or("no limit", |(_, limit)| limit);
    ((0..u64::BITS).rev().fold(0, add_bit), limit.into())
}

/// The job options that the user has given, and libfabric's variables, all by the names of variables.
pub fn given_settings(job: &JobOptions) -> BTreeMap<String, String> {
    let own =
        Settings::table().iter().filter_map(|it| Some((it.variable.into(), job.value(it)?.0)));
    let libfabric = std::env::vars_os().filter_map(|(name, value)| {
        let name = name.into_string().ok().filter(|name| name.starts_with("FI_"))?;
        // The report is meant to be pasted in public, and some providers take a job's key this way.
        let is_secret = ["KEY", "UUID", "TOKEN", "SECRET"].iter().any(|word| name.contains(word));
        Some((name, if is_secret { "(hidden)".into() } else { value.to_string_lossy().into() }))
    });
    own.chain(libfabric).collect()
}
