//! Routes: the PEs that an item passes through, as a pure function of ranks. [`plan`] chooses the
//! routes and the buffers of a conveyor.
//!
//! Consecutive ranks form groups of `n`, and the last group takes the remainder as well. An item
//! from member `i` of group `g` to member `j` of group `h` is forwarded by these
//! `(group, member)` pairs, where `|g|` is the size of group `g`:
//!
//! | Hops | Through |
//! |---|---|
//! | 2 | `(h, i mod n)` |
//! | 3 | `(g, h mod \|g\|)`, then `(h, g mod \|h\|)` |
//!
//! An item starts with its destination in its 32-bit tag. Each forwarder adds to the tag what it
//! knows of the origin from the link that the item came by, so that on the last hop the tag is the
//! rank of the origin.

mod plan;

pub(super) use plan::{Plan, Topology};

use super::link::LinkSide;

const RANK_BITS: u32 = 22;
/// The most ranks that can be routed among.
const MOST_RANKS: usize = 1 << RANK_BITS;
/// The largest group on three hops. A member's index must fit in the tag above the destination,
/// also in the last group, which may be almost twice this size.
const MOST_GROUP: usize = 1 << (u32::BITS - RANK_BITS - 1);
/// The most links of one hop: the reply order stores a link's index in 16 bits.
const MOST_LINKS: usize = 1 << 16;

/// The other end of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Peer {
    pub rank: usize,
    /// The index of the link at that rank.
    pub link: usize,
}

/// The routes between all ranks of a team.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Routes {
    pub ranks: usize,
    pub hops: usize,
    /// The size of every group but the last, which is less than twice as large. On one hop, there
    /// is one group.
    pub group: usize,
}

impl Routes {
    /// Routes whose groups are nodes of `per_node` ranks, unless that would forward unevenly.
    pub fn along_nodes(ranks: usize, hops: usize, per_node: usize) -> Option<Self> {
        let routes = Self { ranks, hops, group: per_node };
        let fits = per_node > 1 && (hops == 2 || hops == 3 && per_node <= MOST_GROUP);
        (fits && routes.groups() > 1 && routes.is_even()).then_some(routes)
    }

    /// Routes with about the fewest links, regardless of node boundaries.
    pub fn compact(ranks: usize, hops: usize) -> Self {
        let root = (ranks as f64).powf(1.0 / hops as f64).round() as usize;
        let candidates =
            (1..=root.max(2).min(ranks)).rev().map(|group| Self { ranks, hops, group });
        candidates.into_iter().find(Self::is_even).expect("groups of one are even")
    }

    fn groups(&self) -> usize {
        self.ranks / self.group
    }

    fn size_of(&self, group: usize) -> usize {
        self.group + if group + 1 == self.groups() { self.ranks % self.group } else { 0 }
    }

    /// The group of a rank, and its index within that group.
    fn split(&self, rank: usize) -> (usize, usize) {
        let group = (rank / self.group).min(self.groups() - 1);
        (group, rank - group * self.group)
    }

    /// Whether no rank forwards more than twice the mean, when every rank sends one item to every
    /// rank. That always holds on one or two hops.
    fn is_even(&self) -> bool {
        let last = self.groups() - 1;
        let is_even = |size: usize, member: usize| {
            let served = (member..=last).step_by(size).map(|group| self.size_of(group));
            size * served.sum::<usize>() <= 2 * self.ranks
        };
        // The busiest member of a group is the one that serves the most groups, or the last group.
        let sizes = [self.size_of(0), self.size_of(last)];
        self.hops < 3 || sizes.iter().all(|&size| is_even(size, 0) && is_even(size, last % size))
    }

    /// The most links that any rank has on one side of a hop.
    pub fn most_links(&self, hop: usize) -> usize {
        match (self.hops, hop) {
            (2, 0) => self.ranks.div_ceil(self.group),
            (3, 1) => self.groups().div_ceil(self.group),
            _ => self.size_of(self.groups() - 1),
        }
    }

    /// The peers of the links that `rank` has on one side of a hop, in order of link index.
    pub fn peers(&self, rank: usize, hop: usize, side: LinkSide) -> Vec<Peer> {
        (0..).map_while(|index| self.link(rank, hop, side, index)).collect()
    }

