//! Makes a [`Launcher`] of a key-value store, which is what PMI-1, PMI-2 and PMIx offer.

use std::cell::Cell;
use std::ffi::CString;
use std::io::{self, Read, Write};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytemuck::Zeroable;

use super::abort::exit_with;
use super::machine::hash;
use super::{LaunchInfo, Launcher, LauncherKind, launch_error, mpi};
use crate::Result;
use crate::fabric::shm::handover::{Listener, Server, Ticket};

/// The key under which PE 0 publishes the job's ticket.
const TICKET_KEY: &str = "windrow-ticket";
/// How often a PE looks whether its program has started Open MPI.
const OPEN_MPI_CHECK: Duration = Duration::from_millis(20);

/// The client of a launcher's protocol. Values are hexadecimal, because launchers carry only text,
/// and some cut a value at a space.
pub(super) trait Store: Send + Sync {
    fn put(&self, key: &str, value: &str) -> Result<()>;

    /// Collective: from now on, every PE can get what was put before. This call may return before all
    /// PEs have made it, and then `get` waits instead.
    fn fence(&self) -> Result<()>;

    /// Waits until all PEs have made this call.
    fn barrier(&self) -> Result<()> {
        self.fence()
    }

    /// The value that the PE `rank` has put.
    fn get(&self, rank: usize, key: &str) -> Result<String>;

    /// Tells the launcher that this PE's exit is no longer a failure.
    fn finalize(&self) -> Result<()>;

    /// In place of `finalize`, while MPI is running: the launcher is told if and when the program calls
    /// `MPI_Finalize`.
    fn finalize_with_mpi(&self) -> Result<()> {
        Ok(())
    }
}

/// A key or a value, for a C library.
pub(super) fn c_string(text: &str) -> CString {
    CString::new(text).expect("keys and values have no NUL")
}

pub(super) struct StoreLauncher {
    connection: Arc<Connection>,
    /// How many records have been published.
    round: Cell<u32>,
    /// Present if this PE has fetched a round's records for its machine.
    server: Cell<Option<Server>>,
}

/// The part of a launcher that other threads and the exit handler use.
struct Connection {
    store: Box<dyn Store>,
    info: LaunchInfo,
    /// Whether the program must not start Open MPI under this launcher.
    refuses_open_mpi: bool,
}

impl Connection {
    fn check_mpi(&self) -> Result<()> {
        if self.refuses_open_mpi { mpi::check_not_alone() } else { Ok(()) }
    }

    fn fail_on(&self, outcome: Result<()>) {
        outcome.unwrap_or_else(|error| self.info.abort_handle.fail(error.on(self.info.rank)));
    }

    /// For a process that exits. A later exit handler may still finalize MPI. If none does, the exit is
    /// a failure of the MPI job, and the launcher must end the other processes.
    fn disconnect(&self) -> Result<()> {
        self.check_mpi()?;
        match mpi::state() {
            mpi::State::Initialized => self.store.finalize_with_mpi(),
            _ => self.store.finalize(),
        }
    }

    /// As the process exits, checks for Open MPI, and disconnects if `is_connected`. A process has one
    /// connection, so it calls this at most once.
    #[allow(unsafe_code)]
    fn finish_at_exit(self: &Arc<Self>, is_connected: bool) {
        static DEFERRED: OnceLock<(u32, Arc<Connection>, bool)> = OnceLock::new();
        extern "C" fn at_exit() {
            // A child that `fork` has made is no PE.
            let deferred = DEFERRED.get().filter(|it| it.0 == std::process::id());
            let Some((_, connection, is_connected)) = deferred else { return };
            if let Err(error) = connection.check_mpi() {
                connection.fail_on(Err(error.clone()));
                // An owned job only records a failure, and its owner will not look again.
                exit_with(&error);
            } else if *is_connected {
                connection.fail_on(connection.disconnect());
            }
        }
        DEFERRED.get_or_init(|| (std::process::id(), self.clone(), is_connected));
        // SAFETY: the handler is a plain function, and uses only a static.
        unsafe { libc::atexit(at_exit) };
    }
}

/// A PE's part in fetching all records of a round.
enum Role {
    /// The PE asks the launcher, and serves the other PEs of its machine if it has a listener.
    Fetches(Option<Listener>),
    HasReceived,
}

