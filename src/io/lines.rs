//! [`lines`], which streams each PE's share of the lines of text files.

use std::collections::VecDeque;
use std::ops::Deref;
use std::path::Path;
use std::rc::Rc;

use super::line_reader::Lines;
use super::read_lines::{MOST_LINE_BYTES, agree_on_paths, open_prose};
use super::split::{Share, input_error};
use crate::rma::Team;
use crate::{Error, Result, ulimit};

/// One line of a file, without its line ending. A `Line` derefs to its text.
#[derive(Clone, Debug)]
pub struct Line {
    text: String,
    path: Rc<Path>,
    number: u64,
}

impl Line {
    /// The line's file, as the program named it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The line's number in its file, from 1.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// An error of kind [`Input`](crate::ErrorKind::Input) that names the line's file and number.
    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        input_error(&self.path, self.number, cause)
    }

    /// The line's text.
    pub fn into_string(self) -> String {
        self.text
    }
}

impl Deref for Line {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

/// Collective: this PE's share of the lines of UTF-8 text files. The files are divided as for
/// [`read_lines`](crate::read_lines), and the same limits hold.
///
/// Only this call waits for other PEs. The iterator does not, so a program may update containers and push to
/// queues as it reads. The iterator holds one block of a file at a time.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("poem.txt");
/// std::fs::write(&path, "so much depends\nupon\n\na red wheel\nbarrow\n")?;
/// let numbers = windrow::run_threads(3, |pe| {
///     let mut numbers = Vec::new();
///     for line in windrow::io::lines(pe.world(), &[&path])? {
///         let line = line?;
///         numbers.extend(line.contains('w').then_some(line.number()));
///     }
///     Ok(numbers)
/// })?;
/// assert_eq!(numbers.concat(), [4, 5]);
/// # windrow::Result::Ok(())
/// ```
///
/// # Errors
///
/// If a file cannot be opened, every PE gets the error from this call. A fault within a file, such as a line
/// that is not UTF-8, is the last item of one PE's iterator. That error names the file and the line.
#[track_caller]
pub fn lines<P: AsRef<Path>>(
    team: &Team,
    paths: &[P],
) -> Result<impl Iterator<Item = Result<Line>> + use<P>> {
    let _caller = team.enter_as("reads the lines");
    let mut shares = VecDeque::new();
    for path in agree_on_paths(team, paths)? {
        // Opening a pipe may wait for its writer, which may be waiting until an earlier pipe has been read.
        let is_pipe =
            path == "/dev/stdin" || path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir());
        let is_own_pipe = is_pipe && team.rank() == 0;
        let (before, share) = match team.max(u8::from(is_own_pipe))? {
            0 => open_prose(team, path)?.defer(team)?,
            _ => (0, is_own_pipe.then(|| Share::of_pipe(MOST_LINE_BYTES))),
        };
        shares.extend(share.map(|share| (Rc::<Path>::from(path), before, share)));
    }
    let mut open = None;
    Ok(std::iter::from_fn(move || {
        loop {
            let (path, before, share) = shares.front()?;
            let Some(line) = next_line(path, *before, share, &mut open).transpose() else {
                shares.pop_front();
                continue;
            };
            if line.is_err() {
                shares.clear();
            }
            return Some(line);
        }
    }))
}

/// The next line of a share that has `before` lines before it. `open` has the share's reader, until its end.
fn next_line(
    path: &Rc<Path>,
    before: u64,
    share: &Share,
    open: &mut Option<Lines>,
) -> Result<Option<Line>> {
    let lines = match open {
        Some(lines) => lines,
        None => open.insert(
            share.open(path).map_err(|cause| input_error(path, 0, ulimit::describe(&cause)))?,
        ),
    };
    let (has_line, number) = (lines.advance(), before + lines.count);
    if !has_line.map_err(|cause| input_error(path, number, cause))? {
        *open = None;
        return Ok(None);
    }
    let text = str::from_utf8(lines.line())
        .map_err(|_| input_error(path, number, "the line is not UTF-8"))?;
    Ok(Some(Line { text: text.into(), path: path.clone(), number }))
}
