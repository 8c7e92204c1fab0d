//! Drives one endpoint: serves the requests of peers, and makes progress on this PE's operations.
#![allow(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::AcqRel;
use std::sync::atomic::{AtomicBool, fence};
use std::time::{Duration, Instant};

use super::endpoint::Endpoint;
use super::liveness::Liveness;
use super::outbox::Outbox;
use super::packet::{Packet, SEND_PACKETS};
use super::raw_endpoint::{COMPLETION_BATCH, Completion, FiError};
use super::token::{Token, TokenHolder};
use super::wire::{Body, DecodeError, MESSAGE_BYTES, Message, PAYLOAD_BYTES, Peer, Reply};
use crate::fabric::completions::Request;
use crate::fabric::wait::deadlock::Stall;
use crate::fabric::{AccessWidth, Action, Address, Operation, Region, Signal, SignalOp};
use crate::{Error, ErrorKind, Result};

/// The most reads of the completion queue in one poll.
const MOST_BATCHES: usize = 16;
/// Reading the clock at every poll would lengthen a round trip.
const POLLS_PER_CHECK: u64 = 8;
/// How long a PE tries to tell its peers of a failure, and how much of the error it sends.
const ANNOUNCE_TIMEOUT: Duration = Duration::from_secs(2);
const MOST_FAILURE_BYTES: usize = 4 << 10;

pub(super) struct Transport {
    pub ep: Endpoint,
    outbox: Outbox,
    /// The receive packets that the provider does not have at present.
    unposted: Vec<Packet>,
    /// Empty between polls; kept for its allocation.
    completions: Vec<Completion>,
    /// The replies that are waiting to be sent to each peer. An empty list is the reply to a ping.
    replies: BTreeMap<Peer, Vec<Reply>>,
    /// The long results that are waiting to be sent, each with its peer and the id of its request.
    results: Vec<(Peer, u64, Vec<u64>)>,
    /// For a secondary endpoint: the PEs to which it has sent its name.
    knows_name: BTreeSet<usize>,
    polls: u64,
    /// Operations started since the last poll.
    pub posts: u32,
    pub liveness: Liveness,
    /// The token that detects a deadlock, while this PE has it.
    token: Option<Token>,
    holder: TokenHolder,
    /// How many times any thread has slept on the network since the last completion.
    pub sleeps: u64,
    /// How many operations of peers have taken effect here. `unacked` counts the writes among them
    /// that asked for no reply.
    pub served: u64,
    unacked: u64,
    /// Whether some PE has begun to tell all the others that the job has failed.
    is_failure_announced: bool,
}

// SAFETY: libfabric lets any thread use a domain, one thread at a time, and the pointers of a
// posted operation are valid on every thread.
unsafe impl Send for Transport {}

fn lost((pe, failure): (usize, FiError)) -> Error {
    Error::new(ErrorKind::Network, format!("lost its connection to PE {pe} ({failure})"))
}

fn broken(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Network, format!("the network failed ({cause})"))
}

impl Transport {
    /// A peer that stays silent for `timeout`, if that is given, fails the job.
    pub fn new(ep: Endpoint, mut packets: Vec<Packet>, timeout: Option<Duration>) -> Result<Self> {
        let mut transport = Self {
            unposted: packets.drain(SEND_PACKETS..).take(ep.raw.needs.receives).collect(),
            outbox: Outbox::new(packets),
            completions: Vec::new(),
            replies: BTreeMap::new(),
            results: Vec::new(),
            knows_name: BTreeSet::new(),
            polls: 0,
            posts: 0,
            liveness: Liveness::new(ep.bounds.pes, timeout),
            token: (ep.own == Peer::primary(0)).then(Token::new),
            holder: TokenHolder::default(),
            sleeps: 0,
            served: 0,
            unacked: 0,
            is_failure_announced: false,
            ep,
        };
        transport.post_receives().map(|()| transport)
    }

    /// Prepares for an operation on `pe` by a context that has `in_flight` operations there. False
    /// if the operation must be tried again.
    pub fn admit(&mut self, pe: usize, in_flight: u64) -> Result<bool> {
        if !self.is_primary() && !self.knows_name.contains(&pe) {
            let name = self.ep.raw.name().map_err(broken)?;
            if !self.send(Peer::primary(pe), Body::Name(&name))? {
                return Ok(false);
            }
            self.knows_name.insert(pe);
        }
        self.posts += 1;
        self.liveness.watch(pe);
        Ok(self.outbox.has_room(in_flight as usize))
    }

    /// Starts an operation that has just been admitted, and that sends `data`.
    pub fn start(&mut self, request: Request, data: &[u8]) -> Result<()> {
        self.outbox.start(&mut self.ep, request, data).map_err(lost)
    }

    /// Sends a message that gets no reply. False if the send must be tried again.
    pub fn send(&mut self, to: Peer, body: Body<'_>) -> Result<bool> {
        self.liveness.watch(to.pe);
        self.outbox.send(&mut self.ep, to, body).map_err(lost)
    }

