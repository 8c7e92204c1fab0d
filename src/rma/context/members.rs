//! Maps a team's ranks to the job's PEs, and to nodes.

use std::sync::Arc;

use crate::fabric::Job;

/// The members of a team, which are evenly spaced: rank `r` is at index `first + r * stride`.
#[derive(Clone)]
pub(crate) struct Members {
    /// If present, the PEs of one node in ascending order, and an index refers to this list.
    /// Otherwise an index is a PE's number in the job.
    listed: Option<Arc<[usize]>>,
    first: usize,
    /// Never zero.
    stride: isize,
    pub size: usize,
    /// This PE's rank.
    pub rank: usize,
}

impl Members {
    pub fn world(job: &Job) -> Self {
        Self { listed: None, first: 0, stride: 1, size: job.pes, rank: job.rank }
    }

    /// `pes` ascend, share a node, and include `own`.
    pub fn listed(pes: Arc<[usize]>, own: usize) -> Self {
        let (size, rank) = (pes.len(), pes.partition_point(|&pe| pe < own));
        Self { listed: Some(pes), first: 0, stride: 1, size, rank }
    }

    /// Whether `size` ranks from `start`, `stride` apart, are distinct ranks of this team.
    pub fn has(&self, start: usize, stride: isize, size: usize) -> bool {
        let span = isize::try_from(size).ok().and_then(|size| (size - 1).checked_mul(stride));
        let last = span.and_then(|span| start.checked_add_signed(span));
        (size == 1 || size > 1 && stride != 0)
            && last.is_some_and(|last| last.max(start) < self.size)
    }

    /// The team of those ranks, or `None` if this PE is not among them. This team must
    /// [have](Members::has) the ranks.
    pub fn subset(&self, start: usize, stride: isize, size: usize) -> Option<Self> {
        let stride = if size == 1 { 1 } else { stride };
        let rank = position(self.rank, start, stride, size)?;
        let stride = if size == 1 { 1 } else { self.stride * stride };
        Some(Self { listed: self.listed.clone(), first: self.index_of(start), stride, size, rank })
    }

    #[inline]
    fn index_of(&self, rank: usize) -> usize {
        self.first.wrapping_add_signed(rank as isize * self.stride)
    }

    #[inline]
    pub fn pe_of(&self, rank: usize) -> usize {
        self.listed.as_ref().map_or(self.index_of(rank), |pes| pes[self.index_of(rank)])
    }

    pub fn rank_of(&self, pe: usize) -> Option<usize> {
        let index = self.listed.as_ref().map_or(Some(pe), |pes| pes.binary_search(&pe).ok())?;
        position(index, self.first, self.stride, self.size)
    }

    /// How the ranks fall into nodes, in a job with `per_node` PEs on each node.
    pub fn nodes(&self, per_node: usize) -> Nodes {
        let (step, size, within) = (self.stride.unsigned_abs(), self.size, self.first % per_node);
        if self.listed.is_some() {
            Nodes { lead: 0, step: 1, width: size, size }
        } else if step >= per_node {
            Nodes { lead: 0, step: 1, width: 1, size }
        } else {
            let lead = if self.stride > 0 { within } else { per_node - 1 - within };
            Nodes { lead, step, width: per_node, size }
        }
    }
}

/// The position of `number` among the `size` numbers that start at `first` and lie `stride` apart.
fn position(number: usize, first: usize, stride: isize, size: usize) -> Option<usize> {
    let distance = number as isize - first as isize;
    usize::try_from(distance / stride).ok().filter(|&index| index < size && distance % stride == 0)
}

/// The nodes of a team, numbered from 0. Rank `r` is on node `(lead + r * step) / width`, so each node
/// has a run of consecutive ranks, and no run is empty.
#[derive(Clone, Copy)]
pub(crate) struct Nodes {
    lead: usize,
    step: usize,
    width: usize,
    size: usize,
}

impl Nodes {
    pub fn node_of(&self, rank: usize) -> usize {
        (self.lead + rank * self.step) / self.width
    }

    pub fn count(&self) -> usize {
        self.node_of(self.size - 1) + 1
    }

    /// The lowest rank of a node; or past the last node, the size.
    pub fn first_of(&self, node: usize) -> usize {
        (node * self.width).saturating_sub(self.lead).div_ceil(self.step).min(self.size)
    }

    /// The number of ranks on each node, if every node but the last has equally many. Otherwise 1,
    /// because routes cannot follow uneven nodes.
    pub fn even_ranks(&self) -> usize {
        let is_even = self.lead < self.step && self.width.is_multiple_of(self.step);
        if self.count() == 1 || is_even { self.first_of(1) } else { 1 }
    }
}

#[test]
fn nodes_are_those_of_the_pes_for_every_shape_of_team() {
    let world = Members { listed: None, first: 0, stride: 1, size: 13, rank: 0 };
    let shapes = (0..13).flat_map(|start| (-13..=13).map(move |stride| (start, stride)));
    for ((start, stride), size) in shapes.flat_map(|shape| (1..=13).map(move |size| (shape, size)))
    {
        let team = world.has(start, stride, size).then(|| Members { rank: start, ..world.clone() });
        let Some(team) = team.map(|team| team.subset(start, stride, size).unwrap()) else {
            continue;
        };
        for per_node in 1..=13 {
            let (nodes, ranks) = (team.nodes(per_node), Vec::from_iter(0..size));
            let groups =
                ranks.chunk_by(|&a, &b| team.pe_of(a) / per_node == team.pe_of(b) / per_node);
            let firsts = Vec::from_iter(groups.clone().map(|group| group[0]).chain([size]));
            assert_eq!(
                Vec::from_iter((0..=nodes.count()).map(|node| nodes.first_of(node))),
                firsts
            );
            assert!(nodes.even_ranks() == 1 || groups.eq(ranks.chunks(nodes.even_ranks())));
        }
    }
}
