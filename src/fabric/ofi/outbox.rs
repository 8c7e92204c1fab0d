//! The operations that a PE has started: each is a transfer, then a message, then an answer, with
//! any of the three left out.
//!
//! The message that follows a transfer is sent only once the data is in place. That is how a signal
//! stays behind its data on a provider that keeps no order.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Release;

use super::endpoint::{Buffer, Failure, Registration, Transfer};
use super::port::{Port, SENDING};
use super::sys;
use super::wire::{Body, Message, PAYLOAD_BYTES, Peer};
use crate::fabric::completions::Started;
use crate::fabric::{
    Action, Address, Completions, INJECT_BYTES, Operation, Region, Signal, SignalOp,
};

/// Packets that the program's operations leave free, or half as many if it is a context's only one
/// for its peer, so that this PE can always answer its peers.
const RESERVED: usize = 64;

/// A failure, and the peer that it concerns.
pub(super) type Sent<T> = Result<T, (usize, Failure)>;

/// What is left of a read or write of a peer's registered memory.
struct Bulk {
    how: Transfer,
    local: *mut u8,
    descriptor: *mut c_void,
    remote: Address,
    bytes: usize,
    registration: Option<Registration>,
}

impl Bulk {
    /// # Safety
    ///
    /// `local` is valid for `bytes` as long as the result lives.
    unsafe fn new(
        port: &Port,
        how: Transfer,
        mut local: *mut u8,
        remote: Address,
        bytes: usize,
    ) -> Result<Self, Failure> {
        let access = if let Transfer::Read = how { sys::FI_READ } else { sys::FI_WRITE };
        // SAFETY: the caller's terms.
        let (descriptor, registration) = match unsafe { port.describe(local, bytes, access) } {
            Err(_) if access == sys::FI_WRITE => {
                // SAFETY: as above.
                let mut copy =
                    port.register_copy(unsafe { std::slice::from_raw_parts(local, bytes) })?;
                local = copy.owned.as_mut_ptr();
                (copy.descriptor(), Some(copy))
            }
            described => described?,
        };
        Ok(Self { how, local, descriptor, remote, bytes, registration })
    }
}

/// An operation. It has the packet with its own index.
#[derive(Default)]
struct Entry {
    to: Peer,
    bulk: Option<Bulk>,
    /// The length of the message in the packet, until that is sent.
    unsent: usize,
    /// Whether the provider has the packet.
    posted: bool,
    /// The ticket of the answer that is still to come.
    ticket: Option<u64>,
    /// Where the answer's value goes, and how many bytes of it.
    result: Option<(*mut u8, usize)>,
    /// A batch's flag, to be set once it has its results.
    done: Option<NonNull<AtomicBool>>,
    /// `None` for the fabric's own messages.
    started: Option<Started>,
}

pub(super) struct Outbox {
    entries: Vec<Option<Entry>>,
    free: Vec<usize>,
    /// Entries whose next step the provider had no room for.
    refused: VecDeque<usize>,
    /// Tickets given out; with an entry's index, it makes the next.
    tickets: u64,
    /// The program's operations that are not complete.
    pub unfinished: usize,
    /// The program's operations that have completed, and the writes among them that get no answer.
    pub completed: u64,
    pub told: u64,
}

/// The flag that a write raises, counted in bits, if the write itself can carry that.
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

impl Outbox {
    pub fn new() -> Self {
        let (entries, free) = ((0..SENDING).map(|_| None).collect(), (0..SENDING).collect());
        Self {
            entries,
            free,
            refused: VecDeque::new(),
            tickets: 0,
            unfinished: 0,
            completed: 0,
            told: 0,
        }
    }

    /// Whether all that has been started is with the provider.
    pub fn is_sent(&self) -> bool {
        self.refused.is_empty()
    }

    /// The peer of the operation that has this packet.
    pub fn peer_of(&self, packet: usize) -> Option<usize> {
        Some(self.entries.get(packet)?.as_ref()?.to.pe)
    }

    /// Gives up the registrations of unfinished operations, to be closed after the endpoint.
    pub fn abandon(&mut self) -> impl Iterator<Item = Registration> {
        self.entries.drain(..).filter_map(|entry| entry?.bulk?.registration)
    }