    /// Grows whenever one of the program's operations completes, or a peer's operation is served.
    pub fn progress_count(&self) -> u64 {
        self.served + self.outbox.completed
    }

    /// The unacknowledged writes that this endpoint has sent, less those that it has received.
    pub fn unacked_writes(&self) -> u64 {
        self.outbox.unacked.wrapping_sub(self.unacked)
    }

    /// [`Transport::unacked_writes`], or `None` while the endpoint has an operation in flight.
    pub fn balance(&self) -> Option<u64> {
        (self.outbox.unfinished == 0).then(|| self.unacked_writes())
    }

    /// Tells these PEs that the job has failed, unless another PE is doing so. Errors are ignored: a
    /// peer that is not reached finds this PE silent.
    pub fn announce(&mut self, failure: &Error, pes: &[usize]) {
        if std::mem::replace(&mut self.is_failure_announced, true) {
            return;
        }
        let (start, mut bytes, mut untold) = (Instant::now(), failure.encode(), pes.to_vec());
        bytes.truncate(MOST_FAILURE_BYTES);
        while (!untold.is_empty() || self.outbox.has_messages())
            && start.elapsed() < ANNOUNCE_TIMEOUT
        {
            untold.retain(|&pe| self.send(Peer::primary(pe), Body::Failure(&bytes)) == Ok(false));
            let _ = self.poll();
            std::thread::yield_now();
        }
    }

    /// For a stalled PE: sends the deadlock token to the next rank, if this PE has the token and no
    /// operation in flight. Fails if the token has found a deadlock.
    pub fn pass_token(&mut self, stall: Stall) -> Result<()> {
        let rank = self.ep.own.pe;
        let next = Peer::primary((rank + 1) % self.ep.bounds.pes);
        if let (Some(token), Some(balance)) = (self.token, self.balance())
            && let Some(token) = self.holder.pass(token, rank, stall, balance)?
            && self.send(next, Body::Token(bytemuck::bytes_of(&token)))?
        {
            self.token = None;
        }
        Ok(())
    }

    pub fn is_primary(&self) -> bool {
        self.ep.own.resource == 0
    }

    /// Whether there is nothing to do until the wait descriptor becomes readable.
    pub fn is_quiescent(&self) -> bool {
        self.outbox.is_sent()
            && self.replies.is_empty()
            && self.results.is_empty()
            && self.unposted.is_empty()
    }

    /// Polls, and now and then checks that the peers are alive.
    pub fn serve(&mut self) -> Result<()> {
        (self.polls, self.posts) = (self.polls + 1, 0);
        self.poll()?;
        if self.polls.is_multiple_of(POLLS_PER_CHECK) { self.check_peers() } else { Ok(()) }
    }

    /// Does all that can be done without waiting.
    pub fn poll(&mut self) -> Result<()> {
        let mut completions = std::mem::take(&mut self.completions);
        for _ in 0..MOST_BATCHES {
            self.ep.raw.poll(&mut completions).map_err(|failure| {
                match failure.packet.and_then(|packet| self.outbox.peer_of(packet)) {
                    Some(pe) => lost((pe, failure)),
                    None => broken(failure),
                }
            })?;
            let count = completions.len();
            completions.drain(..).try_for_each(|completion| self.complete(completion))?;
            // Send replies first, as peers wait for them.
            self.send_replies()?;
            self.post_receives()?;
            if count < COMPLETION_BATCH {
                break;
            }
        }
        self.completions = completions;
        self.outbox.retry(&mut self.ep).map_err(lost)
    }

    /// Pings the peers that have been quiet, and fails if a peer has stayed silent for too long.
    pub fn check_peers(&mut self) -> Result<()> {
        for pe in self.liveness.check(|| self.ep.raw.name().ok().map(Vec::from))? {
            if self.send(Peer::primary(pe), Body::Ping)? {
                self.liveness.pinged(pe);
            }
        }
        Ok(())
    }

    fn post_receives(&mut self) -> Result<()> {
        while let Some(packet) = self.unposted.pop() {
            if let Some(refused) = self.ep.raw.receive(packet).map_err(broken)? {
                self.unposted.push(refused);
                break;
            }
        }
        Ok(())
    }

    /// Sends the results and replies that are waiting, with many replies in one message.
    fn send_replies(&mut self) -> Result<()> {
        while let Some((pe, id, words)) = self.results.pop() {
            if !self.send(pe, Body::Results { id, words: &words })? {
                self.results.push((pe, id, words));
                break;
            }
        }
        while let Some((pe, mut replies)) = self.replies.pop_first() {
            let kept = replies.len().saturating_sub(PAYLOAD_BYTES / size_of::<Reply>());
            if !self.send(pe, Body::Replies(&replies[kept..]))? {
                self.replies.insert(pe, replies);
                break;
            } else if kept > 0 {
                replies.truncate(kept);
                self.replies.insert(pe, replies);
            }
        }
        Ok(())
    }

