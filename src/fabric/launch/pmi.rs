//! The client of PMI-1, the line protocol of `windrow run`, hydra, Flux and `srun --mpi=pmi2`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::PollFlags;

use super::environment::number;
use super::relay::Inherited;
use super::store::Store;
use super::{LaunchInfo, LauncherKind, launch_error, mpi};
use crate::fabric::launch::abort::{
    AbortHandle, OnFailure, ProcessExit, orphaned, start_watch_thread, watch,
};
use crate::{Error, Result, ulimit};

/// The name of `windrow run`'s key-value store. That launcher accepts a message with an abort, and
/// prints the first.
const OWN_STORE: &str = "windrow";

pub(super) struct Pmi {
    client: Client,
    /// The name of the launcher's key-value store.
    store: String,
    /// Set once the launcher may close the connection without having died, as hydra does after
    /// `finalize`.
    is_released: Arc<AtomicBool>,
    /// Tells the relay to pass MPI's `finalize` on.
    passes_finalize: Arc<AtomicBool>,
}

struct Client {
    /// May be a TCP socket, on which reading and writing are the same calls. The watch thread keeps
    /// the socket open, so the launcher sees the connection last as long as the process.
    socket: Arc<UnixStream>,
    rank: usize,
    on_failure: OnFailure,
}

fn field<'a>(reply: &'a str, name: &str) -> Option<&'a str> {
    reply.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
}

impl Client {
    /// Sends a command, and returns a reply of this many lines.
    fn exchange(&self, command: &str, lines: usize) -> Result<String> {
        let (mut socket, mut reply) = (&*self.socket, String::new());
        // The launcher sends only replies, so the `BufReader` cannot consume more than these lines.
        let mut reader = BufReader::new(socket);
        let is_answered = socket.write_all(format!("cmd={command}\n").as_bytes()).is_ok()
            && (0..lines).all(|_| matches!(reader.read_line(&mut reply), Ok(1..)));
        let exits = self.on_failure == OnFailure::Exit;
        if is_answered { Ok(reply) } else { Err(orphaned(self.rank, exits)) }
    }

    /// Sends a command, and returns one field of the reply.
    fn ask(&self, command: &str, name: &str) -> Result<String> {
        let reply = self.exchange(command, 1)?;
        match (field(&reply, "rc"), field(&reply, name)) {
            (None | Some("0"), Some(value)) => Ok(value.into()),
            _ => Err(wrong_reply(&reply, command)),
        }
    }
}

fn wrong_reply(reply: &str, command: &str) -> Error {
    launch_error(format!("the launcher answered {:?} to {command:?}", reply.trim()))
}

impl Pmi {
    /// Connects through the socket `PMI_FD`.
    pub fn connect(on_failure: OnFailure) -> Result<(Box<dyn Store>, LaunchInfo)> {
        if mpi::state() == mpi::State::Finalized && !mpi::is_open_mpi() {
            return Err(launch_error(
                "MPI_Finalize has closed the connection to the launcher; join the job before that call",
            ));
        }
        let inherited = Inherited::find()?;
        let client = Client {
            socket: inherited.connection()?.into(),
            rank: number("PMI_RANK")?,
            on_failure,
        };
        Self::start(client, number("PMI_SIZE")?, Some(inherited))
    }

    /// Connects to `PMI_PORT`, where the launcher tells the process its rank.
    pub fn connect_to_port(on_failure: OnFailure) -> Result<(Box<dyn Store>, LaunchInfo)> {
        // MPI would make a connection of its own, and hydra answers only a process's latest.
        if mpi::state() != mpi::State::Absent {
            return Err(launch_error(
                "a program with MPI cannot share the launcher's PMI_PORT; start it without -pmi-port",
            ));
        }
        let (address, id) = (std::env::var("PMI_PORT").unwrap_or_default(), number("PMI_ID")?);
        let socket = TcpStream::connect(&address).map_err(|cause| {
            let cause = ulimit::describe(&cause);
            launch_error(format!("cannot reach the launcher at PMI_PORT, {address}: {cause}"))
        })?;
        socket.set_nodelay(true)?;
        let client =
            Client { socket: Arc::new(OwnedFd::from(socket).into()), rank: id, on_failure };
        // The reply's lines are `initack`, the size, the rank and the level of debugging.
        let reply = client.exchange(&format!("initack pmiid={id}"), 4)?;
        let [Some(rank), Some(size)] = ["rank", "size"].map(|it| field(&reply, it)?.parse().ok())
        else {
            return Err(wrong_reply(&reply, "initack"));
        };
        Self::start(Client { rank, ..client }, size, None)
    }

