//! A step in which each member writes straight to every other: for all-to-all, and for reductions
//! that are too long for the tree.
//!
//! Steps use the two halves of a block in turn, and each ends when all have met. So while a member
//! reads one half, its peers can be no further than writing to the other.
#![allow(unsafe_code)]

use std::cell::RefMut;
use std::ptr::NonNull;

use super::{Call, Team};
use crate::Result;
use crate::fabric::{AccessWidth, Action, Address, Operation, Region};
use crate::rma::context::CheckedOperation;
use crate::rma::heap::{BLOCK_ALIGN, Block};

/// What a member takes in at one step, unless its team is very large: within a node what fits a
/// core's cache, and across nodes what is worth a round trip.
const STEP_BYTES: [usize; 2] = [256 << 10, 512 << 10];
const LEAST_PIECE_BYTES: usize = 1 << 10;

pub(super) struct Scratch {
    block: Block,
    /// The steps that all members have taken with it.
    steps: usize,
}

/// What the other members have written in a step.
pub(super) struct Inbox<'a> {
    /// No step can be taken while this is held.
    _scratch: RefMut<'a, Option<Scratch>>,
    start: NonNull<u8>,
    slot_bytes: usize,
    slots: usize,
}

impl Inbox<'_> {
    /// The start of a member's piece. It is aligned as far as the length of slots is, up to 128.
    pub fn of(&self, rank: usize, bytes: usize) -> &[u8] {
        assert!(rank < self.slots && bytes <= self.slot_bytes);
        // SAFETY: the slot is in the half, which nobody writes to until this PE's next step is over.
        unsafe {
            std::slice::from_raw_parts(self.start.add(rank * self.slot_bytes).as_ptr(), bytes)
        }
    }
}

impl Team {
    /// How many elements of this size to give each member in one step.
    pub(super) fn most_exchanged(&self, element_bytes: usize) -> usize {
        (STEP_BYTES[usize::from(!self.runtime.job.all_mapped)] / self.size())
            .max(LEAST_PIECE_BYTES)
            .div_ceil(element_bytes)
    }

    /// The other ranks, in an order that differs from theirs.
    pub(super) fn others(&self) -> impl Iterator<Item = usize> + use<> {
        (self.rank() + 1..self.size()).chain(0..self.rank())
    }

    /// Gives each other member its piece, of at most `slot_bytes`, which the call's terms fix.
    pub(super) fn exchange<'a>(
        &self,
        call: &Call<'_>,
        slot_bytes: usize,
        piece: impl Fn(usize) -> &'a [u8],
    ) -> Result<Inbox<'_>> {
        let Ok(mut place) = self.scratch.try_borrow_mut() else { self.refuse_reentry() };
        let needed = 2 * (self.size() * slot_bytes).next_power_of_two().max(BLOCK_ALIGN);
        if place.as_ref().is_none_or(|scratch| scratch.block.bytes.len() < needed) {
            *place = Some(Scratch { block: self.reserve(call, Region::Arena, needed)?, steps: 0 });
        }
        let Scratch { block, steps } = place.as_mut().expect("it was just made");
        let half = block.bytes.start + *steps % 2 * (block.bytes.len() / 2);
        let at = Address { region: Region::Arena, offset: half + self.rank() * slot_bytes };
        for (rank, piece) in self.others().map(|rank| (rank, piece(rank))) {
            assert!(piece.len() <= slot_bytes);
            self.counts.bytes.add(piece.len() as u64);
            let action = Action::Write { from: piece.as_ptr(), bytes: piece.len(), signal: None };
            let write = Operation { pe: self.pe_of(rank), at, width: AccessWidth::One, action };
            // SAFETY: every member has this block, and reads the half only if all then meet in the
            // same call. The piece outlasts the quiet.
            unsafe { self.runtime.context().post(CheckedOperation::new(write)) };
        }
        self.runtime.context().complete_all();
        self.sync_on(call)?;
        *steps += 1;
        Ok(Inbox {
            start: self.runtime.own_arena(half),
            slot_bytes,
            slots: self.size(),
            _scratch: place,
        })
    }
}
