//! Chooses a conveyor's hops, slots and buffer size from the job's shape and a memory budget, and
//! lays out its memory. A plan is the same on every PE.

use super::{MOST_LINKS, MOST_RANKS, Peer, Routes};
use crate::conveyor::layout::{ItemLayout, slot_bytes};
use crate::conveyor::link::{LinkAddress, LinkMap, LinkSide, counting_tree, rendezvous, stage};
use crate::conveyor::{Options, Shape};
use crate::error::size;
use crate::fabric::peer_bytes;
use crate::settings::{FabricChoice, MOST_BUFFER_BYTES};
use crate::{Error, ErrorKind, Result, Settings};

const DEFAULT_BUDGET: usize = 16 << 20;
/// The memory that a provider may pin for a PE's connections. Conveyors share the connections, so this
/// is no part of any one conveyor's budget.
const CONNECTIONS_BUDGET: usize = 32 << 20;
/// Pairs of slot count and buffer size, best first. If none fits the budget, another hop costs
/// less than smaller buffers.
const GOOD_SIZES: [(usize, usize); 6] =
    [(4, 64 << 10), (4, 32 << 10), (4, 16 << 10), (4, 8 << 10), (2, 8 << 10), (2, 4 << 10)];
/// Tried before [`GOOD_SIZES`] where buffers cross a network, as each buffer costs a message. Over TCP,
/// larger buffers gain nothing more, and nor do the provider's zero-copy settings.
const NETWORK_SIZES: (usize, usize) = (4, 128 << 10);
/// Within a node, a PE's slots are kept to this total if buffers of `LEAST_CACHED_BYTES` allow. Slots are
/// used in rotation, so larger slots only spread the same items over more cache and more pages.
const CACHED_BYTES: usize = 4 << 20;
const LEAST_CACHED_BYTES: usize = 8 << 10;
/// Tried only if no number of hops fits with a good size.
const POOR_SIZES: [(usize, usize); 4] = [(2, 2 << 10), (2, 1 << 10), (2, 512), (2, 256)];
/// Private memory for both ends of a link, rounded up.
const LINK_STATE_BYTES: usize = 272;
/// Further private memory for each slot of a link.
const SLOT_STATE_BYTES: usize = 136;
/// Each PE shifts its buffers by its rank modulo this many cache lines. Otherwise the slots that
/// one PE fills on all its peers would fall into the same cache sets.
const SHIFTS: usize = 64;
const LINE: usize = 64;

/// The team that a conveyor is planned for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Topology {
    pub ranks: usize,
    pub per_node: usize,
    /// Whether all ranks map each other's memory, so that a sender needs no copy of a slot.
    pub in_place: bool,
    /// The memory that the provider pins for each peer on another node.
    pub peer_bytes: usize,
}

impl Topology {
    /// The topology of the world team, in a job with these settings.
    pub fn of(job: &Settings) -> Self {
        let ranks = job.pes().unwrap_or(1);
        let per_node =
            job.pes_per_node.unwrap_or(if job.simulates() { 1 } else { ranks }).min(ranks);
        let in_place = match job.fabric {
            FabricChoice::Shm => true,
            FabricChoice::Ofi => ranks == 1,
            FabricChoice::Auto | FabricChoice::Sim => per_node == ranks,
        };
        Self {
            ranks,
            per_node,
            in_place,
            peer_bytes: job.provider.as_deref().map_or(0, peer_bytes),
        }
    }

