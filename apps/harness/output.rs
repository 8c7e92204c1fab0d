//! Writes a kernel's answer to a file that is either whole or not there.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use atomic_write_file::AtomicWriteFile;
use windrow::graph::Cyclic;
use windrow::{Error, ErrorKind, Pe, Result};

/// The numbers that PE 0 holds at one time, about.
const WINDOW: usize = 1 << 18;

/// One PE's lines of an answer.
pub struct Answer {
    /// Who has which line.
    pub lines: Cyclic,
    /// The number of the first line, which is its first field.
    pub first_index: u64,
    /// The other fields of a line.
    pub width: usize,
    pub fields: Vec<u64>,
}

enum Sink {
    /// Has no name until it is whole, so not even a killed job leaves part of it.
    Whole(AtomicWriteFile),
    /// A pipe or device, which cannot be replaced.
    Stream(File),
}

pub struct Output<'a> {
    pe: &'a Pe,
    path: &'a Path,
    /// On PE 0 only.
    sink: Option<Sink>,
}

fn unwritable(path: &Path, cause: io::Error) -> Error {
    Error::new(ErrorKind::Setting, format!("cannot write {}: {cause}", path.display()))
}

impl Sink {
    fn open(path: &Path, input: Option<&Path>) -> io::Result<Self> {
        let refuse = |cause: &str| Err(io::Error::other(cause));
        let path = if path == "-" { Path::new("/dev/stdout") } else { path };
        let Ok(target) = fs::metadata(path) else {
            return match path.is_symlink() || path.as_os_str().as_bytes().ends_with(b"/") {
                true => refuse("it names a folder or a link's target that is not there"),
                false => AtomicWriteFile::open(path).map(Self::Whole),
            };
        };
        let is_target = |facts: io::Result<Metadata>| {
            facts.is_ok_and(|facts| (facts.dev(), facts.ino()) == (target.dev(), target.ino()))
        };
        // Opened anew, these would not share their position with the report.
        for stream in [io::stdout().as_fd(), io::stderr().as_fd()] {
            let stream = File::from(stream.try_clone_to_owned()?);
            if is_target(stream.metadata()) {
                return Ok(Self::Stream(stream));
            }
        }
        let writable = File::options().append(true).open(path)?;
        if !target.is_file() {
            Ok(Self::Stream(writable))
        } else if input.is_some_and(|input| is_target(fs::metadata(input))) {
            refuse("it is the input")
        } else {
            // A link stays a link.
            AtomicWriteFile::open(fs::canonicalize(path)?).map(Self::Whole)
        }
    }
}

impl<'a> Output<'a> {
    /// Collective. It comes before the run, so that a wrong path costs no time.
    pub fn open(pe: &'a Pe, path: &'a Path, input: Option<&Path>) -> Result<Self> {
        let sink = (pe.rank() == 0).then(|| Sink::open(path, input)).transpose();
        Ok(Self {
            pe,
            path,
            sink: pe.world().agree(sink.map_err(|cause| unwritable(path, cause)))?,
        })
    }

    /// Collective: PE 0 fetches the lines a window at a time, and writes them in order.
    pub fn write(self, answer: &Answer) -> Result<()> {
        let Self { pe, path, sink } = self;
        let mut fields = pe.alloc::<u64>(answer.lines.most_local() * answer.width)?;
        fields.with_local(|own| own[..answer.fields.len()].copy_from_slice(&answer.fields))?;
        let each = WINDOW.div_ceil(pe.size() * answer.width) * answer.width;
        let write = |file: &mut File| {
            let (mut out, mut windows) = (BufWriter::new(file), vec![vec![0; each]; pe.size()]);
            for line in 0..answer.lines.len() {
                let (rank, offset) = answer.lines.locate(line);
                let start = offset * answer.width;
                if start.is_multiple_of(each) {
                    fields.get_slice(
                        rank,
                        start,
                        &mut windows[rank][..each.min(fields.len() - start)],
                    );
                }
                write!(out, "{}", answer.first_index + line)?;
                let own = &windows[rank][start % each..][..answer.width];
                own.iter().try_for_each(|field| write!(out, "\t{field}"))?;
                writeln!(out)?;
            }
            out.flush()
        };
        let written = match sink {
            Some(Sink::Whole(mut file)) => write(file.as_file_mut()).and_then(|()| file.commit()),
            Some(Sink::Stream(mut file)) => write(&mut file),
            None => Ok(()),
        };
        pe.world().agree(written.map_err(|cause| unwritable(path, cause)))
    }
}
