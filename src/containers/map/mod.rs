//! A distributed hash map.

mod visit;

use std::borrow::Borrow;

use serde::Serialize;

pub use self::visit::Visits;
use super::Shard;
use super::finish::Updates;
use super::stream::{Fields, Stream};
use crate::encoding::{decode, encode, with_encoding};
use crate::rma::Team;
use crate::{Data, Result};

/// An update is three fields: the key, the value, and one of these bytes.
const INSERT: u8 = 0;
const MERGE: u8 = 1;
const REMOVE: u8 = 2;

pub(super) type Merge<'a, V> = Box<dyn FnMut(&mut V, V) + 'a>;

/// A hash map whose keys are spread over a team. Any PE may update any key.
///
/// ```
/// use windrow::containers::Map;
///
/// windrow::run_threads(3, |pe| {
///     let mut longest = Map::<String, u64>::with_merge(pe.world(), |old, new| *old = new.max(*old))?;
///     longest.merge("Ada", 10 * pe.rank() as u64);
///     assert_eq!(longest.get_all(["Bo", "Ada"])?, [None, Some(20)]);
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
///
/// Updates return at once, and one PE's updates of a key take effect in order. Each method that returns a
/// `Result` is collective, and first completes the updates of all PEs.
pub struct Map<'a, K, V> {
    pub(super) stream: Stream<'a>,
    shard: Shard<K, V>,
    merge: Merge<'a, V>,
    /// The encodings of the update that is being sent.
    key: Vec<u8>,
    value: Vec<u8>,
}

opaque_debug!([K, V] Map<'_, K, V>, |this| own: this.shard.len());

impl<'a, K: Data + Eq, V: Data> Map<'a, K, V> {
    /// Collective: an empty map, in which [`Map::merge`] replaces a value as [`Map::insert`] does.
    #[track_caller]
    pub fn new(team: &'a Team) -> Result<Self> {
        Self::with_merge(team, |old, new| *old = new)
    }

    /// Collective: an empty map with a function for [`Map::merge`]. The function runs on a key's owner, may
    /// borrow local state, and must make no collective call.
    #[track_caller]
    pub fn with_merge(team: &'a Team, merge: impl FnMut(&mut V, V) + 'a) -> Result<Self> {
        let _caller = team.enter_as("makes a container");
        let (stream, merge) = (Stream::new::<Self>(team, "container")?, Box::new(merge));
        Ok(Self { stream, shard: Shard::new(), merge, key: Vec::new(), value: Vec::new() })
    }

    /// Sets the value of a key.
    #[inline]
    pub fn insert<Q: Serialize + ?Sized>(&mut self, key: &Q, value: V)
    where
        K: Borrow<Q>,
    {
        self.update(key, &value, INSERT);
    }

    /// Merges a value into the key's value, or sets the value if the map lacks the key.
    #[inline]
    pub fn merge<Q: Serialize + ?Sized>(&mut self, key: &Q, value: V)
    where
        K: Borrow<Q>,
    {
        self.update(key, &value, MERGE);
    }

    /// Removes a key, if the map has the key.
    pub fn remove<Q: Serialize + ?Sized>(&mut self, key: &Q)
    where
        K: Borrow<Q>,
    {
        self.update(key, &(), REMOVE);
    }

    /// Collective: completes all updates. Returns the first error of any update on any PE.
    #[track_caller]
    pub fn finish(&mut self) -> Result<()> {
        let _caller = self.stream.team.enter_as("completes a container's updates");
        self.stream.finish(&mut |_, fields, _| apply(&mut self.shard, &mut self.merge, fields))
    }

    /// Collective: discards the updates that have not yet taken effect. After a failed
    /// [query](crate::Pe::query), call this on each container that the program has kept.
    #[track_caller]
    pub fn reset(&mut self) -> Result<()> {
        self.stream.reset()
    }

    /// Collective: the number of keys on all PEs together.
    #[track_caller]
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&mut self) -> Result<u64> {
        self.finish()?;
        self.stream.team.sum(self.shard.len() as u64)
    }

    /// Collective: the value of each of this PE's `keys`, in order. PEs may ask for different keys.
    #[track_caller]
    pub fn get_all<'k, Q: Serialize + ?Sized + 'k>(
        &mut self,
        keys: impl IntoIterator<Item = &'k Q>,
    ) -> Result<Vec<Option<V>>>
    where
        K: Borrow<Q>,
    {
        let (team, _caller) = (self.stream.team, self.stream.team.enter_as("looks up keys"));
        self.finish()?;
        self.stream.ask(
            keys,
            |key, bytes| owner(team, key, bytes),
            |keys, replies| {
                self.shard.look_up(keys.map(|key| (key, ())), |mut place, ()| {
                    replies.push(&place.value())
                })
            },
        )
    }

    /// Collective: this PE's entries.
    #[track_caller]
    pub fn local(&mut self) -> Result<&mut Shard<K, V>> {
        self.finish().map(|()| &mut self.shard)
    }

    /// Collective: takes this PE's entries out of the map.
    #[track_caller]
    pub fn into_local(mut self) -> Result<Vec<(K, V)>> {
        self.finish().map(|()| self.shard.entries)
    }

    #[inline]
    fn update(
        &mut self,
        key: &(impl Serialize + ?Sized),
        value: &(impl Serialize + ?Sized),
        kind: u8,
    ) {
        let Self { stream, shard, merge, key: key_bytes, value: value_bytes } = self;
        let pushed = with_encoding(
            key,
            key_bytes,
            #[inline(always)]
            |key| {
                with_encoding(
                    value,
                    value_bytes,
                    #[inline(always)]
                    |value| {
                        let rank = stream.team.owner_of(key);
                        stream.push(rank, [key, value, &[kind]], &mut |_, fields, _| {
                            apply(shard, merge, fields)
                        });
                    },
                )
            },
        );
        stream.check(pushed.flatten());
    }

    #[inline]
    pub(super) fn merge_encoded(&mut self, key: &[u8], value: &V) {
        self.update(&Encoded(key), value, MERGE);
    }
}

