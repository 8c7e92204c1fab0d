//! Which PEs an item passes through: a pure function of ranks that knows nothing of buffers.
//!
//! Consecutive ranks form groups of `n`, and the last group takes the remainder as well. From member
//! `i` of group `g` to member `j` of group `h`, where `|g|` is the size of a group:
//!
//! | Hops | Through |
//! |---|---|
//! | 2 | `(h, i mod n)` |
//! | 3 | `(g, h mod \|g\|)`, then `(h, g mod \|h\|)` |
//!
//! An item carries the rest of its way in a 32-bit tag. A forwarder sends it down the link in the
//! low half, with the high half plus the *stamp* of the link that it came by as its new tag. The
//! stamps add up so that on the last hop the tag is the rank of the origin.

/// The most ranks that can be routed among.
pub(super) const MOST_RANKS: usize = 1 << 22;
/// The most links of one hop: the index of one must fit half a tag.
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
        (hops > 1 && per_node > 1 && routes.groups() > 1 && routes.is_even()).then_some(routes)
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
        let (n, groups) = (self.group, self.groups());
        let (own, place) = self.split(rank);
        let peer = |group: usize, place, link| Peer { rank: group * n + place, link };
        match (self.hops, hop, side) {
            // Ranks `place`, `place + n` and so on all send through the members at `place`.
            (2, 0, Side::Sending) => (0..groups).map(|to| peer(to, rank % n, rank / n)).collect(),
            (2, 0, Side::Receiving) if place >= n => Vec::new(),
            (2, 0, Side::Receiving) => {
                (place..self.ranks).step_by(n).map(|rank| Peer { rank, link: own }).collect()
            }
            (3, 1, _) => (place..groups)
                .step_by(self.size_of(own))
                .map(|other| peer(other, own % self.size_of(other), own / self.size_of(other)))
                .collect(),
            _ => (0..self.size_of(own)).map(|member| peer(own, member, place)).collect(),
        }
    }

    /// What a forwarder adds to the tags of items that came from `source` on this hop.
    pub fn stamp(&self, hop: usize, source: usize) -> u32 {
        let (group, place) = self.split(source);
        (match (self.hops, hop) {
            (3, 0) => place << 16,
            (3, _) => group * self.group,
            _ => source,
        }) as u32
    }

    pub fn router(&self, rank: usize) -> Router {
        Router {
            ranks: self.ranks,
            three_hops: self.hops == 3,
            last_group: self.groups() - 1,
            group: Divisor::new(self.group),
            own_group: Divisor::new(self.size_of(self.split(rank).0)),
        }
    }
}

/// The next link and tag of an item that came with `tag` by a link with `stamp`.
#[inline(always)]
pub(super) fn forward(tag: u32, stamp: u32) -> (usize, u32) {
    ((tag & 0xffff) as usize, (tag >> 16) + stamp)
}

/// Finds the first link and tag of one rank's items, on two or three hops.
#[derive(Clone, Copy)]
pub(super) struct Router {
    ranks: usize,
    three_hops: bool,
    last_group: usize,
    group: Divisor,
    own_group: Divisor,
}

impl Router {
    /// `None` if there is no such rank.
    #[inline(always)]
    pub fn route(&self, destination: usize) -> Option<(usize, u32)> {
        if destination >= self.ranks {
            return None;
        }
        let group = self.group.divide(destination).min(self.last_group);
        let place = destination - group * self.group.value;
        if !self.three_hops {
            return Some((group, place as u32));
        }
        let across = self.own_group.divide(group);
        Some((group - across * self.own_group.value, (across | place << 16) as u32))
    }
}

/// Divides by multiplying: exact for dividends below `MOST_RANKS` and divisors below 2^20.
#[derive(Clone, Copy)]
struct Divisor {
    value: usize,
    reciprocal: usize,
}

impl Divisor {
    const SHIFT: u32 = 42;

    fn new(value: usize) -> Self {
        Self { value, reciprocal: (1_usize << Self::SHIFT).div_ceil(value) }
    }

    #[inline(always)]
    fn divide(self, dividend: usize) -> usize {
        (dividend * self.reciprocal) >> Self::SHIFT
    }
}

#[cfg(test)]
mod tests;
