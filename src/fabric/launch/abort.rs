//! How a failure on one PE becomes the end of the job, with one message.

use std::any::Any;
use std::io::{stderr, stdout};
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{FileType, fstat};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::error::print_diagnostic;
use crate::fabric::shm::Segment;
use crate::{Error, ErrorKind, Result};

/// How long a PE leaves PE 0 to speak first, of a fault that all PEs may have met.
const SHARED_DELAY: Duration = Duration::from_millis(1200);
/// How long a launcher is given to read a PE's last words. It drops output once it ends the job.
const READ: Duration = Duration::from_secs(5);
/// How long a message is then given to get through it.
const FLUSH: Duration = Duration::from_millis(100);
/// Bits of a machine's `failed`: one of its PEs reports a failure, and none need wait for that.
const SAID: u8 = 1;
const HEARD: u8 = 2;

/// The first failure of a job whose PEs are threads.
pub(crate) type FirstError = Arc<OnceLock<Error>>;

#[derive(Clone)]
pub(crate) enum AbortHandle {
    /// This process exits, and the launcher or the peers' own watches end the others.
    Process(Arc<Exit>),
    /// Threads cannot be killed: each unwinds when it next polls.
    Threads(FirstError),
}

impl AbortHandle {
    /// Reports a failure from any thread. A process exits; a job of threads ends as its PEs poll.
    pub fn fail(&self, error: Error) {
        match self {
            Self::Process(exit) => exit.abort(&error),
            Self::Threads(first_error) => _ = first_error.set(error),
        }
    }

    /// Reports a failure from a PE's own thread, and ends that.
    pub fn abort(&self, error: Error) -> ! {
        self.fail(error);
        // Unlike a panic, this prints nothing.
        std::panic::resume_unwind(Box::new(self.failure()))
    }

    /// The failure of some PE, which this one must now end for.
    pub fn failure(&self) -> Option<Error> {
        if let Self::Threads(first_error) = self { first_error.get().cloned() } else { None }
    }
}

/// The way out of a process that is a PE.
pub(crate) struct Exit {
    rank: usize,
    /// Whether PEs print their own messages, as the launcher does not.
    prints: bool,
    tell_launcher: Box<dyn Fn(&Error) + Send + Sync>,
    /// Through which the PEs of a machine let only one of them print.
    segment: Mutex<Option<Weak<Segment>>>,
}

impl Exit {
    pub(in crate::fabric) fn new(
        rank: usize,
        prints: bool,
        tell: impl Fn(&Error) + Send + Sync + 'static,
    ) -> Self {
        Self { rank, prints, tell_launcher: Box::new(tell), segment: Mutex::default() }
    }

    /// Notes the segment of the job that the process has joined. True if that is its first.
    pub(in crate::fabric) fn adopt(&self, segment: &Arc<Segment>) -> bool {
        let mut own = self.segment.lock().unwrap_or_else(PoisonError::into_inner);
        own.replace(Arc::downgrade(segment)).is_none()
    }

    pub(in crate::fabric) fn segment(&self) -> Option<Arc<Segment>> {
        self.segment.lock().unwrap_or_else(PoisonError::into_inner).as_ref()?.upgrade()
    }

    fn abort(&self, error: &Error) -> ! {
        let segment = self.segment();
        let exit = segment.as_ref().map(|segment| &segment.controls()[0].exit);
        let asked = exit.and_then(|exit| exit.load(Relaxed).checked_sub(1));
        match (asked, error.exit_status()) {
            // This PE has only noticed that a neighbour is ending the job.
            (Some(status), _) => exit_after(status as u8, || {}),
            (None, Some(status)) => exit_after(status, || {
                if self.prints {
                    wait_until(READ, || is_read(stdout()) && is_read(stderr()));
                }
                exit.inspect(|exit| exit.store(u16::from(status) + 1, Relaxed));
                (self.tell_launcher)(error);
            }),
            (None, None) => exit_after(1, || {
                if self.prints {
                    self.print_once(error);
                }
                (self.tell_launcher)(error);
            }),
        }
    }

