//! A block of the arena with safe, bounds-checked puts and gets, for collectives that bypass the tree.

use std::ops::Range;

use super::{Call, Team};
use crate::Result;
use crate::fabric::{AccessWidth, Action, Address, Operation, Region};
use crate::rma::context::CheckedOperation;
use crate::rma::{Block, Members};

/// Bytes on every member of a team, which any member can read and write. Racing copies give a mix
/// of the bytes that were written.
pub(super) struct StagingBuffer {
    block: Block,
    /// The team that allocated `block`.
    members: Members,
}

/// The direction of a copy, with its local bytes.
pub(super) enum Rma<'a> {
    Put(&'a [u8]),
    Get(&'a mut [u8]),
}

impl StagingBuffer {
    /// Collective: allocates at least `bytes`, which the arguments of `call` must determine.
    pub fn new(team: &Team, call: &Call<'_>, bytes: usize) -> Result<Self> {
        Ok(Self { block: team.reserve(call, Region::Arena, bytes)?, members: team.members.clone() })
    }

    /// The buffer's offsets in the arena.
    pub fn bytes(&self) -> Range<usize> {
        self.block.bytes.clone()
    }

    /// Starts every `(rank, offset in the buffer, put or get)`, and waits until all are complete.
    #[allow(unsafe_code)]
    pub fn copy<'a>(&self, copies: impl IntoIterator<Item = (usize, usize, Rma<'a>)>) {
        // Check everything first, so that no panic leaves a copy in flight.
        let operations = Vec::from_iter(copies.into_iter().map(|(rank, offset, rma)| {
            let bytes = match &rma {
                Rma::Put(from) => from.len(),
                Rma::Get(into) => into.len(),
            };
            let action = match rma {
                Rma::Put(from) => Action::Write { from: from.as_ptr(), bytes, signal: None },
                Rma::Get(into) => Action::Read { into: into.as_mut_ptr(), bytes },
            };
            assert!(rank < self.members.size && offset.saturating_add(bytes) <= self.bytes().len());
            let at = Address { region: Region::Arena, offset: self.block.bytes.start + offset };
            Operation { pe: self.members.pe_of(rank), at, width: AccessWidth::One, action }
        }));
        for operation in operations {
            // SAFETY: the range is in a member's copy of the block, which stays allocated while this
            // PE holds `block`. All copies have one width. The local bytes outlive the quiet below.
            self.block.runtime.context().post(unsafe { CheckedOperation::new(operation) });
        }
        self.block.runtime.context().complete_all();
    }
}