    /// About the most memory that the provider pins for a PE's peers on these routes.
    fn connection_bytes(&self, routes: &Routes) -> usize {
        let peers = match routes.hops {
            _ if self.per_node >= self.ranks => 0,
            1 => self.ranks - self.per_node,
            // Along nodes, only the hop before the last crosses the network.
            hops if routes.group == self.per_node => routes.most_links(hops - 2),
            hops => (0..hops).map(|hop| routes.most_links(hop)).sum(),
        };
        peers.saturating_mul(self.peer_bytes)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub routes: Routes,
    /// The slots of each link: a power of two, at most 8.
    pub slots: usize,
    /// The size of a buffer, which holds at least one item.
    pub buffer_bytes: usize,
    /// Whether buffers that cross a network are packed. False if no buffer can cross a network.
    pub packing: bool,
    in_place: bool,
    layout: ItemLayout,
}

impl Plan {
    /// The best plan within the memory budget, or an error that says which option to change.
    pub fn choose(topology: Topology, options: &Options, layout: ItemLayout) -> Result<Self> {
        let refuse = |message: String| Err(Error::new(ErrorKind::Setting, message));
        let least_bytes = options.buffer_bytes.unwrap_or(0).max(layout.footprint(true));
        if let Some(hops) = options.hops.filter(|hops| !(1..=3).contains(hops)) {
            return refuse(format!("a conveyor has 1, 2 or 3 hops, not {hops}"));
        } else if least_bytes > MOST_BUFFER_BYTES {
            return refuse(format!("a buffer may have {} at most", size(MOST_BUFFER_BYTES)));
        }
        let ranks = topology.ranks;
        let hops = || (1..=3).filter(|&hops| options.hops.is_none_or(|asked| asked == hops));
        let mut candidates: Vec<_> = hops()
            .filter_map(|hops| Routes::along_nodes(ranks, hops, topology.per_node))
            .chain(hops().map(|hops| Routes::compact(ranks, hops)))
            .filter(|routes| (0..routes.hops).all(|hop| routes.most_links(hop) <= MOST_LINKS))
            .collect();
        // If all routes pass the budget for connections, those with the fewest peers remain.
        let least = candidates.iter().map(|routes| topology.connection_bytes(routes)).min();
        let most = CONNECTIONS_BUDGET.max(least.unwrap_or(0));
        candidates.retain(|routes| topology.connection_bytes(routes) <= most);
        let plan = |routes: Routes, (slots, bytes): (usize, usize)| Self {
            routes,
            slots,
            buffer_bytes: options
                .buffer_bytes
                .unwrap_or(bytes)
                .max(layout.footprint(routes.hops > 1)),
            packing: options.packing && !topology.in_place,
            in_place: topology.in_place,
            layout,
        };
        // One hop comes first, then routes along nodes, then routes that cross the network twice.
        let straight = candidates.iter().filter(|routes| routes.hops == 1);
        let ordered = || straight.clone().chain(&candidates);
        let good_sizes =
            || (!topology.in_place).then_some(NETWORK_SIZES).into_iter().chain(GOOD_SIZES);
        let is_cached = |routes: &Routes, (slots, bytes): (usize, usize)| {
            let links = (0..routes.hops).map(|hop| routes.most_links(hop)).sum::<usize>();
            !topology.in_place
                || bytes <= LEAST_CACHED_BYTES
                || links * slots * bytes <= CACHED_BYTES
        };
        let good = ordered().flat_map(|routes| {
            good_sizes().filter(|&sizes| is_cached(routes, sizes)).map(|sizes| plan(*routes, sizes))
        });
        let poor = POOR_SIZES.iter().flat_map(|&sizes| ordered().map(move |&it| plan(it, sizes)));
        let plans: Vec<_> = good.chain(poor).filter(|_| ranks <= MOST_RANKS).collect();

        let (budget, shares) =
            (options.memory_budget.unwrap_or(DEFAULT_BUDGET), options.sharers + 1);
        let fitting = plans.iter().find(|plan| plan.memory_bytes() * shares <= budget);
        match (fitting, plans.iter().min_by_key(|plan| plan.memory_bytes())) {
            (Some(plan), _) => Ok(*plan),
            // The default budget does not overrule a hop count or buffer size that was asked for.
            (None, Some(least)) if options.memory_budget.is_none() => Ok(*least),
            (None, Some(least)) => refuse(format!(
                "a conveyor of {ranks} PEs needs {} on each, and its memory budget is {}; \
                 raise the budget, or allow more hops or smaller buffers",
                size(least.memory_bytes() * shares),
                size(budget),
            )),
            (None, None) => refuse(format!(
                "a conveyor of {ranks} PEs is past the limit of {MOST_RANKS} PEs, \
                 or of {MOST_LINKS} links on a hop"
            )),
        }
    }

    pub fn shape(&self) -> Shape {
        Shape {
            hops: self.routes.hops,
            group: self.routes.group,
            links: self.links(),
            slots: self.slots,
            buffer_bytes: self.buffer_bytes,
            memory_bytes: self.memory_bytes(),
        }
    }

    fn links(&self) -> usize {
        (0..self.routes.hops).map(|hop| self.routes.most_links(hop)).sum()
    }

    /// A PE's resident memory once each link has carried one short buffer. Pages that are never
    /// touched take none.
    pub fn least_bytes(&self) -> usize {
        let buffers =
            self.link_bytes().min(rustix::param::page_size()) * if self.in_place { 1 } else { 2 };
        self.links() * buffers + self.state_bytes()
    }

    fn state_bytes(&self) -> usize {
        // Each side of each hop has its own scratch space for packing.
        let packers = if self.packing { 2 * self.routes.hops } else { 0 };
        self.links() * (LINK_STATE_BYTES + self.slots * SLOT_STATE_BYTES)
            + packers * slot_bytes(self.buffer_bytes)
    }

