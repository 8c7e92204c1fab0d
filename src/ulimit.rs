//! Names the limit of the process that lies behind an error of the system.
//!
//! The `windrow` command shares these functions. They are not part of the API.

use std::{fmt, io};

use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

/// The text of an error, followed by the limit to raise if a limit is the cause.
pub fn describe(cause: &io::Error) -> String {
    let advice = match Errno::from_io_error(cause) {
        Some(Errno::MFILE) => Some(open_files()),
        Some(Errno::NFILE) => Some("raise the machine's limit on open files (fs.file-max)".into()),
        Some(Errno::FBIG) => getrlimit(Resource::Fsize)
            .current
            .map(|bytes| format!("raise the limit on file size (`ulimit -f`) from {bytes} bytes")),
        _ => None,
    };
    advice.map_or_else(|| cause.to_string(), |advice| format!("{cause}; {advice}"))
}

/// Adds the possible limits to the error of starting a process or a thread. The kernel has one error
/// number for all of those limits.
pub fn spawn_error(cause: io::Error) -> io::Error {
    if Errno::from_io_error(&cause) != Some(Errno::AGAIN) {
        return io::Error::new(cause.kind(), describe(&cause));
    }
    let tasks = match getrlimit(Resource::Nproc).current {
        Some(most) => format!("`ulimit -u` is {most}, and a cgroup may have a pids.max"),
        None => "a cgroup's pids.max, or kernel.threads-max".into(),
    };
    let stacks = getrlimit(Resource::As).current.map(|bytes| {
        format!(", or the limit on address space, which threads' stacks count against (`ulimit -v` is {})", bytes >> 10)
    });
    let advice = format!("raise the limit on processes and threads ({tasks})");
    io::Error::new(cause.kind(), format!("{cause}; {advice}{}", stacks.unwrap_or_default()))
}

/// As [`spawn_error`], and says that a thread was wanted.
pub fn thread_error(cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("cannot start a thread: {}", spawn_error(cause)))
}

/// The advice for a process that has run out of file descriptors.
pub(crate) fn open_files() -> String {
    let most = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    format!("raise the limit on open files (`ulimit -n` is {most})")
}

/// A limit that this process has all but reached, and so the likely cause if a C library has just failed
/// to set itself up. libfabric and PMIx report that as `EINVAL` or any other error.
#[derive(Clone, Copy)]
pub(crate) enum Reached {
    OpenFiles,
    Threads,
}

impl Reached {
    /// A failed call has given back the few descriptors or threads that it got.
    const MARGIN: usize = 8;

    pub fn find() -> Option<Self> {
        if lacks_descriptors(Self::MARGIN) {
            return Some(Self::OpenFiles);
        }
        lacks_threads(Self::MARGIN).then_some(Self::Threads)
    }
}

impl fmt::Display for Reached {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OpenFiles => out.write_str(&describe(&Errno::MFILE.into())),
            Self::Threads => thread_error(Errno::AGAIN.into()).fmt(out),
        }
    }
}

/// Whether the limit keeps this process from opening `count` more descriptors.
pub(crate) fn lacks_descriptors(count: usize) -> bool {
    let opened = (0..count).map(|_| eventfd(0, EventfdFlags::CLOEXEC));
    opened.collect::<Result<Vec<_>, _>>().is_err_and(|cause| cause == Errno::MFILE)
}

/// Whether a limit keeps this process from having `count` more threads at once. Each starts the next.
fn lacks_threads(count: usize) -> bool {
    let start = || std::thread::Builder::new().spawn(move || lacks_threads(count - 1));
    count > 0 && start().map_or(true, |thread| thread.join().unwrap_or(true))
}
