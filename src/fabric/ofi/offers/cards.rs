//! Asks the kernel about this machine's RDMA cards. libfabric leaves out a card that it cannot use,
//! and does not say which cores are near a card.

use std::fs;
use std::path::{Path, PathBuf};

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
