//! Turns a failure on one PE into the end of the job, with one message.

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
use crate::{Error, ErrorKind, Result, ulimit};

/// How long a PE lets PE 0 report first, for an error that all PEs may have met.
const ROOT_DELAY: Duration = Duration::from_millis(1200);
/// How long a failing PE waits for the launcher to read its output. A launcher drops unread output
/// once it ends the job.
const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the PE then waits for the launcher to pass that output on.
const FLUSH_DELAY: Duration = Duration::from_millis(100);
/// The bits of a control block's `failed`: a PE of the machine has begun to report a failure, and
/// the other PEs need wait no longer for that report.
const REPORTING: u8 = 1;
const REPORTED: u8 = 2;

/// The first failure of a job whose PEs are threads.
pub(crate) type FirstError = Arc<OnceLock<Error>>;

/// What a failure of its job does to a PE that is a process.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OnFailure {
    Exit,
    /// The host program owns the job, and gets the failure as an error.
    Return,
}

#[derive(Clone)]
pub(crate) enum AbortHandle {
    /// This process exits, and the launcher or the watch threads of its peers end the other PEs. But
    /// an [owned](OnFailure::Return) job ends as a job of threads does.
    Process(Arc<ProcessExit>),
    /// Threads cannot be killed, so the error is recorded, and each PE unwinds when it next polls.
    Threads(FirstError),
}

impl AbortHandle {
    /// Reports a failure from any thread. A process exits; any other job ends as its PEs poll.
    pub fn fail(&self, error: Error) {
        match self {
            Self::Process(exit) => match &exit.owned {
                Some(owned) => owned.record(error),
                None => exit.abort(&error),
            },
            Self::Threads(first_error) => _ = first_error.set(error),
        }
    }

    /// Reports a failure, and ends the calling thread by exiting or unwinding.
    pub fn abort(&self, error: Error) -> ! {
        self.fail(error.clone());
        let error = self.failure().unwrap_or(error);
        if cfg!(panic = "abort") {
            // Nothing can unwind to the caller that would have reported the error.
            match error.exit_status() {
                Some(status) => exit_after(status, || {}),
                None => exit_after(1, || print_diagnostic("error", &error)),
            }
        }
        // Unlike a panic, this prints nothing.
        std::panic::resume_unwind(Box::new(error))
    }

    /// Unless failures end the process: the first failure of any PE, after which every PE must end.
    pub fn failure(&self) -> Option<Error> {
        match self {
            Self::Process(exit) => exit.owned.as_ref()?.get(),
            Self::Threads(first_error) => first_error.get().cloned(),
        }
    }

    /// Whether the host program owns the job.
    pub fn is_owned(&self) -> bool {
        matches!(self, Self::Process(exit) if exit.owned.is_some())
    }

    /// In an owned job: from now on, shares failures with the other PEs of this segment.
    pub(in crate::fabric) fn share_failures(&self, segment: &Arc<Segment>) {
        if let Self::Process(exit) = self
            && let Some(owned) = &exit.owned
        {
            owned.segment.get_or_init(|| Arc::downgrade(segment));
        }
    }
}

/// The first failure of an owned job that this process has learned of.
#[derive(Default)]
struct OwnedFailure {
    first: OnceLock<Error>,
    segment: OnceLock<Weak<Segment>>,
}

impl OwnedFailure {
    fn segment(&self) -> Option<Arc<Segment>> {
        self.segment.get()?.upgrade()
    }

    fn get(&self) -> Option<Error> {
        if let Some(first) = self.first.get() {
            return Some(first.clone());
        }
        let shared = self.segment()?.controls()[0].failure.get()?;
        Some(self.first.get_or_init(|| shared).clone())
    }

    fn record(&self, error: Error) {
        let first = self.get().unwrap_or_else(|| self.first.get_or_init(|| error).clone());
        self.segment().inspect(|segment| segment.controls()[0].failure.set(&first));
    }
}

