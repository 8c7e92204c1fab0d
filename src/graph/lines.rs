//! The lines of a file, or of one reader's share of it.

use std::io::{self, BufRead};

/// The longest line that is read.
pub(super) const MOST_LINE_BYTES: usize = 1 << 20;

/// Splits bytes at LF, CR LF or a lone CR. A line belongs to the share that holds its first byte.
pub(super) struct Lines<R> {
    reader: R,
    /// The last line, without its end.
    line: Vec<u8>,
    /// The offset in the file of the next line.
    pub offset: u64,
    /// Lines that start here or later are another reader's.
    pub end: u64,
    /// The lines of this share that have been begun.
    pub count: u64,
}

impl<R: BufRead> Lines<R> {
    /// All the lines of `reader`, which is at the start of its file.
    pub fn new(reader: R) -> Self {
        Self { reader, line: Vec::new(), offset: 0, end: u64::MAX, count: 0 }
    }

    /// The lines that start in `start..end`. `reader` is at the byte before `start`.
    pub fn share(reader: R, start: u64, end: u64) -> io::Result<Self> {
        let mut lines = Self { offset: start - 1, ..Self::new(reader) };
        match lines.advance() {
            // The reader in whose share that line starts will refuse it, and knows its number.
            Err(_) if lines.line.len() > MOST_LINE_BYTES => Ok(Self { end: 0, count: 0, ..lines }),
            skipped => skipped.map(|_| Self { end, count: 0, ..lines }),
        }
    }

    pub fn line(&self) -> &[u8] {
        &self.line
    }

    /// Moves to the next line. False at the end of the share.
    pub fn advance(&mut self) -> io::Result<bool> {
        self.line.clear();
        if self.offset >= self.end || self.reader.fill_buf()?.is_empty() {
            return Ok(false);
        }
        self.count += 1;
        loop {
            let bytes = self.reader.fill_buf()?;
            let stop = memchr::memchr2(b'\n', b'\r', bytes);
            let (text, ending) = bytes.split_at(stop.unwrap_or(bytes.len()));
            let (length, ending) = (text.len(), ending.first().copied());
            self.line.extend_from_slice(text);
            self.consume(length + usize::from(ending.is_some()));
            if self.line.len() > MOST_LINE_BYTES {
                return Err(io::Error::other("the line is longer than the limit of 1 MiB"));
            }
            if ending == Some(b'\r') && self.reader.fill_buf()?.first() == Some(&b'\n') {
                self.consume(1);
            }
            if ending.is_some() || length == 0 {
                return Ok(true);
            }
        }
    }

    fn consume(&mut self, bytes: usize) {
        self.reader.consume(bytes);
        self.offset += bytes as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(mut lines: Lines<impl BufRead>) -> Vec<String> {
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
        for buffer in [1, 2, 64] {
            let from = |offset: u64| io::BufReader::with_capacity(buffer, &text[offset as usize..]);
            let size = text.len() as u64;
            for (first, second) in (1..=size).flat_map(|a| (a..=size).map(move |b| (a, b))) {
                let mut all = read(Lines { end: first, ..Lines::new(from(0)) });
                all.extend(read(Lines::share(from(first - 1), first, second).unwrap()));
                all.extend(read(Lines::share(from(second - 1), second, size).unwrap()));
                assert_eq!(all, whole, "split at {first} and {second}");
            }
        }
    }
}