/// Stands for the value that has this encoding.
struct Encoded<'a>(&'a [u8]);

impl Serialize for Encoded<'_> {
    #[inline(always)]
    fn serialize<S: serde::Serializer>(
        &self,
        serializer: S,
    ) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

impl<'a, K: Data + Eq, T: Data> Map<'a, K, Vec<T>> {
    /// Collective: an empty multimap, in which [`Map::merge`] joins lists.
    #[track_caller]
    pub fn of_lists(team: &'a Team) -> Result<Self> {
        Self::with_merge(team, Vec::extend)
    }

    /// As [`Map::merge`] with a list of one item. In a multimap, this appends the item to the key's list.
    #[inline]
    pub fn push<Q: Serialize + ?Sized>(&mut self, key: &Q, item: T)
    where
        K: Borrow<Q>,
    {
        self.update(key, std::slice::from_ref(&item), MERGE);
    }
}

/// Encodes a key, and returns its owner's rank.
#[inline]
pub(super) fn owner(
    team: &Team,
    key: &(impl Serialize + ?Sized),
    bytes: &mut Vec<u8>,
) -> Result<usize> {
    encode(key, bytes).map(|()| team.owner_of(bytes))
}

fn apply<K: Data + Eq, V: Data>(
    shard: &mut Shard<K, V>,
    merge: &mut Merge<'_, V>,
    mut fields: Fields<'_>,
) -> Result<()> {
    shard.look_up(
        std::iter::from_fn(
            #[inline(always)]
            move || Some((fields.next()?, (fields.next()?, fields.next()?[0]))),
        ),
        #[inline(always)]
        |mut place, (value, kind)| {
            match (kind, place.value()) {
                (REMOVE, _) => place.remove()?,
                (MERGE, Some(old)) => merge(old, decode(value)?),
                _ => _ = place.insert(decode(value)?)?,
            }
            Ok(())
        },
    )
}

impl<K: Data + Eq, V: Data> Updates for Map<'_, K, V> {
    fn serve(&mut self) {
        self.stream.serve(&mut |_, fields, _| apply(&mut self.shard, &mut self.merge, fields));
    }

    fn complete(&mut self) -> Result<()> {
        self.finish()
    }
}
