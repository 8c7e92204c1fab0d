//! The library's error type, and how diagnostics are printed.

use std::fmt;
use std::io::Write;
use std::num::NonZero;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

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
    const ALL: [Self; 11] = [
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
/// Two errors are equal if they have the same kind, PE and message, whatever their
/// [sources](Error::with_source).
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
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    pe: Option<usize>,
    message: String,
    exit_status: Option<u8>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
    /// If [`agree`](crate::Team::agree) gave this error to members that were in other calls: a number
    /// that identifies that event in this process.
    pub(crate) agreement: Option<NonZero<u64>>,
}

/// The bytes of an encoded error that come before its message.
const HEADER_BYTES: usize = 3 * size_of::<u64>();

impl Error {
    /// Makes an error with this message.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self { kind, pe: None, message, exit_status: None, source: None, agreement: None }
    }

    /// Attaches the error that caused this one, for [`std::error::Error::source`] to return. The
    /// source stays on this PE: other PEs get the kind and the message.
    ///
    /// ```
    /// use std::error::Error as _;
    /// use windrow::{Error, ErrorKind};
    ///
    /// let cause = "seven".parse::<u64>().unwrap_err();
    /// let error = Error::new(ErrorKind::Input, "that is no vertex").with_source(cause);
    /// assert!(error.source().unwrap().is::<std::num::ParseIntError>());
    /// ```
    #[must_use]
    pub fn with_source(self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self { source: Some(source.into().into()), ..self }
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

    /// The error as bytes for another PE, without its source. The bytes may be cut short anywhere in
    /// the message.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let kind = ErrorKind::ALL.iter().position(|&kind| kind == self.kind);
        let fields = [kind, self.pe, self.exit_status.map(usize::from)];
        let header = fields.map(|field| field.map_or(u64::MAX, |it| it as u64).to_ne_bytes());
        [header.as_flattened(), self.message.as_bytes()].concat()
    }

    /// Undoes [`Error::encode`]. Any bytes give some error.
    pub(crate) fn decode(bytes: &[u8]) -> Self {
        let (header, message) = bytes.split_at(HEADER_BYTES.min(bytes.len()));
        let field = |index: usize| {
            let word = header.as_chunks().0.get(index).copied().map(usize::from_ne_bytes);
            word.filter(|&word| word != usize::MAX)
        };
        let kind = field(0).and_then(|index| ErrorKind::ALL.get(index).copied());
        let error = Self::new(kind.unwrap_or(ErrorKind::Other), String::from_utf8_lossy(message));
        Self { pe: field(1), exit_status: field(2).map(|status| status as u8), ..error }
    }
}

impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, self.pe, &self.message, self.exit_status)
            == (other.kind, other.pe, &other.message, other.exit_status)
    }
}

impl Eq for Error {}

// An error never changes its source, so no panic can leave the source half changed.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}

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

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Other, crate::ulimit::describe(&error)).with_source(error)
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

thread_local! {
    static CATCHES_PANIC: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// Calls a parser of another crate that may panic on damaged input. Returns `None` after such a panic, which does
/// not end the job.
#[cfg(feature = "parquet")]
pub(crate) fn catch_panic<T>(parse: impl FnOnce() -> T) -> Option<T> {
    CATCHES_PANIC.set(cfg!(panic = "unwind"));
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(parse));
    CATCHES_PANIC.set(false);
    outcome.ok()
}

/// For a panic hook: whether this thread's panic will be turned into an error.
pub(crate) fn is_panic_caught() -> bool {
    CATCHES_PANIC.get()
}
