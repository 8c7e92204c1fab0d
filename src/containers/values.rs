//! Broadcasts and gathers of serde values.

use super::stream::{agree_on_type, exchange};
use crate::encoding::{decode, encode};
use crate::rma::{Call, Team};
use crate::{Data, Error, ErrorKind, Result};

impl Team {
    /// Collective: as [`Team::broadcast`], for one value of any serde type.
    ///
    /// ```
    /// let names = windrow::run_threads(2, |pe| {
    ///     let mut name = format!("PE {}", pe.rank());
    ///     pe.world().broadcast_value(1, &mut name).map(|()| name)
    /// })?;
    /// assert_eq!(names, ["PE 1"; 2]);
    /// # windrow::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn broadcast_value<T: Data>(&self, root: usize, value: &mut T) -> Result<()> {
        let (_caller, mut bytes) = (self.enter(), Vec::new());
        self.check_root(root)?;
        agree_on_type::<T>(self, "broadcasts a")?;
        self.agree(if self.rank() == root { encode(value, &mut bytes) } else { Ok(()) })?;
        bytes.resize(self.max(bytes.len())?, 0);
        self.broadcast(root, &mut bytes)?;
        self.agree(decode(&bytes)).map(|received| *value = received)
    }

    /// Collective: gives every member the value of each member, in order of rank.
    #[track_caller]
    pub fn collect_values<T: Data>(&self, value: &T) -> Result<Vec<T>> {
        let (_caller, mut bytes) = (self.enter(), Vec::new());
        agree_on_type::<T>(self, "collects a")?;
        self.agree(encode(value, &mut bytes))?;
        let (lengths, all) = (self.fcollect(&[bytes.len()])?, self.collect(&bytes)?);
        let mut rest = &all[..];
        self.agree(
            lengths
                .into_iter()
                .map(|it| decode(rest.split_off(..it).unwrap_or_default()))
                .collect(),
        )
    }

    /// Collective: gives the member `root` the value of each member, in order of rank. The others get none.
    #[track_caller]
    pub fn gather_values<T: Data>(&self, root: usize, value: &T) -> Result<Vec<T>> {
        let (_caller, mut values) = (self.enter(), Vec::new());
        self.check_root(root)?;
        exchange::<T>(self, [(root, value)], |origin, value| values.push((origin, value)))?;
        values.sort_unstable_by_key(|&(origin, _)| origin);
        Ok(values.into_iter().map(|(_, value)| value).collect())
    }

    fn check_root(&self, root: usize) -> Result<()> {
        self.sync_on(&Call {
            what: "names the root",
            arguments: &[root as u64],
            text: format_args!(" {root}"),
        })?;
        let refusal = || {
            Error::new(ErrorKind::Misuse, format!("a team of {} has no rank {root}", self.size()))
        };
        (root < self.size()).then_some(()).ok_or_else(refusal)
    }
}
