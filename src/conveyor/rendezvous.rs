//! Moves an item that is too large for a buffer straight from its source to its target.
//!
//! The target calls for each piece when it has reached the item's place in line, and calls once
//! more when it has all. A PE sends one such item and receives one at a time. So each of its two
//! counters has one writer at a time, and its memory does not grow with the PEs that send to it.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::Ordering::Acquire;

use crate::fabric::SignalOp;
use crate::rma::{Block, ProgressHook, SignalChannel};
use crate::tools::{Kind, Operation};

/// Offsets in the area: the count of calls, the count of pieces, and then room for a piece going
/// out and one coming in.
const CALLS: usize = 0;
const PIECES: usize = 128;
const OUTGOING: usize = 256;

pub(super) fn area_bytes(piece_bytes: usize) -> usize {
    OUTGOING + 2 * piece_bytes
}

struct Transfer {
    channel: SignalChannel,
    /// All of the item at the source, and what has come of it at the target.
    bytes: Vec<u8>,
    /// What is still to be moved.
    left: usize,
}

#[derive(Default)]
struct Side {
    transfer: Option<Transfer>,
    /// The peer's signals that have been acted on.
    signals: u64,
}

pub(super) struct Rendezvous {
    block: Rc<Block>,
    /// Where the area starts in every member's arena.
    start: usize,
    piece_bytes: usize,
    outgoing: RefCell<Side>,
    incoming: RefCell<Side>,
    sent: Cell<u64>,
}

impl Rendezvous {
    /// # Safety
    ///
    /// On every member, the [`area_bytes`] at `offset` in the block are for one haul alone.
    /// `offset` and `piece_bytes` are multiples of 8.
    pub unsafe fn new(block: Rc<Block>, offset: usize, piece_bytes: usize) -> Self {
        let (start, (outgoing, incoming, sent)) = (block.bytes.start + offset, Default::default());
        Self { block, start, piece_bytes, outgoing, incoming, sent }
    }

    /// The length of the item that is on its way out, if there is one.
    pub fn sending(&self) -> Option<usize> {
        self.outgoing.borrow().transfer.as_ref().map(|transfer| transfer.bytes.len())
    }

    /// The bytes of all pieces that this PE has sent.
    pub fn sent(&self) -> u64 {
        self.sent.get()
    }

    /// Keeps the last `length` of these bytes, until `pe` has called for them all.
    pub fn send(&self, pe: usize, bytes: Vec<u8>, length: usize) {
        let (outgoing, incoming) = self.rooms();
        let channel = SignalChannel::outbound(&self.block.runtime, pe, outgoing, incoming);
        let before =
            self.outgoing.borrow_mut().transfer.replace(Transfer { channel, bytes, left: length });
        assert!(before.is_none());
    }

    /// Calls for the item that `pe` has announced, and returns it once all of it has come. The
    /// calls until then are for the same item.
    pub fn receive(&self, pe: usize, length: usize) -> Option<Vec<u8>> {
        let Side { transfer, signals } = &mut *self.incoming.borrow_mut();
        let transfer = match transfer {
            None => {
                let (outgoing, incoming) = self.rooms();
                let channel = SignalChannel::inbound(&self.block.runtime, pe, incoming, outgoing);
                self.signal(&channel, 0, CALLS);
                *transfer =
                    Some(Transfer { channel, bytes: Vec::with_capacity(length), left: length });
                return None;
            }
            Some(_) if !self.take_signal(PIECES, signals) => return None,
            Some(Transfer { channel, bytes, left }) => {
                let piece = self.piece_bytes.min(*left);
                // SAFETY: the piece was signalled, and its room is this PE's until the next call.
                bytes.extend_from_slice(unsafe {
                    std::slice::from_raw_parts(channel.memory().as_ptr(), piece)
                });
                *left -= piece;
                self.signal(channel, 0, CALLS);
                transfer
            }
        };
        transfer.take_if(|transfer| transfer.left == 0).map(|transfer| transfer.bytes)
    }

    /// The PEs that this one is moving an item to or from.
    pub fn peers(&self) -> impl Iterator<Item = usize> + use<> {
        let peer =
            |side: &RefCell<Side>| Some(side.try_borrow().ok()?.transfer.as_ref()?.channel.pe());
        [peer(&self.outgoing), peer(&self.incoming)].into_iter().flatten()
    }

    fn rooms(&self) -> (usize, usize) {
        (self.start + OUTGOING, self.start + OUTGOING + self.piece_bytes)
    }

    fn take_signal(&self, word: usize, taken: &mut u64) -> bool {
        let count = &self.block.runtime.signal_words(self.start + word, 1)[0];
        let has_come = count.load(Acquire) != *taken;
        *taken = taken.wrapping_add(has_come.into());
        has_come
    }

    fn signal(&self, channel: &SignalChannel, bytes: usize, word: usize) {
        // SAFETY: the rooms and words are reserved, and calls and pieces take turns.
        unsafe {
            channel.commit(&self.block.runtime, 0..bytes, self.start + word, SignalOp::Add(1))
        }
    }
}

impl ProgressHook for Rendezvous {
    /// Answers a call, so that no target waits for this PE to return to its queue.
    fn make_progress(&self) {
        let Side { transfer, signals } = &mut *self.outgoing.borrow_mut();
        let Some(Transfer { channel, bytes, left }) = transfer else { return };
        if !self.take_signal(CALLS, signals) {
            return;
        }
        self.block.runtime.progress.note_progress();
        let piece = &bytes[bytes.len() - *left..][..self.piece_bytes.min(*left)];
        if piece.is_empty() {
            *transfer = None;
            return;
        }
        // SAFETY: the call gives this PE the room, which holds a piece.
        unsafe { channel.memory().as_ptr().copy_from_nonoverlapping(piece.as_ptr(), piece.len()) };
        *left -= piece.len();
        self.sent.update(|sent| sent + piece.len() as u64);
        let flush = Operation::transfer(Kind::Flush, channel.pe(), 0, piece.len());
        self.block.runtime.pe_state.intercept(flush, || self.signal(channel, piece.len(), PIECES));
    }
}
