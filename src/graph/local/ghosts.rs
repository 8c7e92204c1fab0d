//! Which PE has a ghost of which vertex, and the exchanges between owners and ghosts.
//!
//! A PE's ghosts of one owner have consecutive numbers. The owner lists the same vertices in the same
//! order, as its *mirrors* on that PE. So a dense exchange sends values alone.

use std::sync::OnceLock;

use bytemuck::Pod;

use super::bitmap::Bitmap;
use super::messenger::{BLOCK_BYTES, Messenger, Run};
use crate::rma::Reduce;
use crate::{Error, ErrorKind, Result};

/// One ghost, as its owner knows it: the vertex's number at the owner, the ghost's rank, and the
/// ghost's number.
pub type Mirror = [u32; 3];

#[derive(Debug)]
pub struct Ghosts {
    /// The number of own vertices, which is also the number of the first ghost.
    first: usize,
    /// For each owner, the local numbers of its ghosts, and their position in the owner's `mirrors`.
    owners: Vec<Run>,
    /// For each ghost, the owner's rank and the vertex's number there.
    homes: Vec<[u32; 2]>,
    /// The own vertex of each ghost on another PE.
    mirrors: Vec<u32>,
    /// For each PE that has ghosts of own vertices, its range of `mirrors`, and the ghosts' numbers.
    holders: Vec<Run>,
    /// The mirrors in ascending order, once a sparse update has needed them.
    sorted: OnceLock<Vec<Mirror>>,
    /// The ghosts of all PEs together.
    pub total: u64,
    /// The mean length of a run, over all PEs.
    mean_run: usize,
}

pub fn too_many(what: &str) -> Error {
    Error::new(ErrorKind::Input, format!("has 2^32 or more {what} of a graph; use more PEs"))
}

impl Ghosts {
    /// Collective. `places` has the owner's rank and the offset of each ghost, grouped by rank.
    /// `numbers` has the local number of each own vertex, by offset.
    pub fn new(
        messenger: &Messenger,
        numbers: &[u32],
        places: impl Iterator<Item = (usize, usize)>,
    ) -> Result<Self> {
        let (team, first) = (messenger.team, numbers.len());
        let (mut owners, mut claims) = (Vec::new(), Vec::<Mirror>::new());
        let own_claims = places.zip(first..).map(|((rank, offset), number)| {
            extend(&mut owners, rank, number, 0);
            (rank, [offset as u32, team.rank() as u32, number as u32])
        });
        messenger.exchange(own_claims, |batch| claims.extend_from_slice(batch))?;
        team.agree(u32::try_from(claims.len()).map_err(|_| too_many("mirrors")))?;
        claims.sort_unstable_by_key(|&[_, rank, number]| (rank, number));
        let mut holders = Vec::new();
        for (position, &[_, rank, number]) in claims.iter().enumerate() {
            extend(&mut holders, rank as usize, position, number as usize);
        }
        let mirrors = Vec::from_iter(claims.into_iter().map(|claim| numbers[claim[0] as usize]));
        let starts = holders.iter().map(|run| (run.rank, team.rank() as u32, run.range.start));
        messenger.send(starts, |rank, start| {
            let owner = owners.partition_point(|run| run.rank < rank);
            owners[owner].remote_start = start;
        })?;

        let mut sums = [mirrors.len(), holders.len()];
        team.reduce(Reduce::Sum, &mut sums)?;
        let (total, mean_run) = (sums[0] as u64, sums[0] / sums[1].max(1));
        let (homes, sorted) = Default::default();
        let mut ghosts = Self { first, owners, homes, mirrors, holders, sorted, total, mean_run };
        let len = ghosts.owners.last().map_or(first, |run| run.range.end);
        let mut remote = Vec::from_iter(0..len as u32);
        ghosts.update(messenger, &mut remote)?;
        let homes = |run: &'_ Run| {
            let rank = run.rank as u32;
            remote[run.range.clone()].iter().map(move |&number| [rank, number])
        };
        ghosts.homes = ghosts.owners.iter().flat_map(homes).collect();
        Ok(ghosts)
    }

    /// The owner's rank of a ghost, and the vertex's number there.
    #[inline(always)]
    pub fn home(&self, ghost: usize) -> (usize, u32) {
        let [rank, number] = self.homes[ghost - self.first];
        (rank as usize, number)
    }

    /// Whether a run of values fills enough blocks to outweigh the unused end of the last block.
    fn are_runs_long<T>(&self) -> bool {
        self.mean_run * size_of::<T>() >= 2 * BLOCK_BYTES
    }

    /// Collective: copies every owner's value to the vertex's ghosts.
    pub fn update<T: Pod>(&self, messenger: &Messenger, values: &mut [T]) -> Result<()> {
        let staged = Vec::from_iter(self.mirrors.iter().map(|&own| values[own as usize]));
        messenger.copy_runs(&self.holders, self.are_runs_long::<T>(), &staged, values)
    }

    /// Collective: merges every ghost's value into the owner's value.
    pub fn merge<T: Pod>(
        &self,
        messenger: &Messenger,
        values: &mut [T],
        merge: impl Fn(T, T) -> T,
    ) -> Result<()> {
        let mut staged = vec![T::zeroed(); self.mirrors.len()];
        messenger.copy_runs(&self.owners, self.are_runs_long::<T>(), values, &mut staged)?;
        for (&own, value) in self.mirrors.iter().zip(staged) {
            values[own as usize] = merge(values[own as usize], value);
        }
        Ok(())
    }

    /// Collective: adds to a set the ghosts of the vertices that their owners have in the set.
    pub fn update_set(&self, messenger: &Messenger, set: &mut Bitmap) -> Result<()> {
        let mut words = Vec::new();
        for run in &self.holders {
            let firsts = (run.remote_start as u32..).step_by(32);
            for (chunk, first) in self.mirrors[run.range.clone()].chunks(32).zip(firsts) {
                let push = |bits, &own: &u32| bits << 1 | u32::from(set.contains(own as usize));
                let bits = chunk.iter().rfold(0, push);
                words.extend((bits != 0).then_some((run.rank, first, bits)));
            }
        }
        messenger.send(words.into_iter(), |first, bits| set.insert_bits(first, bits))
    }

    /// All mirrors, in ascending order.
    pub fn sorted_mirrors(&self) -> &[Mirror] {
        self.sorted.get_or_init(|| {
            let mirrors = self.holders.iter().flat_map(|run| {
                run.pairs()
                    .map(|(position, ghost)| [self.mirrors[position], run.rank as u32, ghost])
            });
            let mut mirrors = Vec::from_iter(mirrors);
            mirrors.sort_unstable();
            mirrors
        })
    }
}

/// Adds `position` to the last run, or begins a run for another rank.
fn extend(runs: &mut Vec<Run>, rank: usize, position: usize, remote_start: usize) {
    match runs.last_mut().filter(|run| run.rank == rank) {
        Some(run) => run.range.end += 1,
        None => runs.push(Run { rank, range: position..position + 1, remote_start }),
    }
}

/// The rank and the number of each ghost of an own vertex, among `mirrors` in ascending order.
pub fn ghosts_of(mirrors: &[Mirror], own: usize) -> impl Iterator<Item = (usize, u32)> {
    let start = mirrors.partition_point(|mirror| (mirror[0] as usize) < own);
    let of_vertex = mirrors[start..].iter().take_while(move |mirror| mirror[0] as usize == own);
    of_vertex.map(|&[_, rank, ghost]| (rank as usize, ghost))
}
