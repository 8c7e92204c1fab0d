//! A distributed hash set.

use std::borrow::Borrow;

use serde::Serialize;

use super::Map;
use super::finish::Updates;
use crate::rma::Team;
use crate::{Data, Result};

/// A hash set whose members are spread over a team. It follows the rules of a [`Map`].
///
/// ```
/// windrow::run_threads(3, |pe| {
///     let mut names = windrow::containers::Set::<String>::new(pe.world())?;
///     names.insert("Ada");
///     assert_eq!(names.contains_all(["Bo", "Ada"])?, [false, true]);
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
#[derive(Debug)]
pub struct Set<'a, K>(Map<'a, K, ()>);

impl<'a, K: Data + Eq> Set<'a, K> {
    /// Collective: an empty set.
    #[track_caller]
    pub fn new(team: &'a Team) -> Result<Self> {
        Map::new(team).map(Self)
    }

    /// Adds a member.
    #[inline]
    pub fn insert<Q: Serialize + ?Sized>(&mut self, key: &Q)
    where
        K: Borrow<Q>,
    {
        self.0.insert(key, ());
    }

    /// Removes a member, if the set has it.
    pub fn remove<Q: Serialize + ?Sized>(&mut self, key: &Q)
    where
        K: Borrow<Q>,
    {
        self.0.remove(key);
    }

    /// Collective: as [`Map::finish`].
    #[track_caller]
    pub fn finish(&mut self) -> Result<()> {
        self.0.finish()
    }

    /// Collective: as [`Map::reset`].
    #[track_caller]
    pub fn reset(&mut self) -> Result<()> {
        self.0.reset()
    }

    /// Collective: the number of members on all PEs together.
    #[track_caller]
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&mut self) -> Result<u64> {
        self.0.len()
    }

    /// Collective: whether each of this PE's `keys` is a member, in order.
    #[track_caller]
    pub fn contains_all<'k, Q: Serialize + ?Sized + 'k>(
        &mut self,
        keys: impl IntoIterator<Item = &'k Q>,
    ) -> Result<Vec<bool>>
    where
        K: Borrow<Q>,
    {
        Ok(self.0.get_all(keys)?.iter().map(Option::is_some).collect())
    }

    /// Collective: this PE's members, in no particular order.
    #[track_caller]
    pub fn local(&mut self) -> Result<impl ExactSizeIterator<Item = &K>> {
        Ok(self.0.local()?.iter().map(|(key, ())| key))
    }

    /// Collective: takes this PE's members out of the set.
    #[track_caller]
    pub fn into_local(self) -> Result<Vec<K>> {
        Ok(self.0.into_local()?.into_iter().map(|(key, ())| key).collect())
    }
}

impl<K: Data + Eq> Updates for Set<'_, K> {
    fn serve(&mut self) {
        self.0.serve();
    }

    fn complete(&mut self) -> Result<()> {
        self.finish()
    }
}
