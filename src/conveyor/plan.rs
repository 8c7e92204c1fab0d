//! Chooses a conveyor's hops, slots and buffer size from the job's shape and a memory budget, and
//! lays out its memory. A plan is the same on every PE.

use super::buffer::{ItemLayout, slot_bytes};
use super::route::{MOST_LINKS, MOST_RANKS, Peer, Routes, Side};
use super::{Options, Shape, rendezvous, stage};
use crate::error::size;
use crate::settings::{FabricChoice, MOST_BUFFER_BYTES};
use crate::{Error, ErrorKind, Result, Settings};

const DEFAULT_BUDGET: usize = 16 << 20;
/// Slots and buffer sizes, best first. Below the last of these, another hop is the better bargain.
const GOOD_SIZES: [(usize, usize); 6] =
    [(4, 64 << 10), (4, 32 << 10), (4, 16 << 10), (4, 8 << 10), (2, 8 << 10), (2, 4 << 10)];
/// Better still where buffers cross a network, as each costs a message.
const NETWORK_SIZES: (usize, usize) = (4, 128 << 10);
const POOR_SIZES: [(usize, usize); 4] = [(2, 2 << 10), (2, 1 << 10), (2, 512), (2, 256)];
/// Private memory for both ends of a link, rounded up.
const LINK_STATE_BYTES: usize = 272;
/// More of it for each slot of a link.
const SLOT_STATE_BYTES: usize = 136;
/// Each PE shifts its buffers by some cache lines, or all that one PE fills would share a set.
const SHIFTS: usize = 64;
const LINE: usize = 64;

/// The team that a conveyor is planned for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Site {
    pub ranks: usize,
    pub per_node: usize,
    /// Whether all ranks map each other's slots, and need no copies of those.
    pub in_place: bool,
}

