//! An endpoint with this PE's memory and packets registered, and the addresses of its peers.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::endpoint::{Buffer, Endpoint, NAME_BYTES, Outcome, Registration};
use super::provider::Provider;
use super::sys::{self, fi_context2};
use super::wire::{Bounds, MESSAGE_BYTES, Peer};
use crate::fabric::node::Node;
use crate::fabric::{Address, Region};

/// Packets below this index carry operations, and the rest wait for messages.
pub(super) const SENDING: usize = 320;
pub(super) const PACKETS: usize = SENDING + 128;

#[repr(C)]
struct Packet {
    context: fi_context2,
    message: [u8; MESSAGE_BYTES],
}

/// What a PE tells all others, so that they can reach it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Card {
    name: [u8; NAME_BYTES],
    cookie: u64,
    /// For each region, what its first byte is called, and its key.
    regions: [[u64; 2]; 2],
}

/// Fields are dropped in this order: the provider lets go before any memory does.
pub(super) struct Port {
    pub endpoint: Endpoint,
    /// Each is this port's, or the provider's while an operation is posted with it.
    packets: Box<[UnsafeCell<Packet>]>,
    pub node: Arc<Node>,
    pub bounds: Bounds,
    pub own: Peer,
    /// By rank.
    cards: Arc<[Card]>,
    addresses: Vec<u64>,
    /// The addresses of peers' other endpoints, as far as those have given their names.
    guests: BTreeMap<Peer, u64>,
}

/// The first of a port's registrations is that of its packets.
fn registration_of(region: Region) -> usize {
    1 + region as usize
}

impl Port {
    /// Only resource 0 lets peers at the PE's memory.
    pub fn open(provider: Provider, node: Arc<Node>, resource: u8) -> Outcome<Self> {
        let (job, home) = (node.job, node.partition());
        let mut endpoint = provider.open(job.pes, 4 * PACKETS)?;
        // SAFETY: a packet is integers. Its pages take no memory until long messages touch them.
        let packets: Box<[UnsafeCell<Packet>]> =
            unsafe { Box::new_zeroed_slice(PACKETS).assume_init() };
        let bounds = Bounds {
            cookie: super::random(),
            pes: job.pes,
            regions: Region::ALL.map(|region| home.len(region)),
        };
        let remote = sys::FI_READ | sys::FI_WRITE | sys::FI_REMOTE_READ | sys::FI_REMOTE_WRITE;
        let regions =
            Region::ALL.map(|it| (home.base(it).as_ptr().cast_const(), home.len(it), remote));
        let own = (
            packets.as_ptr().cast(),
            size_of_val(&*packets),
            sys::FI_SEND | sys::FI_RECV | sys::FI_WRITE,
        );
        // SAFETY: the port keeps the regions and packets until the endpoint has closed. Regions are
        // there for peers to read and write.
        let register = |(start, bytes, access)| unsafe { endpoint.register(start, bytes, access) };
        let regions = regions.into_iter().filter(|_| resource == 0);
        endpoint.registrations =
            [own].into_iter().chain(regions).map(register).collect::<Outcome<_>>()?;
        let (own, (cards, addresses, guests)) =
            (Peer { pe: job.rank, resource }, Default::default());
        Ok(Self { endpoint, packets, node, bounds, own, cards, addresses, guests })
    }

    pub fn card(&self) -> Outcome<Card> {
        let regions = Region::ALL.map(|region| {
            let start = if self.endpoint.needs.virtual_addresses {
                self.node.partition().base(region).addr().get()
            } else {
                0
            };
            [start as u64, self.endpoint.registrations[registration_of(region)].key()]
        });
        Ok(Card { name: self.endpoint.name()?, cookie: self.bounds.cookie, regions })
    }

    /// Learns of every rank. All endpoints of a PE have the cookie on its card.
    pub fn meet(&mut self, cards: Arc<[Card]>) -> Outcome<()> {
        self.addresses =
            cards.iter().map(|card| self.endpoint.insert(&card.name)).collect::<Outcome<_>>()?;
        (self.bounds.cookie, self.cards) = (cards[self.own.pe].cookie, cards);
        Ok(())
    }

    pub fn welcome(&mut self, guest: Peer, name: &[u8; NAME_BYTES]) -> Outcome<()> {
        self.guests.insert(guest, self.endpoint.insert(name)?);
        Ok(())
    }

    /// `None` while its name is still on the way.
    pub fn address_of(&self, peer: Peer) -> Option<u64> {
        if peer.resource == 0 {
            Some(self.addresses[peer.pe])
        } else {
            self.guests.get(&peer).copied()
        }
    }

    pub fn cookie_of(&self, pe: usize) -> u64 {
        self.cards[pe].cookie
    }

    /// The address and key by which the provider knows a place on a peer.
    pub fn locate(&self, pe: usize, at: Address) -> (u64, u64) {
        let [start, key] = self.cards[pe].regions[at.region as usize];
        (start + at.offset as u64, key)
    }

    /// The descriptor of local memory, and its own registration if it had to be given one.
    ///
    /// # Safety
    ///
    /// The memory outlives the registration.
    pub unsafe fn describe(
        &self,
        start: *mut u8,
        bytes: usize,
        access: u64,
    ) -> Outcome<(*mut c_void, Option<Registration>)> {
        let holds = |&region: &Region| {
            let offset = start.addr().wrapping_sub(self.node.partition().base(region).addr().get());
            offset.checked_add(bytes).is_some_and(|end| end <= self.node.partition().len(region))
        };
        if !self.endpoint.needs.local_keys {
            Ok((std::ptr::null_mut(), None))
        } else if let Some(region) = Region::ALL.into_iter().find(holds)
            && self.own.resource == 0
        {
            Ok((self.endpoint.registrations[registration_of(region)].descriptor(), None))
        } else {
            // SAFETY: the caller's terms; no peer is told the key.
            let own = unsafe { self.endpoint.register(start, bytes, access) }?;
            Ok((own.descriptor(), Some(own)))
        }
    }

    /// Registers a copy of `data`. verbs cannot register memory that is read-only, even to read it.
    pub fn register_copy(&self, data: &[u8]) -> Outcome<Registration> {
        let copy = data.to_vec();
        // SAFETY: the registration keeps the copy, and no peer is told the key.
        let mut own = unsafe { self.endpoint.register(copy.as_ptr(), copy.len(), sys::FI_WRITE) }?;
        own.owned = copy;
        Ok(own)
    }

    /// The first `bytes` of a packet, to be posted.
    pub fn buffer(&self, packet: usize, bytes: usize) -> Buffer {
        let context: *mut fi_context2 = self.packets[packet].get().cast();
        let descriptor = self.endpoint.registrations[0].descriptor();
        Buffer { start: context.wrapping_add(1).cast(), bytes, descriptor, context }
    }

    /// The packet that a completion's context names, if any.
    pub fn packet_of(&self, context: *mut c_void) -> Option<usize> {
        let offset = context.addr().wrapping_sub(self.packets.as_ptr().addr());
        Some(offset / size_of::<Packet>()).filter(|&packet| packet < PACKETS)
    }

    /// # Safety
    ///
    /// The provider does not have the packet, and is not given it while the result is in use.
    pub unsafe fn message<'a>(&mut self, packet: usize) -> &'a mut [u8; MESSAGE_BYTES] {
        // SAFETY: the caller's terms.
        unsafe { &mut (*self.packets[packet].get()).message }
    }
}