    /// Starts one of the program's operations. False if too many are under way.
    ///
    /// # Safety
    ///
    /// As for `Fabric::post`.
    pub unsafe fn start(
        &mut self,
        port: &mut Port,
        operation: &Operation,
        done: &Completions,
    ) -> Sent<bool> {
        // No context takes more for one peer than it leaves, so one that is stalled holds up no other.
        let in_flight = done.in_flight() as usize;
        if self.free.len() <= if in_flight == 0 { RESERVED / 2 } else { RESERVED + in_flight } {
            return Ok(false);
        }
        let (&Operation { pe, at, width, action }, needs) = (operation, port.endpoint.needs);
        let mut entry = Entry { to: Peer::first(pe), ..Entry::default() };
        let mut bulk = |how, local, bytes| {
            // SAFETY: the buffer outlives the operation.
            let bulk = unsafe { Bulk::new(port, how, local, at, bytes) };
            entry.bulk = Some(bulk.map_err(|failure| (pe, failure))?);
            Ok(())
        };
        let mut is_answered = true;
        let (body, result) = match action {
            Action::Write { from, bytes, signal }
                if bytes <= PAYLOAD_BYTES
                    || bytes <= INJECT_BYTES && signal.is_some() && flag_of(signal).is_none() =>
            {
                // SAFETY: the caller's terms.
                let data = unsafe { std::slice::from_raw_parts(from, bytes) };
                is_answered = !operation.is_awaited();
                self.told += u64::from(!is_answered);
                (Some(Body::Write { at, width, data, signal }), None)
            }
            Action::Write { from, bytes: bytes @ ..=INJECT_BYTES, signal: None } => {
                let Buffer { start: local, descriptor, .. } =
                    port.buffer(self.free[self.free.len() - 1], bytes);
                // SAFETY: the caller's terms. It is the free packet that this entry is about to get.
                unsafe { local.copy_from_nonoverlapping(from, bytes) };
                let (how, registration) = (Transfer::Write, None);
                entry.bulk = Some(Bulk { how, local, descriptor, remote: at, bytes, registration });
                (None, None)
            }
            Action::Write { from, bytes, signal } => {
                let flag =
                    flag_of(signal).filter(|_| needs.write_data && bytes <= needs.most_bytes);
                bulk(flag.map_or(Transfer::Write, Transfer::WriteAndTell), from.cast_mut(), bytes)?;
                self.told += u64::from(flag.is_some());
                let follows = signal.is_some() && flag.is_none();
                (follows.then_some(Body::Write { at, width, data: &[], signal }), None)
            }
            Action::Read { into, bytes: bytes @ ..=PAYLOAD_BYTES } => {
                (Some(Body::Read { at, width, bytes }), Some((into, bytes)))
            }
            Action::Read { into, bytes } => {
                bulk(Transfer::Read, into, bytes).map(|()| (None, None))?
            }
            Action::Atomic { op, old } => (
                Some(Body::Atomic { at, width, op }),
                old.map(|old| (old.as_ptr(), width as usize)),
            ),
            Action::Batch { entries, results, done } => {
                entry.done = Some(done);
                // SAFETY: the caller's terms.
                let body = Body::Batch { entries: unsafe { &*entries }, results: results.len() };
                (Some(body), Some((results.cast(), results.len() * size_of::<u64>())))
            }
        };
        self.unfinished += 1;
        self.add(port, Entry { result, started: Some(done.start()), ..entry }, body, is_answered)
    }

    /// Sends a message that gets no answer. False if there is no packet for it now.
    pub fn tell(&mut self, port: &mut Port, to: Peer, body: Body<'_>) -> Sent<bool> {
        self.add(port, Entry { to, ..Entry::default() }, Some(body), false)
    }

    fn add(
        &mut self,
        port: &mut Port,
        mut entry: Entry,
        body: Option<Body<'_>>,
        is_answered: bool,
    ) -> Sent<bool> {
        let Some(index) = self.free.pop() else { return Ok(false) };
        if let Some(body) = body {
            self.tickets = self.tickets.wrapping_add(1);
            entry.ticket = is_answered.then_some(1 << 63 | self.tickets << 16 | index as u64);
            let ticket = entry.ticket.unwrap_or(0);
            let message =
                Message { cookie: port.cookie_of(entry.to.pe), source: port.own, ticket, body };
            // SAFETY: a free packet is not the provider's.
            entry.unsent = message.encode(unsafe { port.message(index) });
        }
        self.entries[index] = Some(entry);
        self.step(port, index).map(|_| true)
    }

