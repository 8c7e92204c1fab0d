//! Takes the operations that an endpoint has started through their steps: an RMA, then a message,
//! then a reply. Any of the three may be absent.
//!
//! The message is sent only once the RMA's data is in place. That keeps a signal behind its data on
//! a provider that keeps no order.
#![allow(unsafe_code)]

use std::collections::VecDeque;

use super::endpoint::Endpoint;
use super::packet::{Packet, RawBuffer};
use super::raw_endpoint::{FiError, LocalBuffer, Registration, RmaKind};
use super::sys;
use super::wire::{Body, Message, PAYLOAD_BYTES, Peer};
use crate::fabric::completions::Request;
use crate::fabric::{Action, Address, INJECT_BYTES, Operation, Region, Signal, SignalOp};

/// The program's operations leave this many packets free, so that this PE can always reply to its
/// peers. A context's only operation on a peer need leave only half as many.
const RESERVED: usize = 64;

/// An error comes with the rank of the peer that it concerns.
pub(super) type PeerResult<T> = Result<T, (usize, FiError)>;

/// What remains of a read or write of a peer's registered memory.
struct Rma {
    kind: RmaKind,
    /// Lies in a buffer of the entry's request, in the entry's packet, or in `registration`'s copy.
    local: LocalBuffer,
    remote: Address,
    /// Covers `local`, if that had to be registered for this operation alone.
    registration: Option<Registration>,
}

/// An operation or message that has been started. It uses the packet that has its own index.
#[derive(Default)]
struct Pending {
    to: Peer,
    /// `None` while the provider has the packet.
    packet: Option<Packet>,
    rma: Option<Rma>,
    /// The length of the message in the packet, until that is sent; then zero.
    unsent: usize,
    /// The id that the reply will carry, while a reply is awaited.
    id: Option<u64>,
    /// `None` for the fabric's own messages.
    request: Option<Request>,
}

#[derive(Default)]
pub(super) struct Outbox {
    entries: Vec<Option<Pending>>,
    free: Vec<Packet>,
    /// The indices of the entries whose next step the provider had no room for.
    refused: VecDeque<usize>,
    /// Counts the operations started. A request's id is made of this and its entry's index.
    serial: u64,
    /// How many of the program's operations are in flight.
    pub unfinished: usize,
    /// How many of the program's operations have completed. `unacked` counts the writes that were
    /// sent without asking for a reply.
    pub completed: u64,
    pub unacked: u64,
}

/// The flag that a signal raises, as a bit index in the arena, if that fits a write's completion
/// data.
fn flag_of(signal: Option<Signal>) -> Option<u32> {
    let Signal { at: Address { region: Region::Arena, offset }, op: SignalOp::Raise(flag) } =
        signal?
    else {
        return None;
    };
    u32::try_from(offset * 8 + flag.trailing_zeros() as usize)
        .ok()
        .filter(|_| flag.is_power_of_two())
}

impl Rma {
    /// Transfers straight to or from the buffer of a request that reads, or that writes `source`.
    fn direct(
        ep: &Endpoint,
        kind: RmaKind,
        request: &Request,
        source: &[u8],
    ) -> Result<Self, FiError> {
        let (mut start, bytes, access) = match request.operation().action {
            Action::Read { into, bytes } => (into, bytes, sys::FI_READ),
            Action::Write { from, bytes, .. } => (from.cast_mut(), bytes, sys::FI_WRITE),
            _ => unreachable!("only reads and writes use RMA"),
        };
        let (descriptor, registration) = match ep.descriptor_of(start, bytes) {
            Some(descriptor) => (descriptor, None),
            None => {
                // SAFETY: the request's buffer is valid until the request completes, and `step`
                // drops the registration before that. No peer is told the key.
                let mut registered = unsafe { ep.raw.register(start, bytes, access) };
                if registered.is_err() && access == sys::FI_WRITE {
                    // verbs cannot register read-only memory, even to read it.
                    let copy = RawBuffer::copy_of(source);
                    start = copy.start.cast();
                    registered = ep.raw.register_owned(copy, access);
                }
                registered.map(|registration| (registration.descriptor(), Some(registration)))?
            }
        };
        let local = LocalBuffer { start, bytes, descriptor };
        Ok(Self { kind, local, remote: request.operation().at, registration })
    }
}

impl Outbox {
    pub fn new(free: Vec<Packet>) -> Self {
        Self { entries: free.iter().map(|_| None).collect(), free, ..Self::default() }
    }

