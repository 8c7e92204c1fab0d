//! Which PEs an item passes through: a pure function of ranks that knows nothing of buffers.
//!
//! Consecutive ranks form groups of `n`, and the last group takes the remainder as well. From
//! member `i` of group `g` to member `j` of group `h`, where `|g|` is the size of a group:
//!
//! | Hops | Through |
//! |---|---|
//! | 2 | `(h, i mod n)` |
//! | 3 | `(g, h mod \|g\|)`, then `(h, g mod \|h\|)` |
//!
//! On the way, an item's 32-bit tag holds its destination. Each forwarder adds a *stamp* for the
//! link that the item came by, so that on the last hop the tag can be the rank of the origin.

const RANK_BITS: u32 = 22;
/// The most ranks that can be routed among.
pub(super) const MOST_RANKS: usize = 1 << RANK_BITS;
/// On three hops, a place in a group fits in a tag above the destination.
const MOST_GROUP: usize = 1 << (u32::BITS - RANK_BITS - 1);
/// The most links of one hop: a trail notes the index of one in 16 bits.
pub(super) const MOST_LINKS: usize = 1 << 16;

/// The far end of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Peer {
    pub rank: usize,
    /// The index that the link has there.
    pub link: usize,
}

/// Which way along a link a PE looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Sending,
    Receiving,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Routes {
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

    /// Routes with about the fewest links, whatever the nodes.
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

    /// The group of a rank, and its place there.
    fn split(&self, rank: usize) -> (usize, usize) {
        let group = (rank / self.group).min(self.groups() - 1);
        (group, rank - group * self.group)
    }

    /// Whether no rank forwards more than twice the mean, when each sends one item to each. That
    /// always holds for two hops.
    fn is_even(&self) -> bool {
        let last = self.groups() - 1;
        let is_even = |size: usize, member: usize| {
            let served = (member..=last).step_by(size).map(|group| self.size_of(group));
            size * served.sum::<usize>() <= 2 * self.ranks
        };
        // The busiest member of a group serves the most groups, or the last one.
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

    /// The far ends of the links that `rank` has on one side of a hop, in order of their index.
    pub fn links(&self, rank: usize, hop: usize, side: Side) -> Vec<Peer> {
        (0..).map_while(|index| self.link(rank, hop, side, index)).collect()
    }

    fn link(&self, rank: usize, hop: usize, side: Side, index: usize) -> Option<Peer> {
        let (n, groups) = (self.group, self.groups());
        let (own, place) = self.split(rank);
        let peer = |group: usize, place, link| Peer { rank: group * n + place, link };
        match (self.hops, hop, side) {
            // Ranks `place`, `place + n` and so on all send through the members at `place`.
            (2, 0, Side::Sending) => (index < groups).then(|| peer(index, rank % n, rank / n)),
            (2, 0, Side::Receiving) => {
                Some(peer(index, place, own)).filter(|peer| place < n && peer.rank < self.ranks)
            }
            (3, 1, _) => {
                let other = Some(place + index * self.size_of(own)).filter(|&it| it < groups)?;
                Some(peer(other, own % self.size_of(other), own / self.size_of(other)))
            }
            _ => (index < self.size_of(own)).then(|| peer(own, index, place)),
        }
    }

    /// The ranks below this are in whole groups, and find theirs by a plain division.
    fn regular(&self) -> usize {
        self.groups() * self.group
    }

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
            stamp: (self.split(source).1 as u32) << RANK_BITS,
        }
    }

    /// How `rank` forwards items that came from `source` on the hop before the last.
    pub fn last_step(&self, rank: usize, source: usize) -> LastStep {
        let stamp = if self.hops == 3 { source - self.split(source).1 } else { source };
        LastStep { first: rank - self.split(rank).1, stamp: stamp as u32 }
    }
}

/// Finds the first link of a rank's items, on two or three hops: the destination's group, modulo
/// the number of links. It multiplies by a fixed-point reciprocal, and scales the fraction.
#[derive(Clone, Copy)]
pub(super) struct FirstStep {
    ranks: usize,
    regular: usize,
    fraction: u64,
    links: u64,
}

impl FirstStep {
    /// `None` if there is no such rank.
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

/// Gives the next link and tag of an item that came with this tag.
pub(super) trait Step: Copy {
    fn forward(&self, tag: u32) -> (usize, u32);
}

#[derive(Clone, Copy)]
pub(super) struct MiddleStep {
    last_regular: usize,
    reciprocal: usize,
    stamp: u32,
}

impl MiddleStep {
    /// Makes the division exact for any rank, and divisors below 2^20.
    const SHIFT: u32 = u64::BITS - RANK_BITS;
}

impl Step for MiddleStep {
    #[inline(always)]
    fn forward(&self, tag: u32) -> (usize, u32) {
        (((tag as usize).min(self.last_regular) * self.reciprocal) >> Self::SHIFT, tag | self.stamp)
    }
}

#[derive(Clone, Copy)]
pub(super) struct LastStep {
    /// The first rank of the forwarder's group.
    first: usize,
    stamp: u32,
}

impl Step for LastStep {
    #[inline(always)]
    fn forward(&self, tag: u32) -> (usize, u32) {
        ((tag as usize % MOST_RANKS).wrapping_sub(self.first), (tag >> RANK_BITS) + self.stamp)
    }
}

#[cfg(test)]
mod tests;
