//! A buffered line reader for a file, or for one byte range of a file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use super::delimited::Syntax;
use super::files::Parsed;

/// The default limit on the length of a line.
const MOST_LINE_BYTES: usize = 1 << 20;

/// Splits bytes at LF, CR LF or a lone CR. A line belongs to the byte range that holds its first
/// byte.
pub(crate) struct Lines {
    source: Box<dyn Read>,
    /// The file itself, unless it is compressed or a pipe. Only such a file can be divided.
    pub(super) file: Option<File>,
    /// The number of bytes that one refill reads.
    step: u64,
    buffer: Vec<u8>,
    /// The offset in the file of the buffer's first byte.
    base: u64,
    /// The current line's range in `buffer`, without its line ending.
    line: Range<usize>,
    /// The start of the next line in `buffer`.
    next: usize,
    is_at_eof: bool,
    /// While this is set, `buffer` keeps every byte that was read, for [`Lines::rewind`].
    pub is_rewindable: bool,
    /// A longer line is an error.
    pub most_bytes: usize,
    /// Lines that start at this file offset or later belong to another reader.
    end: u64,
    /// The current line's number, from 1. For a row of several lines, this is the number of the first.
    pub count: u64,
    /// The lines of the current row after the first.
    joined: u64,
}

impl Lines {
    /// Reads all the lines of `source`, which must be at the start of its file.
    pub fn new(source: Box<dyn Read>, file: Option<File>) -> Self {
        let (buffer, base, line, next, is_at_eof, is_rewindable, count, joined) =
            Default::default();
        let (step, most_bytes, end) = (256 << 10, MOST_LINE_BYTES, u64::MAX);
        Self {
            source,
            file,
            step,
            buffer,
            base,
            line,
            next,
            is_at_eof,
            is_rewindable,
            most_bytes,
            end,
            count,
            joined,
        }
    }

    /// The first bytes of a file that is still unread.
    pub fn head(&mut self) -> io::Result<&[u8]> {
        if self.buffer.is_empty() {
            self.refill()?;
        }
        Ok(&self.buffer)
    }

    /// Restricts the reader to the lines that start in `range` and have not been read. Unless the range
    /// begins the file, numbers those lines from `before + 1`.
    pub(super) fn restrict(&mut self, range: Range<u64>, before: u64) -> io::Result<()> {
        self.is_rewindable = false;
        if range.start > self.offset() {
            let mut file = self.file.as_ref().expect("only a plain file is divided").try_clone()?;
            self.base = file.seek(SeekFrom::Start(range.start - 1))?;
            (self.source, self.next, self.is_at_eof) = (Box::new(file), 0, false);
            self.buffer.clear();
            match self.scan(0) {
                // The reader that owns the long line reports the error, with the right line number.
                Err(_) if self.buffer.len() > self.most_bytes => self.base = range.end,
                skipped => _ = skipped?,
            }
        }
        if range.start > 0 {
            (self.count, self.joined) = (before, 0);
        }
        self.end = range.end;
        Ok(())
    }

