//! The client of PMI-1, the line protocol of `windrow run`, hydra and `srun --mpi=pmi2`.

use std::cell::Cell;
use std::env;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::PollFlags;
use rustix::io::FdFlags;

use super::{Kind, Launcher, decode, failure};
use crate::fabric::launch::abort::{AbortHandle, Exit};
use crate::{Error, Result};

/// The name of the key store of `windrow run`, which takes the message of a failure and prints one.
const OWN_STORE: &str = "windrow";

pub(super) struct Pmi {
    socket: Arc<UnixStream>,
    exit: Arc<Exit>,
    rank: usize,
    size: usize,
    store: String,
    /// Cards shared so far.
    round: Cell<u32>,
    /// Set once a launcher may hang up without being dead, as hydra does.
    is_released: Arc<AtomicBool>,
}

fn number<T: std::str::FromStr>(variable: &str) -> Result<T> {
    let value = env::var(variable).ok().and_then(|text| text.parse().ok());
    value.ok_or_else(|| failure(format!("the launcher did not set {variable} to a number")))
}

#[allow(unsafe_code)]
fn inherited_socket() -> Result<UnixStream> {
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
    /// From now on this process ends if the launcher does.
    pub fn connect() -> Result<Self> {
        let socket = Arc::new(inherited_socket()?);
        let (rank, size) = (number("PMI_RANK")?, number("PMI_SIZE")?);
        if rank >= size {
            return Err(failure(format!("PMI_RANK is {rank}, but PMI_SIZE is {size}")));
        }
        let exit = Arc::new(Exit::new(rank, true, |_| {}));
        let mut pmi = Self {
            socket: socket.clone(),
            exit,
            rank,
            size,
            store: String::new(),
            round: Cell::new(0),
            is_released: Arc::default(),
        };
        pmi.ask("init pmi_version=1 pmi_subversion=1", "rc")?;
        pmi.store = pmi.ask("get_my_kvsname", "kvsname")?;

        let (is_own, watched) = (pmi.kind() == Kind::Own, socket.clone());
        pmi.exit = Arc::new(Exit::new(rank, !is_own, move |error: &Error| {
            let text = error.exit_status().map_or(error.to_string(), |_| String::new());
            let message = is_own.then(|| format!(" message={}", text.replace('\n', "\0")));
            let status = error.exit_status().unwrap_or(1);
            let line = format!("cmd=abort exitcode={status}{}\n", message.unwrap_or_default());
            // A launcher that cannot hear sees the exit.
            let _ = (&*socket).write_all(line.as_bytes());
        }));
        let is_released = pmi.is_released.clone();
        pmi.exit.when(watched, PollFlags::RDHUP, move |exit| {
            if !is_released.load(Ordering::SeqCst) {
                exit.orphaned();
            }
        })?;
        if rank == 0 && is_own {
            // `windrow run` has the kernel kill its PEs when it dies. One stays to say why.
            rustix::process::set_parent_process_death_signal(None).map_err(failure)?;
        }
        Ok(pmi)
    }

    /// Sends a command, and returns one field of the reply.
    fn ask(&self, command: &str, field: &str) -> Result<String> {
        let (mut socket, mut reply) = (&*self.socket, String::new());
        let sent = socket.write_all(format!("cmd={command}\n").as_bytes());
        // The launcher only ever answers, so the reader cannot take more than this one line.
        if let Ok(0) | Err(_) = sent.and_then(|()| BufReader::new(socket).read_line(&mut reply)) {
            self.exit.orphaned();
        }
        let find = |name: &str| {
            reply.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
        };
        match (find("rc"), find(field)) {
            (None | Some("0"), Some(value)) => Ok(value.into()),
            _ => Err(failure(format!("the launcher answered {:?} to {command:?}", reply.trim()))),
        }
    }

    fn key(&self, rank: usize) -> String {
        format!("kvsname={} key=windrow-{}-{rank}", self.store, self.round.get())
    }
}

impl Launcher for Pmi {
    fn kind(&self) -> Kind {
        if self.store == OWN_STORE { Kind::Own } else { Kind::Foreign }
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn abort_handle(&self) -> AbortHandle {
        AbortHandle::Process(self.exit.clone())
    }

    fn share(&self, card: &[u8]) -> Result<()> {
        self.round.update(|round| round + 1);
        if !card.is_empty() {
            self.ask(&format!("put {} value={}", self.key(self.rank), hex::encode(card)), "rc")?;
        }
        self.ask("barrier_in", "cmd").map(drop)
    }

    fn read(&self, rank: usize, into: &mut [u8]) -> Result<()> {
        decode(&self.ask(&format!("get {}", self.key(rank)), "value")?, into, rank)
    }

    fn finalize(&self) -> Result<()> {
        self.is_released.store(self.kind() != Kind::Own, Ordering::SeqCst);
        self.ask("finalize", "cmd").map(drop)
    }
}
