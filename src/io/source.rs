//! Opens a file, which may be compressed, and tells from its first bytes what the file holds.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::fd::AsFd;
use std::path::Path;

use serde::de::IgnoredAny;

use super::files::Parsed;
use super::line_reader::Lines;

/// A decoder whose errors say that the compressed data is at fault.
struct Decoder(Box<dyn Read>);

impl Read for Decoder {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.read(into).map_err(|cause| {
            io::Error::other(format!("the compressed data is damaged or cut short ({cause})"))
        })
    }
}

/// Opens a file or a pipe.
pub(super) fn open(path: &Path) -> io::Result<Lines> {
    // Standard input may be a socket, which cannot be opened by its path.
    let is_stdin = path == "/dev/stdin";
    let file: File =
        if is_stdin { io::stdin().as_fd().try_clone_to_owned()?.into() } else { File::open(path)? };
    let regular =
        (!is_stdin && file.metadata()?.is_file()).then(|| file.try_clone()).transpose()?;
    let mut head = Vec::new();
    (&file).take(6).read_to_end(&mut head)?;
    let bytes = Cursor::new(head.clone()).chain(file);
    // Each decoder reads all the streams that `cat` or a parallel compressor has joined. The crates that choose a
    // decoder themselves stop silently after the first stream of xz or of bzip2.
    let decoder: Box<dyn Read> = match head[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(bytes)),
        #[cfg(feature = "compression")]
        [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..] => {
            Box::new(bzip2::read::MultiBzDecoder::new(bytes))
        }
        #[cfg(feature = "compression")]
        [0xfd, b'7', b'z', b'X', b'Z', 0] => {
            Box::new(liblzma::read::XzDecoder::new_multi_decoder(bytes))
        }
        #[cfg(feature = "compression")]
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::new(bytes)?)
        }
        _ => return Ok(Lines::new(Box::new(bytes), regular)),
    };
    Ok(Lines::new(Box::new(Decoder(decoder)), None))
}

/// The kinds of file that can hold a table.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Content {
    Text,
    JsonLines,
    Parquet,
}

const COMPRESSED: &str =
    "compressed twice, or in a way that needs the feature `compression` of the windrow crate";
const UNPACK: &str = "an archive; unpack it, and name the file or the folder that was inside";
const UTF_16: &str = "UTF-16 text; save it as UTF-8, or convert it with `iconv -f UTF-16 -t UTF-8`";

/// Files that users mistake for tables: an offset, the bytes there, and what the file then is.
const FOREIGN: [(usize, &[u8], &str); 18] = [
    (0, b"BZh91AY&SY", COMPRESSED),
    (0, b"\xfd7zXZ\0", COMPRESSED),
    (0, b"\x28\xb5\x2f\xfd", COMPRESSED),
    (0, b"PK\x03\x04", "a zip archive or a workbook; unpack it, or save the sheet as CSV"),
    (257, b"ustar\0", UNPACK),
    (257, b"ustar  \0", UNPACK),
    (0, b"7z\xbc\xaf", UNPACK),
    (0, b"Rar!\x1a", UNPACK),
    (0, b"\xff\xfe", UTF_16),
    (0, b"\xfe\xff", UTF_16),
    (0, b"\xd0\xcf\x11\xe0", "an Excel workbook; save the sheet as CSV"),
    (0, b"\x93NUMPY", "a NumPy array; save it as CSV or Parquet"),
    (0, b"\x89HDF", "HDF5; save the table as CSV or Parquet"),
    (0, b"ARROW1\0", "Arrow (Feather); save it as Parquet"),
    (0, b"ORC\x08", "ORC; save it as Parquet"),
    (0, b"Obj\x01", "Avro; save it as Parquet"),
    (0, b"SQLite format 3\0", "an SQLite database; export the table as CSV"),
    (0, b"PARE\x15", "encrypted Parquet, which cannot be read"),
];

/// What an unread file holds. The error names a file that cannot hold a table for what it is.
pub(crate) fn content(lines: &mut Lines) -> Parsed<Content> {
    let head = lines.head().map_err(|cause| cause.to_string())?;
    let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start();
    let has = |&&(at, bytes, _): &&(usize, &[u8], &str)| {
        head.get(at..).is_some_and(|it| it.starts_with(bytes))
    };
    let mentions = |word: &str| memchr::memmem::find(text, word.as_bytes()).is_some();
    let what = match text {
        _ if head.starts_with(b"PAR1\x15") => return Ok(Content::Parquet),
        _ if let Some(&(.., what)) = FOREIGN.iter().find(has) => what,
        [1..=255, 0, 1..=255, 0, ..] | [0, 1..=255, 0, 1..=255, ..] => UTF_16,
        [b'<', ..] if mentions("<graphml") => "GraphML; save its edges as CSV",
        [b'<', ..] if mentions("<gexf") => "GEXF; save its edges as CSV",
        [b'<', b'?' | b'!', ..] | [b'<', b'h', b't', b'm', b'l', ..] => "XML or HTML, and no table",
        [first @ (b'{' | b'['), ..] => {
            let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
            let end = match values.next() {
                Some(Ok(_)) => values.byte_offset(),
                Some(Err(cause)) if cause.is_eof() => text.len(),
                _ if text.starts_with(b"{\"") => return Ok(Content::JsonLines),
                _ => return Ok(Content::Text),
            };
            let next = text[end..].iter().find(|byte| !b" \t".contains(byte));
            if !matches!(next, None | Some(b'\n' | b'\r')) {
                return Ok(Content::Text);
            } else if *first == b'{' && !text[..end].trim_ascii_end().contains(&b'\n') {
                return Ok(Content::JsonLines);
            }
            "JSON, but not JSON Lines; save one object on each line"
        }
        _ => return Ok(Content::Text),
    };
    Err(format!("this is {what}"))
}
