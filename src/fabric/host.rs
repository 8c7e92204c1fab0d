//! What this machine has to offer a job.

use std::fs;

/// The memory of the machine, or of the container if that is less.
pub(super) fn memory_bytes() -> usize {
    let info = rustix::system::sysinfo();
    let physical = info.totalram as usize * info.mem_unit as usize;
    let limit = fs::read_to_string("/sys/fs/cgroup/memory.max").ok();
    limit.and_then(|text| text.trim().parse().ok()).map_or(physical, |limit| physical.min(limit))
}

/// The same for two processes just if a process id means the same to both.
pub(super) fn identity() -> std::io::Result<String> {
    use std::os::unix::fs::MetadataExt;
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    Ok(format!("{}.{}", boot.trim(), fs::metadata("/proc/self/ns/pid")?.ino()))
}

/// The cores that this thread may use.
pub(super) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
