//! Splitting a team into new teams, and destroying a team.

use super::mailbox::{Tree, mailbox_bytes};
use super::{Call, Team};
use crate::Result;
use crate::fabric::Region;
use crate::rma::Members;

/// Hints about how a new [`Team`] will be used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TeamConfig {
    /// The number of contexts to open network resources for when the team is made, instead of when each
    /// context is made. The team may still make more contexts than this.
    pub contexts: usize,
}

impl TeamConfig {
    /// A configuration that reserves no resources.
    pub fn new() -> Self {
        Self::default()
    }

    /// Opens network resources for this many contexts when the team is made.
    #[must_use]
    pub fn with_contexts(self, contexts: usize) -> Self {
        Self { contexts }
    }
}

impl Team {
    /// Collective: makes the team of `size` ranks from `start`, `stride` apart. Its members get
    /// the new team, and the other PEs get `None`. If the ranks are not distinct or not all in this team,
    /// every PE gets an error.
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
    #[track_caller]
    pub fn split_strided(
        &self,
        start: usize,
        stride: isize,
        size: usize,
        config: TeamConfig,
    ) -> Result<Option<Team>> {
        let _caller = self.enter();
        let shape = format!("{size} ranks from {start} with stride {stride}");
        let arguments = &[start as u64, stride as u64, size as u64];
        let call = Call { what: "splits a team", arguments, text: format_args!(" into {shape}") };
        if !self.members.has(start, stride, size) {
            return self.reject(&call, format!("a team of {} has no {shape}", self.size()));
        }
        self.split(&call, size, self.members.subset(start, stride, size), config, false)
    }

    /// Collective: lays the ranks out in rows of `width`, the last of which may be short, and makes
    /// the teams of this PE's row and of its column. `configs` is `[row, column]`, as is the result.
    ///
    /// ```
    /// let sizes = windrow::run_threads(5, |pe| {
    ///     let [row, column] = pe.world().split_2d(3, Default::default())?;
    ///     Ok((row.size(), column.size()))
    /// })?;
    /// assert_eq!(sizes, [(3, 2), (3, 2), (3, 1), (2, 2), (2, 2)]);
    /// # windrow::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn split_2d(&self, width: usize, configs: [TeamConfig; 2]) -> Result<[Team; 2]> {
        let _caller = self.enter();
        let (what, shape) = ("splits a team in two ways", format!("rows of {width}"));
        let call = Call { what, arguments: &[width as u64], text: format_args!(", into {shape}") };
        if width == 0 {
            return self.reject(&call, format!("a team of {} has no {shape}", self.size()));
        }
        let (rank, size, width) = (self.rank(), self.size(), width.min(self.size()));
        let (x, row_start) = (rank % width, rank - rank % width);
        let row = self.members.subset(row_start, 1, width.min(size - row_start));
        let column = self.members.subset(x, width as isize, (size - x).div_ceil(width));
        let row = self.split(&call, width, row, configs[0], false)?;
        let column = self.split(&call, size.div_ceil(width), column, configs[1], false)?;
        Ok([row, column].map(|team| team.expect("a PE is in its own row and column")))
    }

    /// Collective: makes a team of the same members, through which they recover from failed queries.
    pub(in crate::rma) fn split_control(&self, call: &Call<'_>) -> Result<Team> {
        let team =
            self.split(call, self.size(), Some(self.members.clone()), TeamConfig::new(), true)?;
        Ok(team.expect("this PE is a member"))
    }

    /// Collective: makes disjoint teams of up to `max_size` members, whose mailboxes share one offset.
    /// `members` is this PE's new team, if it has one.
    fn split(
        &self,
        call: &Call<'_>,
        max_size: usize,
        members: Option<Members>,
        config: TeamConfig,
        is_control: bool,
    ) -> Result<Option<Team>> {
        let block = self.reserve(call, Region::Arena, mailbox_bytes(max_size))?;
        let Some(members) = members else { return Ok(None) };
        #[allow(unsafe_code)]
        // SAFETY: the block is new, aligned and zeroed, and each member uses it only for this team.
        // It stays allocated on all members until the last has dropped the team's allocator.
        let tree = unsafe { Tree::connect(&self.runtime, block.bytes.start, &members, is_control) };
        let allocator = self.allocator.for_team(Some(block));
        Ok(Some(Self::new(allocator, self.settings.clone(), members, tree, config)))
    }

    /// Collective: frees the memory of the team's dropped conveyors and queues now. If a team is only
    /// dropped, that memory is freed when its parent next allocates or splits.
    #[track_caller]
    pub fn destroy(self) -> Result<()> {
        let _caller = self.enter();
        self.sync_on(&Call::plain("destroys a team"))?;
        self.exchange_buffer.take();
        self.reclaim()
    }
}
