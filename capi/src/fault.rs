//! The process's launcher, and how a routine ends the job through the launcher.

use std::ffi::{CStr, c_char};
use std::fmt::{self, Display};
use std::sync::LazyLock;

use parking_lot::Mutex;
use windrow::raw::{self, JobAbort, Process};
use windrow::{Error, ErrorKind, Result};

pub struct Launcher {
    /// `None` once the launcher has been told that the process is exiting.
    pub process: Mutex<Option<AnyThread>>,
    pub abort: JobAbort,
    /// The PE's process ID. A child of `fork` has another, and so does not end the job when it exits.
    pub pid: u32,
}

/// Lets the connection be used from whichever thread calls `shmem_init` or `exit`.
pub struct AnyThread(pub Process);

// SAFETY: no launcher's connection is tied to the thread that made it.
unsafe impl Send for AnyThread {}

/// Even a call before `shmem_init` connects, so that a job prints one message, and not one
/// message for each PE.
pub static LAUNCHER: LazyLock<Launcher> = LazyLock::new(|| match Process::connect() {
    Ok(process) => Launcher {
        abort: process.job_abort(),
        process: Mutex::new(Some(AnyThread(process))),
        pid: std::process::id(),
    },
    Err(error) => {
        raw::print_diagnostic("error", error);
        std::process::exit(1)
    }
});

/// The name of the routine that the program has called: a pointer to a static C string.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Name(*const c_char);

impl Name {
    pub const fn of(name: &'static CStr) -> Self {
        Self(name.as_ptr())
    }

    /// Ends the job because the program has broken a rule of OpenSHMEM or of a header.
    #[cold]
    pub fn misuse(self, what: impl Display) -> ! {
        self.fail(Error::new(ErrorKind::Misuse, what))
    }

    #[cold]
    pub fn fail(self, error: Error) -> ! {
        flush_output();
        LAUNCHER.abort.fail(raw::in_routine(error, self))
    }

    /// Ends the job on an error.
    #[inline]
    pub fn check<T>(self, outcome: Result<T>) -> T {
        outcome.unwrap_or_else(|error| self.fail(error))
    }

    /// Returns `pe` as a rank. Ends the job unless `pe` is below `size`.
    #[inline(always)]
    pub fn rank(self, pe: impl Into<i64>, size: usize) -> usize {
        let pe = pe.into();
        if pe as usize >= size {
            self.no_such_pe(pe, size);
        }
        pe as usize
    }

    #[cold]
    fn no_such_pe(self, pe: i64, size: usize) -> ! {
        self.misuse(format_args!("there is no PE {pe} among {size}"))
    }
}

impl Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: a `Name` is made only from a `&'static CStr`, or by routines.c from a string literal.
        unsafe { CStr::from_ptr(self.0) }.to_string_lossy().fmt(out)
    }
}

unsafe extern "C" {
    pub static stdout: *mut libc::FILE;
}

/// Flushes standard output. Flushing every stream could block on a stream that another thread is
/// waiting to read.
fn flush_output() {
    // SAFETY: `stdout` is a valid stream for the life of the process.
    unsafe { libc::fflush(stdout) };
}
