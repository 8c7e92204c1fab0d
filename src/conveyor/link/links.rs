//! One PE's ends of the links on one side of a hop, and the slots that those ends own.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;

use super::packing::{Direction, Packer};
use super::ring::Ring;
use super::stage;
use crate::fabric::{SignalOp, take_flags};
use crate::rma::{Block, Runtime, SignalChannel, Team, Volume};
use crate::tools::{HopCounts, Kind, Operation, QueueCounts};

/// Whether a PE sends or receives the items of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LinkSide {
    Sending,
    Receiving,
}

/// Where a PE's links on one side of a hop lie. Offsets count from the start of the conveyor's
/// block.
pub(crate) struct LinkMap {
    pub hop: usize,
    pub side: LinkSide,
    /// The slots of each link.
    pub slots: usize,
    /// A whole number of cache lines.
    pub slot_bytes: usize,
    /// The offset on this PE of the flags that peers raise: a bit for each slot of each link.
    pub flags: usize,
    /// Whether buffers that go to other nodes are packed.
    pub packing: bool,
    pub links: Vec<LinkAddress>,
}

/// Where the two ends of one link lie.
pub(crate) struct LinkAddress {
    /// The peer's rank.
    pub rank: usize,
    /// The offset of the link's memory on this PE.
    pub local: usize,
    /// The offset of the link's memory on the peer.
    pub remote: usize,
    /// The offset, in bits, of the peer's flag for the link's first slot.
    pub remote_flag: usize,
    /// Whether `local` has room for a [stage], should the slots lie in the peer's memory.
    pub has_stage: bool,
}

/// Exclusive access to the memory of one buffer, which lasts until [`Links::pass`] gives it up.
///
/// A slot must not be used after the [`Links`] that made it are dropped, since those keep the
/// memory reserved.
pub(crate) struct Slot {
    /// Nothing else reads or writes this memory while the `Slot` exists.
    memory: NonNull<[u8]>,
    link: u32,
    index: u16,
    /// Whether `memory` is the link's stage, which stands in for the slot.
    is_staged: bool,
}

impl Slot {
    /// The index of the slot's link.
    pub fn link(&self) -> usize {
        self.link as usize
    }

    /// The index of the slot within its link.
    pub fn index(&self) -> usize {
        self.index as usize
    }

    /// A slot in private memory that is never freed.
    #[cfg(all(test, target_arch = "x86_64"))]
    pub fn leak(link: usize, bytes: Vec<u8>) -> Self {
        Self { memory: bytes.leak().into(), link: link as u32, index: 0, is_staged: false }
    }
}

impl Deref for Slot {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the memory is reserved and initialised. The ring gives out one `Slot` for it at a
        // time, and the peer does not write it until that `Slot` has been passed.
        unsafe { self.memory.as_ref() }
    }
}

impl DerefMut for Slot {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: this is the only `Slot` for the memory, and it is borrowed exclusively. The peer
        // neither reads nor writes the memory until the `Slot` has been passed.
        unsafe { self.memory.as_mut() }
    }
}

/// This PE's end of one link.
struct LinkEnd {
    rank: usize,
    /// Leads to the link's slots, which lie one after another.
    channel: SignalChannel,
    ring: Ring,
    /// The link's [stage], if it has one and no `Slot` holds it.
    stage: Option<NonNull<u8>>,
    /// The peer's flag for the link's first slot, in bits from the start of the peer's arena.
    remote_flag: usize,
    /// The sequence number of the link's next buffer.
    sequence: u32,
}

pub(crate) struct Links {
    block: Rc<Block>,
    ends: Box<[LinkEnd]>,
    /// The offset in this PE's arena of the flags that peers raise.
    flags: usize,
    /// The slots of each link.
    pub slots: usize,
    slot_bytes: usize,
    /// The value of the doorbell just before the last scan of the flags.
    doorbell: Option<u32>,
    /// The used bytes of all the slots that have been passed.
    pub bytes_sent: u64,
    /// The slots that this PE has passed to other nodes, and that have arrived from other nodes,
    /// since the owner of the links last reset these counts. Within a node a slot arrives as it is
    /// passed, so such slots are not counted.
    pub remote_passed: i64,
    pub remote_arrived: i64,
    /// Present if buffers that go to other nodes are packed.
    packer: Option<Packer>,
    counts: Arc<QueueCounts>,
    pub hop: usize,
}

