//! Moves buffers between pairs of PEs, with no knowledge of routes or items.
//!
//! A *link* joins a sending PE to a receiving PE, and has a few *slots* of symmetric memory, each
//! the size of a buffer. One end owns a slot at a time. The sender fills the slot and raises a flag
//! at the receiver. The receiver reads the slot, writes any replies into it, and raises a flag at
//! the sender, which is the sender's *credit* to use the slot again.

pub(super) mod counting_tree;
mod links;
pub(super) mod packing;
pub(super) mod rendezvous;
mod ring;
pub(super) mod stage;

pub(super) use links::{LinkAddress, LinkMap, LinkSide, Links, Slot};
