//! Splits a file into byte ranges, so that each PE reads the lines of one range.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bytemuck::Pod;
use flate2::bufread::MultiGzDecoder;

use super::copies::{Original, identity};
use super::line_reader::Lines;
use crate::rma::Team;
use crate::{Error, ErrorKind, Result, ulimit};

/// The result of parsing a line. The error says what is wrong; the caller adds the path and line.
pub(crate) type Parsed<T> = std::result::Result<T, String>;

/// An error that names the file and the line. Pass 0 as `line` for an error in the file as a whole.
pub(crate) fn input_error(path: &Path, line: u64, cause: impl Display) -> Error {
    let line = if line == 0 { String::new() } else { format!(":{line}") };
    Error::new(ErrorKind::Input, format!("{}{line}: {cause}", path.display()))
}

/// A gzip decoder whose errors say that the compressed data is at fault.
struct Gzip(MultiGzDecoder<BufReader<File>>);

impl Read for Gzip {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.read(into).map_err(|cause| {
            io::Error::other(format!("the gzip data is damaged or cut short ({cause})"))
        })
    }
}

/// Opens a file or a pipe. If the input can be split, also returns the file.
fn open(path: &Path) -> io::Result<(Lines, Option<File>)> {
    // Standard input may be a socket, which cannot be opened by its path.
    let is_stdin = path == "/dev/stdin";
    let file =
        if is_stdin { io::stdin().as_fd().try_clone_to_owned()?.into() } else { File::open(path)? };
    let mut file = BufReader::new(file);
    if file.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
        return Ok((Lines::new(Box::new(Gzip(MultiGzDecoder::new(file)))), None));
    }
    let is_regular = file.get_ref().metadata()?.is_file() && !is_stdin;
    let regular = is_regular.then(|| file.get_ref().try_clone()).transpose()?;
    Ok((Lines::new(Box::new(file)), regular))
}

/// One PE's part of a file. Reading stops at the first error, which [`finish`](Self::finish)
/// reports.
pub(crate) struct FileSplit<'a> {
    path: &'a Path,
    /// `None` if this PE has nothing to read.
    lines: Option<Lines>,
    /// This PE's bytes, unless PE 0 reads the whole file.
    range: Option<Range<u64>>,
    error: Option<String>,
}

/// One PE's part of a file without a header, to be read later. The file is not open meanwhile, so a program can
/// name more files than it may have open.
pub(super) struct Share {
    range: Range<u64>,
    most_line_bytes: usize,
    /// Unless the file is a pipe: its inode and its length when it was divided.
    stamp: Option<[u64; 2]>,
}

fn stamp(path: &Path) -> io::Result<[u64; 2]> {
    path.metadata().map(|facts| [facts.ino(), facts.len()])
}

impl Share {
    /// The whole of a pipe.
    pub fn of_pipe(most_line_bytes: usize) -> Self {
        Self { range: 0..u64::MAX, most_line_bytes, stamp: None }
    }

    pub fn open(&self, path: &Path) -> io::Result<Lines> {
        if let Some([inode, length]) = self.stamp
            && stamp(path).map(|now| now[0] != inode || now[1] < length)?
        {
            return Err(io::Error::other(
                "the file was replaced or cut short while the job was reading",
            ));
        }
        if self.range.start > 0 {
            return open_range(File::open(path)?, self.range.clone(), self.most_line_bytes);
        }
        let mut lines = open(path)?.0;
        (lines.most_bytes, lines.end) = (self.most_line_bytes, self.range.end);
        Ok(lines)
    }
}

/// The lines that start in a range of bytes, which does not begin the file.
fn open_range(mut file: File, range: Range<u64>, most_line_bytes: usize) -> io::Result<Lines> {
    file.seek(SeekFrom::Start(range.start - 1))?;
    let mut lines = Lines::new(Box::new(file));
    lines.most_bytes = most_line_bytes;
    lines.restrict(range.start, range.end)
}

