//! The put-with-signal channel, over which links and mailboxes move buffers between arenas.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;

use super::context::CheckedOperation;
use super::runtime::Runtime;
use crate::fabric::{AccessWidth, Action, Address, Operation, Region, Signal, SignalOp};

/// One PE's end of a buffer that this PE and a peer use in alternation.
///
/// Within a node there is one copy of the buffer, which both PEs use in place, and a commit is only
/// a signal. Between nodes each PE has a copy in its own arena, and a commit is a put with signal.
pub(crate) struct SignalChannel {
    pe: usize,
    /// The copy that this PE reads and writes.
    memory: NonNull<u8>,
    /// The offset of the peer's copy in the peer's arena, if there are two copies.
    peer_copy: Option<usize>,
}

impl SignalChannel {
    /// The end that works in place at offset `there` in the peer's arena if the peer is mapped, and
    /// else in a copy at offset `here` in this PE's arena.
    pub fn outbound(runtime: &Runtime, pe: usize, here: usize, there: usize) -> Self {
        match runtime.arena(pe, there) {
            Some(memory) => Self { pe, memory, peer_copy: None },
            None => Self { pe, memory: runtime.own_arena(here), peer_copy: Some(there) },
        }
    }

    /// The other end of [`SignalChannel::outbound`], which always works at `here`.
    pub fn inbound(runtime: &Runtime, pe: usize, here: usize, there: usize) -> Self {
        let peer_copy = runtime.arena(pe, there).is_none().then_some(there);
        Self { pe, memory: runtime.own_arena(here), peer_copy }
    }

    /// The peer's number in the job.
    pub fn pe(&self) -> usize {
        self.pe
    }

    /// Whether the two ends use one copy.
    pub fn is_in_place(&self) -> bool {
        self.peer_copy.is_none()
    }

    pub fn memory(&self) -> NonNull<u8> {
        self.memory
    }

    /// Makes `bytes` of the buffer visible to the peer, and then signals the word at offset `word` in
    /// the peer's arena.
    ///
    /// # Safety
    ///
    /// `bytes`, widened to multiples of 8, and `word` lie in memory that is reserved on both PEs. The
    /// peer does not touch those bytes until it has seen the signal, and this PE does not touch them
    /// until the peer has signalled back.
    pub unsafe fn commit(&self, runtime: &Runtime, bytes: Range<usize>, word: usize, op: SignalOp) {
        let arena = |offset| Address { region: Region::Arena, offset };
        let (start, offset, bytes) = match self.peer_copy {
            Some(copy) if !bytes.is_empty() => {
                let start = bytes.start / 8 * 8;
                (start, copy + start, bytes.end.next_multiple_of(8) - start)
            }
            _ => (0, word, 0),
        };
        let from = self.memory.as_ptr().wrapping_add(start);
        let action = Action::Write { from, bytes, signal: Some(Signal { at: arena(word), op }) };
        let write = Operation { pe: self.pe, at: arena(offset), width: AccessWidth::Eight, action };
        // SAFETY: both ranges are reserved, and this PE leaves the source alone until the peer has
        // signalled back, which the peer cannot do before the source has been read.
        runtime.context().post(unsafe { CheckedOperation::new(write) });
    }
}

impl Runtime {
    /// The address of an offset in a PE's arena, if that PE is mapped.
    fn arena(&self, pe: usize, offset: usize) -> Option<NonNull<u8>> {
        assert!(offset <= self.job.arena_bytes);
        NonNull::new(self.pe_state.fabric.map(pe, Region::Arena)?.as_ptr().wrapping_add(offset))
    }

    /// The address of an offset in this PE's arena.
    pub fn own_arena(&self, offset: usize) -> NonNull<u8> {
        self.arena(self.job.rank, offset).expect("a PE maps its own memory")
    }

    /// Words of this PE's arena that peers signal. `offset` is a multiple of 8.
    pub fn signal_words(&self, offset: usize, count: usize) -> &[AtomicU64] {
        assert!(
            offset.is_multiple_of(8) && count <= self.job.arena_bytes.saturating_sub(offset) / 8
        );
        // SAFETY: the words are aligned and inside the arena, which lives as long as the fabric.
        // Code that makes a plain slice of the arena keeps its signal words out of that slice.
        unsafe { std::slice::from_raw_parts(self.own_arena(offset).as_ptr().cast(), count) }
    }
}
