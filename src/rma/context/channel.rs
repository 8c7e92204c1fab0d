//! Reserve and commit: how the library's own buffers get from one arena to another.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;

use super::Runtime;
use crate::fabric::{AccessWidth, Action, Address, Operation, Region, Signal, SignalOp};

/// One PE's end of a stretch of memory that it takes turns with a peer to use.
///
/// Where the two map each other there is one copy, which both use in place, and a commit is only a
/// signal. Otherwise each has a copy at an offset of its own, and a commit is a put with signal.
pub(crate) struct SignalChannel {
    pe: usize,
    /// Where this PE reads and writes.
    memory: NonNull<u8>,
    /// The offset of the peer's copy in its arena, if there are two copies.
    copy: Option<usize>,
}

impl SignalChannel {
    /// The end that stages at `here` in this PE's arena, unless it can use the peer's `there`.
    pub fn outbound(context: &Runtime, pe: usize, here: usize, there: usize) -> Self {
        match context.arena(pe, there) {
            Some(memory) => Self { pe, memory, copy: None },
            None => Self { pe, memory: context.own_arena(here), copy: Some(there) },
        }
    }

    /// The other end of [`SignalChannel::outbound`].
    pub fn inbound(context: &Runtime, pe: usize, here: usize, there: usize) -> Self {
        let copy = context.arena(pe, there).is_none().then_some(there);
        Self { pe, memory: context.own_arena(here), copy }
    }

    pub fn pe(&self) -> usize {
        self.pe
    }

    /// Whether the two ends use one copy.
    pub fn is_in_place(&self) -> bool {
        self.copy.is_none()
    }

    pub fn memory(&self) -> NonNull<u8> {
        self.memory
    }

    /// Shows `bytes` to the peer, and then signals the word at offset `word` of its arena.
    ///
    /// # Safety
    ///
    /// `bytes`, widened to multiples of 8, and `word` lie in memory reserved on both PEs. Neither
    /// PE touches those bytes until the peer has seen the signal, and this PE does not until the
    /// peer has signalled back.
    pub unsafe fn commit(&self, context: &Runtime, bytes: Range<usize>, word: usize, op: SignalOp) {
        let arena = |offset| Address { region: Region::Arena, offset };
        let (start, offset, bytes) = match self.copy {
            Some(copy) if !bytes.is_empty() => {
                let start = bytes.start / 8 * 8;
                (start, copy + start, bytes.end.next_multiple_of(8) - start)
            }
            _ => (0, word, 0),
        };
        let from = self.memory.as_ptr().wrapping_add(start);
        let signal = Some(Signal { at: arena(word), op });
        let action = Action::Write { from, bytes, signal };
        let write = Operation { pe: self.pe, at: arena(offset), width: AccessWidth::Eight, action };
        // SAFETY: the caller's terms. The peer cannot signal back before the source has been read.
        unsafe { context.post(&write) }
    }
}

impl Runtime {
    fn arena(&self, pe: usize, offset: usize) -> Option<NonNull<u8>> {
        assert!(offset <= self.job.arena_bytes);
        // SAFETY: the offset is inside the region.
        self.progress.fabric.map(pe, Region::Arena).map(|base| unsafe { base.add(offset) })
    }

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
