//! Which PEs a team's ranks are, and how those fall into nodes.

use std::sync::Arc;

use crate::fabric::Job;

#[derive(Clone)]
pub(crate) struct Members {
    /// PEs of one node, ascending, if `first` and `stride` count in those and not in the job.
    listed: Option<Arc<[usize]>>,
    first: usize,
    /// Never zero.
    stride: isize,
    pub size: usize,
    /// This PE's.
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

    /// Whether `size` ranks from `start`, `stride` apart, are distinct and all here.
    pub fn has(&self, start: usize, stride: isize, size: usize) -> bool {
        let span = isize::try_from(size).ok().and_then(|size| (size - 1).checked_mul(stride));
        let last = span.and_then(|span| start.checked_add_signed(span));
        (size == 1 || size > 1 && stride != 0)
            && last.is_some_and(|last| last.max(start) < self.size)
    }

    /// Those ranks, which it [has](Members::has), if this PE is one of them.
    pub fn subset(&self, start: usize, stride: isize, size: usize) -> Option<Self> {
        let stride = if size == 1 { 1 } else { stride };
        let rank = position(self.rank, start, stride, size)?;
        let stride = if size == 1 { 1 } else { self.stride * stride };
        Some(Self { listed: self.listed.clone(), first: self.place_of(start), stride, size, rank })
    }

    #[inline]
    fn place_of(&self, rank: usize) -> usize {
        self.first.wrapping_add_signed(rank as isize * self.stride)
    }

    #[inline]
    pub fn pe_of(&self, rank: usize) -> usize {
        self.listed.as_ref().map_or(self.place_of(rank), |pes| pes[self.place_of(rank)])
    }

    pub fn rank_of(&self, pe: usize) -> Option<usize> {
        let place = self.listed.as_ref().map_or(Some(pe), |pes| pes.binary_search(&pe).ok())?;
        position(place, self.first, self.stride, self.size)
    }

    /// `per_node` is the job's.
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

/// Which of `size` numbers from `first`, `stride` apart, is `number`.
fn position(number: usize, first: usize, stride: isize, size: usize) -> Option<usize> {
    let distance = number as isize - first as isize;
    usize::try_from(distance / stride).ok().filter(|&index| index < size && distance % stride == 0)
}

/// A team's ranks lie along a line, `step` apart from `lead` on, and a node is `width` of that. So
/// each node has some, and they are consecutive.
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

    /// The ranks of each node, if all but the last have equally many. Otherwise 1, as routes cannot
    /// follow them.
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
