//! How teams are made from teams, and unmade.

use super::tree::{Tree, tree_bytes};
use super::{Call, Team};
use crate::fabric::Region;
use crate::rma::Members;
use crate::{Error, ErrorKind, Result};

/// What a new [`Team`] is told of its use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TeamConfig {
    /// Resources to open for its contexts now, not when those are made. It limits nothing.
    pub contexts: usize,
}

impl TeamConfig {
    /// Reserves nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets `contexts`.
    #[must_use]
    pub fn with_contexts(self, contexts: usize) -> Self {
        Self { contexts }
    }
}

impl Team {
    /// Collective: makes the team of `size` ranks from `start`, `stride` apart. Those get it, and
    /// the others `None`. If the ranks are not distinct or not all in this team, all get an error.
    ///
    /// ```
    /// use windrow::rma::TeamConfig;
    ///
    /// let sums = windrow::run_threads(5, |pe| {
    ///     let even = pe.world().split_strided(4, -2, 3, TeamConfig::new())?;
    ///     even.map(|team| Ok((team.rank(), team.sum(pe.rank())?))).transpose()
    /// })?;
    /// assert_eq!(sums, [Some((2, 6)), None, Some((1, 6)), None, Some((0, 6))]);
    /// # windrow::Result::Ok(())
    /// ```
    pub fn split_strided(
        &self,
        start: usize,
        stride: isize,
        size: usize,
        config: TeamConfig,
    ) -> Result<Option<Team>> {
        let shape = format!("{size} ranks from {start} with stride {stride}");
        let arguments = [start as u64, stride as u64, size as u64];
        let call = Call {
            what: "splits a team",
            arguments: &arguments,
            text: format_args!(" into {shape}"),
        };
        if !self.members.has(start, stride, size) {
            return self.refuse(&call, &shape);
        }
        self.split(&call, size, self.members.subset(start, stride, size), config)
    }

    /// Collective: lays the ranks out in rows of `width`, the last of which may be short, and makes
    /// the teams of this PE's row and of its column. `configs` are for those.
    ///
    /// ```
    /// let sizes = windrow::run_threads(5, |pe| {
    ///     let [row, column] = pe.world().split_2d(3, Default::default())?;
    ///     Ok((row.size(), column.size()))
    /// })?;
    /// assert_eq!(sizes, [(3, 2), (3, 2), (3, 1), (2, 2), (2, 2)]);
    /// # windrow::Result::Ok(())
    /// ```
    pub fn split_2d(&self, width: usize, configs: [TeamConfig; 2]) -> Result<[Team; 2]> {
        let (shape, arguments) = (format!("rows of {width}"), [width as u64]);
        let call = Call {
            what: "splits a team in two ways",
            arguments: &arguments,
            text: format_args!(", into {shape}"),
        };
        if width == 0 {
            return self.refuse(&call, &shape);
        }
        let (rank, size, width) = (self.rank(), self.size(), width.min(self.size()));
        let (x, row_start) = (rank % width, rank - rank % width);
        let row = self.members.subset(row_start, 1, width.min(size - row_start));
        let column = self.members.subset(x, width as isize, (size - x).div_ceil(width));
        let row = self.split(&call, width, row, configs[0])?;
        let column = self.split(&call, size.div_ceil(width), column, configs[1])?;
        Ok([row, column].map(|team| team.expect("a PE is in its own row and column")))
    }

    fn refuse<T>(&self, call: &Call<'_>, shape: &str) -> Result<T> {
        self.sync_on(call)?;
        Err(Error::new(ErrorKind::Misuse, format!("a team of {} has no {shape}", self.size())))
    }

    /// Makes teams of up to `most` members that have no PE in common.
    fn split(
        &self,
        call: &Call<'_>,
        most: usize,
        members: Option<Members>,
        config: TeamConfig,
    ) -> Result<Option<Team>> {
        let mailboxes = self.reserve(call, Region::Arena, tree_bytes(most))?;
        let Some(members) = members else { return Ok(None) };
        let (runtime, settings) = (self.runtime.clone(), self.settings.clone());
        #[allow(unsafe_code)]
        // SAFETY: the block is new and zeroed, and each member gives it to this team's tree alone.
        // The new team's allocator holds the block for as long as the team lives.
        let tree = unsafe { Tree::new(&runtime, mailboxes.bytes.start, &members) };
        let allocator = self.allocator.for_new_team(Some(mailboxes));
        Ok(Some(Self::new(runtime, settings, allocator, members, tree, config)))
    }

    /// Collective: gives back the memory of the team's conveyors and queues now. Merely dropping a
    /// team leaves that until its parent next allocates or splits.
    pub fn destroy(self) -> Result<()> {
        self.sync_on(&Call::plain("destroys a team"))?;
        self.scratch.take();
        self.reclaim()
    }
}