    #[inline]
    pub fn line(&self) -> &[u8] {
        let line = &self.buffer[self.line.clone()];
        line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)
    }

    /// The file offset of the next line.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.base + self.next as u64
    }

    /// Goes back to before the first line. `is_rewindable` must have been set from the start.
    pub fn rewind(&mut self) {
        (self.next, self.count, self.joined) = (0, 0, 0);
    }

    /// Goes back to just after the line with this number.
    pub fn rewind_to(&mut self, number: u64) -> Parsed<()> {
        self.rewind();
        while self.count < number && self.advance()? {}
        Ok(())
    }

    /// The number of the current row's last line.
    pub fn last(&self) -> u64 {
        self.count + self.joined
    }

    /// Moves to the next line. Returns false at the end of the range.
    #[inline]
    pub fn advance(&mut self) -> Parsed<bool> {
        if self.offset() >= self.end {
            return Ok(false);
        }
        self.count += 1 + std::mem::take(&mut self.joined);
        let has_line = self.scan(0).map_err(|cause| cause.to_string())?;
        self.count -= u64::from(!has_line);
        Ok(has_line)
    }

    /// Extends the current line by the next lines while a quote is open, also past the end of the range.
    #[inline]
    pub fn join_quoted(&mut self, syntax: Syntax) -> Parsed<()> {
        let mut is_open = syntax.ends_in_quotes(self.line(), false);
        while is_open {
            let known = self.next - self.line.start;
            self.next = self.line.start;
            match self.scan(known) {
                Ok(true) => self.joined += 1,
                Ok(false) => return Err("a quote in this row is not closed".into()),
                Err(cause) => return Err(format!("a quote in this row is not closed: {cause}")),
            }
            is_open =
                syntax.ends_in_quotes(&self.buffer[self.line.start + known..self.line.end], true);
        }
        Ok(())
    }

    /// The fast path for usual lines. Calls `parse` with the buffered bytes from the next line on. If `parse`
    /// returns a value, and the length of that line, moves past the line.
    #[inline(always)]
    pub fn take_with<T>(&mut self, parse: impl FnOnce(&[u8]) -> Option<(T, usize)>) -> Option<T> {
        let rest = self.buffer.get(self.next..).filter(|_| self.offset() < self.end)?;
        let (value, length) = parse(rest)?;
        self.next += match rest[length..] {
            [b'\n', ..] => length + 1,
            [b'\r', b'\n', ..] => length + 2,
            _ => return None,
        };
        self.count += 1 + std::mem::take(&mut self.joined);
        Some(value)
    }

    /// Counts the rest of the range's lines, and calls `visit` with at least those that have a quote.
    pub(super) fn skim(&mut self, mut visit: impl FnMut(&[u8])) -> Parsed<()> {
        while self.advance()? {
            visit(self.line());
            // Leave the buffer's last byte, so that the byte after each CR is known.
            let in_range = self.end.saturating_sub(self.base).min(self.buffer.len() as u64 - 1);
            let rest = self.buffer.get(self.next..in_range as usize).unwrap_or_default();
            let plain = &rest[..memchr::memchr(b'"', rest).unwrap_or(rest.len())];
            let is_lone_cr = |&at: &usize| self.buffer[self.next + at + 1] != b'\n';
            let is_end = |at: &usize| plain[*at] == b'\n' || is_lone_cr(at);
            if let Some(last) = memchr::memrchr2_iter(b'\n', b'\r', plain).find(is_end) {
                let lone_crs =
                    memchr::memchr_iter(b'\r', &plain[..=last]).filter(is_lone_cr).count();
                self.count += (memchr::memchr_iter(b'\n', plain).count() + lone_crs) as u64;
                self.next += last + 1;
            }
        }
        Ok(())
    }

    /// Makes the current line run from `next` to the first line ending after `known` bytes. Returns false if the
    /// file has no more than those bytes.
    #[inline(always)]
    fn scan(&mut self, known: usize) -> io::Result<bool> {
        let mut scanned = known;
        loop {
            let rest = &self.buffer[self.next..];
            let length = memchr::memchr2(b'\n', b'\r', &rest[scanned..])
                .map_or(rest.len(), |at| scanned + at);
            let ending = match rest[length..] {
                _ if length > self.most_bytes => return Err(self.too_long()),
                [] | [b'\r'] if !self.is_at_eof => {
                    scanned = length;
                    self.refill()?;
                    continue;
                }
                [] if length == known => return Ok(false),
                [] => 0,
                [b'\r', b'\n', ..] => 2,
                _ => 1,
            };
            (self.line, self.next) = (self.next..self.next + length, self.next + length + ending);
            return Ok(true);
        }
    }

    #[cold]
    fn too_long(&self) -> io::Error {
        let limit = self.most_bytes >> 20;
        io::Error::other(format!("the line is longer than the limit of {limit} MiB"))
    }

    #[cold]
    fn refill(&mut self) -> io::Result<()> {
        if !self.is_rewindable {
            self.buffer.drain(..self.next);
            (self.base, self.line, self.next) = (self.offset(), 0..0, 0);
        }
        self.buffer.reserve(self.step as usize);
        let count = self.source.by_ref().take(self.step).read_to_end(&mut self.buffer)?;
        self.is_at_eof = (count as u64) < self.step;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Case: a file split among readers.
    #[test]
    fn each_line_is_read_and_counted_once_wherever_the_file_is_split() {
        let text = b"one\r\n\r\ntwo\n\nthree\r\r\"4\n\r5\r\nlast";
        let whole = ["one", "", "two", "", "three", "", "\"4", "", "5", "last"];
        let (file, size) = (tempfile::NamedTempFile::new().unwrap(), text.len() as u64);
        std::fs::write(&file, text).unwrap();
        for step in [1, 2, 64] {
            let open = |range| {
                let [source, file] = [(); 2].map(|()| file.reopen().unwrap());
                let mut lines = Lines { step, ..Lines::new(Box::new(source), Some(file)) };
                lines.restrict(range, 0).map(|()| lines).unwrap()
            };
            for (first, second) in (1..=size).flat_map(|a| (a..=size).map(move |b| (a, b))) {
                let (mut all, mut count) = (Vec::new(), 0);
                for range in [0..first, first..second, second..size] {
                    let (mut lines, mut skimmed) = (open(range.clone()), open(range));
                    while lines.advance().unwrap() {
                        all.push(String::from_utf8(lines.line().to_vec()).unwrap());
                    }
                    skimmed.skim(|_| ()).unwrap();
                    count += skimmed.count;
                    assert_eq!([lines.count, count], [skimmed.count, all.len() as u64]);
                }
                assert_eq!(all, whole, "split at {first} and {second}");
            }
        }
    }
}
