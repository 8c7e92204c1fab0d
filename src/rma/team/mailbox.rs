//! The channels along the edges of a team's tree. All of the tree's unsafe code is here.
//!
//! Each end of a [`Mailbox`] alternates between sending and receiving, and checks that it does. So no
//! PE writes a buffer that its peer is reading, whichever collective calls the two PEs make.
//!
//! - A child sends first and its parent replies. One buffer serves both directions.
//! - The root and its last child are *partners*, which both send first. Each direction has two
//!   buffers, used alternately. A partner sends message `n + 2` only after it has received the
//!   peer's message `n + 1`, and the peer sent that only once it had finished with message `n`.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::call::Signature;
use super::shape::{TreePosition, max_children};
use crate::fabric::{SignalOp, take_flags};
use crate::rma::runtime::Recoverable;
use crate::rma::{Members, Runtime, SignalChannel};

/// The largest payload of one message.
pub(super) const PAYLOAD_BYTES: usize = 64 << 10;

// Offsets in a buffer. A message from another node raises the flag. A message within a node stores
// its sequence number, on the same cache line as a short payload: unless the header changes, no
// other line moves between the cores.
const FLAG: usize = 0;
const SHORT_PAYLOAD: usize = 128;
const SEQUENCE: usize = SHORT_PAYLOAD + 56;
const HEADER: usize = 256;
const LONG_PAYLOAD: usize = HEADER + size_of::<Header>();
const BUFFER_BYTES: usize = LONG_PAYLOAD + PAYLOAD_BYTES;

/// A PE's first buffers are the four for a partner, or the one for a parent. Children get the rest.
const UPSTREAM_BUFFERS: usize = 4;

/// Sequence numbers wrap during the first rounds of every job, so every test covers the wrap.
const INITIAL_SEQUENCE: u64 = u64::MAX - 2;

/// The bytes that the mailboxes of a team of this size take in each member's arena.
pub(super) const fn mailbox_bytes(size: usize) -> usize {
    if size > 1 { (UPSTREAM_BUFFERS + max_children(size)) * BUFFER_BYTES } else { 0 }
}

/// What a message says besides its payload. Every bit pattern is a valid header.
#[derive(Clone, Copy, PartialEq)]
#[repr(C, align(128))]
pub(super) struct Header {
    pub signature: Signature,
    /// Two ranks that made different calls, or two equal numbers if no mismatch is known.
    pub mismatch: [u32; 2],
    /// The start and end of the payload within the round's bytes.
    pub part: [u32; 2],
}

impl Header {
    pub fn part(&self) -> Range<usize> {
        self.part[0] as usize..self.part[1] as usize
    }

    /// The payload's offsets in the buffer. They are in bounds whatever the header says.
    fn payload(&self) -> Range<usize> {
        let len = self.part().len().min(PAYLOAD_BYTES);
        let start = if len <= SEQUENCE - SHORT_PAYLOAD { SHORT_PAYLOAD } else { LONG_PAYLOAD };
        start..start + len
    }
}

/// A header and its payload, which is aligned to 128 bytes.
pub(super) type Message<'a> = (&'a Header, &'a [u8]);

/// Room for one message, in the arenas of both PEs. Within a node only one copy holds the message,
/// but each PE watches the sequence number in its own copy.
struct Buffer {
    channel: SignalChannel,
    /// The offsets of the signal word in this PE's arena and in the peer's.
    own_signal: usize,
    peer_signal: usize,
    /// Whether the signal stores the message's sequence number, instead of raising a flag.
    is_numbered: bool,
}

/// One PE's end of an edge of the tree.
pub(super) struct Mailbox {
    runtime: Rc<Runtime>,
    pub peer_rank: usize,
    /// The buffers for even and for odd sequence numbers. Except between partners, all four are the
    /// same memory.
    outgoing: [Buffer; 2],
    incoming: [Buffer; 2],
    /// The sequence number of the last message sent.
    sent: u64,
    /// The sequence number of the last message received if `may_send`, and otherwise of the next.
    awaited: u64,
    /// True from the arrival of a message until the next send, and at first for an end that sends first.
    may_send: Cell<bool>,
    sends_first: bool,
}