/// Reports a failure of a PE that is a process, and exits.
pub(crate) struct ProcessExit {
    rank: usize,
    /// Whether PEs print their own messages, because the launcher does not.
    prints: bool,
    tell_launcher: Box<dyn Fn(&Error) + Send + Sync>,
    /// The segment of the current job, through which the PEs of a machine let only one of them
    /// print.
    segment: Mutex<Option<Weak<Segment>>>,
    /// Present if the host program owns the job. Then a failure is only recorded here.
    owned: Option<OwnedFailure>,
}

impl ProcessExit {
    pub fn new(
        rank: usize,
        on_failure: OnFailure,
        prints: bool,
        tell: impl Fn(&Error) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let (tell_launcher, segment) = (Box::new(tell), Mutex::default());
        let owned = (on_failure == OnFailure::Return).then(OwnedFailure::default);
        Arc::new(Self { rank, prints, tell_launcher, segment, owned })
    }

    /// Ends the job because the launcher is gone.
    pub fn orphan(&self) {
        let error = orphaned(self.rank, self.owned.is_none());
        self.owned.iter().for_each(|owned| owned.record(error.clone()));
    }

    /// Records the segment of the job that the process has joined. Returns true if this is the
    /// process's first job.
    pub fn adopt(&self, segment: &Arc<Segment>) -> bool {
        let mut own = self.segment.lock().unwrap_or_else(PoisonError::into_inner);
        own.replace(Arc::downgrade(segment)).is_none()
    }

    pub fn segment(&self) -> Option<Arc<Segment>> {
        self.segment.lock().unwrap_or_else(PoisonError::into_inner).as_ref()?.upgrade()
    }

