//! One PE's ends of the links of one hop. Links move slots, and know nothing of routes or items.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;

use super::buffer::slot_bytes;
use super::plan::Plan;
use super::ring::Ring;
use super::route::Side;
use super::stage;
use crate::fabric::{SignalOp, take_flags};
use crate::rma::{Block, Runtime, SignalChannel, Team, Volume};
use crate::tools::{HopCounts, Kind, Operation, QueueCounts};

/// The memory of one buffer, while it is this PE's turn with it.
///
/// It is kept beside the [`Links`] that gave it, whose block keeps the memory reserved.
pub(super) struct Slot {
    memory: NonNull<u8>,
    bytes: usize,
    link: u32,
    index: u16,
    /// Whether the memory is the link's stage, which stands in for the slot.
    is_staged: bool,
}

impl Slot {
    pub fn link(&self) -> usize {
        self.link as usize
    }

    pub fn index(&self) -> usize {
        self.index as usize
    }

    /// The start of the bytes, which stays valid for writes when the slot is moved.
    pub fn as_non_null(&mut self) -> NonNull<u8> {
        self.memory
    }
}

impl Deref for Slot {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: there is one `Slot` for this memory, and the peer leaves it alone meanwhile.
        unsafe { std::slice::from_raw_parts(self.memory.as_ptr(), self.bytes) }
    }
}

impl DerefMut for Slot {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.memory.as_ptr(), self.bytes) }
    }
}

struct End {
    rank: usize,
    channel: SignalChannel,
    ring: Ring,
    /// Its [stage], if it has one that no slot is using.
    stage: Option<NonNull<u8>>,
    /// The flag of the link's first slot, counters in bits from the start of the peer's arena.
    peer_flag: usize,
    /// Buffers that this end has numbered; wraps.
    sequence: u32,
}

pub(super) struct Links {
    block: Rc<Block>,
    ends: Box<[End]>,
    /// The offset in this PE's arena of the flags that peers raise.
    flags: usize,
    slots: usize,
    slot_bytes: usize,
    /// The doorbell when the flags were last all taken.
    seen: Option<u32>,
    /// The bytes of all slots that were passed, as far as they were used.
    pub bytes: u64,
    counts: Arc<QueueCounts>,
    hop: usize,
}

