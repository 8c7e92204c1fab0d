//! One PE's allocator for its two symmetric regions: the user's heap and the library's arena.
//!
//! Nothing here communicates. A team chooses an offset that is free on all of its members, and
//! decides when a block may be freed: see `team/allocate.rs`.
//!
//! Dropping a [`Block`] only *retires* it, because peers may still be accessing its memory. The team
//! frees the block at the first collective allocation at which every member has retired it. Blocks
//! that are still retired when their team is gone are freed together with the team's mailboxes,
//! which are a block of the parent team.

mod allocator;
mod block;

pub(in crate::rma) use allocator::{Allocator, BLOCK_ALIGN, Refusal};
pub(crate) use block::Block;