    fn abort(&self, error: &Error) -> ! {
        let segment = self.segment();
        let exit = segment.as_ref().map(|segment| &segment.controls()[0].exit);
        let asked = exit.and_then(|exit| exit.load(Relaxed).checked_sub(1));
        match (asked, error.exit_status()) {
            // Another PE of the machine has asked for a global exit, and this PE has only noticed.
            (Some(status), _) => exit_after(status as u8, || {}),
            (None, Some(status)) => exit_after(status, || {
                if self.prints {
                    wait_until(READ_TIMEOUT, || is_read(stdout()) && is_read(stderr()));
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
        // PEs on other machines may have the same error. If PE 0 reports it, the launcher kills the
        // PEs that wait here.
        if self.rank != 0 && error.pe().is_none() {
            wait_until(ROOT_DELAY, || self.mark(0) & REPORTING != 0);
        }
        if self.mark(REPORTING) & REPORTING == 0 {
            print_diagnostic("error", error);
            wait_until(READ_TIMEOUT, || is_read(stderr()));
        } else {
            wait_until(READ_TIMEOUT, || self.mark(0) & REPORTED != 0);
        }
        self.mark(REPORTED);
        thread::sleep(FLUSH_DELAY);
    }

    /// Sets bits of this machine's `failed`, and returns the bits that were set before.
    fn mark(&self, bits: u8) -> u8 {
        self.segment().map_or(0, |segment| segment.controls()[0].failed.fetch_or(bits, Relaxed))
    }
}

/// The error for a launcher that is gone. If the process `exits` instead, only PE 0 prints it.
pub fn orphaned(rank: usize, exits: bool) -> Error {
    let error = Error::new(ErrorKind::Launch, "the launcher died, so the job ends").on(rank);
    if exits {
        exit_after(1, || _ = (rank == 0).then(|| print_diagnostic("error", &error)));
    }
    error
}

/// Prints an error and exits, for a failure after which PEs that are threads cannot unwind.
pub fn exit_with(error: &Error) -> ! {
    exit_after(1, || print_diagnostic("error", error))
}

/// Starts a thread that calls `then` once `descriptor` has one of these events.
pub fn watch(
    descriptor: impl AsFd + Send + 'static,
    events: PollFlags,
    then: impl FnOnce() + Send + 'static,
) -> Result<()> {
    start_watch_thread(move || {
        while rustix::event::poll(&mut [PollFd::new(&descriptor, events)], None).is_err() {}
        then();
    })
}

pub fn start_watch_thread(body: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = thread::Builder::new().name("windrow watch".into());
    thread.spawn(body).map_err(ulimit::thread_error)?;
    Ok(())
}

/// Ends the job if this process's parent dies.
pub fn watch_parent(exit: &Arc<ProcessExit>) -> Result<()> {
    let exit = exit.clone();
    rustix::process::getppid().map_or(Ok(()), |parent| when_dead(parent, move || exit.orphan()))
}

/// Makes a call that waits for the launcher, which may be dead: on a thread, and with a timeout.
pub fn call_briefly(call: impl FnOnce() + Send + 'static) {
    let (sender, done) = std::sync::mpsc::channel();
    let call = move || {
        call();
        sender.send(())
    };
    if thread::Builder::new().spawn(call).is_ok() {
        let _ = done.recv_timeout(Duration::from_millis(200));
    }
}

/// Calls `then` once a process has ended. Before Linux 5.3, `then` is never called.
pub fn when_dead(pid: Pid, then: impl FnOnce() + Send + 'static) -> Result<()> {
    match pidfd_open(pid, PidfdFlags::empty()) {
        Ok(process) => watch(process, PollFlags::IN, then)?,
        Err(rustix::io::Errno::SRCH) => then(),
        Err(_) => {}
    }
    Ok(())
}

/// Whether a process has ended or is about to. A dying process loses its `exe` link before it
/// closes its files, which is how a launcher may learn of its death; a pidfd becomes readable only
/// later.
pub fn is_dead(pid: Pid) -> bool {
    std::fs::read_link(format!("/proc/{}/exe", pid.as_raw_pid()))
        .is_err_and(|cause| cause.kind() == std::io::ErrorKind::NotFound)
}

/// False while a stream is a pipe that has both unread bytes and a reader.
fn is_read(stream: impl AsFd) -> bool {
    let is_pipe = fstat(&stream).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_fifo());
    let mut errors = [PollFd::new(&stream, PollFlags::empty())];
    let is_broken = rustix::event::poll(&mut errors, Some(&Default::default())) == Ok(1);
    !is_pipe || is_broken || !rustix::io::ioctl_fionread(&stream).is_ok_and(|bytes| bytes > 0)
}

/// Polls until `is_done` returns true, or `limit` has passed.
fn wait_until(limit: Duration, is_done: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_done() && start.elapsed() < limit {
        thread::sleep(Duration::from_millis(5));
    }
}

/// Locked by the thread that ends the process.
static EXITING: Mutex<()> = Mutex::new(());

/// Whether some thread is reporting a failure, and will then exit.
pub fn is_exiting() -> bool {
    EXITING.try_lock().is_err()
}

/// Runs `report` and exits. If several threads call this, only the first reports.
fn exit_after(status: u8, report: impl FnOnce()) -> ! {
    let _first = EXITING.lock();
    report();
    // Skip the exit handlers of C libraries, which would tear down what other threads still use.
    _exit(status.into())
}

#[allow(unsafe_code)]
// SAFETY: this is the signature that POSIX gives `_exit`, and any status is a valid argument.
unsafe extern "C" {
    safe fn _exit(status: std::ffi::c_int) -> !;
}

/// The error for a panic with this payload. `place` is empty or says where, as " at ...". The library's own
/// unwinding has its error as the payload.
pub(crate) fn panic_error(payload: &(dyn Any + Send), place: &str) -> Error {
    if let Some(error) = payload.downcast_ref::<Error>() {
        return error.clone();
    }
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
    Error::new(ErrorKind::Panic, format!("panicked{place}: {text}"))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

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
        wait_until(READ_TIMEOUT, || is_read(&writer));
        assert!(is_read(&writer));
        file.set_len(9).and_then(|()| file.write_all(b"words")).unwrap();
        assert!(is_read(&file));
    }
}
