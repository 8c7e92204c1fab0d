//! A step in which each member puts a piece directly to every other member. All-to-all is built on
//! it, and so are reductions that are too long for the tree.
//!
//! Steps alternate between the two halves of a buffer, and each step ends in a sync. So while a
//! member reads one half, its peers can be writing only to the other half.

use std::ops::Range;

use super::staging::{Rma, StagingBuffer};
use super::{Call, Team};
use crate::Result;
use crate::rma::heap::BLOCK_ALIGN;

/// What a member receives in one step, unless its team is very large. Within a node this fits a
/// core's cache; across nodes it is worth a round trip.
const STEP_BYTES: [usize; 2] = [256 << 10, 512 << 10];
const MIN_PIECE_BYTES: usize = 1 << 10;

pub(super) struct ExchangeBuffer {
    buffer: StagingBuffer,
    /// The steps that have succeeded with this buffer, which is the same number on every member.
    steps: usize,
}

impl Team {
    /// The most elements of this size to send to each member in one step.
    pub(super) fn max_piece_len(&self, element_bytes: usize) -> usize {
        (STEP_BYTES[usize::from(!self.runtime.job.all_mapped)] / self.size())
            .max(MIN_PIECE_BYTES)
            .div_ceil(element_bytes)
    }

    /// Collective: sends the range `sent(rank)` of `bytes` to every other rank, and then merges what
    /// each rank sent to this PE into the range `received(rank)`.
    ///
    /// No range is longer than `slot_bytes`, which the arguments of `call` must determine. A received
    /// piece is aligned to any power of two up to 128 that divides `slot_bytes`.
    #[allow(unsafe_code)]
    pub(super) fn exchange(
        &self,
        call: &Call<'_>,
        bytes: &mut [u8],
        slot_bytes: usize,
        [sent, received]: [&dyn Fn(usize) -> Range<usize>; 2],
        merge: &dyn Fn(&mut [u8], &[u8]),
    ) -> Result<()> {
        let Ok(mut guard) = self.exchange_buffer.try_borrow_mut() else {
            self.refuse_reentry(None)
        };
        let needed = 2 * (self.size() * slot_bytes).next_power_of_two().max(BLOCK_ALIGN);
        if guard.as_ref().is_none_or(|old| old.buffer.bytes().len() < needed) {
            let buffer = StagingBuffer::new(self, call, needed)?;
            *guard = Some(ExchangeBuffer { buffer, steps: 0 });
        }
        let ExchangeBuffer { buffer, steps } = guard.as_mut().expect("the buffer was just made");
        let half = *steps % 2 * (buffer.bytes().len() / 2);
        let slot = |rank: usize, len: usize| {
            assert!(len <= slot_bytes);
            half + rank * slot_bytes
        };
        // Each member starts with the next rank, so that members do not all target one rank at once.
        let others = (self.rank() + 1..self.size()).chain(0..self.rank());
        buffer.copy(others.clone().map(|rank| {
            let piece = &bytes[sent(rank)];
            self.counts.bytes.add(piece.len() as u64);
            (rank, slot(self.rank(), piece.len()), Rma::Put(piece))
        }));
        self.sync_on(call)?;
        *steps += 1;
        for rank in others {
            let into = &mut bytes[received(rank)];
            let start = self.runtime.own_arena(buffer.bytes().start + slot(rank, into.len()));
            // SAFETY: the slot is in this step's half, and every put to that half was complete before
            // the sync. A peer puts there again only after another step has succeeded, and `guard`
            // keeps this PE from joining another step.
            merge(into, unsafe { std::slice::from_raw_parts(start.as_ptr(), into.len()) });
        }
        Ok(())
    }
}