impl Links {
    /// # Safety
    ///
    /// The slots, stages and flags that `map` names lie within `block` and overlap nothing else.
    /// Only these links and their other ends use that memory, and each peer makes its end once,
    /// from a map that mirrors this one.
    pub unsafe fn new(
        team: &Team,
        block: &Rc<Block>,
        map: LinkMap,
        counts: Arc<QueueCounts>,
    ) -> Self {
        let (start, is_sending) = (block.bytes.start, map.side == LinkSide::Sending);
        let connect = if is_sending { SignalChannel::outbound } else { SignalChannel::inbound };
        let ends = map.links.iter().map(|link| {
            let (local, remote) = (start + link.local, start + link.remote);
            let channel = connect(&block.runtime, team.pe_of(link.rank), local, remote);
            let is_staged = link.has_stage && channel.is_in_place() && link.rank != team.rank();
            LinkEnd {
                rank: link.rank,
                channel,
                stage: is_staged.then(|| block.runtime.own_arena(local)),
                ring: Ring::new(map.slots, is_sending),
                remote_flag: start * 8 + link.remote_flag,
                // The number wraps within a link's first buffers, so every test covers the wrap.
                sequence: u32::MAX - 2,
            }
        });
        Self {
            block: block.clone(),
            ends: ends.collect(),
            flags: start + map.flags,
            slots: map.slots,
            slot_bytes: map.slot_bytes,
            doorbell: None,
            bytes_sent: 0,
            remote_passed: 0,
            remote_arrived: 0,
            packer: map.packing.then(|| Packer::new(map.slot_bytes)),
            counts,
            hop: map.hop,
        }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn runtime(&self) -> &Runtime {
        &self.block.runtime
    }

    /// The performance variables of the hop.
    pub fn counts(&self) -> &HopCounts {
        &self.counts[self.hop]
    }

    /// The team rank of a link's peer.
    pub fn rank(&self, link: usize) -> usize {
        self.ends[link].rank
    }

    /// The PE number of a link's peer.
    pub fn pe(&self, link: usize) -> usize {
        self.ends[link].channel.pe()
    }

    /// Whether this end owns every slot of a link.
    pub fn owns_all(&self, link: usize) -> bool {
        self.ends[link].ring.owns_all()
    }

    /// Takes the sequence number of a link's next buffer.
    pub fn next_sequence(&mut self, link: usize) -> u32 {
        let sequence = &mut self.ends[link].sequence;
        std::mem::replace(sequence, sequence.wrapping_add(1))
    }

    /// Finds the slots that peers have passed to this PE, and calls `arrived` with the link and the
    /// index of each. Scans no flag unless the doorbell has rung since the last scan.
    pub fn collect(&mut self, mut arrived: impl FnMut(&mut Self, usize, usize)) {
        let doorbell = Some(self.runtime().progress.doorbell());
        if std::mem::replace(&mut self.doorbell, doorbell) == doorbell {
            return;
        }
        let (block, count) = (self.block.clone(), (self.len() * self.slots).div_ceil(64));
        let words = block.runtime.signal_words(self.flags, count);
        for (word, mut flags) in words.iter().map(take_flags).enumerate() {
            while flags != 0 {
                let flag = word * 64 + flags.trailing_zeros() as usize;
                flags &= flags - 1;
                let end = &mut self.ends[flag / self.slots];
                end.ring.arrive(flag % self.slots);
                self.remote_arrived += i64::from(!end.channel.is_in_place());
                arrived(self, flag / self.slots, flag % self.slots);
            }
        }
    }

    /// Takes a link's next slot, if that slot has been collected.
    pub fn take(&mut self, link: usize) -> Option<Slot> {
        let index = self.ends[link].ring.take()?;
        Some(self.slot(link, index))
    }

    /// Makes a `Slot` for memory that the ring has given to this end. The caller must not
    /// dereference the result while another `Slot` has the same memory.
    fn slot(&self, link: usize, index: usize) -> Slot {
        let first = self.ends[link].channel.memory();
        let start = first.map_addr(|first| first.saturating_add(index * self.slot_bytes));
        let memory = NonNull::slice_from_raw_parts(start, self.slot_bytes);
        Slot { memory, link: link as u32, index: index as u16, is_staged: false }
    }

    /// Redirects writes to a slot into its link's stage, if the link has a free stage.
    pub fn staged(&mut self, slot: Slot) -> Slot {
        let Some(stage) = self.ends[slot.link()].stage.take() else { return slot };
        let memory = NonNull::slice_from_raw_parts(stage, self.slot_bytes);
        Slot { memory, is_staged: true, ..slot }
    }

    /// Packs the range `records` of a slot, if packing is on, the link crosses a network and the records
    /// shrink. Returns the range to pass in that case. A record has `size` bytes.
    pub fn pack(
        &mut self,
        slot: &mut Slot,
        records: Range<usize>,
        size: usize,
        direction: Direction,
    ) -> Option<Range<usize>> {
        self.packer_of(slot)?.pack(slot, records, size, direction)
    }

    /// Undoes the peer's [`Links::pack`], which had the same arguments.
    pub fn unpack(
        &mut self,
        slot: &mut Slot,
        records: Range<usize>,
        size: usize,
        direction: Direction,
    ) {
        if let Some(packer) = self.packer_of(slot) {
            packer.unpack(slot, records, size, direction);
        }
    }

    fn packer_of(&mut self, slot: &Slot) -> Option<&mut Packer> {
        self.packer.as_mut().filter(|_| !self.ends[slot.link()].channel.is_in_place())
    }

    /// Passes a slot to the peer, which can then read the range `bytes` of the slot. `payload` is
    /// the items or replies in that range, as tools are told of them.
    pub fn pass(&mut self, slot: Slot, bytes: Range<usize>, payload: Volume) {
        let mut target = self.slot(slot.link(), slot.index());
        assert!(
            (slot.is_staged || target.memory.addr() == slot.memory.addr())
                && bytes.end <= self.slot_bytes
        );
        let (end, start) = (&mut self.ends[slot.link()], slot.index() * self.slot_bytes);
        if slot.is_staged {
            stage::copy(&slot, &mut target, bytes.end);
            end.stage = Some(slot.memory.cast());
        }
        end.ring.pass();
        self.remote_passed += i64::from(!end.channel.is_in_place());
        self.bytes_sent += bytes.len() as u64;
        let flag = end.remote_flag + slot.index();
        let (bytes, raise) = (start + bytes.start..start + bytes.end, 1 << (flag % 64));
        let runtime = &self.block.runtime;
        // SAFETY: the bytes lie in the slot, and the flag in the peer's block. The `Slot` is
        // consumed here, and the ring makes no other until the peer has signalled back.
        let commit =
            || unsafe { end.channel.commit(runtime, bytes, flag / 64 * 8, SignalOp::Raise(raise)) };
        if payload.bytes == 0 {
            return commit();
        }
        let flush = Operation::transfer(Kind::Flush, end.channel.pe(), payload.ops, payload.bytes);
        runtime.pe_state.intercept(flush, commit);
    }
}
