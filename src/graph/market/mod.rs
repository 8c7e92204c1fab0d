//! Reads a Matrix Market file in parallel: each PE streams its share of the bytes to the owners.

mod fields;
mod header;

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom};
use std::path::Path;

use bytemuck::Zeroable;

use self::fields::{Fields, Parsed};
use self::header::Header;
use super::lines::Lines;
use super::{Cyclic, SparseMatrix};
use crate::rma::Team;
use crate::{Error, ErrorKind, Result};

const READ_BYTES: usize = 256 << 10;

type FileLines = Lines<BufReader<File>>;

/// `line` is 0 for a fault of the whole file.
fn fault(path: &Path, line: u64, cause: impl Display) -> Error {
    let line = if line == 0 { String::new() } else { format!(":{line}") };
    Error::new(ErrorKind::Input, format!("{}{line}: {cause}", path.display()))
}

impl SparseMatrix {
    /// Collective: reads the places of the entries of a Matrix Market file.
    ///
    /// It takes every format, field and symmetry of the standard. A symmetric file stands for both
    /// triangles, and a stored zero is an entry. If anything is wrong, every PE gets the same
    /// error, with the file and line.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("pair.mtx");
    /// std::fs::write(&path, "%%MatrixMarket matrix coordinate real symmetric\n2 2 1\n2 1 0.5\n")?;
    /// let counts = windrow::run_threads(3, |pe| {
    ///     Ok(windrow::graph::SparseMatrix::read(pe.world(), &path)?.entry_count())
    /// })?;
    /// assert_eq!(counts, [2, 2, 2]);
    /// # windrow::Result::Ok(())
    /// ```
    pub fn read(team: &Team, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (header, lines) = open(team, path)?;
        let mut share = Share { header, lines, stored: 0, fault: None };
        if header.is_dense() {
            share.by_ref().for_each(drop);
            share.finish(team, path)?;
            let rows = Cyclic::new(team, header.rows);
            let entries = (0..rows.local_len())
                .flat_map(|offset| {
                    (0..header.columns).map(move |column| (rows.index(offset), column))
                })
                .filter(|&(row, column)| header.array_has(row, column));
            return Self::from_entries(team, header.rows, header.columns, entries);
        }
        let entries = share.by_ref().flat_map(|entry| header.expand(entry));
        let matrix = Self::from_entries(team, header.rows, header.columns, entries)?;
        share.finish(team, path).map(|()| matrix)
    }
}

/// Collective: the header, and this PE's share of the lines after it. PE 0 reads them all
/// unless every PE sees the same regular file.
fn open(team: &Team, path: &Path) -> Result<(Header, Option<FileLines>)> {
    let unreadable = |cause: io::Error| fault(path, 0, cause);
    let read_header = || {
        let file = File::open(path).map_err(unreadable)?;
        let size = Some(file.metadata().map_err(unreadable)?).filter(|facts| facts.is_file());
        let mut lines = Lines::new(BufReader::with_capacity(READ_BYTES, file));
        let header = Header::read(&mut lines).map_err(|cause| fault(path, lines.count, cause))?;
        SparseMatrix::check_size(team, header.rows, header.columns)
            .map_err(|cause| fault(path, lines.count, cause))?;
        Ok(([header], [lines.offset, size.map_or(0, |facts| facts.len())], Some(lines)))
    };
    let first =
        if team.rank() == 0 { read_header() } else { Ok(([Header::zeroed()], [0; 2], None)) };
    let (mut header, mut data, lines) = team.agree(first)?;
    team.broadcast(0, &mut header)?;
    team.broadcast(0, &mut data)?;

    let ([start, end], rank) = (data, team.rank() as u64);
    let is_same = std::fs::metadata(path).is_ok_and(|facts| facts.is_file() && facts.len() == end);
    let end = if team.min(u8::from(is_same))? == 1 { end } else { 0 };
    let each = end.saturating_sub(start).div_ceil(team.size() as u64);
    let (from, to) = (start + rank * each, start + (rank + 1) * each);
    let open_share = || {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(from - 1))?;
        Lines::share(BufReader::with_capacity(READ_BYTES, file), from, to).map(Some)
    };
    let lines = match lines {
        Some(mut lines) => {
            lines.end = if each > 0 { to } else { u64::MAX };
            Ok(Some(lines))
        }
        None if from < end => open_share().map_err(unreadable),
        None => Ok(None),
    };
    Ok((header[0], team.agree(lines)?))
}

/// The entries in one PE's share of the lines. It stops at the first fault.
struct Share {
    header: Header,
    lines: Option<FileLines>,
    /// Lines of data so far.
    stored: u64,
    fault: Option<String>,
}

impl Iterator for Share {
    type Item = (u64, u64);

    fn next(&mut self) -> Option<(u64, u64)> {
        if self.fault.is_some() {
            return None;
        }
        self.parse_next().unwrap_or_else(|cause| {
            self.fault = Some(cause);
            None
        })
    }
}

impl Share {
    fn parse_next(&mut self) -> Parsed<Option<(u64, u64)>> {
        let Some(lines) = &mut self.lines else { return Ok(None) };
        while lines.advance().map_err(|cause| cause.to_string())? {
            let fields = Fields::new(lines.line());
            // A heading cannot hide a lost entry, as the entries are counted.
            if fields.is_remark() || fields.is_heading() {
                continue;
            }
            self.stored += 1;
            if let Some(entry) = self.header.entry(fields.data())? {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    /// Collective: reports the first fault of the file, or a wrong number of entries.
    fn finish(self, team: &Team, path: &Path) -> Result<()> {
        let lines = self.lines.map_or(0, |lines| lines.count);
        let (before, last) = team.prefix_sum(lines)?;
        team.agree(self.fault.map_or(Ok(()), |cause| Err(fault(path, before + lines, cause))))?;
        let (declared, found) = (self.header.stored, team.sum(self.stored)?);
        let counts = format!("it declares {declared} entries and has {found}");
        match found.cmp(&declared) {
            std::cmp::Ordering::Less => {
                Err(fault(path, last, format!("the file is cut short: {counts}")))
            }
            std::cmp::Ordering::Greater => {
                Err(fault(path, last, format!("too many entries: {counts}")))
            }
            std::cmp::Ordering::Equal => Ok(()),
        }
    }
}
