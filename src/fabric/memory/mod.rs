//! How much memory a PE may take, and how much it has taken.
//!
//! At start-up each PE reads the limits that apply to it (`limits`, `cgroup`). From those records
//! all PEs work out the same share and the same sizes of their regions (`plan`). A program that
//! installs [`CheckedAllocator`] also has its memory counted while the job runs (`meter`, `account`).

mod account;
mod allocator;
mod cgroup;
mod huge_pages;
mod limits;
pub(super) mod meter;
mod plan;
#[cfg(test)]
mod tests;

pub(super) use account::Pe as MeteredPe;
pub use allocator::CheckedAllocator;
pub(crate) use huge_pages::{large_vec, prefer_huge_pages, reserve_large};
pub(super) use limits::Limits;
pub(crate) use plan::{ARENA_EXTRA_BYTES, MemoryPlan};
pub(super) use plan::{Hosting, PeerGroups, Peers, Request};
