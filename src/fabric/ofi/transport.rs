//! Drives an endpoint: it serves its peers' requests and moves its own along.
#![allow(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::AcqRel;
use std::sync::atomic::fence;

use super::endpoint::Failure;
use super::liveness::Liveness;
use super::outbox::Outbox;
use super::port::{PACKETS, Port, SENDING};
use super::sys::{FI_REMOTE_CQ_DATA, FI_SEND, FI_WRITE, fi_cq_data_entry};
use super::token::{Bearer, Token};
use super::wire::{Answer, Body, MESSAGE_BYTES, Message, PAYLOAD_BYTES, Peer, Refusal};
use crate::fabric::wait::deadlock::Stall;
use crate::fabric::{AccessWidth, Action, Completions, Operation, Region, Signal, SignalOp, batch};
use crate::{Error, ErrorKind, Result};

/// Completions that are read at one time, and the most such reads in one poll.
const BATCH: usize = 32;
const MOST_BATCHES: usize = 16;
/// Reading the clock at every poll would lengthen a round trip.
const POLLS_PER_CHECK: u64 = 8;

pub(super) struct Transport {
    port: Port,
    outbox: Outbox,
    /// Packets for messages that the provider has not been given.
    unposted: Vec<usize>,
    /// For each peer that is owed a message, the answers to put in it.
    owed: BTreeMap<Peer, Vec<Answer>>,
    /// The results that there has been no packet for: whose they are, and their ticket.
    results: Vec<(Peer, u64, Vec<u64>)>,
    /// The PEs that this endpoint has given its name, unless it is the first.
    introduced: BTreeSet<usize>,
    polls: u64,
    /// Operations started since the last poll.
    pub posts: u32,
    pub liveness: Liveness,
    /// The token that looks for a deadlock, while this PE has it.
    token: Option<Token>,
    bearer: Bearer,
    /// Times that anyone has slept on the network since the last completion.
    pub sleeps: u64,
    /// Peers' operations that have taken effect here; and of those, the writes that get no answer.
    pub served: u64,
    told: u64,
}

// SAFETY: libfabric allows any thread to use a domain, one at a time, and posters keep their
// pointers valid whichever thread follows them.
unsafe impl Send for Transport {}

fn lost((pe, failure): (usize, Failure)) -> Error {
    Error::new(ErrorKind::Network, format!("lost its connection to PE {pe} ({failure})"))
}

fn broken(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Network, format!("the network failed ({cause})"))
}

impl Transport {
    pub fn new(port: Port, liveness: Liveness) -> Result<Self> {
        let unposted = (SENDING..PACKETS).take(port.endpoint.needs.receives).collect();
        let (outbox, owed, token) =
            (Outbox::new(), BTreeMap::new(), (port.own == Peer::first(0)).then(Token::first));
        let mut transport = Self {
            port,
            outbox,
            unposted,
            owed,
            results: Vec::new(),
            introduced: BTreeSet::new(),
            polls: 0,
            posts: 0,
            liveness,
            token,
            bearer: Bearer::default(),
            sleeps: 0,
            served: 0,
            told: 0,
        };
        transport.post_receives().map(|()| transport)
    }

    /// # Safety
    ///
    /// As for `Fabric::post`.
    pub unsafe fn start(&mut self, operation: &Operation, done: &Completions) -> Result<bool> {
        let pe = operation.pe;
        if !self.is_first() && !self.introduced.contains(&pe) {
            let name = self.port.endpoint.name().map_err(broken)?;
            if !self.tell(Peer::first(pe), Body::Name(&name))? {
                return Ok(false);
            }
            self.introduced.insert(pe);
        }
        self.posts += 1;
        self.liveness.watch(pe);
        // SAFETY: the caller's terms.
        unsafe { self.outbox.start(&mut self.port, operation, done) }.map_err(lost)
    }

    /// Sends a message that gets no answer. False if it must be tried again.
    pub fn tell(&mut self, to: Peer, body: Body<'_>) -> Result<bool> {
        self.liveness.watch(to.pe);
        self.outbox.tell(&mut self.port, to, body).map_err(lost)
    }

    /// Grows whenever one of the program's operations, or a peer's, gets done here.
    pub fn headway(&self) -> u64 {
        self.served + self.outbox.completed
    }