    /// Notes that the provider is done with a packet.
    pub fn returned(&mut self, port: &mut Port, packet: usize) -> Sent<()> {
        let Some(entry) = self.entries[packet].as_mut().filter(|entry| entry.posted) else {
            return Ok(());
        };
        entry.posted = false;
        self.step(port, packet).map(drop)
    }

    /// Takes an answer from `source`. False if it answers nothing that was asked of that PE.
    pub fn answered(
        &mut self,
        port: &mut Port,
        source: usize,
        ticket: u64,
        value: &[u64],
    ) -> Sent<bool> {
        let index = usize::from(ticket as u16);
        let is_asked = |entry: &&mut Entry| {
            (entry.to.pe, entry.unsent, entry.ticket) == (source, 0, Some(ticket))
                && entry.result.is_none_or(|(_, bytes)| bytes <= size_of_val(value))
        };
        let Some(entry) = self.entries.get_mut(index).and_then(Option::as_mut).filter(is_asked)
        else {
            return Ok(false);
        };
        entry.ticket = None;
        if let Some((into, bytes)) = entry.result {
            // SAFETY: the poster keeps this valid until the operation completes.
            unsafe { into.copy_from_nonoverlapping(value.as_ptr().cast(), bytes) };
        }
        if let Some(done) = entry.done {
            // SAFETY: the poster keeps the flag until it sees it set.
            unsafe { done.as_ref() }.store(true, Release);
        }
        self.step(port, index).map(|_| true)
    }

    /// Offers the provider again what it refused.
    pub fn retry(&mut self, port: &mut Port) -> Sent<()> {
        let mut stuck = Vec::new();
        for _ in 0..self.refused.len() {
            let index = self.refused.pop_front().expect("counted");
            let to = self.entries[index].as_ref().expect("a refused entry stays").to;
            if stuck.contains(&to) {
                self.refused.push_back(index);
            } else if !self.step(port, index)? {
                stuck.push(to);
            }
        }
        Ok(())
    }

    /// Takes an entry as far as it can go now. False if the provider refused it.
    fn step(&mut self, port: &mut Port, index: usize) -> Sent<bool> {
        let entry = self.entries[index].as_mut().expect("only entries take steps");
        if !entry.posted && !entry.post(port, index).map_err(|failure| (entry.to.pe, failure))? {
            self.refused.push_back(index);
            return Ok(false);
        }
        if !entry.posted && entry.ticket.is_none() {
            // The entry goes first, as its registration must not outlast the program's buffer.
            if let Some(started) = self.entries[index].take().and_then(|entry| entry.started) {
                (self.unfinished, self.completed) = (self.unfinished - 1, self.completed + 1);
                started.complete();
            }
            self.free.push(index);
        }
        Ok(true)
    }
}

impl Entry {
    /// Gives the provider the next piece of the transfer, or else the message, if either is left.
    /// False if it was refused.
    fn post(&mut self, port: &mut Port, index: usize) -> Result<bool, Failure> {
        let Some(peer) = port.address_of(self.to) else { return Ok(false) };
        let packet = port.buffer(index, self.unsent);
        if let Some(bulk) = self.bulk.as_mut().filter(|bulk| bulk.bytes > 0) {
            let bytes = bulk.bytes.min(port.endpoint.needs.most_bytes / 8 * 8);
            let local = Buffer { start: bulk.local, bytes, descriptor: bulk.descriptor, ..packet };
            // SAFETY: the poster keeps its buffer valid, and the packet is held while it is posted.
            self.posted = unsafe {
                port.endpoint.transfer(bulk.how, peer, port.locate(self.to.pe, bulk.remote), local)
            }?;
            let bytes = if self.posted { bytes } else { 0 };
            (bulk.local, bulk.bytes) = (bulk.local.wrapping_add(bytes), bulk.bytes - bytes);
            bulk.remote.offset += bytes;
            return Ok(self.posted);
        }
        let is_sent = match self.unsent {
            0 => true,
            length if length <= port.endpoint.needs.inject_bytes => {
                // SAFETY: the packet is not posted, and an injection only copies it.
                let message = unsafe { &port.message(index)[..length] };
                port.endpoint.inject(peer, message)?
            }
            _ => {
                // SAFETY: the packet is held while it is posted.
                self.posted = unsafe { port.endpoint.send(peer, packet) }?;
                self.posted
            }
        };
        self.unsent = if is_sent { 0 } else { self.unsent };
        Ok(is_sent)
    }
}