    fn complete(&mut self, Completion { mut packet, bytes, data }: Completion) -> Result<()> {
        self.sleeps = 0;
        if let Some(sent) = packet.take_if(|packet| packet.index() < SEND_PACKETS) {
            return self.outbox.reclaim(&mut self.ep, sent).map_err(lost);
        } else if let Some(flag) = data {
            self.raise(flag)?;
        } else if let Some(packet) = &mut packet {
            let message = &packet.message()[..bytes.min(MESSAGE_BYTES)];
            match Message::decode(message, &self.ep.bounds) {
                Ok(Message { source, id, body, .. }) => {
                    self.liveness.heard(source.pe);
                    self.handle(source, id, body)?;
                }
                Err(DecodeError::NotFromJob) => {}
                Err(DecodeError::Malformed) => return Err(broken("a message is damaged")),
            }
        }
        // Where a provider asks for FI_RX_CQ_DATA, a write's completion data uses up a packet too.
        self.unposted.extend(packet);
        Ok(())
    }

    /// Raises the flag that a peer's write has brought as completion data: a bit of the arena.
    fn raise(&mut self, flag: u32) -> Result<()> {
        let (offset, width) = (u64::from(flag / 64 * 8), AccessWidth::Eight);
        let at = self.ep.bounds.address(Region::Arena as u8, offset, 8, width);
        let at = at.ok_or_else(|| broken("a write names a flag outside the arena"))?;
        let signal = Some(Signal { at, op: SignalOp::Raise(1 << (flag % 64)) });
        // The write wants no reply, so its source does not matter.
        self.handle(self.ep.own, 0, Body::Write { at, width, data: &[], signal })
    }

    fn take_reply(&mut self, source: usize, id: u64, value: &[u64]) -> Result<()> {
        let is_expected = self.outbox.take_reply(&mut self.ep, source, id, value).map_err(lost)?;
        let error = || broken(format!("PE {source} answered what was not asked"));
        is_expected.then_some(()).ok_or_else(error)
    }

    /// Acts on a message whose addresses and lengths have been checked against this PE's bounds.
    fn handle(&mut self, source: Peer, id: u64, body: Body<'_>) -> Result<()> {
        let (mut value, mut results, done) = (0, None, AtomicBool::new(false));
        let (at, width, action) = match body {
            Body::Write { at, width, data, signal } => {
                (at, width, Action::Write { from: data.as_ptr(), bytes: data.len(), signal })
            }
            Body::Read { at, width, bytes: bytes @ 9.. } => {
                let words = results.insert(vec![0_u64; bytes.div_ceil(8)]);
                (at, width, Action::Read { into: words.as_mut_ptr().cast(), bytes })
            }
            Body::Read { at, width, bytes } => {
                (at, width, Action::Read { into: (&raw mut value).cast(), bytes })
            }
            Body::Atomic { at, width, op } => {
                (at, width, Action::Atomic { op, old: Some(NonNull::from(&mut value).cast()) })
            }
            Body::Batch { entries, results: words } => {
                let (results, done) = (&raw mut results.insert(vec![0; words])[..], (&done).into());
                let unused = Address { region: Region::Heap, offset: 0 };
                (unused, AccessWidth::Eight, Action::Batch { entries, results, done })
            }
            Body::Results { id, words } => {
                return self.take_reply(source.pe, id, words);
            }
            Body::Replies(replies) => {
                let take = |reply: &Reply| self.take_reply(source.pe, reply.id, &[reply.value]);
                return replies.iter().try_for_each(take);
            }
            Body::Name(name) => {
                let name = name.try_into().map_err(broken)?;
                return self.ep.add_secondary(source, name).map_err(broken);
            }
            Body::Ping => return Ok(_ = self.replies.entry(source).or_default()),
            Body::Failure(bytes) => {
                self.is_failure_announced = true;
                self.ep.node.abort_handle.fail(Error::decode(bytes));
                return Ok(());
            }
            Body::Token(bytes) => {
                self.token = Some(bytemuck::try_pod_read_unaligned(bytes).map_err(broken)?);
                return Ok(());
            }
        };
        let operation = Operation { pe: self.ep.own.pe, at, width, action };
        // The source orders its operations by waiting for their replies. These fences make the
        // processor keep that order.
        fence(AcqRel);
        // SAFETY: the addresses and lengths were checked against the regions, and the pointers are
        // to the message and to locals. The source is a PE of this job, so it uses the same width
        // as other accesses to that memory.
        unsafe { operation.apply(self.ep.node.partition()) };
        fence(AcqRel);
        self.served += 1;
        if id == 0 {
            self.unacked += 1;
        } else if let Some(words) = results {
            self.results.push((source, id, words));
        } else {
            self.replies.entry(source).or_default().push(Reply { id, value });
        }
        Ok(())
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        self.ep.raw.registrations.extend(self.outbox.abandon());
    }
}