    fn link(&self, rank: usize, hop: usize, side: LinkSide, index: usize) -> Option<Peer> {
        let (n, groups) = (self.group, self.groups());
        let (own, place) = self.split(rank);
        let peer = |group: usize, place, link| Peer { rank: group * n + place, link };
        match (self.hops, hop, side) {
            // Ranks `place`, `place + n` and so on all send through the members at `place`.
            (2, 0, LinkSide::Sending) => (index < groups).then(|| peer(index, rank % n, rank / n)),
            (2, 0, LinkSide::Receiving) => {
                Some(peer(index, place, own)).filter(|peer| place < n && peer.rank < self.ranks)
            }
            (3, 1, _) => {
                let other = Some(place + index * self.size_of(own)).filter(|&it| it < groups)?;
                Some(peer(other, own % self.size_of(other), own / self.size_of(other)))
            }
            _ => (index < self.size_of(own)).then(|| peer(own, index, place)),
        }
    }

    /// For ranks below this, the group is the rank divided by the group size.
    fn regular(&self) -> usize {
        self.groups() * self.group
    }

    /// How `rank` finds the first link of the items that it pushes.
    pub fn first_step(&self, rank: usize) -> FirstStep {
        let links = if self.hops == 3 { self.size_of(self.split(rank).0) } else { self.groups() };
        let fraction = (u64::MAX / (self.group * links) as u64).wrapping_add(1);
        FirstStep { ranks: self.ranks, regular: self.regular(), fraction, links: links as u64 }
    }

    /// How `rank` forwards items that came from `source` on the first of three hops.
    pub fn middle_step(&self, rank: usize, source: usize) -> MiddleStep {
        let span = self.group * self.size_of(self.split(rank).0);
        MiddleStep {
            last_regular: self.regular() - 1,
            reciprocal: (1_usize << MiddleStep::SHIFT).div_ceil(span),
            origin_bits: (self.split(source).1 as u32) << RANK_BITS,
        }
    }

    /// How `rank` forwards items that came from `source` on the hop before the last.
    pub fn last_step(&self, rank: usize, source: usize) -> LastStep {
        let origin_bits = if self.hops == 3 { source - self.split(source).1 } else { source };
        LastStep { first: rank - self.split(rank).1, origin_bits: origin_bits as u32 }
    }
}

/// Finds the first link of an item on two or three hops: the destination's group, modulo the
/// number of links. In place of two divisions, it multiplies the rank by the fixed-point reciprocal
/// of `group * links`, and scales the fractional part by `links`.
#[derive(Clone, Copy)]
pub(crate) struct FirstStep {
    ranks: usize,
    regular: usize,
    fraction: u64,
    links: u64,
}

impl FirstStep {
    /// The first link towards `destination`, or `None` if there is no such rank.
    #[inline(always)]
    pub fn link(&self, destination: usize) -> Option<usize> {
        let mut rank = destination;
        if rank >= self.regular {
            std::hint::cold_path();
            rank = (rank < self.ranks).then_some(self.regular - 1)?;
        }
        let fraction = self.fraction.wrapping_mul(rank as u64);
        Some(((u128::from(fraction) * u128::from(self.links)) >> u64::BITS) as usize)
    }
}

/// How a forwarder routes the items of one received buffer.
pub(crate) trait Step: Copy {
    /// The next link and the next tag of an item that arrived with `tag`.
    fn forward(&self, tag: u32) -> (usize, u32);
}

/// Forwards to the destination's group, on the second of three hops.
#[derive(Clone, Copy)]
pub(crate) struct MiddleStep {
    last_regular: usize,
    reciprocal: usize,
    /// The origin's index within its group, shifted above the destination.
    origin_bits: u32,
}

impl MiddleStep {
    /// The precision of `reciprocal`, at which division is exact for any rank and any divisor
    /// below 2^20.
    const SHIFT: u32 = u64::BITS - RANK_BITS;
}

impl Step for MiddleStep {
    #[inline(always)]
    fn forward(&self, tag: u32) -> (usize, u32) {
        (
            ((tag as usize).min(self.last_regular) * self.reciprocal) >> Self::SHIFT,
            tag | self.origin_bits,
        )
    }
}

/// Forwards to the destination, which is in the forwarder's own group.
#[derive(Clone, Copy)]
pub(crate) struct LastStep {
    /// The first rank of the forwarder's group.
    first: usize,
    /// On two hops the origin, and on three the first rank of the origin's group.
    origin_bits: u32,
}

impl Step for LastStep {
    #[inline(always)]
    fn forward(&self, tag: u32) -> (usize, u32) {
        (
            (tag as usize % MOST_RANKS).wrapping_sub(self.first),
            (tag >> RANK_BITS) + self.origin_bits,
        )
    }
}

#[cfg(test)]
mod tests;
