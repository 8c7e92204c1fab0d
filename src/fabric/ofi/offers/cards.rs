//! Asks the kernel about this machine's RDMA cards. libfabric leaves out a card that it cannot use,
//! and does not say which cores are near a card.

use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use rustix::thread::{CpuSet, sched_getaffinity};

/// Has InfiniBand, RoCE, EFA and Omni-Path cards.
const VERBS_CLASS: &str = "/sys/class/infiniband";
/// Has Slingshot cards.
const CXI_CLASS: &str = "/sys/class/cxi";

fn entries(folder: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The names of the cards that are ready for traffic, in order. A Slingshot card always counts.
pub fn active() -> Vec<String> {
    let is_active = |port: PathBuf| {
        fs::read_to_string(port.join("state")).is_ok_and(|state| state.contains(": ACTIVE"))
    };
    let cards = entries(VERBS_CLASS).filter(|card| entries(card.join("ports")).any(is_active));
    let name = |card: PathBuf| Some(card.file_name()?.to_str()?.to_owned());
    let mut names = Vec::from_iter(cards.chain(entries(CXI_CLASS)).filter_map(name));
    names.sort();
    names
}

/// Whether libfabric's `verbs` could find a card here.
pub fn has_verbs() -> bool {
    entries(VERBS_CLASS).next().is_some()
}

/// Whether this thread may run on a core of the card's socket. False if the kernel does not say.
pub fn is_near(domain: &str) -> bool {
    // efa names a domain after its card and the type of its endpoints.
    let card = domain.strip_suffix("-rdm").unwrap_or(domain);
    let read = |class| fs::read_to_string(format!("{class}/{card}/device/local_cpulist")).ok();
    let list = [VERBS_CLASS, CXI_CLASS].into_iter().find_map(read).unwrap_or_default();
    let allowed = sched_getaffinity(None).unwrap_or_default();
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse::<usize>().ok()?.min(CpuSet::MAX_CPU - 1))
    };
    list.trim().split(',').filter_map(range).flatten().any(|core| allowed.is_set(core))
}

/// The subnet of one of this machine's addresses: the address with its host bits cleared.
pub fn subnet(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(address) => {
            // The kernel prints each address as a number in the machine's byte order.
            let bits = u32::from_ne_bytes(address.octets());
            let mask = |row: &str| {
                let field = |index| u32::from_str_radix(row.split('\t').nth(index)?, 16).ok();
                let (destination, gateway, mask) = (field(1)?, field(2)?, field(7)?);
                (gateway == 0 && bits & mask == destination).then_some(mask)
            };
            let routes = fs::read_to_string("/proc/net/route").unwrap_or_default();
            let mask = routes.lines().filter_map(mask).max_by_key(|mask| mask.count_ones());
            IpAddr::from((bits & mask.unwrap_or(u32::MAX)).to_ne_bytes())
        }
        IpAddr::V6(address) => IpAddr::from((address.to_bits() >> 64 << 64).to_be_bytes()),
    }
}