impl Site {
    /// That of the world team, in a job with these settings.
    pub fn of(job: &Settings) -> Self {
        let ranks = job.pes().unwrap_or(1);
        let per_node =
            job.pes_per_node.unwrap_or(if job.simulates() { 1 } else { ranks }).min(ranks);
        let in_place = match job.fabric {
            FabricChoice::Shm => true,
            FabricChoice::Ofi => ranks == 1,
            FabricChoice::Auto | FabricChoice::Sim => per_node == ranks,
        };
        Self { ranks, per_node, in_place }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub routes: Routes,
    /// Whether the ranks of `routes` are all this PE.
    pub looped: bool,
    /// A power of two, at most 8.
    pub slots: usize,
    /// Holds at least one item.
    pub buffer_bytes: usize,
    in_place: bool,
    layout: ItemLayout,
}

/// Where one side of a hop lies in a PE's block.
#[derive(Clone, Copy)]
pub(super) struct Area {
    /// A flag for each slot of each link.
    pub flags: usize,
    /// For each link, `slots` buffers; or on the sending side, [`Plan::sender_bytes`].
    pub buffers: usize,
}

impl Plan {
    pub fn choose(site: Site, options: &Options, layout: ItemLayout) -> Result<Self> {
        let refuse = |message: String| Err(Error::new(ErrorKind::Setting, message));
        let least_bytes = options.buffer_bytes.unwrap_or(0).max(layout.footprint(true));
        if let Some(hops) = options.hops.filter(|hops| !(1..=3).contains(hops)) {
            return refuse(format!("a conveyor has 1, 2 or 3 hops, not {hops}"));
        } else if least_bytes > MOST_BUFFER_BYTES {
            return refuse(format!("a buffer may have {} at most", size(MOST_BUFFER_BYTES)));
        } else if options.loops.is_some() && (site.ranks, options.hops) != (1, Some(1)) {
            return refuse("only one hop on one PE can loop back".into());
        }
        let ranks = options.loops.unwrap_or(site.ranks);
        let hops = || (1..=3).filter(|&hops| options.hops.is_none_or(|asked| asked == hops));
        let candidates: Vec<_> = hops()
            .filter_map(|hops| Routes::along_nodes(ranks, hops, site.per_node))
            .chain(hops().map(|hops| Routes::compact(ranks, hops)))
            .filter(|routes| (0..routes.hops).all(|hop| routes.most_links(hop) <= MOST_LINKS))
            .collect();
        let plan = |routes: Routes, (slots, bytes): (usize, usize)| Self {
            routes,
            looped: options.loops.is_some(),
            slots,
            buffer_bytes: options
                .buffer_bytes
                .unwrap_or(bytes)
                .max(layout.footprint(routes.hops > 1)),
            in_place: site.in_place,
            layout,
        };
        // Straight if possible; and routes along nodes before those that cross the network twice.
        let straight = candidates.iter().filter(|routes| routes.hops == 1);
        let ordered = || straight.clone().chain(&candidates);
        let good_sizes = || (!site.in_place).then_some(NETWORK_SIZES).into_iter().chain(GOOD_SIZES);
        let good = ordered().flat_map(|&it| good_sizes().map(move |sizes| plan(it, sizes)));
        let poor = POOR_SIZES.iter().flat_map(|&sizes| ordered().map(move |&it| plan(it, sizes)));
        let plans: Vec<_> = good.chain(poor).filter(|_| ranks <= MOST_RANKS).collect();

        let (budget, shares) =
            (options.memory_budget.unwrap_or(DEFAULT_BUDGET), options.sharers + 1);
        let fitting = plans.iter().find(|plan| plan.memory_bytes() * shares <= budget);
        match (fitting, plans.iter().min_by_key(|plan| plan.memory_bytes())) {
            (Some(plan), _) => Ok(*plan),
            // The default budget gives way to what was asked for.
            (None, Some(least)) if options.memory_budget.is_none() => Ok(*least),
            (None, Some(least)) => refuse(format!(
                "a conveyor of {ranks} PEs needs {} on each, and its memory budget is {}; \
                 raise that, or allow more hops or smaller buffers",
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

    /// What a PE takes once each link has carried one short buffer, as pages are taken when
    /// touched.
    pub fn least_bytes(&self) -> usize {
        let buffers =
            self.link_bytes().min(rustix::param::page_size()) * if self.in_place { 1 } else { 2 };
        self.links() * buffers + self.state_bytes()
    }

    fn state_bytes(&self) -> usize {
        self.links() * (LINK_STATE_BYTES + self.slots * SLOT_STATE_BYTES)
    }

    fn memory_bytes(&self) -> usize {
        let trails = (0..self.routes.hops).map(|hop| self.trail_length(hop) * size_of::<u16>());
        self.block_bytes() + self.state_bytes() + trails.sum::<usize>()
    }

    /// A power of two that is no less than the requests that one hop of a PE can have unanswered.
    pub fn trail_length(&self, hop: usize) -> usize {
        let per_link = self.slots * (self.buffer_bytes / self.layout.footprint(false));
        let requests = self.routes.most_links(hop) * per_link;
        if self.layout.reply_bytes == 0 { 0 } else { requests.next_power_of_two() }
    }

    /// The far ends of the links on one side of a hop.
    pub fn peers(&self, rank: usize, hop: usize, side: Side) -> Vec<Peer> {
        match self.looped {
            true => (0..self.routes.ranks).map(|link| Peer { rank, link }).collect(),
            false => self.routes.links(rank, hop, side),
        }
    }

    pub fn link_bytes(&self) -> usize {
        self.slots * slot_bytes(self.buffer_bytes)
    }

    /// The size of the block that each PE reserves.
    pub fn block_bytes(&self) -> usize {
        self.rendezvous_offset()
            + if self.layout.elastic { rendezvous::area_bytes(self.piece_bytes()) } else { 0 }
    }

    /// Where items that are too large for a buffer pass through the block.
    pub fn rendezvous_offset(&self) -> usize {
        self.hop_offset(self.routes.hops) + SHIFTS * LINE
    }

    /// How much of such an item moves at one time.
    pub fn piece_bytes(&self) -> usize {
        self.link_bytes().clamp(64 << 10, 256 << 10)
    }

    pub fn area(&self, rank: usize, hop: usize, side: Side) -> Area {
        let start = self.hop_offset(hop) + rank % SHIFTS * LINE;
        let (flags, buffers) = (self.flag_bytes(hop), self.buffers_bytes(hop));
        match side {
            Side::Receiving => Area { flags: start, buffers: start + 2 * flags },
            Side::Sending => Area { flags: start + flags, buffers: start + 2 * flags + buffers },
        }
    }

    /// What the sending side of a hop has for each link: copies of all its slots, a [stage], or nothing.
    pub fn sender_bytes(&self, hop: usize) -> usize {
        match self.in_place {
            true if self.has_stages(hop) => slot_bytes(self.buffer_bytes),
            true => 0,
            false => self.link_bytes(),
        }
    }

    /// Requests gain nothing by them, as their replies come back in the same lines.
    pub fn has_stages(&self, hop: usize) -> bool {
        let is_one_way = self.layout.reply_bytes == 0 && !self.layout.elastic;
        is_one_way
            && !self.looped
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

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(ranks: usize, per_node: usize, options: Options) -> Result<Shape> {
        let site = Site { ranks, per_node, in_place: per_node == ranks };
        Plan::choose(site, &options, ItemLayout { item_bytes: 8, reply_bytes: 0, elastic: false })
            .map(|it| it.shape())
    }

    #[test]
    fn hops_grow_with_the_job_and_the_default_budget_holds() {
        for (ranks, per_node, hops) in
            [(2, 2, 1), (256, 256, 1), (4096, 32, 2), (65_536, 32, 3), (1_000_000, 1, 3)]
        {
            let shape = shape(ranks, per_node, Options::new()).unwrap();
            assert_eq!(shape.hops, hops, "{ranks} PEs");
            assert!(shape.memory_bytes <= DEFAULT_BUDGET && shape.buffer_bytes >= 4096);
        }
    }

    #[test]
    fn buffers_are_larger_across_a_network_while_they_fit() {
        for (ranks, per_node, kib) in [(8, 8, 64), (8, 4, 128), (2, 1, 128), (24, 1, 64)] {
            let shape = shape(ranks, per_node, Options::new()).unwrap();
            assert_eq!(shape.buffer_bytes, kib << 10, "{ranks} PEs, {per_node} to a node");
        }
    }

    #[test]
    fn a_budget_is_kept_or_the_conveyor_is_refused() {
        let large = shape(65_536, 32, Options::new().memory_budget(4_000_000)).unwrap();
        assert!(large.memory_bytes <= 4_000_000 && large.links == 128, "{large:?}");
        let refusal = shape(65_536, 32, Options::new().memory_budget(10_000)).unwrap_err();
        assert!(refusal.to_string().contains("memory budget"), "{refusal}");
    }

    #[test]
    fn a_buffer_size_that_was_asked_for_beats_the_default_budget() {
        let shape = shape(16, 16, Options::new().hops(1).buffer_bytes(4 << 20)).unwrap();
        assert_eq!(shape.buffer_bytes, 4 << 20);
    }

    #[test]
    fn jobs_past_the_limits_are_refused() {
        assert!(shape(MOST_LINKS + 1, 32, Options::new().hops(1)).is_err());
        assert!(shape(MOST_RANKS + 1, 32, Options::new()).is_err());
        assert!(shape(4, 4, Options::new().hops(4)).is_err());
    }
}
