//! Disjoint sets over all PEs, by hooking trees together and shortcutting them (pointer jumping). The
//! number of rounds grows with the logarithm of the number of trees.

use super::Layout;
use crate::conveyor::prefetch;
use crate::rma::Team;
use crate::{Conveyor, RequestReply, Result};

/// How many items ahead memory is prefetched.
const LOOKAHEAD: usize = 24;

pub(crate) struct Forest<'a> {
    team: &'a Team,
    vertices: Layout,
    /// The parent of each own vertex, by offset. A parent's index is never above its child's, and a root
    /// is its own parent.
    pub parents: Vec<u64>,
    conveyor: Conveyor<'a, [u64; 2]>,
    lookups: RequestReply<'a, usize, u64>,
}

impl<'a> Forest<'a> {
    /// Collective. In `parents`, every vertex is a root or the child of a root.
    pub fn new(team: &'a Team, vertices: Layout, parents: Vec<u64>) -> Result<Self> {
        let (conveyor, lookups) = (Conveyor::new(team)?, RequestReply::new(team)?);
        Ok(Self { team, vertices, parents, conveyor, lookups })
    }

    /// Collective: joins the trees of each pair of roots, and leaves every vertex a child of its root.
    pub fn join(&mut self, mut pairs: Vec<[u64; 2]>) -> Result<()> {
        let (vertices, mut rounds) = (self.vertices, Vec::new());
        loop {
            pairs.retain(|[one, other]| one != other);
            if self.team.sum(pairs.len())? == 0 {
                break;
            }
            let mut hooked = Vec::new();
            let hooks = pairs.iter().map(|&[one, other]| {
                let (rank, offset) = vertices.locate(one.max(other));
                (rank, [offset as u64, one.min(other)])
            });
            self.conveyor.exchange(hooks, |batch| {
                for (at, &[offset, lesser]) in batch.iter().enumerate() {
                    batch.get(at + LOOKAHEAD).inspect(|it| prefetch(&self.parents, it[0] as usize));
                    let (offset, parent) = (offset as usize, &mut self.parents[offset as usize]);
                    hooked.extend((*parent == vertices.index(offset)).then_some(offset));
                    *parent = lesser.min(*parent);
                }
            })?;
            let mut unfinished = hooked.clone();
            while self.team.sum(unfinished.len())? > 0 {
                self.shortcut(&mut unfinished)?;
            }
            pairs = bytemuck::cast_slice(&self.parents_of(pairs.as_flattened().iter().copied())?)
                .into();
            rounds.push(hooked);
        }
        // A vertex hooked in one round points to a root of that round, and every other vertex to an
        // older root. So shortcut the latest rounds first, and all vertices last.
        if rounds.pop().is_none() {
            return Ok(());
        }
        rounds.iter_mut().rev().try_for_each(|hooked| self.shortcut(hooked))?;
        self.shortcut_all()
    }

    /// Points every vertex at its grandparent, which must be a root. Consecutive vertices often share a
    /// remote parent, and then share one lookup.
    fn shortcut_all(&mut self) -> Result<()> {
        let (vertices, mut last) = (self.vertices, None);
        let mut is_new = move |parent: u64| last.replace(parent) != Some(parent);
        let remote =
            self.parents.iter().copied().filter(|&parent| vertices.offset_of(parent).is_none());
        let asked = Vec::from_iter(remote.filter(|&parent| is_new(parent)));
        let roots = self.parents_of(asked.iter().copied())?;
        let mut answer = 0;
        for offset in 0..self.parents.len() {
            let parent = self.parents[offset];
            self.parents[offset] = match vertices.offset_of(parent) {
                Some(parent) => self.parents[parent],
                None => {
                    answer += usize::from(asked[answer] != parent);
                    roots[answer]
                }
            };
        }
        Ok(())
    }

    /// Points each vertex in `offsets` at its grandparent. Keeps in `offsets` only the vertices
    /// whose parent changed.
    fn shortcut(&mut self, offsets: &mut Vec<usize>) -> Result<()> {
        let parents = Vec::from_iter(offsets.iter().map(|&offset| self.parents[offset]));
        let mut higher = self.parents_of(parents.into_iter())?.into_iter();
        offsets.retain(|&offset| {
            let grandparent = higher.next().expect("each has one");
            std::mem::replace(&mut self.parents[offset], grandparent) != grandparent
        });
        Ok(())
    }

    /// Collective: the parents of any vertices.
    pub fn parents_of(&mut self, indices: impl ExactSizeIterator<Item = u64>) -> Result<Vec<u64>> {
        let (vertices, parents, mut found) =
            (self.vertices, &self.parents[..], vec![0; indices.len()]);
        let requests = indices.map(move |index| vertices.locate(index));
        self.lookups.gather(requests, move |offset| parents[offset], &mut found).map(|()| found)
    }
}
