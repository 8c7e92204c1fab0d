//! Distributed disjoint sets of keys (union-find).
//!
//! A PE first joins its own unions in a local forest, with no communication. The next read gives each key
//! that the PE has seen an index on the key's owner, and joins those indices in a [`Forest`] of all PEs.

use std::borrow::Borrow;

use serde::Serialize;

use super::map::owner;
use super::stream::{Fields, Stream, append_fields};
use super::{Forest, Layout, Shard};
use crate::conveyor::prefetch;
use crate::encoding::{decode, encode, with_encoding};
use crate::fabric::reserve_large;
use crate::rma::Team;
use crate::{Conveyor, Data, Error, ErrorKind, Result};

/// Unions are joined locally once their keys have this many bytes.
const BATCH_BYTES: usize = 8 << 10;

/// Sets of keys that any PE may join. Each set has one of its keys as its *representative*.
///
/// ```
/// windrow::run_threads(2, |pe| {
///     let mut people = windrow::containers::DisjointSet::<String>::new(pe.world())?;
///     people.union(["Ada", "Cy"][pe.rank()], "Bo");
///     people.insert("Di");
///     let found = people.find_all(["Ada", "Cy", "Di", "Ed"])?;
///     assert!(found[0] == found[1] && found[2] == Some("Di".into()) && found[3].is_none());
///     assert_eq!(people.set_count()?, 2);
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
///
/// Each method that returns a `Result` is collective, and first completes the unions of all PEs. Which key
/// represents a set may differ between runs.
///
/// A read after new unions takes time for every key, so make many unions between reads. If that read fails, all
/// later reads fail too.
pub struct DisjointSet<'a, K> {
    stream: Stream<'a>,
    /// The encoded keys of the latest unions, two for each.
    batch: Vec<u8>,
    field: Vec<u8>,
    /// The keys of this PE's unions since the last read, and their local forest, by position.
    seen: Shard<K, ()>,
    seen_parents: Vec<u32>,
    /// The keys that this PE owns. A key's index is its position in a cyclic layout.
    own: Shard<K, ()>,
    /// By position, the index of each own key's representative.
    roots: Vec<u64>,
    /// Whether a read has failed while it was joining sets, which leaves `roots` unusable.
    is_damaged: bool,
}

