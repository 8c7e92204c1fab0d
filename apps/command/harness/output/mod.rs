//! Writes a kernel's answer to a file that is either whole or not there.

mod answer;

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bytemuck::{Pod, Zeroable};
use windrow::queue::{BytesOp, Outbox, WithBytes};
use windrow::tools::AtomicFile;
use windrow::{Error, ErrorKind, Pe, Queue, Result};

pub use self::answer::{Answer, Real, write_label};

/// The lines that PE 0 holds at one time, about.
const WINDOW: u64 = 1 << 18;

/// The text of the row with this index.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Row(u64);

impl BytesOp for Row {
    /// The index of each row and its place in the text, and that.
    type State<'a> = (Vec<(u64, usize, usize)>, Vec<u8>);
    type Sends = ();

    fn apply(self, bytes: &[u8], (rows, text): &mut Self::State<'_>, _: &mut Outbox<()>) {
        rows.push((self.0, text.len(), bytes.len()));
        text.extend_from_slice(bytes);
    }
}

enum Sink {
    /// Has no name until it is whole, so not even a killed job leaves part of it.
    Whole(AtomicFile),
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
    let cause = windrow::ulimit::describe(&cause);
    Error::new(ErrorKind::Setting, format!("cannot write {}: {cause}", path.display()))
}

/// Whether writing there would write to standard output.
pub fn is_standard_output(path: &Path) -> bool {
    let identity = |path| fs::metadata(path).ok().map(|facts| (facts.dev(), facts.ino()));
    let is_same = |target| identity(Path::new("/dev/stdout")) == Some(target);
    path == "-" || path != "/dev/null" && identity(path).is_some_and(is_same)
}

impl Sink {
    fn open(path: &Path, input: Option<&Path>) -> io::Result<Self> {
        let refuse = |cause: &str| Err(io::Error::other(cause));
        let path = if path == "-" { Path::new("/dev/stdout") } else { path };
        let Ok(target) = fs::metadata(path) else {
            return match path.is_symlink() || path.as_os_str().as_bytes().ends_with(b"/") {
                true => refuse("it names a folder or a link's target that is not there"),
                false => AtomicFile::create(path).map(Self::Whole),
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
            AtomicFile::create(&fs::canonicalize(path)?).map(Self::Whole)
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

    /// Collective: PE 0 is sent the rows a window at a time, and writes them in order.
    pub fn write(self, answer: &Answer) -> Result<()> {
        let Self { pe, path, mut sink } = self;
        let agree = |outcome: io::Result<()>| {
            pe.world().agree(outcome.map_err(|cause| unwritable(path, cause)))
        };
        let mut out = sink.as_mut().map(|sink| {
            BufWriter::new(match sink {
                Sink::Whole(file) => file as &mut dyn Write,
                Sink::Stream(file) => file,
            })
        });
        agree(out.iter_mut().try_for_each(|out| out.write_all(answer.heading.as_bytes())))?;
        let (mut queue, mut text) = (Queue::<WithBytes<Row>>::new(pe.world())?, Vec::new());
        let (len, mut own) =
            (answer.rows.len(), answer.rows.local_indices().enumerate().peekable());
        let window = (WINDOW / answer.lines.div_ceil(len.max(1)).max(1)).max(1);
        for end in (1..=len.div_ceil(window)).map(|count| count * window) {
            let mut got = Default::default();
            while let Some((offset, index)) = own.next_if(|&(_, index)| index < end) {
                text.clear();
                (answer.write)(offset, &mut text)?;
                queue.push_bytes(&mut got, 0, Row(index), &text);
            }
            queue.finish(&mut got)?;
            got.0.sort_unstable();
            let mut rows = got.0.iter().map(|&(_, start, length)| &got.1[start..][..length]);
            agree(out.iter_mut().try_for_each(|out| rows.try_for_each(|row| out.write_all(row))))?;
        }
        let flushed = out.map_or(Ok(()), |mut out| out.flush());
        agree(
            flushed.and_then(|()| {
                if let Some(Sink::Whole(file)) = sink { file.commit() } else { Ok(()) }
            }),
        )
    }
}