    /// If this PE has no operation under way: the writes that get no answer, sent less received.
    pub fn balance(&self) -> Option<u64> {
        (self.outbox.unfinished == 0).then(|| self.outbox.told.wrapping_sub(self.told))
    }

    /// For a stalled PE: sends the deadlock token to the next rank, if this PE has the token and no
    /// operation in flight. Fails if the token has found a deadlock.
    pub fn pass_token(&mut self, stall: Stall) -> Result<()> {
        let (rank, pes) = (self.port.own.pe, self.port.bounds.pes);
        if let (Some(token), Some(balance)) = (self.token, self.balance())
            && let Some(token) = self.bearer.pass(token, rank, stall, balance)?
            && self.tell(Peer::first((rank + 1) % pes), Body::Token(bytemuck::bytes_of(&token)))?
        {
            self.token = None;
        }
        Ok(())
    }

    pub fn is_first(&self) -> bool {
        self.port.own.resource == 0
    }

    /// Whether nothing will need doing until the provider's alarm goes off.
    pub fn is_at_rest(&self) -> bool {
        self.outbox.is_sent()
            && self.owed.is_empty()
            && self.results.is_empty()
            && self.unposted.is_empty()
    }

    /// Whether it is safe to sleep on the provider's alarm.
    pub fn arm(&self) -> bool {
        self.port.endpoint.arm()
    }

    /// Polls, and now and then checks on the peers.
    pub fn serve(&mut self) -> Result<()> {
        (self.polls, self.posts) = (self.polls + 1, 0);
        self.poll()?;
        if self.polls.is_multiple_of(POLLS_PER_CHECK) { self.check_peers() } else { Ok(()) }
    }

    /// Does all that can be done without waiting.
    pub fn poll(&mut self) -> Result<()> {
        let mut room = [const { MaybeUninit::uninit() }; BATCH];
        for _ in 0..MOST_BATCHES {
            let completions = self.port.endpoint.completions(&mut room).map_err(|failure| {
                match self.port.packet_of(failure.context).and_then(|it| self.outbox.peer_of(it)) {
                    Some(pe) => lost((pe, failure)),
                    None => broken(failure),
                }
            })?;
            completions.iter().try_for_each(|completion| self.complete(completion))?;
            // Answers first, as peers wait for them.
            self.pay()?;
            self.post_receives()?;
            if completions.len() < BATCH {
                break;
            }
        }
        self.outbox.retry(&mut self.port).map_err(lost)
    }

    /// Pings the peers that have been quiet, and fails if one stays so.
    pub fn check_peers(&mut self) -> Result<()> {
        for pe in self.liveness.check()? {
            if self.tell(Peer::first(pe), Body::Ping)? {
                self.liveness.pinged(pe);
            }
        }
        Ok(())
    }

    fn post_receives(&mut self) -> Result<()> {
        while let Some(&packet) = self.unposted.last() {
            // SAFETY: the packet is left alone until it completes.
            if !unsafe { self.port.endpoint.receive(self.port.buffer(packet, MESSAGE_BYTES)) }
                .map_err(broken)?
            {
                break;
            }
            self.unposted.pop();
        }
        Ok(())
    }

    /// Sends the answers that are owed, many to a message.
    fn pay(&mut self) -> Result<()> {
        while let Some((pe, ticket, words)) = self.results.pop() {
            if !self.tell(pe, Body::Results { ticket, words: &words })? {
                self.results.push((pe, ticket, words));
                break;
            }
        }
        while let Some((pe, mut answers)) = self.owed.pop_first() {
            let kept = answers.len().saturating_sub(PAYLOAD_BYTES / size_of::<Answer>());
            if !self.tell(pe, Body::Answers(&answers[kept..]))? {
                self.owed.insert(pe, answers);
                break;
            } else if kept > 0 {
                answers.truncate(kept);
                self.owed.insert(pe, answers);
            }
        }
        Ok(())
    }

