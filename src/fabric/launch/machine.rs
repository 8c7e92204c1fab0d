//! Describes a PE's machine to the other PEs.

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use bytemuck::{Pod, Zeroable};
use rustix::thread::sched_getaffinity;

use super::cores;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(in crate::fabric) struct Machine {
    /// Equal for two PEs exactly if they can share memory and reach each other on loopback.
    pub id: u64,
    /// Equal for two PEs under one kernel, even if they are in different containers.
    pub kernel: u64,
    /// A hash of the set of cores that the PE may use; `cores` is their number.
    pub core_set: u64,
    pub cores: usize,
}

/// A hash that is equal for equal values on every PE that runs this build.
pub(crate) fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

impl Machine {
    pub fn here() -> Self {
        let kernel = hash(fs::read("/proc/sys/kernel/random/boot_id").ok());
        let spaces = ["pid", "net"].map(|kind| fs::read_link(format!("/proc/self/ns/{kind}")).ok());
        Self {
            id: hash((kernel, spaces, rustix::system::uname().nodename())),
            kernel,
            core_set: hash(cores::allowed()),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
        }
    }
}

/// How many cores the parent process may use.
pub(in crate::fabric) fn parents_cores() -> usize {
    sched_getaffinity(rustix::process::getppid()).map_or(0, |cores| cores.count() as usize)
}
