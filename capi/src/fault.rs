//! The process's launcher, and how a routine ends the job through it.

use std::ffi::{CStr, c_char};
use std::fmt::{self, Display};
use std::sync::LazyLock;

use parking_lot::Mutex;
use windrow::raw::{self, JobAbort, Process};
use windrow::{Error, ErrorKind, Result};

pub struct Launcher {
    /// `None` once it has been told that the process is exiting.
    pub process: Mutex<Option<AnyThread>>,
    pub ender: JobAbort,
    /// A child that `fork` makes is no PE.
    pub pid: u32,
}

pub struct AnyThread(pub Process);

// SAFETY: no launcher's connection is tied to the thread that made it.
unsafe impl Send for AnyThread {}

/// Even a call before `shmem_init` connects, so that a job prints one message and not one a PE.
pub static LAUNCHER: LazyLock<Launcher> = LazyLock::new(|| match Process::connect() {
    Ok(process) => Launcher {
        ender: process.ender(),
        process: Mutex::new(Some(AnyThread(process))),
        pid: std::process::id(),
    },
    Err(error) => {
        raw::print_diagnostic("error", error);
        std::process::exit(1)
    }
});

/// The routine that the program has called. It points to a string that lasts.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Name(*const c_char);

impl Name {
    pub const fn of(name: &'static CStr) -> Self {
        Self(name.as_ptr())
    }

    /// Ends the job for a broken contract.
    #[cold]
    #[inline(never)]
    pub fn misuse(self, what: impl Display) -> ! {
        self.fail(Error::new(ErrorKind::Misuse, what))
    }

    #[cold]
    pub fn fail(self, error: Error) -> ! {
        flush_output();
        LAUNCHER.ender.fail(raw::in_routine(error, self))
    }

    /// Ends the job on an error.
    #[inline]
    pub fn check<T>(self, outcome: Result<T>) -> T {
        outcome.unwrap_or_else(|error| self.fail(error))
    }

    /// A rank among `size`, or the end of the job.
    #[inline(always)]
    pub fn rank(self, pe: impl Into<i64>, size: usize) -> usize {
        let pe = pe.into();
        if pe as usize >= size {
            self.no_such_pe(pe, size);
        }
        pe as usize
    }

    #[cold]
    #[inline(never)]
    fn no_such_pe(self, pe: i64, size: usize) -> ! {
        self.misuse(format_args!("there is no PE {pe} among {size}"))
    }
}

impl Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: the type's promise.
        unsafe { CStr::from_ptr(self.0) }.to_string_lossy().fmt(out)
    }
}

unsafe extern "C" {
    pub static stdout: *mut libc::FILE;
}

/// Flushes standard output. Another stream may be locked by a thread that waits to read it.
fn flush_output() {
    // SAFETY: the C library keeps this stream.
    unsafe { libc::fflush(stdout) };
}