    /// From now on the job ends if the launcher dies.
    fn start(
        client: Client,
        size: usize,
        inherited: Option<Inherited>,
    ) -> Result<(Box<dyn Store>, LaunchInfo)> {
        let Client { rank, on_failure, .. } = client;
        if rank >= size {
            return Err(launch_error(format!("PMI_RANK is {rank}, but PMI_SIZE is {size}")));
        }
        // Slurm does not answer a second `init`.
        if mpi::state() != mpi::State::Initialized || mpi::is_open_mpi() {
            client.ask("init pmi_version=1 pmi_subversion=1", "rc")?;
        }
        let store = client.ask("get_my_kvsname", "kvsname")?;

        let (is_own, writer) = (store == OWN_STORE, client.socket.clone());
        let exit = ProcessExit::new(rank, on_failure, !is_own, move |error: &Error| {
            let text = error.exit_status().map_or(error.to_string(), |_| String::new());
            let message = is_own.then(|| format!(" message={}", text.replace('\n', "\0")));
            let status = error.exit_status().unwrap_or(1);
            let line = format!("cmd=abort exitcode={status}{}\n", message.unwrap_or_default());
            // If the write fails, the launcher still sees the process exit.
            let _ = (&*writer).write_all(line.as_bytes());
        });
        let [is_released, passes_finalize] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
        let (may_hang_up, orphan, socket) =
            (is_released.clone(), exit.clone(), client.socket.clone());
        let on_hang_up = move || {
            if !may_hang_up.load(Ordering::SeqCst) {
                orphan.orphan();
            }
        };
        match inherited {
            Some(inherited) => inherited.replace(passes_finalize.clone()).and_then(|relay| {
                start_watch_thread(move || {
                    relay.run(&socket);
                    on_hang_up();
                })
            }),
            None => watch(socket, PollFlags::RDHUP, on_hang_up),
        }
        .inspect_err(|error| AbortHandle::Process(exit.clone()).fail(error.clone().on(rank)))?;
        if rank == 0 && is_own && on_failure == OnFailure::Exit {
            // `windrow run` has the kernel kill its PEs when it dies. PE 0 opts out, to report why.
            rustix::process::set_parent_process_death_signal(None).map_err(launch_error)?;
        }
        let kind = if is_own { LauncherKind::Windrow } else { LauncherKind::Cluster };
        let info = LaunchInfo { kind, rank, pes: size, abort_handle: AbortHandle::Process(exit) };
        Ok((Box::new(Self { client, store, is_released, passes_finalize }), info))
    }
}

impl Store for Pmi {
    fn put(&self, key: &str, value: &str) -> Result<()> {
        let command = format!("put kvsname={} key={key} value={value}", self.store);
        self.client.ask(&command, "rc").map(drop)
    }

    fn fence(&self) -> Result<()> {
        self.client.ask("barrier_in", "cmd").map(drop)
    }

    fn get(&self, _rank: usize, key: &str) -> Result<String> {
        self.client.ask(&format!("get kvsname={} key={key}", self.store), "value")
    }

    fn finalize(&self) -> Result<()> {
        self.is_released.store(self.store != OWN_STORE, Ordering::SeqCst);
        self.client.ask("finalize", "cmd").map(drop)
    }

    fn finalize_with_mpi(&self) -> Result<()> {
        self.is_released.store(self.store != OWN_STORE, Ordering::SeqCst);
        self.passes_finalize.store(true, Ordering::SeqCst);
        Ok(())
    }
}