    /// Whether the provider has accepted every step that was offered to it.
    pub fn is_sent(&self) -> bool {
        self.refused.is_empty()
    }

    /// Whether any of the fabric's own messages has yet to leave.
    pub fn has_messages(&self) -> bool {
        self.entries.iter().flatten().any(|entry| entry.request.is_none())
    }

    /// The peer of the operation that uses the packet with this index.
    pub fn peer_of(&self, packet: usize) -> Option<usize> {
        Some(self.entries.get(packet)?.as_ref()?.to.pe)
    }

    /// Gives up the registrations of unfinished operations, to be closed after the endpoint.
    pub fn abandon(&mut self) -> impl Iterator<Item = Registration> {
        self.entries.drain(..).filter_map(|entry| entry?.rma?.registration)
    }

    /// Whether a context may start another operation on a peer on which it has `in_flight` already.
    /// No context takes more packets for one peer than it leaves free, so a stalled peer holds up
    /// no other.
    pub fn has_room(&self, in_flight: usize) -> bool {
        self.free.len() > if in_flight == 0 { RESERVED / 2 } else { RESERVED + in_flight }
    }

    /// Starts one of the program's operations, which sends `data`. The outbox must have room.
    pub fn start(&mut self, ep: &mut Endpoint, request: Request, data: &[u8]) -> PeerResult<()> {
        let operation @ &Operation { pe, at, width, action } = request.operation();
        let (mut packet, needs) = (self.free.pop().expect("there is room"), ep.raw.needs);
        let direct = |kind| Rma::direct(ep, kind, &request, data).map_err(|cause| (pe, cause));
        let mut wants_reply = true;
        let (rma, body) = match action {
            Action::Write { bytes, signal, .. }
                if bytes <= PAYLOAD_BYTES
                    || bytes <= INJECT_BYTES && signal.is_some() && flag_of(signal).is_none() =>
            {
                wants_reply = !operation.is_flagged_write();
                self.unacked += u64::from(!wants_reply);
                (None, Some(Body::Write { at, width, data, signal }))
            }
            Action::Write { bytes: bytes @ ..=INJECT_BYTES, signal: None, .. } => {
                packet.message()[..bytes].copy_from_slice(data);
                let local = ep.raw.buffer_of(&packet, bytes);
                (Some(Rma { kind: RmaKind::Write, local, remote: at, registration: None }), None)
            }
            Action::Write { bytes, signal, .. } => {
                let flag =
                    flag_of(signal).filter(|_| ep.writes_data_to(pe) && bytes <= needs.most_bytes);
                let rma = direct(flag.map_or(RmaKind::Write, RmaKind::WriteWithData))?;
                self.unacked += u64::from(flag.is_some());
                let signal_follows = signal.is_some() && flag.is_none();
                (Some(rma), signal_follows.then_some(Body::Write { at, width, data: &[], signal }))
            }
            Action::Read { bytes: bytes @ ..=PAYLOAD_BYTES, .. } => {
                (None, Some(Body::Read { at, width, bytes }))
            }
            Action::Read { .. } => (Some(direct(RmaKind::Read)?), None),
            Action::Atomic { op, .. } => (None, Some(Body::Atomic { at, width, op })),
            Action::Batch { results, .. } => {
                let (entries, results) = (bytemuck::cast_slice(data), results.len());
                (None, Some(Body::Batch { entries, results }))
            }
        };
        self.unfinished += 1;
        let (to, index, request) = (Peer::primary(pe), packet.index(), Some(request));
        self.serial = self.serial.wrapping_add(1);
        let id =
            (wants_reply && body.is_some()).then_some(1 << 63 | self.serial << 16 | index as u64);
        let unsent = body.map_or(0, |body| encode(ep, &mut packet, to, id.unwrap_or(0), body));
        self.entries[index] = Some(Pending { to, packet: Some(packet), rma, unsent, id, request });
        self.step(ep, index).map(drop)
    }

    /// Sends one of the fabric's own messages, which gets no reply. False if no packet is free.
    pub fn send(&mut self, ep: &mut Endpoint, to: Peer, body: Body<'_>) -> PeerResult<bool> {
        let Some(mut packet) = self.free.pop() else { return Ok(false) };
        let (index, unsent) = (packet.index(), encode(ep, &mut packet, to, 0, body));
        let packet = Some(packet);
        self.entries[index] = Some(Pending { to, packet, unsent, ..Pending::default() });
        self.step(ep, index).map(|_| true)
    }