    fn print_once(&self, error: &Error) {
        // PEs on other machines may have the same to say. The launcher kills those that wait.
        if self.rank != 0 && error.pe().is_none() {
            wait_until(SHARED_DELAY, || self.mark(0) & SAID != 0);
        }
        if self.mark(SAID) & SAID == 0 {
            print_diagnostic("error", error);
            wait_until(READ, || is_read(stderr()));
        } else {
            wait_until(READ, || self.mark(0) & HEARD != 0);
        }
        self.mark(HEARD);
        thread::sleep(FLUSH);
    }

    /// Sets bits of this machine's `failed`, and returns those that it had.
    fn mark(&self, bits: u8) -> u8 {
        self.segment().map_or(0, |segment| segment.controls()[0].failed.fetch_or(bits, Relaxed))
    }

    /// Exits because the launcher is gone.
    pub(in crate::fabric) fn orphaned(&self) -> ! {
        exit_after(1, || {
            if self.rank == 0 {
                print_diagnostic("error", "PE 0: the launcher died, so the job ends");
            }
        })
    }

    /// Starts a thread that calls `then` once `descriptor` has one of these events.
    pub(in crate::fabric) fn when(
        self: &Arc<Self>,
        descriptor: impl AsFd + Send + 'static,
        events: PollFlags,
        then: impl FnOnce(Arc<Self>) + Send + 'static,
    ) -> Result<()> {
        let exit = self.clone();
        thread::Builder::new().name("windrow watch".into()).spawn(move || {
            while rustix::event::poll(&mut [PollFd::new(&descriptor, events)], None).is_err() {}
            then(exit);
        })?;
        Ok(())
    }

    /// Calls `then` once a process has ended. Before Linux 5.3 that is never.
    pub(in crate::fabric) fn when_dead(
        self: &Arc<Self>,
        pid: Pid,
        then: impl FnOnce(Arc<Self>) + Send + 'static,
    ) -> Result<()> {
        match pidfd_open(pid, PidfdFlags::empty()) {
            Ok(process) => self.when(process, PollFlags::IN, then),
            Err(rustix::io::Errno::SRCH) => {
                then(self.clone());
                Ok(())
            }
            Err(_) => Ok(()),
        }
    }
}

/// Whether a process has ended or is about to. It loses this link before it closes its files, which
/// is how a launcher may learn of its death; a pidfd tells only later.
pub(in crate::fabric) fn is_dead(pid: Pid) -> bool {
    std::fs::read_link(format!("/proc/{}/exe", pid.as_raw_pid()))
        .is_err_and(|cause| cause.kind() == std::io::ErrorKind::NotFound)
}

/// False while a stream is a pipe with bytes in it, and somebody to read them.
fn is_read(stream: impl AsFd) -> bool {
    let is_pipe = fstat(&stream).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_fifo());
    let mut errors = [PollFd::new(&stream, PollFlags::empty())];
    let is_broken = rustix::event::poll(&mut errors, Some(&Default::default())) == Ok(1);
    !is_pipe || is_broken || !rustix::io::ioctl_fionread(&stream).is_ok_and(|bytes| bytes > 0)
}

/// Gives up after `limit`.
fn wait_until(limit: Duration, is_done: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_done() && start.elapsed() < limit {
        thread::sleep(Duration::from_millis(5));
    }
}

/// Lets the first thread that gets here say its last words.
fn exit_after(status: u8, last_words: impl FnOnce()) -> ! {
    static EXITING: Mutex<()> = Mutex::new(());
    let _first = EXITING.lock();
    last_words();
    // Exit handlers of C libraries would tear down what other threads are still using.
    #[allow(unsafe_code)]
    // SAFETY: it only ends the process.
    unsafe {
        libc::_exit(status.into())
    }
}

/// The error for a panic with this payload. `place` is empty or says where, as " at ...".
pub(crate) fn panic_error(payload: &(dyn Any + Send), place: &str) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
    Error::new(ErrorKind::Panic, format!("panicked{place}: {text}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pipe_with_bytes_and_a_reader_is_unread() {
        let ((reader, mut writer), mut file) =
            (std::io::pipe().unwrap(), tempfile::tempfile().unwrap());
        assert!(is_read(&writer));
        writer.write_all(b"words").unwrap();
        assert!(!is_read(&writer));
        drop(reader);
        // A child that another test is starting may hold the reader for a moment.
        wait_until(READ, || is_read(&writer));
        assert!(is_read(&writer));
        file.set_len(9).and_then(|()| file.write_all(b"words")).unwrap();
        assert!(is_read(&file));
    }
}
