//! [`read_lines`], which divides the lines of text files among a team.

use std::hash::BuildHasher;
use std::path::Path;

use rustc_hash::FxBuildHasher;

use super::line_reader::Lines;
use super::split::FileSplit;
use crate::Result;
use crate::rma::{Call, Team};

/// Far above the default limit, because prose may have much longer lines than a graph file.
pub(super) const MOST_LINE_BYTES: usize = 1 << 30;

/// Collective: calls `take` with each line of these files, on exactly one member of the team.
///
/// Every member passes the same paths. Each file is split into consecutive ranges of about equal
/// bytes, one for each member in order of rank. Rank 0 reads a whole file by itself if the file is
/// in gzip, is a pipe, or is missing or different on some member.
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
    for path in agree_on_paths(team, paths)? {
        open_prose(team, path)?
            .each(team, |line| take(line).map_err(|cause| cause.message().into()))?;
    }
    Ok(())
}

/// Collective: fails unless all members pass the same paths.
pub(super) fn agree_on_paths<'a>(
    team: &Team,
    paths: &'a [impl AsRef<Path>],
) -> Result<Vec<&'a Path>> {
    let paths = Vec::from_iter(paths.iter().map(AsRef::as_ref));
    let (arguments, text) = ([FxBuildHasher.hash_one(&paths)], format_args!(" of {paths:?}"));
    team.sync_on(&Call { what: "reads the lines", arguments: &arguments, text })?;
    Ok(paths)
}

/// Collective: splits a file that has no header, and may have long lines.
pub(super) fn open_prose<'a>(team: &Team, path: &'a Path) -> Result<FileSplit<'a>> {
    let begin = |lines: &mut Lines| {
        lines.most_bytes = MOST_LINE_BYTES;
        Ok(())
    };
    FileSplit::open(team, path, begin).map(|((), input)| input)
}
