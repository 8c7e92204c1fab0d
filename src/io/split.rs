//! Reads one file whose header PE 0 parses for all PEs, and whose rows are single lines.

use std::path::Path;
use std::rc::Rc;

use bytemuck::Pod;

use super::files::{Parsed, input_error};
use super::line_reader::Lines;
use super::share::{Piece, Share};
use crate::Result;
use crate::rma::Team;

/// One PE's part of a file. Reading stops at the first error, which [`finish`](Self::finish)
/// reports.
pub(crate) struct FileSplit {
    path: Rc<Path>,
    /// `None` if this PE has nothing to read.
    lines: Option<Lines>,
    error: Option<String>,
}

impl FileSplit {
    /// Collective: opens a share of one file. `begin` parses the file's header, and every PE gets PE 0's result.
    pub fn open<T: Pod>(
        team: &Team,
        mut share: Share,
        begin: impl FnOnce(&mut Lines) -> Parsed<T>,
    ) -> Result<(T, Self)> {
        let (path, mut found) =
            (share.paths().next().expect("there is one file").into(), [T::zeroed()]);
        let start = |piece: &mut Piece| {
            let Some(mut lines) = piece.open()? else { return Ok(None) };
            lines.is_rewindable = false;
            let begun = begin(&mut lines).and_then(|header| {
                found = [header];
                piece.restrict(&mut lines, None)
            });
            begun.map_err(|cause| piece.error(lines.count, cause))?;
            Ok(Some(lines))
        };
        let lines = team.agree(share.pieces.first_mut().map_or(Ok(None), start))?;
        team.broadcast(0, &mut found)?;
        Ok((found[0], Self { path, lines, error: None }))
    }

    /// Reads lines until `parse` returns a value. Returns `None` at the end of the split or after
    /// an error.
    #[inline]
    pub fn next<T>(&mut self, mut parse: impl FnMut(&[u8]) -> Parsed<Option<T>>) -> Option<T> {
        let lines = self.lines.as_mut().filter(|_| self.error.is_none())?;
        self.error = Some(loop {
            match lines.advance().map(|is_more| is_more.then(|| parse(lines.line()))) {
                Ok(Some(Ok(None))) => {}
                Ok(Some(Ok(found))) => return found,
                Ok(None) => return None,
                Ok(Some(Err(cause))) | Err(cause) => break cause,
            }
        });
        None
    }

    /// Collective: calls `parse` on every line, and then [`finish`](Self::finish).
    pub fn each(mut self, team: &Team, mut parse: impl FnMut(&[u8]) -> Parsed<()>) -> Result<u64> {
        self.next::<()>(|line| parse(line).map(|()| None));
        self.finish(team)
    }

    /// Collective: returns the first error in the file on every PE, or else the number of lines in
    /// the file.
    pub fn finish(self, team: &Team) -> Result<u64> {
        let lines = self.lines.map_or(0, |lines| lines.count);
        let (before, last) = team.prefix_sum(lines)?;
        team.agree(
            self.error
                .map_or(Ok(last), |cause| Err(input_error(&self.path, before + lines, cause))),
        )
    }
}
