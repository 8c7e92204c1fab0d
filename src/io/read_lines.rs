//! [`read_lines`], which divides the lines of text files among a team.

use std::path::Path;

use super::files::list;
use super::line_reader::Lines;
use super::share::Share;
use super::split::FileSplit;
use crate::Result;
use crate::rma::Team;

/// Far above the default limit, because prose may have much longer lines than a graph file.
pub(super) const MOST_LINE_BYTES: usize = 1 << 30;

/// Collective: calls `take` with each line of these files, on exactly one member of the team.
///
/// Every member passes the same paths, which may name folders. Each file is split into consecutive ranges of about equal
/// bytes, one for each member in order of rank. Rank 0 reads a whole file by itself if the file is
/// compressed, is a pipe, or is missing or different on some member.
///
/// A line may be up to 1 GiB long. `take` gets it without its LF, CR LF or CR, and without any
/// byte-order mark.
///
/// If a file cannot be read or `take` fails, every member gets the same error, of kind
/// [`Input`](crate::ErrorKind::Input), with the path and any line number.
///
/// The members synchronize after each file, so `take` must not wait for another member: it must
/// make no collective call, and must not push to a data queue or update a container. To do that, use
/// [`lines`](super::lines()).
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("poem.txt");
/// std::fs::write(&path, "so much depends\nupon\n\na red wheel\nbarrow\n")?;
/// let totals = windrow::run_threads(3, |pe| {
///     let mut words = 0;
///     windrow::read_lines(pe.world(), &[&path], |line| {
///         words += String::from_utf8_lossy(line).split_whitespace().count();
///         Ok(())
///     })?;
///     pe.world().sum(words)
/// })?;
/// assert_eq!(totals, [8; 3]);
/// # windrow::Result::Ok(())
/// ```
#[track_caller]
pub fn read_lines(
    team: &Team,
    paths: &[impl AsRef<Path>],
    mut take: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let _caller = team.enter_as("reads the lines");
    for file in list(team, paths)? {
        let begin = |lines: &mut Lines| {
            lines.most_bytes = MOST_LINE_BYTES;
            Ok(())
        };
        let ((), input) = FileSplit::open(team, Share::of(team, vec![file])?, begin)?;
        input.each(team, |line| take(line).map_err(|cause| cause.message().into()))?;
    }
    Ok(())
}