    fn memory_bytes(&self) -> usize {
        let orders = (0..self.routes.hops).map(|hop| self.most_requests(hop) * size_of::<u16>());
        self.block_bytes() + self.state_bytes() + orders.sum::<usize>()
    }

    /// A power of two that is at least the number of requests that a PE can have unanswered on a
    /// hop; or zero if items get no reply.
    pub fn most_requests(&self, hop: usize) -> usize {
        let per_link = self.slots * (self.buffer_bytes / self.layout.footprint(false));
        let requests = self.routes.most_links(hop) * per_link;
        if self.layout.reply_bytes == 0 { 0 } else { requests.next_power_of_two() }
    }

    /// Where the links lie that `rank` has to `peers` on one side of a hop.
    pub fn link_map(&self, rank: usize, hop: usize, side: LinkSide, peers: &[Peer]) -> LinkMap {
        let is_sending = side == LinkSide::Sending;
        let links = peers.iter().enumerate().map(|(link, peer)| {
            let (flags, remote) = self.offsets(peer.rank, hop, !is_sending, peer.link);
            LinkAddress {
                rank: peer.rank,
                local: self.offsets(rank, hop, is_sending, link).1,
                remote,
                remote_flag: flags * 8 + peer.link * self.slots,
                has_stage: is_sending && self.has_stages(hop),
            }
        });
        let (slots, slot_bytes) = (self.slots, slot_bytes(self.buffer_bytes));
        let (flags, _) = self.offsets(rank, hop, is_sending, 0);
        LinkMap {
            hop,
            side,
            slots,
            slot_bytes,
            flags,
            packing: self.packing,
            links: links.collect(),
        }
    }

    /// The offsets in the block of `rank` of the flags of one side of a hop, and of one link's
    /// memory. A hop has the receiver's flags, the sender's flags, the receiver's slots, and then
    /// the sender's memory.
    fn offsets(&self, rank: usize, hop: usize, is_sending: bool, link: usize) -> (usize, usize) {
        let (start, flags) = (self.hop_offset(hop) + rank % SHIFTS * LINE, self.flag_bytes(hop));
        let slots = start + 2 * flags;
        let senders = slots + self.buffers_bytes(hop);
        match is_sending {
            true => (start + flags, senders + link * self.sender_bytes(hop)),
            false => (start, slots + link * self.link_bytes()),
        }
    }

    fn link_bytes(&self) -> usize {
        self.slots * slot_bytes(self.buffer_bytes)
    }

    /// The size of the block that each PE reserves.
    pub fn block_bytes(&self) -> usize {
        self.rendezvous_offset()
            + if self.layout.elastic { rendezvous::area_bytes(self.fragment_bytes()) } else { 0 }
    }

    /// The offset in the block of the counting tree's area, which follows the hops.
    pub fn tree_offset(&self) -> usize {
        self.hop_offset(self.routes.hops) + SHIFTS * LINE
    }

    /// The offset in the block of the rendezvous area, which comes last.
    pub fn rendezvous_offset(&self) -> usize {
        self.tree_offset() + counting_tree::area_bytes(self.routes.ranks)
    }

    /// The most bytes of a large item that move at one time.
    pub fn fragment_bytes(&self) -> usize {
        self.link_bytes().clamp(64 << 10, 256 << 10)
    }

    /// The sender's memory for each link of a hop: a copy of every slot, a [stage], or nothing.
    fn sender_bytes(&self, hop: usize) -> usize {
        match self.in_place {
            true if self.has_stages(hop) => slot_bytes(self.buffer_bytes),
            true => 0,
            false => self.link_bytes(),
        }
    }

    /// Whether a hop has stages. Requests gain nothing from a stage, as their replies bring the
    /// slot's lines back into the sender's cache.
    fn has_stages(&self, hop: usize) -> bool {
        self.layout.is_plain()
            && self.routes.ranks > 1
            && self.routes.most_links(hop) <= stage::MOST_LINKS
    }

    fn hop_offset(&self, hop: usize) -> usize {
        let senders = |hop| self.routes.most_links(hop) * self.sender_bytes(hop);
        (0..hop).map(|hop| 2 * self.flag_bytes(hop) + self.buffers_bytes(hop) + senders(hop)).sum()
    }

    fn flag_bytes(&self, hop: usize) -> usize {
        (self.routes.most_links(hop) * self.slots).div_ceil(8).next_multiple_of(2 * LINE)
    }

    fn buffers_bytes(&self, hop: usize) -> usize {
        self.routes.most_links(hop) * self.link_bytes()
    }
}