/// Where a PE sends the combined payload of its subtree.
pub(super) enum Upstream {
    /// The team has one member.
    Nobody,
    Parent(Mailbox),
    Partner(Mailbox),
}

/// One PE's place in a team's tree.
pub(super) struct Tree {
    pub rank: usize,
    pub upstream: Upstream,
    /// In order of rank. The root's partner is not among them.
    pub children: Vec<Mailbox>,
    /// Set during a round. If a round is cut short this stays set, as the PE is out of step until
    /// the tree is reset.
    pub in_round: bool,
    /// Whether the tree is the control team's. The fabric acknowledges each of its messages, so they
    /// do not count among the unacknowledged writes that the team adds up.
    pub is_control: bool,
}

impl Tree {
    /// # Safety
    ///
    /// Every member makes this call with the same team and `offset`, a multiple of 128. On every
    /// member, the [`mailbox_bytes`] at `offset` in the arena are zeroed, and nothing else uses
    /// them for as long as any member uses its mailboxes.
    pub unsafe fn connect(
        runtime: &Rc<Runtime>,
        offset: usize,
        members: &Members,
        is_control: bool,
    ) -> Self {
        let (rank, nodes) = (members.rank, members.nodes(runtime.job.pes_per_node));
        // `indices` has the buffer's index on this PE, and then its index on the peer. The peer
        // passes the same two indices in the opposite order. Within a node, the message lies in the
        // arena of the PE whose end is `inbound`.
        let buffer = |peer: usize, indices: [usize; 2], is_inbound: bool| {
            assert!(indices[0].max(indices[1]) * BUFFER_BYTES < mailbox_bytes(members.size));
            let [here, there] = indices.map(|index| offset + index * BUFFER_BYTES);
            let end = if is_inbound { SignalChannel::inbound } else { SignalChannel::outbound };
            let channel = end(runtime, members.pe_of(peer), here, there);
            let signal = if channel.is_in_place() { SEQUENCE } else { FLAG };
            let is_numbered = channel.is_in_place() || is_control;
            Buffer { channel, own_signal: here + signal, peer_signal: there + signal, is_numbered }
        };
        let mailbox = |peer_rank, [outgoing, incoming]: [[Buffer; 2]; 2], sends_first: bool| {
            let (runtime, sent, may_send) = (runtime.clone(), INITIAL_SEQUENCE, sends_first.into());
            let awaited = sent + u64::from(!sends_first);
            Mailbox { runtime, peer_rank, outgoing, incoming, sent, awaited, may_send, sends_first }
        };
        let parent_child = |peer, indices, is_parent| {
            let buffers = [[(); 2]; 2].map(|pair| pair.map(|()| buffer(peer, indices, is_parent)));
            mailbox(peer, buffers, !is_parent)
        };
        let partner = |peer| {
            let outgoing = [0, 1].map(|index| buffer(peer, [index, 2 + index], false));
            let incoming = [0, 1].map(|index| buffer(peer, [2 + index, index], true));
            Upstream::Partner(mailbox(peer, [outgoing, incoming], true))
        };
        let position = TreePosition::new(nodes, rank);
        let upstream = match position.parent {
            Some((parent, index)) => {
                Upstream::Parent(parent_child(parent, [0, UPSTREAM_BUFFERS + index], false))
            }
            None => position.partner.map_or(Upstream::Nobody, partner),
        };
        let children = position.children.into_iter().zip(UPSTREAM_BUFFERS..);
        let children = children.map(|(child, index)| parent_child(child, [index, 0], true));
        Self { rank, upstream, children: children.collect(), in_round: false, is_control }
    }
}

impl Recoverable for RefCell<Tree> {
    fn reset(&self) {
        let Tree { upstream, children, in_round, .. } = &mut *self.borrow_mut();
        if let Upstream::Parent(mailbox) | Upstream::Partner(mailbox) = upstream {
            mailbox.reset();
        }
        children.iter_mut().for_each(Mailbox::reset);
        *in_round = false;
    }
}

