//! The client of PMI-1, the line protocol by which a launcher serves the processes that it started.

use std::env;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use rustix::event::{PollFd, PollFlags};
use rustix::io::FdFlags;

use super::start::KeyStore;
use crate::{Error, ErrorKind, Result};

/// The name of the key store of `windrow run`, which takes the message of a failure and prints one.
const OWN_STORE: &str = "windrow";

pub(crate) struct Pmi {
    socket: UnixStream,
    rank: usize,
    size: usize,
    store: String,
}

fn failure(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Launch, message)
}

fn number<T: std::str::FromStr>(variable: &str) -> Result<T> {
    let value = env::var(variable).ok().and_then(|text| text.parse().ok());
    value.ok_or_else(|| failure(format!("the launcher did not set {variable} to a number")))
}

#[allow(unsafe_code)]
fn inherited_socket() -> Result<UnixStream> {
    if env::var_os("PMI_FD").is_none() {
        return Err(failure("this launcher speaks PMIx; start the job with `windrow run`"));
    }
    let descriptor: RawFd = number("PMI_FD")?;
    let target = std::fs::read_link(format!("/proc/self/fd/{descriptor}")).unwrap_or_default();
    if !target.to_string_lossy().starts_with("socket:") {
        return Err(failure("PMI_FD names no open socket; unset it to run without a launcher"));
    }
    // SAFETY: the descriptor is open, and the launcher gave it to the process for this use alone.
    // It is never closed, so the launcher sees the connection last as long as the process.
    let socket = unsafe { BorrowedFd::borrow_raw(descriptor) };
    rustix::io::fcntl_setfd(socket, FdFlags::CLOEXEC).map_err(failure)?;
    Ok(socket.try_clone_to_owned().map_err(failure)?.into())
}

impl Pmi {
    /// Whether this process has a launcher. PMIx counts, so that it is refused and not overlooked.
    pub fn offered() -> bool {
        ["PMI_FD", "PMIX_RANK"].iter().any(|variable| env::var_os(variable).is_some())
    }

    /// Connects to the launcher. From now on this process ends if the launcher does.
    pub fn connect() -> Result<Arc<Self>> {
        let socket = inherited_socket()?;
        let (rank, size) = (number("PMI_RANK")?, number("PMI_SIZE")?);
        if rank >= size {
            return Err(failure(format!("PMI_RANK is {rank}, but PMI_SIZE is {size}")));
        }
        let mut pmi = Self { socket, rank, size, store: String::new() };
        pmi.ask("init pmi_version=1 pmi_subversion=1", "rc")?;
        pmi.store = pmi.ask("get_my_kvsname", "kvsname")?;
        let pmi = Arc::new(pmi);
        let watcher = pmi.clone();
        std::thread::Builder::new().spawn(move || watcher.watch()).map_err(failure)?;
        if rank == 0 && pmi.store == OWN_STORE {
            // `windrow run` has the kernel kill its PEs when it dies. One stays to say why.
            rustix::process::set_parent_process_death_signal(None).map_err(failure)?;
        }
        Ok(pmi)
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    /// Tells the launcher that this PE's exit is no longer a failure.
    pub fn finalize(&self) -> Result<()> {
        self.ask("finalize", "cmd").map(drop)
    }

    /// Has the launcher end the job, and exits.
    pub fn abort(&self, error: &Error) -> ! {
        let line = if self.store == OWN_STORE {
            format!("cmd=abort exitcode=1 message={}\n", error.to_string().replace('\n', "\0"))
        } else {
            eprintln!("error: {error}");
            "cmd=abort exitcode=1\n".into()
        };
        exit_after(|| (&self.socket).write_all(line.as_bytes()))
    }

    fn watch(&self) {
        let mut socket = [PollFd::new(&self.socket, PollFlags::RDHUP)];
        while rustix::event::poll(&mut socket, None).is_err() {}
        self.orphaned()
    }

    fn orphaned(&self) -> ! {
        exit_after(|| match self.rank {
            0 => writeln!(std::io::stderr(), "error: PE 0: the launcher died, so the job ends"),
            _ => Ok(()),
        })
    }

    /// Sends a command, and returns one field of the reply.
    fn ask(&self, command: &str, field: &str) -> Result<String> {
        let mut reply = String::new();
        let sent = (&self.socket).write_all(format!("cmd={command}\n").as_bytes());
        // The launcher only ever answers, so the reader cannot take more than this one line.
        match sent.and_then(|()| BufReader::new(&self.socket).read_line(&mut reply)) {
            Ok(0) | Err(_) => self.orphaned(),
            Ok(_) => {}
        }
        let find = |name: &str| {
            reply.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
        };
        match (find("rc"), find(field)) {
            (None | Some("0"), Some(value)) => Ok(value.into()),
            _ => Err(failure(format!("the launcher answered {:?} to {command:?}", reply.trim()))),
        }
    }
}

/// Lets the first thread that gets here say its last words, which nobody may be left to hear.
fn exit_after(last_words: impl FnOnce() -> std::io::Result<()>) -> ! {
    static EXITING: Mutex<()> = Mutex::new(());
    let _first = EXITING.lock();
    let _ = last_words();
    std::process::exit(1)
}

impl KeyStore for Pmi {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn put(&self, key: &str, value: &str) -> Result<()> {
        self.ask(&format!("put kvsname={} key={key} value={value}", self.store), "rc").map(drop)
    }

    fn barrier(&self) -> Result<()> {
        self.ask("barrier_in", "cmd").map(drop)
    }

    fn get(&self, key: &str) -> Result<String> {
        self.ask(&format!("get kvsname={} key={key}", self.store), "value")
    }
}
