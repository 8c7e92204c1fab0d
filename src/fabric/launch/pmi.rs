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

use super::{LaunchInfo, Launcher, LauncherKind, decode, launch_error};
use crate::fabric::launch::abort::{AbortHandle, OnFailure, ProcessExit, orphaned, watch};
use crate::{Error, Result};

/// The name of `windrow run`'s key-value store. That launcher accepts a message with an abort, and
/// prints the first.
const OWN_STORE: &str = "windrow";

pub(super) struct Pmi {
    socket: Arc<UnixStream>,
    info: LaunchInfo,
    store: String,
    /// How many records have been published.
    round: Cell<u32>,
    /// Set once the launcher may close the connection without having died, as hydra does after
    /// `finalize`.
    is_released: Arc<AtomicBool>,
}

fn number<T: std::str::FromStr>(variable: &str) -> Result<T> {
    let value = env::var(variable).ok().and_then(|text| text.parse().ok());
    value.ok_or_else(|| launch_error(format!("the launcher did not set {variable} to a number")))
}

#[allow(unsafe_code)]
fn inherited_socket() -> Result<UnixStream> {
    let descriptor: RawFd = number("PMI_FD")?;
    let target = std::fs::read_link(format!("/proc/self/fd/{descriptor}")).unwrap_or_default();
    if !target.to_string_lossy().starts_with("socket:") {
        return Err(launch_error(
            "PMI_FD names no open socket; unset it to run without a launcher",
        ));
    }
    // SAFETY: the descriptor is open, and the launcher gave it to the process for this use alone.
    // It is never closed, so the launcher sees the connection last as long as the process.
    let socket = unsafe { BorrowedFd::borrow_raw(descriptor) };
    rustix::io::fcntl_setfd(socket, FdFlags::CLOEXEC).map_err(launch_error)?;
    let unusable = |cause| launch_error(crate::ulimit::describe(&cause));
    Ok(socket.try_clone_to_owned().map_err(unusable)?.into())
}

/// Sends a command, and returns one field of the reply. `exits` says whether the process exits if the
/// launcher is gone.
fn ask(
    mut socket: &UnixStream,
    rank: usize,
    exits: bool,
    command: &str,
    field: &str,
) -> Result<String> {
    let mut reply = String::new();
    let sent = socket.write_all(format!("cmd={command}\n").as_bytes());
    // The launcher sends only replies, so the `BufReader` cannot consume more than this line.
    if let Ok(0) | Err(_) = sent.and_then(|()| BufReader::new(socket).read_line(&mut reply)) {
        return Err(orphaned(rank, exits));
    }
    let reply = reply.trim();
    let find = |name: &str| {
        reply.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
    };
    match (find("rc"), find(field)) {
        (None | Some("0"), Some(value)) => Ok(value.into()),
        _ => Err(launch_error(format!("the launcher answered {reply:?} to {command:?}"))),
    }
}

impl Pmi {
    /// Connects to the launcher. From now on the job ends if the launcher dies.
    pub fn connect(on_failure: OnFailure) -> Result<Self> {
        let socket = Arc::new(inherited_socket()?);
        let (rank, size) = (number("PMI_RANK")?, number("PMI_SIZE")?);
        if rank >= size {
            return Err(launch_error(format!("PMI_RANK is {rank}, but PMI_SIZE is {size}")));
        }
        let exits = on_failure == OnFailure::Exit;
        ask(&socket, rank, exits, "init pmi_version=1 pmi_subversion=1", "rc")?;
        let store = ask(&socket, rank, exits, "get_my_kvsname", "kvsname")?;

        let (is_own, writer) = (store == OWN_STORE, socket.clone());
        let exit = ProcessExit::new(rank, on_failure, !is_own, move |error: &Error| {
            let text = error.exit_status().map_or(error.to_string(), |_| String::new());
            let message = is_own.then(|| format!(" message={}", text.replace('\n', "\0")));
            let status = error.exit_status().unwrap_or(1);
            let line = format!("cmd=abort exitcode={status}{}\n", message.unwrap_or_default());
            // If the write fails, the launcher still sees the process exit.
            let _ = (&*writer).write_all(line.as_bytes());
        });
        let is_released = Arc::new(AtomicBool::new(false));
        let (may_hang_up, orphan) = (is_released.clone(), exit.clone());
        watch(socket.clone(), PollFlags::RDHUP, move || {
            if !may_hang_up.load(Ordering::SeqCst) {
                orphan.orphan();
            }
        })
        .inspect_err(|error| AbortHandle::Process(exit.clone()).fail(error.clone().on(rank)))?;
        if rank == 0 && is_own && exits {
            // `windrow run` has the kernel kill its PEs when it dies. PE 0 opts out, to report why.
            rustix::process::set_parent_process_death_signal(None).map_err(launch_error)?;
        }
        let kind = if is_own { LauncherKind::Windrow } else { LauncherKind::Cluster };
        let info = LaunchInfo { kind, rank, pes: size, abort_handle: AbortHandle::Process(exit) };
        Ok(Self { socket, info, store, round: Cell::new(0), is_released })
    }

    fn ask(&self, command: &str, field: &str) -> Result<String> {
        ask(&self.socket, self.info.rank, !self.info.abort_handle.is_owned(), command, field)
    }

    fn key(&self, rank: usize) -> String {
        format!("kvsname={} key=windrow-{}-{rank}", self.store, self.round.get())
    }
}

impl Launcher for Pmi {
    fn info(&self) -> &LaunchInfo {
        &self.info
    }

    fn publish_bytes(&self, record: &[u8]) -> Result<()> {
        self.round.update(|round| round + 1);
        if !record.is_empty() {
            self.ask(
                &format!("put {} value={}", self.key(self.info.rank), hex::encode(record)),
                "rc",
            )?;
        }
        self.ask("barrier_in", "cmd").map(drop)
    }

    fn fetch_bytes(&self, rank: usize, into: &mut [u8]) -> Result<()> {
        decode(&self.ask(&format!("get {}", self.key(rank)), "value")?, into, rank)
    }

    fn finalize(&self) -> Result<()> {
        self.is_released.store(self.info.kind != LauncherKind::Windrow, Ordering::SeqCst);
        self.ask("finalize", "cmd").map(drop)
    }
}