impl Mailbox {
    /// Forgets all messages. Neither end may send until both have been reset, with nothing in flight.
    fn reset(&mut self) {
        for sequence in [0, 1] {
            self.signal(sequence).0.store(0, Relaxed);
        }
        self.sent = INITIAL_SEQUENCE;
        self.awaited = INITIAL_SEQUENCE + u64::from(!self.sends_first);
        self.may_send.set(self.sends_first);
    }

    pub fn peer_pe(&self) -> usize {
        self.incoming[0].channel.pe()
    }

    /// The word that announces the message with this sequence number, and whether the word will hold
    /// that number instead of a flag.
    fn signal(&self, sequence: u64) -> (&AtomicU64, bool) {
        let buffer = &self.incoming[sequence as usize % 2];
        (&self.runtime.signal_words(buffer.own_signal, 1)[0], buffer.is_numbered)
    }

    /// Whether the next message that this end will receive has arrived. Changes nothing.
    pub fn has_next(&self) -> bool {
        let sequence = self.awaited.wrapping_add(self.may_send.get().into());
        let (word, is_numbered) = self.signal(sequence);
        word.load(Acquire) == if is_numbered { sequence } else { 1 }
    }

    /// Returns a function that polls for the awaited message, and gives the message once it is here.
    /// The peer cannot overwrite the message before this end's next [`Mailbox::send`].
    pub fn poller<'a>(&'a self) -> impl Fn() -> Option<Message<'a>> {
        let (word, is_numbered) = self.signal(self.awaited);
        move || {
            let has_arrived = match is_numbered {
                true => word.load(Acquire) == self.awaited,
                false => take_flags(word) != 0,
            };
            has_arrived.then(|| {
                self.may_send.set(true);
                self.read(&self.incoming[self.awaited as usize % 2])
            })
        }
    }

    /// The last message sent to a partner. Call this after the partner's message has arrived.
    pub fn last_sent(&self) -> Message<'_> {
        self.read(&self.outgoing[self.sent as usize % 2])
    }

    /// `buffer` is the buffer of the last message received or of the last message sent.
    #[inline]
    fn read(&self, buffer: &Buffer) -> Message<'_> {
        assert!(self.may_send.get(), "a mailbox was read before its message arrived");
        let memory = buffer.channel.memory();
        // SAFETY: the header is aligned and any bytes are a header; the payload is in the buffer.
        // While `may_send` is set, the peer does not write this buffer (see the module's comment),
        // and `send` cannot clear `may_send` while the result borrows `self`.
        unsafe {
            let header: &Header = memory.add(HEADER).cast().as_ref();
            let payload = header.payload();
            (header, std::slice::from_raw_parts(memory.add(payload.start).as_ptr(), payload.len()))
        }
    }

    /// Sends a message whose payload `write` fills in.
    pub fn send(&mut self, header: &Header, write: impl FnOnce(&mut [u8])) {
        assert!(self.may_send.replace(false), "a mailbox sent twice without receiving");
        (self.sent, self.awaited) = (self.sent.wrapping_add(1), self.awaited.wrapping_add(1));
        let Buffer { channel, peer_signal, is_numbered, .. } =
            &self.outgoing[self.sent as usize % 2];
        let (memory, payload) = (channel.memory(), header.payload());
        let signal = if *is_numbered { SignalOp::Set(self.sent) } else { SignalOp::Raise(1) };
        // SAFETY: `may_send` was set, so the peer has finished with this buffer's last message and
        // does not touch the buffer before the signal. This end then leaves the buffer alone until the
        // peer's next message. The header and payload are in the buffer, and hold no signal word.
        unsafe {
            let previous: &mut Header = memory.add(HEADER).cast().as_mut();
            // An unchanged header stays in the peer's cache.
            if previous != header {
                *previous = *header;
            }
            let start = memory.add(payload.start).as_ptr();
            write(std::slice::from_raw_parts_mut(start, payload.len()));
            let written = SHORT_PAYLOAD..payload.end.max(LONG_PAYLOAD);
            channel.commit(&self.runtime, written, *peer_signal, signal);
        }
    }
}
