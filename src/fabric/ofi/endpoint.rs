//! An endpoint with this PE's memory and packets registered, and the addresses of its peers.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::offers::library::Descriptors;
use super::packet::Packet;
use super::provider::Provider;
use super::raw_endpoint::{FiResult, NAME_BYTES, RawEndpoint};
use super::sys;
use super::wire::{Bounds, Peer};
use crate::fabric::node::Node;
use crate::fabric::{Address, Region};

/// The record that a PE publishes so that other PEs can reach its primary endpoint.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct EndpointAddress {
    name: [u8; NAME_BYTES],
    /// The secret that every message to the PE must carry.
    pub cookie: u64,
    /// For each region, the RMA address of its first byte, and its key.
    regions: [[u64; 2]; 2],
    /// Not zero if completion data arrived in the PE's trial. Either end of a write can lose the data.
    write_data: u64,
}

/// An open endpoint that knows its peers. `raw` is declared first, so that the provider lets go of
/// the regions before `node` can unmap them.
pub(super) struct Endpoint {
    pub raw: RawEndpoint,
    pub node: Arc<Node>,
    pub bounds: Bounds,
    pub own: Peer,
    /// What each PE has published, by rank. `addresses` has the provider's handles for the same
    /// PEs.
    pub peers: Arc<[EndpointAddress]>,
    addresses: Vec<u64>,
    /// The provider's handles for the peers' secondary endpoints that have sent their names.
    secondaries: BTreeMap<Peer, u64>,
}

/// The index of a region among an endpoint's registrations. Index 0 is the pool of packets.
fn registration_of(region: Region) -> usize {
    1 + region as usize
}

impl Endpoint {
    /// Opens the endpoint of a resource. Only resource 0 registers the PE's regions for peers to
    /// reach.
    pub fn open(
        provider: Provider,
        node: Arc<Node>,
        resource: u8,
    ) -> FiResult<(Self, Vec<Packet>)> {
        let (job, memory) = (node.job, node.partition());
        let (mut raw, packets) = provider.open(job.pes, resource == 0)?;
        for region in Region::ALL.into_iter().filter(|_| resource == 0) {
            let access = sys::FI_READ | sys::FI_WRITE | sys::FI_REMOTE_READ | sys::FI_REMOTE_WRITE;
            let (start, bytes) = (memory.base(region).as_ptr(), memory.len(region));
            if raw.needs.huge_pages {
                memory.prefer_huge_pages(region, 0..bytes);
            }
            // SAFETY: `node` keeps the region mapped until the endpoint has closed, and a region
            // exists for peers to read and write.
            let registration = unsafe { raw.register(start, bytes, access) }?;
            raw.registrations.push(registration);
        }
        let regions = Region::ALL.map(|region| memory.len(region));
        let bounds = Bounds { cookie: super::random(), pes: job.pes, regions };
        let (own, (peers, addresses, secondaries)) =
            (Peer { pe: job.rank, resource }, Default::default());
        Ok((Self { raw, node, bounds, own, peers, addresses, secondaries }, packets))
    }

    pub fn own_address(&self) -> FiResult<EndpointAddress> {
        let regions = Region::ALL.map(|region| {
            let is_virtual = self.raw.needs.virtual_addresses;
            let start =
                if is_virtual { self.node.partition().base(region).addr().get() } else { 0 };
            [start as u64, self.raw.registrations[registration_of(region)].key()]
        });
        let (cookie, write_data) = (self.bounds.cookie, self.raw.needs.write_data.into());
        Ok(EndpointAddress { name: self.raw.name()?, cookie, regions, write_data })
    }

    /// Whether a write from this endpoint to a PE can carry completion data.
    pub fn writes_data_to(&self, pe: usize) -> bool {
        self.raw.needs.write_data && self.peers[pe].write_data != 0
    }

    /// Adds the primary endpoints of all ranks. This endpoint takes on the cookie that its own PE
    /// has published.
    pub fn add_peers(&mut self, peers: Arc<[EndpointAddress]>) -> FiResult<()> {
        self.addresses = self.raw.insert(&Vec::from_iter(peers.iter().map(|peer| &peer.name)))?;
        (self.bounds.cookie, self.peers) = (peers[self.own.pe].cookie, peers);
        Ok(())
    }

    pub fn add_secondary(&mut self, peer: Peer, name: &[u8; NAME_BYTES]) -> FiResult<()> {
        self.secondaries.insert(peer, self.raw.insert(&[name])?[0]);
        Ok(())
    }

    /// The provider's handle for a peer; `None` for a secondary endpoint whose name has not arrived
    /// yet.
    pub fn address_of(&self, peer: Peer) -> Option<u64> {
        match peer.resource {
            0 => Some(self.addresses[peer.pe]),
            _ => self.secondaries.get(&peer).copied(),
        }
    }

    /// The RMA address and the key of a symmetric address on a peer.
    pub fn locate(&self, pe: usize, at: Address) -> (u64, u64) {
        let [start, key] = self.peers[pe].regions[at.region as usize];
        (start + at.offset as u64, key)
    }

    /// The descriptor with which to use some memory as a local buffer. `None` if the memory must be
    /// registered first.
    pub fn descriptor_of(&self, start: *mut u8, bytes: usize) -> Option<*mut c_void> {
        if self.raw.needs.descriptors == Descriptors::Unused {
            return Some(std::ptr::null_mut());
        }
        let memory = self.node.partition();
        let holds = |&region: &Region| {
            let offset = start.addr().wrapping_sub(memory.base(region).addr().get());
            offset.checked_add(bytes).is_some_and(|end| end <= memory.len(region))
        };
        let region = Region::ALL.into_iter().find(holds);
        match region.and_then(|region| self.raw.registrations.get(registration_of(region))) {
            Some(registration) => Some(registration.descriptor()),
            None => (self.raw.needs.descriptors == Descriptors::Optional).then(std::ptr::null_mut),
        }
    }
}
