//! Moves an item that is too large for a buffer straight from its origin to its target.
//!
//! The origin keeps the item, and sends an announcement along the item's usual route. When the
//! target reads the announcement, it signals *clear to send*. The origin answers each such signal
//! with one fragment, and the target signals again after each fragment. The signal after the last
//! fragment lets the origin free the item.
//!
//! A PE sends one large item at a time, and receives one at a time. So each of its two signal words
//! has a single writer at a time, and its memory does not grow with the number of senders. Sending
//! and receiving are independent, and the origin answers from a progress hook, so two PEs can send
//! to each other at once.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::slice;
use std::sync::atomic::Ordering::Acquire;

use crate::fabric::SignalOp;
use crate::rma::{Block, ProgressHook, SignalChannel};
use crate::tools::{Kind, Operation};

/// The offset in a PE's area of the word that counts clear-to-send signals.
const CLEAR_TO_SEND: usize = 0;
/// The offset of the word that counts the fragments which have arrived.
const FRAGMENTS: usize = 128;
/// The offset of the buffer for an outgoing fragment. The buffer for an incoming one follows.
const BUFFERS: usize = 192;
/// A fragment's header starts with the number of bytes left to move, that fragment included. The
/// rest of the header is padding that aligns the data.
const HEADER_BYTES: usize = 32;

/// The symmetric memory that a PE needs for fragments of this size.
pub(crate) fn area_bytes(fragment_bytes: usize) -> usize {
    BUFFERS + 2 * (HEADER_BYTES + fragment_bytes)
}

struct LargeItem {
    channel: SignalChannel,
    /// At the origin, ends with the whole item. At the target, the part that has arrived.
    bytes: Vec<u8>,
    /// At the origin, how much of the item has not been sent.
    unsent: usize,
}

pub(crate) struct Rendezvous {
    block: Rc<Block>,
    /// The offset of the area in every member's arena.
    start: usize,
    fragment_bytes: usize,
    outgoing: RefCell<Option<LargeItem>>,
    incoming: RefCell<Option<LargeItem>>,
    /// The signals of each kind that this PE has acted on.
    clears_taken: Cell<u64>,
    fragments_taken: Cell<u64>,
    bytes_sent: Cell<u64>,
}

impl Rendezvous {
    /// # Safety
    ///
    /// On every member of the block's team, the [`area_bytes`] at `offset` lie within the block and
    /// are used only by one `Rendezvous` with these arguments. `offset` and `fragment_bytes` are
    /// multiples of 8.
    pub unsafe fn new(block: Rc<Block>, offset: usize, fragment_bytes: usize) -> Self {
        Self {
            start: block.bytes.start + offset,
            block,
            fragment_bytes,
            outgoing: RefCell::default(),
            incoming: RefCell::default(),
            clears_taken: Cell::new(0),
            fragments_taken: Cell::new(0),
            bytes_sent: Cell::new(0),
        }
    }

    /// The bytes that this PE holds for the item that it is sending, if there is one.
    pub fn sending(&self) -> Option<usize> {
        self.outgoing.borrow().as_ref().map(|item| item.bytes.len())
    }

    /// The bytes of items in all the fragments that this PE has sent.
    pub fn bytes_sent(&self) -> u64 {
        self.bytes_sent.get()
    }

    /// Offers the last `unsent` of `bytes` to `pe`. Panics if this PE is still sending an item.
    pub fn send(&self, pe: usize, bytes: Vec<u8>, unsent: usize) {
        let (outgoing, incoming) = self.buffers();
        let channel = SignalChannel::outbound(&self.block.runtime, pe, outgoing, incoming);
        assert!(self.outgoing.replace(Some(LargeItem { channel, bytes, unsent })).is_none());
    }

