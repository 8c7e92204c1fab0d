//! Shares a set of cores out among PEs, along the machine's sockets and hardware threads.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// Where a hardware thread is. In this order, neighbours share the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Location {
    socket: usize,
    numa_node: usize,
    /// The lowest number of any hardware thread of the same core.
    core: usize,
}

impl Location {
    /// Reads the tree at `root`. If the kernel does not say, each thread is a core of one socket.
    fn of(root: &Path, thread: usize) -> Self {
        let folder = root.join(format!("cpu{thread}"));
        let first_number = |name| {
            let text = fs::read_to_string(folder.join("topology").join(name)).ok()?;
            text.split([',', '-', '\n']).next()?.parse().ok()
        };
        let mut entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        let node =
            entries.find_map(|it| it.file_name().to_str()?.strip_prefix("node")?.parse().ok());
        Self {
            socket: first_number("physical_package_id").unwrap_or(0),
            numa_node: node.unwrap_or(0),
            core: first_number("thread_siblings_list").unwrap_or(thread),
        }
    }
}

/// The hardware threads that the calling thread may use, by the kernel's numbers.
pub(super) fn allowed() -> Vec<usize> {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&thread| allowed.is_set(thread)).collect()
}

/// Splits the calling thread's hardware threads into an equal share for each of `pes` PEs. With more
/// PEs than hardware threads there are no shares.
///
/// The `windrow` command shares this function. It is not part of the API.
pub fn core_shares(pes: usize) -> Vec<Vec<usize>> {
    split(Path::new("/sys/devices/system/cpu"), &allowed(), pes)
}

fn split(root: &Path, threads: &[usize], pes: usize) -> Vec<Vec<usize>> {
    if !(1..=threads.len()).contains(&pes) {
        return Vec::new();
    }
    let mut cores = BTreeMap::<Location, Vec<usize>>::new();
    threads.iter().for_each(|&it| cores.entry(Location::of(root, it)).or_default().push(it));
    // The units that are shared out, each with its socket: whole cores if there are enough.
    let unit_len = if pes <= cores.len() { usize::MAX } else { 1 };
    let units = Vec::from_iter(cores.iter().flat_map(|(location, threads)| {
        threads.chunks(unit_len).map(|unit| (location.socket, unit))
    }));
    // A share stays within a socket, unless there are more sockets than PEs.
    let mut groups = Vec::from_iter(units.chunk_by(|one, next| one.0 == next.0));
    if pes < groups.len() {
        groups = vec![&units];
    }
    let shares_of = |len| Vec::from_iter(groups.iter().flat_map(|group| group.chunks_exact(len)));
    let shares = (1..=units.len() / pes).rev().map(shares_of).find(|shares| shares.len() >= pes);
    let shares = shares.expect("there is a unit for each PE");
    // Spare shares are left out at even intervals, so that the sockets have equal loads.
    let share = |pe: usize| shares[pe * shares.len() / pes].iter().flat_map(|unit| unit.1).copied();
    (0..pes).map(|pe| share(pe).collect()).collect()
}

/// Binds this thread, and the threads that it will start, to share number `share` of `shares`.
pub(in crate::fabric) fn bind(share: usize, shares: usize) {
    if let Some(threads) = core_shares(shares).get(share).filter(|_| shares > 1) {
        let mut own = CpuSet::new();
        threads.iter().for_each(|&thread| own.set(thread));
        // If the kernel refuses, the PE runs unbound.
        let _ = sched_setaffinity(None, &own);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A machine whose cores have two hardware threads, numbered `core` and `core + cores`.
    fn machine(cores: usize, socket_and_node: fn(usize) -> (usize, usize)) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for thread in 0..2 * cores {
            let (folder, core) = (root.path().join(format!("cpu{thread}")), thread % cores);
            let (socket, node) = socket_and_node(core);
            for name in ["topology".into(), format!("node{node}")] {
                fs::create_dir_all(folder.join(name)).unwrap();
            }
            let siblings = format!("{core},{}\n", core + cores);
            fs::write(folder.join("topology/thread_siblings_list"), siblings).unwrap();
            fs::write(folder.join("topology/physical_package_id"), format!("{socket}\n")).unwrap();
        }
        root
    }

    #[test]
    fn a_share_has_whole_cores_of_one_socket() {
        let alternating = machine(4, |core| (core % 2, core % 2));
        let shares = |pes| split(alternating.path(), &[0, 1, 2, 3, 4, 5, 6, 7], pes);
        assert_eq!(shares(1), [[0, 4, 2, 6, 1, 5, 3, 7]]);
        assert_eq!(shares(2), [[0, 4, 2, 6], [1, 5, 3, 7]]);
        assert_eq!(shares(4), [[0, 4], [2, 6], [1, 5], [3, 7]]);
        assert_eq!(shares(6), [[0], [4], [2], [1], [5], [3]]);
        assert!(shares(9).is_empty());
        assert_eq!(split(alternating.path(), &[1, 2, 5], 2), [vec![2], vec![1, 5]]);
    }

    #[test]
    fn shares_follow_numa_nodes_and_load_the_sockets_equally() {
        let nodes = machine(4, |core| (0, core % 2));
        assert_eq!(split(nodes.path(), &[0, 1, 2, 3], 2), [[0, 2], [1, 3]]);
        let (sockets, threads) = (machine(20, |core| (core / 10, 0)), Vec::from_iter(0..20));
        let firsts =
            |pes| Vec::from_iter(split(sockets.path(), &threads, pes).iter().map(|it| it[0]));
        assert_eq!(firsts(6), [0, 3, 6, 10, 13, 16]);
        assert_eq!(firsts(8), [0, 2, 4, 6, 10, 12, 14, 16]);
    }

    #[test]
    fn without_a_topology_cores_are_shared_out_by_number() {
        assert_eq!(split(Path::new("/no/such/folder"), &[0, 1, 2, 5, 6], 2), [[0, 1], [2, 5]]);
    }
}