opaque_debug!([K] DisjointSet<'_, K>, |this| own: this.own.len());

impl<'a, K: Data + Eq> DisjointSet<'a, K> {
    /// Collective: no keys yet.
    #[track_caller]
    pub fn new(team: &'a Team) -> Result<Self> {
        let _caller = team.enter_as("makes a container");
        let (batch, field, seen_parents, roots) = Default::default();
        let stream = Stream::new::<Self>(team, "container")?;
        Ok(Self {
            stream,
            batch,
            field,
            seen: Shard::new(),
            seen_parents,
            own: Shard::new(),
            roots,
            is_damaged: false,
        })
    }

    /// Adds a key as a set of its own, unless the key is in a set already.
    pub fn insert<Q: Serialize + ?Sized>(&mut self, key: &Q)
    where
        K: Borrow<Q>,
    {
        self.union(key, key);
    }

    /// Joins the sets of two keys, and adds any of the two that is new.
    #[inline]
    pub fn union<Q: Serialize + ?Sized>(&mut self, one: &Q, other: &Q)
    where
        K: Borrow<Q>,
    {
        let start = self.batch.len();
        for key in [one, other] {
            let appended = with_encoding(key, &mut self.field, |field| {
                append_fields(&mut self.batch, [field])
            });
            if self.stream.check(appended).is_none() {
                return self.batch.truncate(start);
            }
        }
        if self.batch.len() >= BATCH_BYTES {
            self.join_locally();
        }
    }

    /// Collective: completes all unions. Returns the first error of any union on any PE.
    #[track_caller]
    pub fn finish(&mut self) -> Result<()> {
        let (team, _caller) = (self.stream.team, self.stream.team.enter_as("completes unions"));
        self.join_locally();
        self.stream.finish(&mut |_, _, _| Ok(()))?;
        let refusal = || {
            Error::new(
                ErrorKind::Misuse,
                "used disjoint sets after an error had cut their unions short; make the sets again",
            )
        };
        team.agree(if self.is_damaged { Err(refusal()) } else { Ok(()) })?;
        if team.sum(self.seen.len())? == 0 {
            return Ok(());
        }
        self.is_damaged = true;
        let (seen, mut parents) = (
            std::mem::replace(&mut self.seen, Shard::new()),
            std::mem::take(&mut self.seen_parents),
        );
        let index = |position: usize| (position * team.size() + team.rank()) as u64;
        let roots: Vec<u64> = self.stream.ask(
            seen.entries,
            |(key, ()), bytes| owner(team, &key, bytes),
            |keys, replies| {
                self.own.look_up(keys.map(|key| (key, ())), |place, ()| {
                    let position = place.insert(())?;
                    replies.push(&self.roots.get(position).copied().unwrap_or(index(position)))
                })
            },
        )?;

        // Each local tree hooks the roots of all its keys to the least of those roots.
        let mut leasts = roots.clone();
        for position in 0..parents.len() {
            // A parent's position is never above its child's, so the parent already points at its root.
            parents[position] = parents[parents[position] as usize];
            leasts[parents[position] as usize] =
                leasts[parents[position] as usize].min(roots[position]);
        }
        let pairs =
            roots.into_iter().zip(parents).map(|(root, tree)| [root, leasts[tree as usize]]);
        let layout = self.layout()?;
        self.roots.extend((self.roots.len()..layout.local_len()).map(index));
        let mut forest = Forest::new(team, layout, std::mem::take(&mut self.roots))?;
        forest.join(pairs.collect())?;
        (self.roots, self.is_damaged) = (forest.parents, false);
        Ok(())
    }

    /// Collective: as [`Map::reset`](super::Map::reset).
    #[track_caller]
    pub fn reset(&mut self) -> Result<()> {
        (self.batch, self.seen, self.seen_parents) = (Vec::new(), Shard::new(), Vec::new());
        self.stream.reset()
    }

    /// Collective: the representative of each of this PE's `keys`, in order; or `None` for a key in no set.
    #[track_caller]
    pub fn find_all<'k, Q: Serialize + ?Sized + 'k>(
        &mut self,
        keys: impl IntoIterator<Item = &'k Q>,
    ) -> Result<Vec<Option<K>>>
    where
        K: Borrow<Q>,
    {
        let (team, _caller) =
            (self.stream.team, self.stream.team.enter_as("finds representatives"));
        self.finish()?;
        let roots: Vec<Option<u64>> = self.stream.ask(
            keys,
            |key, bytes| owner(team, key, bytes),
            |keys, replies| {
                let keys = keys.map(|key| (key, ()));
                self.own.look_up(keys, |place, ()| {
                    replies.push(&place.position().map(|it| self.roots[it]))
                })
            },
        )?;
        // Many keys may have one representative, whose owner would get all those requests.
        let mut distinct = Vec::from_iter(roots.iter().flatten().copied());
        distinct.sort_unstable();
        distinct.dedup();
        let layout = self.layout()?;
        let (places, mut bytes) =
            (distinct.iter().map(|&root| Ok(layout.locate(root))), Vec::new());
        let encoded: Vec<Vec<u8>> = self.stream.fetch(places, |position, replies| {
            encode(&self.own.entries[position].0, &mut bytes)?;
            replies.push(&bytes)
        })?;
        let key = |root: u64| decode(&encoded[distinct.partition_point(|&it| it < root)]);
        team.agree(roots.into_iter().map(|root| root.map(key).transpose()).collect())
    }

    /// Collective: the number of sets on all PEs together.
    #[track_caller]
    pub fn set_count(&mut self) -> Result<u64> {
        self.finish()?;
        let roots = self.layout()?.local_indices().zip(&self.roots[..self.own.len()]);
        self.stream.team.sum(roots.filter(|(own, root)| own == *root).count() as u64)
    }

    /// Collective: each representative that this PE owns, with the number of keys in its set.
    #[track_caller]
    pub fn sizes(&mut self) -> Result<Vec<(&K, u64)>> {
        let (team, _caller) =
            (self.stream.team, self.stream.team.enter_as("counts the keys of sets"));
        self.finish()?;
        let (layout, mut sizes) = (self.layout()?, vec![0; self.own.len()]);
        let counts = self.roots[..self.own.len()].chunk_by(u64::eq).map(|same| {
            let (rank, position) = layout.locate(same[0]);
            (rank, [position, same.len()])
        });
        Conveyor::new(team)?.exchange(counts, |batch| {
            batch.iter().for_each(|&[position, count]| sizes[position] += count as u64);
        })?;
        Ok(self.own.iter().map(|(key, ())| key).zip(sizes).filter(|&(_, size)| size > 0).collect())
    }

    /// Collective: a layout with room for the keys of the PE that has the most.
    fn layout(&self) -> Result<Layout> {
        let team = self.stream.team;
        Ok(Layout::cyclic(team, (team.max(self.own.len())? * team.size()) as u64))
    }

    fn join_locally(&mut self) {
        let (parents, mut positions) =
            (&mut self.seen_parents, Vec::with_capacity(BATCH_BYTES / 8));
        let looked_up = self.seen.look_up(Fields(&self.batch).map(|key| (key, ())), |place, ()| {
            let position = place.insert(())?;
            prefetch(parents, position);
            positions.push(position);
            Ok(())
        });
        self.stream.check(looked_up);
        self.batch.clear();
        reserve_large(parents, self.seen.len() - parents.len());
        parents.extend(parents.len() as u32..self.seen.len() as u32);
        positions.iter().for_each(|&position| prefetch(parents, parents[position] as usize));
        for pair in positions.as_chunks::<2>().0 {
            let [one, other] = pair.map(|mut position| {
                while parents[position] as usize != position {
                    parents[position] = parents[parents[position] as usize];
                    position = parents[position] as usize;
                }
                position
            });
            parents[one.max(other)] = one.min(other) as u32;
        }
    }
}
