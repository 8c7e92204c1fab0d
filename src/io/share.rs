//! Divides files among the PEs. The files count as one run of bytes, of which each PE takes an equal range. So a
//! PE opens only its own files, and the order of the ranks is the order of the rows.

use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::rc::Rc;

use super::copies::unshared;
use super::delimited::Syntax;
use super::files::{Listed, Parsed, input_error, list, unreadable};
use super::line_reader::Lines;
use super::source;
use crate::rma::Team;
use crate::{Error, Result};

/// One PE's part of one file. The file is not open, so a program can name more files than it may have open.
pub(crate) struct Piece {
    pub path: Rc<Path>,
    /// The file's position among all files.
    pub file: usize,
    /// The lines that start in these bytes, or the row groups whose middles are there. The file's last piece
    /// has no end.
    pub(super) range: Range<u64>,
    /// Whether this piece stands for the whole file if the file cannot be divided.
    takes_whole: bool,
    /// The number of the file's lines before this piece, and whether a quote is open there.
    before: (u64, bool),
    /// Unless the file is a pipe: its inode and its length when it was divided.
    stamp: Option<[u64; 2]>,
    /// A reader that [`Piece::keep`] has taken back.
    kept: Option<Lines>,
}

fn stamp(path: &Path) -> io::Result<[u64; 2]> {
    path.metadata().map(|facts| [facts.ino(), facts.len()])
}

impl Piece {
    fn whole(files: &[Listed], file: usize) -> Self {
        let (path, range, before) = (files[file].path().into(), 0..u64::MAX, (0, false));
        Self { path, file, range, takes_whole: true, before, stamp: None, kept: None }
    }

    /// A reader at the start of the file; or `None` if another PE reads the whole file.
    pub fn open(&mut self) -> Result<Option<Lines>> {
        if let Some([inode, length]) = self.stamp {
            let now = stamp(&self.path).map_err(|cause| unreadable(&self.path, cause))?;
            if now[0] != inode || now[1] < length {
                return Err(
                    self.error(0, "the file was replaced or cut short while the job was reading")
                );
            }
        }
        let lines = self.kept.take().map_or_else(|| source::open(&self.path), Ok);
        let lines = lines.map_err(|cause| unreadable(&self.path, cause))?;
        if lines.file.is_none() {
            self.range = 0..u64::MAX;
        }
        Ok((lines.file.is_some() || self.takes_whole).then_some(lines))
    }

    /// Takes back a rewindable reader for the next [`Piece::open`], because a pipe cannot be opened twice.
    pub fn keep(&mut self, mut lines: Lines) {
        lines.rewind();
        self.kept = Some(lines);
    }

    /// Moves a reader that is past the file's header to this piece's first row.
    pub fn restrict(&self, lines: &mut Lines, syntax: Option<Syntax>) -> Parsed<()> {
        let (before, mut is_open) = self.before;
        lines.restrict(self.range.clone(), before).map_err(|cause| cause.to_string())?;
        while let Some(syntax) = syntax
            && is_open
            && lines.advance()?
        {
            is_open = syntax.ends_in_quotes(lines.line(), true);
        }
        Ok(())
    }

    pub fn error(&self, line: u64, cause: impl Display) -> Error {
        input_error(&self.path, line, cause)
    }
}

/// One PE's part of the input.
pub(crate) struct Share {
    files: Vec<Listed>,
    /// In the order of the files.
    pub pieces: Vec<Piece>,
}

impl Share {
    /// Collective: divides files, and the files in folders.
    pub fn new(team: &Team, paths: &[impl AsRef<Path>]) -> Result<Self> {
        Self::of(team, list(team, paths)?)
    }