impl<'a> FileSplit<'a> {
    /// Collective: PE 0 parses the file's header with `begin`, and every PE gets the result.
    ///
    /// The rest of the file is split evenly by bytes if it is an uncompressed regular file, and every
    /// PE sees that file or a true copy. Otherwise PE 0 reads all of it.
    pub fn open<T: Pod>(
        team: &Team,
        path: &'a Path,
        begin: impl FnOnce(&mut Lines) -> Parsed<T>,
    ) -> Result<(T, Self)> {
        let unreadable = |cause: io::Error| input_error(path, 0, ulimit::describe(&cause));
        let start = || {
            let (mut lines, file) = open(path).map_err(unreadable)?;
            let found = begin(&mut lines).map_err(|cause| input_error(path, lines.count, cause))?;
            let size = file.as_ref().map_or(Ok(0), |it| it.metadata().map(|facts| facts.len()));
            let id = file.as_ref().and_then(|file| identity(file).ok()).unwrap_or(0);
            let extent = [lines.offset(), size.map_err(unreadable)?, lines.most_bytes as u64, id];
            Ok(([found], extent, Some(lines), file))
        };
        let first =
            if team.rank() == 0 { start() } else { Ok(([T::zeroed()], [0; 4], None, None)) };
        let (mut found, mut extent, lines, file) = team.agree(first)?;
        team.broadcast(0, &mut found)?;
        team.broadcast(0, &mut extent)?;

        let [start, size, most_line_bytes, id] = extent;
        let each = size.saturating_sub(start).div_ceil(team.size() as u64);
        let range_of = &|rank: usize| start + rank as u64 * each..start + (rank as u64 + 1) * each;
        // Opening a named pipe would wait for a writer.
        let file =
            file.or_else(|| File::open(Some(path).filter(|it| each > 0 && it.is_file())?).ok());
        let original =
            Original { path, size, identity: (id != 0).then_some(id), range_of, most_line_bytes };
        let is_split = each > 0 && original.matches(team, file.as_ref())?;
        let Range { start: from, end: to } = range_of(team.rank());
        let open_split = |file| open_range(file, from..to, most_line_bytes as usize);
        let lines = match lines {
            Some(mut lines) => {
                lines.end = if is_split { to } else { u64::MAX };
                Ok(Some(lines))
            }
            None => {
                let file = file.filter(|_| is_split && from < size);
                file.map(open_split).transpose().map_err(unreadable)
            }
        };
        Ok((
            found[0],
            Self {
                path,
                lines: team.agree(lines)?,
                range: is_split.then_some(from..to),
                error: None,
            },
        ))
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
                Ok(Some(Err(cause))) => break cause,
                Err(cause) => break cause.to_string(),
            }
        });
        None
    }

    /// Collective: calls `parse` on every line, and then [`finish`](Self::finish).
    pub fn each(mut self, team: &Team, mut parse: impl FnMut(&[u8]) -> Parsed<()>) -> Result<u64> {
        self.next::<()>(|line| parse(line).map(|()| None));
        self.finish(team)
    }

    /// Collective: returns the number of lines before this PE's part, and the part if it has any bytes. To find
    /// that number, each PE but the last counts the lines of its part.
    pub(super) fn defer(mut self, team: &Team) -> Result<(u64, Option<Share>)> {
        if self.range.is_some() && team.rank() + 1 < team.size() {
            self.next::<()>(|_| Ok(None));
        }
        let count = self.lines.as_ref().map_or(0, |lines| lines.count);
        let (before, _) = team.prefix_sum(count)?;
        team.agree(
            self.error.map_or(Ok(()), |cause| Err(input_error(self.path, before + count, cause))),
        )?;
        let range = self.range.unwrap_or(0..u64::MAX);
        let share = self.lines.map(|lines| Share {
            range,
            most_line_bytes: lines.most_bytes,
            stamp: stamp(self.path).ok(),
        });
        Ok((before, share))
    }

    /// Collective: returns the first error in the file on every PE, or else the number of lines in
    /// the file.
    pub fn finish(self, team: &Team) -> Result<u64> {
        let lines = self.lines.map_or(0, |lines| lines.count);
        let (before, last) = team.prefix_sum(lines)?;
        team.agree(
            self.error.map_or(Ok(last), |cause| Err(input_error(self.path, before + lines, cause))),
        )
    }
}
