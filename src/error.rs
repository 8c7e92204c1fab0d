//! The library's error type, and how diagnostics are printed.

use std::fmt;
use std::io::Write;

/// The result of a call that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// What sort of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting or option has a value that cannot be used.
    Setting,
    /// The job could not be started.
    Launch,
    /// The network failed, or a peer fell silent.
    Network,
    /// There is not enough memory.
    Memory,
    /// PEs made different collective calls, or the same call with different arguments.
    Mismatch,
    /// A call broke its contract: an index out of range, say, or the wrong state.
    Misuse,
    /// Every PE waits for another.
    Deadlock,
    /// A PE panicked.
    Panic,
    /// An input cannot be read, or is not what the program needs.
    Input,
    /// An error that the program itself raised.
    Other,
    /// A PE called [`global_exit`](crate::Pe::global_exit).
    Exit,
}

impl ErrorKind {
    /// Every kind. PEs send a kind to each other as its index in this array.
    pub(crate) const ALL: [Self; 11] = [
        Self::Setting,
        Self::Launch,
        Self::Network,
        Self::Memory,
        Self::Mismatch,
        Self::Misuse,
        Self::Deadlock,
        Self::Panic,
        Self::Input,
        Self::Other,
        Self::Exit,
    ];
}

/// An error. Its message says which PE failed, at what, and what to do about it.
///
/// ```
/// use windrow::{Error, ErrorKind};
///
/// let outcome = windrow::run_threads(2, |pe| match pe.rank() {
///     1 => Err(Error::new(ErrorKind::Other, "out of coffee")),
///     _ => Ok(()),
/// });
/// assert_eq!(outcome.unwrap_err().to_string(), "PE 1: out of coffee");
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    pe: Option<usize>,
    message: String,
    exit_status: Option<u8>,
}

impl Error {
    /// Makes an error with this message.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, pe: None, message: message.to_string(), exit_status: None }
    }

    /// Prefixes the message with the subject of the error, such as a path.
    ///
    /// ```
    /// use windrow::{Error, ErrorKind};
    ///
    /// let error = Error::new(ErrorKind::Input, "it is empty").context("words.txt");
    /// assert_eq!(error.to_string(), "words.txt: it is empty");
    /// ```
    #[must_use]
    pub fn context(self, subject: impl fmt::Display) -> Self {
        self.prefixed(format_args!("{subject}: "))
    }

    /// The error with which `global_exit` ends the job.
    pub(crate) fn exit(status: u8) -> Self {
        let message = format!("ended the job with status {status}");
        Self { exit_status: Some(status), ..Self::new(ErrorKind::Exit, message) }
    }

    /// The status passed to [`global_exit`](crate::Pe::global_exit), if that call ended the job.
    pub fn exit_status(&self) -> Option<u8> {
        self.exit_status
    }

    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The PE at fault. `None` if the fault lies in an input, a setting or several PEs together.
    pub fn pe(&self) -> Option<usize> {
        self.pe
    }

    /// The message, without the PE's rank.
    pub(crate) fn message(&self) -> &str {
        &self.message
    }

    /// Appends `text` to the message.
    pub(crate) fn adding(self, text: impl fmt::Display) -> Self {
        Self { message: format!("{}{text}", self.message), ..self }
    }

    pub(crate) fn prefixed(self, text: impl fmt::Display) -> Self {
        Self { message: format!("{text}{}", self.message), ..self }
    }

    /// Records the PE on which the error arose, unless a PE is recorded already or no single PE is
    /// to blame for this kind of error.
    pub(crate) fn on(mut self, pe: usize) -> Self {
        use ErrorKind::{Deadlock, Input, Mismatch, Setting};
        if !matches!(self.kind, Deadlock | Input | Mismatch | Setting) {
            self.pe.get_or_insert(pe);
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.pe {
            Some(pe) => write!(out, "PE {pe}: {}", self.message),
            None => out.write_str(&self.message),
        }
    }
}

/// Prints the same text as `Display`, because `fn main() -> windrow::Result<()>` reports an error
/// with `Debug`.
impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Other, crate::ulimit::describe(&error))
    }
}

/// Formats a number of bytes for a message, such as `64.0 KiB`.
pub(crate) fn size(bytes: usize) -> impl fmt::Display {
    bytesize::ByteSize(bytes as u64)
}

/// Prints `label: message` on standard error.
///
/// The line goes out in one write, so that other PEs' output cannot split it. A closed stream is
/// not an error.
pub fn print_diagnostic(label: &str, message: impl fmt::Display) {
    let _ = std::io::stderr().write_all(format!("{label}: {message}\n").as_bytes());
}