    /// Collective. PE 0 alone reads a pipe, and a file that its readers do not all see as PE 0 does.
    pub(super) fn of(team: &Team, files: Vec<Listed>) -> Result<Self> {
        let each = files.iter().map(|file| file.size).sum::<u64>().div_ceil(team.size() as u64);
        let (mut pieces, mut offset, first) = (Vec::new(), 0, team.rank() as u64 * each);
        for (file, &Listed { size, .. }) in files.iter().enumerate() {
            let [start, end] = [first, first + each].map(|it| it.saturating_sub(offset).min(size));
            offset += size;
            if start < end {
                let takes_whole =
                    (start..end).contains(&if files.len() == 1 { 0 } else { size / 2 });
                let range = start..if end < size { end } else { u64::MAX };
                pieces.push(Piece { range, takes_whole, ..Piece::whole(&files, file) });
            }
        }
        let alone = unshared(team, &files, &Vec::from_iter(pieces.iter().map(|it| it.file)))?;
        let is_alone = |file: &usize| files[*file].size == 0 || alone.binary_search(file).is_ok();
        pieces.retain(|piece| !is_alone(&piece.file));
        pieces.iter_mut().for_each(|piece| piece.stamp = stamp(&piece.path).ok());
        if team.rank() == 0 {
            pieces.extend((0..files.len()).filter(is_alone).map(|file| Piece::whole(&files, file)));
            pieces.sort_by_key(|piece| piece.file);
        }
        Ok(Self { files, pieces })
    }

    pub fn paths(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.files.iter().map(Listed::path)
    }

    /// On PE 0: lets `look` read the start of any file. `look` must leave the reader rewindable.
    pub fn peek<T>(
        &mut self,
        file: usize,
        look: impl FnOnce(&mut Lines) -> Parsed<T>,
    ) -> Result<T> {
        let mut other = Piece::whole(&self.files, file);
        let own =
            self.pieces.iter_mut().find(|piece| piece.file == file && self.files[file].size == 0);
        let piece = own.unwrap_or(&mut other);
        let mut lines = piece.open()?.expect("the piece is the whole file");
        lines.is_rewindable = true;
        let found = look(&mut lines).map_err(|cause| piece.error(lines.count, cause));
        piece.keep(lines);
        found
    }

    /// Collective: finds the line number at which each piece starts, and whether a quote is open there. For
    /// that, a PE whose last file goes on to the next PE skims its piece.
    ///
    /// `begin` reads a file's header, and returns the file's syntax; or `None` for a file without lines.
    pub fn survey(
        &mut self,
        team: &Team,
        begin: impl FnOnce(usize, &mut Lines) -> Parsed<Option<Syntax>>,
    ) -> Result<()> {
        let skim = |piece: &mut Piece| {
            let Some(mut lines) = piece.open()?.filter(|it| it.file.is_some()) else {
                return Ok(None);
            };
            let syntax =
                begin(piece.file, &mut lines).map_err(|cause| piece.error(lines.count, cause))?;
            let Some(syntax) = syntax else { return Ok(None) };
            // Whether a quote is open, if none was at the piece's start, and if one was.
            let mut is_open = [false, true];
            // Reading the piece will meet any error again, and will know its line then.
            let _ = piece.restrict(&mut lines, None).and_then(|()| {
                lines.skim(|line| is_open = is_open.map(|it| syntax.ends_in_quotes(line, it)))
            });
            Ok(Some([piece.file as u64, lines.last(), is_open[0].into(), is_open[1].into()]))
        };
        let unfinished = self.pieces.iter_mut().find(|piece| piece.range.end < u64::MAX);
        let own = team.agree(unfinished.map_or(Ok(None), skim))?;
        let all = team.fcollect(&[own.unwrap_or([u64::MAX; 4])])?;
        if let Some(piece) = self.pieces.iter_mut().find(|piece| piece.range.start > 0) {
            let earlier = all[..team.rank()].iter().filter(|it| it[0] == piece.file as u64);
            piece.before = earlier.fold((0, false), |(lines, is_open), it| {
                (lines + it[1], it[2 + usize::from(is_open)] != 0)
            });
        }
        Ok(())
    }
}