    /// Takes back a packet that the provider has finished with.
    pub fn reclaim(&mut self, ep: &mut Endpoint, packet: Packet) -> PeerResult<()> {
        let index = packet.index();
        self.entries[index].as_mut().expect("a posted packet has an entry").packet = Some(packet);
        self.step(ep, index).map(drop)
    }

    /// Takes a reply from `source`. False if it matches no request that was sent to that PE.
    pub fn take_reply(
        &mut self,
        ep: &mut Endpoint,
        source: usize,
        id: u64,
        value: &[u64],
    ) -> PeerResult<bool> {
        let index = usize::from(id as u16);
        let Some(Some(entry)) = self.entries.get_mut(index) else { return Ok(false) };
        if (entry.to.pe, entry.unsent, entry.id) != (source, 0, Some(id))
            || !entry.request.as_mut().is_some_and(|request| request.deliver(value))
        {
            return Ok(false);
        }
        entry.id = None;
        self.step(ep, index).map(|_| true)
    }

    /// Offers the provider the steps that it has refused. After one refusal for a peer, that peer's
    /// other entries wait.
    pub fn retry(&mut self, ep: &mut Endpoint) -> PeerResult<()> {
        let mut stuck = Vec::new();
        for _ in 0..self.refused.len() {
            let index = self.refused.pop_front().expect("counted");
            let to = self.entries[index].as_ref().expect("a refused entry stays").to;
            if stuck.contains(&to) {
                self.refused.push_back(index);
            } else if !self.step(ep, index)? {
                stuck.push(to);
            }
        }
        Ok(())
    }

    /// Takes an entry as far as it can go now. False if the provider refused a step.
    fn step(&mut self, ep: &mut Endpoint, index: usize) -> PeerResult<bool> {
        let entry = self.entries[index].as_mut().expect("only entries take steps");
        if !entry.post(ep).map_err(|failure| (entry.to.pe, failure))? {
            self.refused.push_back(index);
            return Ok(false);
        }
        let is_finished = |entry: &mut Pending| entry.packet.is_some() && entry.id.is_none();
        if let Some(Pending { packet, rma, request, .. }) = self.entries[index].take_if(is_finished)
        {
            // The registration must not outlast the program's buffer.
            drop(rma);
            if let Some(request) = request {
                (self.unfinished, self.completed) = (self.unfinished - 1, self.completed + 1);
                request.complete();
            }
            self.free.extend(packet);
        }
        Ok(true)
    }
}

/// Writes a message into a packet, and returns its length.
fn encode(ep: &Endpoint, packet: &mut Packet, to: Peer, id: u64, body: Body<'_>) -> usize {
    Message { cookie: ep.peers[to.pe].cookie, source: ep.own, id, body }.encode(packet.message())
}

impl Pending {
    /// Gives the provider the next piece of the RMA, or else the message, if either remains and the
    /// packet is not posted already. False if this must be tried again.
    fn post(&mut self, ep: &mut Endpoint) -> Result<bool, FiError> {
        let Some(peer) = ep.address_of(self.to) else { return Ok(false) };
        let Some(mut packet) = self.packet.take() else { return Ok(true) };
        if let Some(rma) = self.rma.as_mut().filter(|rma| rma.local.bytes > 0) {
            let bytes = rma.local.bytes.min(ep.raw.needs.most_bytes / 8 * 8);
            let (piece, remote) =
                (LocalBuffer { bytes, ..rma.local }, ep.locate(self.to.pe, rma.remote));
            // SAFETY: the piece lies in the request's buffer, the packet or the registered copy.
            // The entry releases none of these until the packet has come back.
            self.packet = unsafe { ep.raw.post_rma(rma.kind, peer, remote, piece, packet) }?;
            let posted = if self.packet.is_none() { bytes } else { 0 };
            rma.local.start = rma.local.start.wrapping_add(posted);
            rma.local.bytes -= posted;
            rma.remote.offset += posted;
            return Ok(self.packet.is_none());
        }
        let is_sent;
        if self.unsent <= ep.raw.needs.inject_bytes {
            is_sent = self.unsent == 0 || ep.raw.inject(peer, &packet.message()[..self.unsent])?;
            self.packet = Some(packet);
        } else {
            self.packet = ep.raw.send(peer, packet, self.unsent)?;
            is_sent = self.packet.is_none();
        }
        self.unsent = if is_sent { 0 } else { self.unsent };
        Ok(is_sent)
    }
}
