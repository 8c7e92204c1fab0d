//! A buffered line reader for a file, or for one byte range of a file.

use std::io::{self, Read};
use std::ops::Range;

/// The default limit on the length of a line.
const MOST_LINE_BYTES: usize = 1 << 20;

/// Splits bytes at LF, CR LF or a lone CR. A line belongs to the byte range that holds its first
/// byte.
pub(crate) struct Lines {
    source: Box<dyn Read>,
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
    pub end: u64,
    /// The number of lines begun in this range, which is the current line's number, from 1.
    pub count: u64,
}

impl Lines {
    /// Reads all the lines of `source`, which must be at the start of its file.
    pub fn new(source: Box<dyn Read>) -> Self {
        let (buffer, base, line, next, is_at_eof, is_rewindable, count) = Default::default();
        let (step, most_bytes, end) = (256 << 10, MOST_LINE_BYTES, u64::MAX);
        Self {
            source,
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
        }
    }

    /// Restricts the reader to the lines that start in `start..end`. The source must be at offset
    /// `start - 1`, so that the reader can skip to the first line boundary.
    pub fn restrict(mut self, start: u64, end: u64) -> io::Result<Self> {
        self.base = start - 1;
        match self.advance() {
            // The skipped line is too long. The reader that owns that line reports the error, with
            // the right line number.
            Err(_) if self.buffer.len() > self.most_bytes => Ok(Self { end: 0, count: 0, ..self }),
            skipped => skipped.map(|_| Self { end, count: 0, ..self }),
        }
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
        (self.next, self.count) = (0, 0);
    }

    /// Moves to the next line. Returns false at the end of the range.
    #[inline]
    pub fn advance(&mut self) -> io::Result<bool> {
        if self.offset() >= self.end {
            return Ok(false);
        }
        self.count += 1;
        let mut scanned = 0;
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
                [] if length == 0 => {
                    self.count -= 1;
                    return Ok(false);
                }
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

    fn read(mut lines: Lines) -> Vec<String> {
        let mut all = Vec::new();
        while lines.advance().unwrap() {
            all.push(String::from_utf8(lines.line().to_vec()).unwrap());
        }
        assert_eq!(lines.count, all.len() as u64);
        all
    }

    /// Case: a file split among readers.
    #[test]
    fn each_line_is_read_once_wherever_the_file_is_split() {
        let text = b"one\r\n\r\ntwo\n\nthree\r\rfour\n\r5\r\nlast";
        let whole = ["one", "", "two", "", "three", "", "four", "", "5", "last"];
        for step in [1, 2, 64] {
            let from =
                |offset: u64| Lines { step, ..Lines::new(Box::new(&text[offset as usize..])) };
            let size = text.len() as u64;
            for (first, second) in (1..=size).flat_map(|a| (a..=size).map(move |b| (a, b))) {
                let mut all = read(Lines { end: first, ..from(0) });
                all.extend(read(from(first - 1).restrict(first, second).unwrap()));
                all.extend(read(from(second - 1).restrict(second, size).unwrap()));
                assert_eq!(all, whole, "split at {first} and {second}");
            }
        }
    }
}