    fn complete(&mut self, completion: &fi_cq_data_entry) -> Result<()> {
        self.sleeps = 0;
        let packet = self.port.packet_of(completion.op_context);
        if let Some(packet @ ..SENDING) = packet {
            return self.outbox.returned(&mut self.port, packet).map_err(lost);
        }
        // Where a provider asks for FI_RX_CQ_DATA, a write's data uses up a packet too.
        self.unposted.extend(packet);
        if completion.flags & (FI_REMOTE_CQ_DATA | FI_WRITE | FI_SEND) == FI_REMOTE_CQ_DATA {
            return self.raise(completion.data as u32);
        }
        let Some(packet) = packet else { return Ok(()) };
        // SAFETY: the provider has given the packet back, and gets it again only after this.
        let bytes = unsafe { &self.port.message(packet)[..completion.len.min(MESSAGE_BYTES)] };
        match Message::decode(bytes, &self.port.bounds) {
            Ok(message) => self.obey(message),
            Err(Refusal::Stranger) => Ok(()),
            Err(Refusal::Malformed) => Err(broken("a message is damaged")),
        }
    }

    /// Raises the flag that came with a write.
    fn raise(&mut self, flag: u32) -> Result<()> {
        let at = self.port.bounds.address(
            Region::Arena as u8,
            u64::from(flag / 64 * 8),
            8,
            AccessWidth::Eight,
        );
        let at = at.ok_or_else(|| broken("a write names a flag outside the arena"))?;
        let signal = Some(Signal { at, op: SignalOp::Raise(1 << (flag % 64)) });
        let action = Action::Write { from: std::ptr::dangling(), bytes: 0, signal };
        (self.served, self.told) = (self.served + 1, self.told + 1);
        // SAFETY: the address is checked, and there is no data.
        unsafe {
            Operation { pe: self.port.own.pe, at, width: AccessWidth::Eight, action }
                .apply(self.port.node.partition())
        };
        Ok(())
    }

    fn take_answer(
        &mut self,
        Peer { pe: source, .. }: Peer,
        ticket: u64,
        value: &[u64],
    ) -> Result<()> {
        match self.outbox.answered(&mut self.port, source, ticket, value).map_err(lost)? {
            true => Ok(()),
            false => Err(broken(format!("PE {source} answered what was not asked"))),
        }
    }

    fn obey(&mut self, Message { source, ticket, body, .. }: Message<'_>) -> Result<()> {
        self.liveness.heard(source.pe);
        let (mut value, mut words) = (0, Vec::new());
        let (at, width, action) = match body {
            Body::Write { at, width, data, signal } => {
                (at, width, Action::Write { from: data.as_ptr(), bytes: data.len(), signal })
            }
            Body::Read { at, width, bytes: bytes @ 9.. } => {
                words = vec![0_u64; bytes.div_ceil(8)];
                (at, width, Action::Read { into: words.as_mut_ptr().cast(), bytes })
            }
            Body::Read { at, width, bytes } => {
                (at, width, Action::Read { into: (&raw mut value).cast(), bytes })
            }
            Body::Atomic { at, width, op } => {
                (at, width, Action::Atomic { op, old: Some(NonNull::from(&mut value).cast()) })
            }
            Body::Batch { entries, results } => {
                let (mut words, heap) =
                    (vec![0; results], self.port.node.partition().base(Region::Heap));
                // SAFETY: decoding checked the batch, and its source keeps to the grains.
                unsafe { batch::apply(entries, heap, words.as_mut_ptr()) };
                self.served += 1;
                self.results.push((source, ticket, words));
                return Ok(());
            }
            Body::Results { ticket, words } => return self.take_answer(source, ticket, words),
            Body::Answers(answers) => {
                return answers
                    .iter()
                    .try_for_each(|it| self.take_answer(source, it.ticket, &[it.value]));
            }
            Body::Name(name) => {
                return self.port.welcome(source, name.try_into().map_err(broken)?).map_err(broken);
            }
            Body::Ping => return Ok(_ = self.owed.entry(source).or_default()),
            Body::Token(bytes) => {
                self.token = Some(bytemuck::try_pod_read_unaligned(bytes).map_err(broken)?);
                return Ok(());
            }
        };
        // The source orders its operations by their answers, which the processor knows nothing of.
        fence(AcqRel);
        // SAFETY: decoding checked the addresses and lengths, and the source, a PE of this job,
        // keeps to the width of what it names.
        unsafe {
            Operation { pe: self.port.own.pe, at, width, action }.apply(self.port.node.partition())
        };
        fence(AcqRel);
        self.served += 1;
        if ticket == 0 {
            self.told += 1;
        } else if words.is_empty() {
            self.owed.entry(source).or_default().push(Answer { ticket, value });
        } else {
            self.results.push((source, ticket, words));
        }
        Ok(())
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        self.port.endpoint.registrations.extend(self.outbox.abandon());
    }
}
