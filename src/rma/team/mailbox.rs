//! Where one PE of a tree leaves a letter for another.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Acquire;

use super::call::Signature;
use crate::fabric::{SignalOp, take_flags};
use crate::rma::{Runtime, SignalChannel};

/// The most that one letter carries.
pub(super) const PAYLOAD_BYTES: usize = 64 << 10;

/// Offsets in a mailbox. A letter from another node raises a flag. One from this node stores its
/// round, on one cache line with a short payload: unless the head changes, no other line moves.
const FLAG: usize = 0;
const SHORT: usize = 128;
const ROUND: usize = SHORT + 56;
const HEAD: usize = 256;
const LONG: usize = HEAD + size_of::<Head>();
pub(super) const MAILBOX_BYTES: usize = LONG + PAYLOAD_BYTES;

/// Any bytes are one.
#[derive(Clone, Copy, PartialEq)]
#[repr(C, align(128))]
pub(super) struct Head {
    pub signature: Signature,
    /// Two ranks that made different calls; or two equal numbers.
    pub discord: [u32; 2],
    /// The part of the round's bytes that the payload is.
    pub part: [u32; 2],
}

impl Head {
    pub fn part(&self) -> Range<usize> {
        self.part[0] as usize..self.part[1] as usize
    }

    fn payload(&self) -> Range<usize> {
        let start = if self.part().len() <= ROUND - SHORT { SHORT } else { LONG };
        start..start + self.part().len().min(PAYLOAD_BYTES)
    }
}

/// One PE's end of a mailbox, which the two ends take turns to write.
pub(super) struct Mailbox {
    channel: SignalChannel,
    /// The offsets of this PE's copy and of the peer's, in their arenas. Within a node letters are
    /// in only one of them, but each end has its own word for the round.
    here: usize,
    there: usize,
}

impl Mailbox {
    /// Within a node, letters lie with the PE that is the `host`.
    ///
    /// # Safety
    ///
    /// `pe` makes the other end. Both copies are zeroed, aligned to 128, and for those two alone.
    pub unsafe fn new(
        runtime: &Runtime,
        pe: usize,
        here: usize,
        there: usize,
        is_host: bool,
    ) -> Self {
        let end = if is_host { SignalChannel::inbound } else { SignalChannel::outbound };
        Self { channel: end(runtime, pe, here, there), here, there }
    }

    pub fn pe(&self) -> usize {
        self.channel.pe()
    }

    fn word<'a>(&self, runtime: &'a Runtime) -> &'a AtomicU64 {
        let word = if self.channel.is_in_place() { ROUND } else { FLAG };
        &runtime.signal_words(self.here + word, 1)[0]
    }

    /// Whether the letter of this round is there, and has not been awaited yet.
    pub fn has_come(&self, runtime: &Runtime, round: u64) -> bool {
        self.word(runtime).load(Acquire) == if self.channel.is_in_place() { round } else { 1 }
    }

    /// Returns a test of whether the letter of this round has come, to be called until it says so.
    pub fn watch<'a>(&self, runtime: &'a Runtime, round: u64) -> impl Fn() -> bool + use<'a> {
        let (word, is_in_place) = (self.word(runtime), self.channel.is_in_place());
        move || if is_in_place { word.load(Acquire) == round } else { take_flags(word) != 0 }
    }

    /// The last letter, whichever end wrote it. Its payload is aligned to 128.
    ///
    /// # Safety
    ///
    /// That has been written or has come, and neither end writes another while this is in use.
    pub unsafe fn read(&self) -> (&Head, &[u8]) {
        // SAFETY: the caller's terms; a payload stays in the mailbox.
        unsafe {
            let head: &Head = self.channel.memory().add(HEAD).cast().as_ref();
            let start = self.channel.memory().add(head.payload().start);
            (head, std::slice::from_raw_parts(start.as_ptr(), head.payload().len()))
        }
    }

    /// # Safety
    ///
    /// The peer has read the last letter, and writes none before it has this one.
    pub unsafe fn send(
        &self,
        runtime: &Runtime,
        round: u64,
        head: &Head,
        write: impl FnOnce(&mut [u8]),
    ) {
        let (memory, payload) = (self.channel.memory(), head.payload());
        let (word, signal) = match self.channel.is_in_place() {
            true => (ROUND, SignalOp::Set(round)),
            false => (FLAG, SignalOp::Raise(1)),
        };
        // SAFETY: the caller's terms; the signal that the peer watches is outside the letter.
        unsafe {
            let last: &mut Head = memory.add(HEAD).cast().as_mut();
            if last != head {
                *last = *head;
            }
            write(std::slice::from_raw_parts_mut(
                memory.add(payload.start).as_ptr(),
                payload.len(),
            ));
            self.channel.commit(runtime, SHORT..payload.end.max(LONG), self.there + word, signal);
        }
    }
}