/// The first PE of a machine to come here fetches the records, and the others receive them from that
/// PE. A PE that cannot do so fetches for itself, which only takes longer.
fn receive_or_fetch(ticket: Ticket, records: &mut [u8]) -> Role {
    // A PE that has bound the name refuses connections for a moment, until it listens.
    for _ in 0..1000 {
        match ticket.listen() {
            Err(cause) if cause.kind() == io::ErrorKind::AddrInUse => {}
            listener => return Role::Fetches(listener.ok()),
        }
        match ticket.connect().and_then(|mut server| server.read_exact(records)) {
            Ok(()) => return Role::HasReceived,
            Err(cause) if cause.kind() == io::ErrorKind::ConnectionRefused => {}
            Err(_) => break,
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Role::Fetches(None)
}

impl StoreLauncher {
    pub fn new(store: Box<dyn Store>, info: LaunchInfo) -> Result<Self> {
        let refuses_open_mpi = info.kind == LauncherKind::Windrow && info.pes > 1;
        let connection = Arc::new(Connection { store, info, refuses_open_mpi });
        // Other programs are spared the thread. If one loads Open MPI later, the check at the end of the
        // job or of the process finds that.
        if refuses_open_mpi && mpi::is_open_mpi() {
            let connection = connection.clone();
            let watch = move || {
                while connection.check_mpi().is_ok() {
                    std::thread::sleep(OPEN_MPI_CHECK);
                }
                connection.fail_on(connection.check_mpi());
            };
            std::thread::Builder::new().spawn(watch).map_err(crate::ulimit::thread_error)?;
        }
        Ok(Self { connection, round: Cell::new(0), server: Cell::new(None) })
    }

    fn key(&self, rank: usize) -> String {
        format!("windrow-{}-{rank}", self.round.get())
    }

    fn get(&self, rank: usize, key: &str, into: &mut [u8]) -> Result<()> {
        hex::decode_to_slice(self.connection.store.get(rank, key)?, into).map_err(|_| {
            launch_error(format!(
                "PE {rank} runs another version of Windrow; start the same binary on every node"
            ))
        })
    }

    /// The current round's ticket, which is the same on all PEs and unknown to other processes.
    fn ticket(&self) -> Result<Ticket> {
        let mut of_job = Ticket::zeroed();
        self.get(0, TICKET_KEY, bytemuck::bytes_of_mut(&mut of_job))?;
        let [name, secret] = [0, 1].map(|part| hash((of_job, self.round.get(), part)));
        Ok(Ticket { name, secret })
    }
}

impl Launcher for StoreLauncher {
    fn info(&self) -> &LaunchInfo {
        &self.connection.info
    }

    fn publish_bytes(&self, record: &[u8]) -> Result<()> {
        let Connection { store, info, .. } = &*self.connection;
        self.connection.check_mpi()?;
        if self.round.replace(self.round.get() + 1) == 0 && info.rank == 0 {
            store.put(TICKET_KEY, &hex::encode(bytemuck::bytes_of(&Ticket::random())))?;
        }
        if record.is_empty() {
            // After the barrier, no PE needs the records of an earlier round.
            return store.barrier().map(|()| self.server.set(None));
        }
        store.put(&self.key(info.rank), &hex::encode(record))?;
        store.fence()
    }

    fn fetch_bytes(&self, rank: usize, into: &mut [u8]) -> Result<()> {
        self.get(rank, &self.key(rank), into)
    }

    /// A launcher answers a machine's requests one at a time, so only one PE of each machine asks.
    fn fetch_all_bytes(&self, into: &mut [u8]) -> Result<()> {
        let Role::Fetches(listener) = receive_or_fetch(self.ticket()?, into) else { return Ok(()) };
        super::fetch_each(self, into)?;
        self.server.set(listener.and_then(|listener| {
            let records = into.to_vec();
            listener.serve(move |mut client| client.write_all(&records)).ok()
        }));
        Ok(())
    }

    /// The program may use MPI after its job, and MPI needs the launcher.
    fn finalize(&self) -> Result<()> {
        self.connection.check_mpi()?;
        let mpi_may_run = matches!(mpi::state(), mpi::State::Loaded | mpi::State::Initialized);
        if mpi_may_run || self.connection.refuses_open_mpi {
            self.connection.finish_at_exit(mpi_may_run);
        }
        if mpi_may_run { Ok(()) } else { self.disconnect() }
    }

    fn disconnect(&self) -> Result<()> {
        self.connection.disconnect()
    }
}
