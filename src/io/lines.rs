//! [`lines`], which streams each PE's share of the lines of text files.

use std::ops::Deref;
use std::path::Path;
use std::rc::Rc;

use super::delimited::Syntax;
use super::files::input_error;
use super::line_reader::Lines;
use super::read_lines::MOST_LINE_BYTES;
use super::share::{Piece, Share};
use crate::rma::Team;
use crate::{Error, Result};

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

/// Collective: this PE's share of the lines of UTF-8 text files, and of the files in folders. A file may be
/// compressed, and a line may be up to 1 GiB long.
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
    let mut share = Share::new(team, paths)?;
    share.survey(team, |_, lines| {
        lines.most_bytes = MOST_LINE_BYTES;
        Ok(Some(Syntax { has_quotes: false, ..Syntax::new(b'\n') }))
    })?;
    let (mut pieces, mut open) = (share.pieces, None);
    pieces.reverse();
    Ok(std::iter::from_fn(move || {
        loop {
            let Some(line) = next_line(pieces.last_mut()?, &mut open).transpose() else {
                (_, open) = (pieces.pop(), None);
                continue;
            };
            if line.is_err() {
                pieces.clear();
            }
            return Some(line);
        }
    }))
}

/// The next line of a piece. `open` has the piece's reader, once the piece is begun.
fn next_line(piece: &mut Piece, open: &mut Option<Lines>) -> Result<Option<Line>> {
    let lines = match open {
        Some(lines) => lines,
        None => {
            let Some(mut lines) = piece.open()? else { return Ok(None) };
            lines.most_bytes = MOST_LINE_BYTES;
            piece.restrict(&mut lines, None).map_err(|cause| piece.error(0, cause))?;
            open.insert(lines)
        }
    };
    if !lines.advance().map_err(|cause| piece.error(lines.count, cause))? {
        return Ok(None);
    }
    let text = str::from_utf8(lines.line())
        .map_err(|_| piece.error(lines.count, "the line is not UTF-8"))?;
    Ok(Some(Line { text: text.into(), path: piece.path.clone(), number: lines.count }))
}