    /// Fetches the item that `pe` has announced, and returns the item once all of it has arrived.
    /// Until then, every call continues the same item.
    pub fn receive(&self, pe: usize) -> Option<Vec<u8>> {
        let mut item = self.incoming.borrow_mut();
        let Some(LargeItem { channel, bytes, .. }) = &mut *item else {
            let (outgoing, incoming) = self.buffers();
            let channel = SignalChannel::inbound(&self.block.runtime, pe, incoming, outgoing);
            self.signal(&channel, 0, CLEAR_TO_SEND);
            *item = Some(LargeItem { channel, bytes: Vec::new(), unsent: 0 });
            return None;
        };
        self.take_signal(FRAGMENTS, &self.fragments_taken)?;
        let size = HEADER_BYTES + self.fragment_bytes;
        // SAFETY: the incoming buffer has this size. The origin has signalled its fragment, and
        // does not write the buffer again until this PE signals below.
        let buffer = unsafe { slice::from_raw_parts(channel.memory().as_ptr(), size) };
        let left: usize = bytemuck::pod_read_unaligned(&buffer[..size_of::<usize>()]);
        bytes.reserve_exact(left);
        bytes.extend_from_slice(&buffer[HEADER_BYTES..][..left.min(self.fragment_bytes)]);
        self.signal(channel, 0, CLEAR_TO_SEND);
        item.take_if(|_| left <= self.fragment_bytes).map(|item| item.bytes)
    }

    /// The PEs that this PE is sending an item to, or receiving an item from.
    pub fn peers(&self) -> impl Iterator<Item = usize> {
        let items = [&self.outgoing, &self.incoming].into_iter();
        items.filter_map(|item| Some(item.try_borrow().ok()?.as_ref()?.channel.pe()))
    }

    /// The offsets in the arena of the outgoing and the incoming buffer.
    fn buffers(&self) -> (usize, usize) {
        (self.start + BUFFERS, self.start + BUFFERS + HEADER_BYTES + self.fragment_bytes)
    }

    /// Consumes one signal on a word of this PE's area, if there is a new signal.
    fn take_signal(&self, word: usize, taken: &Cell<u64>) -> Option<()> {
        let count = &self.block.runtime.signal_words(self.start + word, 1)[0];
        (count.load(Acquire) != taken.get()).then(|| taken.update(|it| it.wrapping_add(1)))
    }

    /// Shows the peer the first `bytes` of the channel's buffer, and adds one to a word there.
    fn signal(&self, channel: &SignalChannel, bytes: usize, word: usize) {
        // SAFETY: the buffers and the word lie in the area that `new` was given. Clear-to-send
        // signals and fragments alternate, so only one of the two PEs uses a buffer at a time.
        unsafe {
            channel.commit(&self.block.runtime, 0..bytes, self.start + word, SignalOp::Add(1))
        }
    }
}

impl ProgressHook for Rendezvous {
    /// Answers a clear-to-send signal, so that the target need not wait for this PE to return to
    /// its conveyor or queue.
    fn make_progress(&self) {
        let mut item = self.outgoing.borrow_mut();
        let Some(LargeItem { channel, bytes, unsent }) = &mut *item else { return };
        let Some(()) = self.take_signal(CLEAR_TO_SEND, &self.clears_taken) else { return };
        self.block.runtime.progress.note_progress();
        let left = *unsent;
        if left == 0 {
            return *item = None;
        }
        let fragment = &bytes[bytes.len() - left..][..left.min(self.fragment_bytes)];
        let size = HEADER_BYTES + fragment.len();
        // SAFETY: the buffer holds a header and a whole fragment. After clear to send, the target
        // leaves the buffer alone until this PE signals below.
        let buffer = unsafe { slice::from_raw_parts_mut(channel.memory().as_ptr(), size) };
        buffer[..size_of::<usize>()].copy_from_slice(&left.to_ne_bytes());
        buffer[HEADER_BYTES..].copy_from_slice(fragment);
        *unsent -= fragment.len();
        self.bytes_sent.update(|sent| sent + fragment.len() as u64);
        let flush = Operation::transfer(Kind::Flush, channel.pe(), 0, fragment.len());
        self.block.runtime.pe_state.intercept(flush, || self.signal(channel, size, FRAGMENTS));
    }
}