impl Links {
    /// # Safety
    ///
    /// Every member of the team reserved `block` for this same plan, and makes each side of each
    /// hop once.
    pub unsafe fn new(
        team: &Team,
        block: &Rc<Block>,
        plan: &Plan,
        hop: usize,
        side: Side,
        counts: Arc<QueueCounts>,
    ) -> Self {
        let far_side = if side == Side::Sending { Side::Receiving } else { Side::Sending };
        let channel =
            if side == Side::Sending { SignalChannel::outbound } else { SignalChannel::inbound };
        let (start, own) = (block.bytes.start, plan.area(team.rank(), hop, side));
        let peers = plan.peers(team.rank(), hop, side);
        let ends = peers.iter().enumerate().map(|(link, peer)| {
            let far = plan.area(peer.rank, hop, far_side);
            let each = |side| {
                if side == Side::Sending { plan.sender_bytes(hop) } else { plan.link_bytes() }
            };
            let here = start + own.buffers + link * each(side);
            let there = start + far.buffers + peer.link * each(far_side);
            let channel = channel(&block.runtime, team.pe_of(peer.rank), here, there);
            let is_staged = side == Side::Sending
                && plan.has_stages(hop)
                && channel.is_in_place()
                && peer.rank != team.rank();
            End {
                rank: peer.rank,
                channel,
                stage: is_staged.then(|| block.runtime.own_arena(here)),
                ring: Ring::new(plan.slots, side == Side::Sending),
                peer_flag: (start + far.flags) * 8 + peer.link * plan.slots,
                // This wraps in a link's first buffers, so that path cannot rot unseen.
                sequence: u32::MAX - 2,
            }
        });
        Self {
            block: block.clone(),
            ends: ends.collect(),
            flags: start + own.flags,
            slots: plan.slots,
            slot_bytes: slot_bytes(plan.buffer_bytes),
            seen: None,
            bytes: 0,
            counts,
            hop,
        }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn runtime(&self) -> &Runtime {
        &self.block.runtime
    }

    pub fn counts(&self) -> &HopCounts {
        &self.counts[self.hop]
    }

    /// The rank at the far end of a link.
    pub fn rank(&self, link: usize) -> usize {
        self.ends[link].rank
    }

    /// The PE at the far end of a link.
    pub fn pe(&self, link: usize) -> usize {
        self.ends[link].channel.pe()
    }

    /// Whether no slot of a link is at the far end, or on its way.
    pub fn all_here(&self, link: usize) -> bool {
        self.ends[link].ring.all_here()
    }

    /// The number of the link's next buffer.
    pub fn next_sequence(&mut self, link: usize) -> u32 {
        let sequence = &mut self.ends[link].sequence;
        std::mem::replace(sequence, sequence.wrapping_add(1))
    }

    /// Finds the slots that have come to this end, and calls `landed` with the link and index of
    /// each.
    pub fn collect(&mut self, mut landed: impl FnMut(&mut Self, usize, usize)) {
        let doorbell = Some(self.runtime().progress.doorbell());
        if std::mem::replace(&mut self.seen, doorbell) == doorbell {
            return;
        }
        let (block, count) = (self.block.clone(), (self.len() * self.slots).div_ceil(64));
        let words = block.runtime.signal_words(self.flags, count);
        for (word, mut flags) in words.iter().map(take_flags).enumerate() {
            while flags != 0 {
                let flag = word * 64 + flags.trailing_zeros() as usize;
                flags &= flags - 1;
                self.ends[flag / self.slots].ring.land(flag % self.slots);
                landed(self, flag / self.slots, flag % self.slots);
            }
        }
    }

    /// The link's next slot, if it has come to this end.
    pub fn take(&mut self, link: usize) -> Option<Slot> {
        let end = &mut self.ends[link];
        let index = end.ring.take()?;
        // SAFETY: the plan reserves `slots` of this size behind the passage.
        let memory = unsafe { end.channel.memory().add(index * self.slot_bytes) };
        Some(Slot {
            memory,
            bytes: self.slot_bytes,
            link: link as u32,
            index: index as u16,
            is_staged: false,
        })
    }

    /// The same slot, to be filled in its link's stage if there is one.
    pub fn staged(&mut self, slot: Slot) -> Slot {
        match self.ends[slot.link()].stage.take() {
            Some(memory) => Slot { memory, is_staged: true, ..slot },
            None => slot,
        }
    }

    /// Passes a slot to the far end, which can then read `bytes` of it. `load` is the items or
    /// replies among those.
    pub fn pass(&mut self, slot: Slot, bytes: Range<usize>, load: Volume) {
        let (end, start) = (&mut self.ends[slot.link()], slot.index() * self.slot_bytes);
        // SAFETY: as in `take`.
        let memory = unsafe { end.channel.memory().add(start) };
        assert!((slot.is_staged || memory == slot.memory) && bytes.end <= slot.bytes);
        if slot.is_staged {
            // SAFETY: both are whole lines of a slot's size, and it is still this PE's turn.
            unsafe { stage::unload(slot.memory, memory, bytes.end) };
            end.stage = Some(slot.memory);
        }
        end.ring.pass();
        self.bytes += bytes.len() as u64;
        let flag = end.peer_flag + slot.index();
        let (bytes, raise) = (start + bytes.start..start + bytes.end, 1 << (flag % 64));
        let runtime = &self.block.runtime;
        // SAFETY: the bytes are in the slot, which is given up until the peer raises its flag here.
        let commit =
            || unsafe { end.channel.commit(runtime, bytes, flag / 64 * 8, SignalOp::Raise(raise)) };
        if load.bytes == 0 {
            return commit();
        }
        runtime.pe_state.intercept(
            Operation::transfer(Kind::Flush, end.channel.pe(), load.ops, load.bytes),
            commit,
        );
    }
}
