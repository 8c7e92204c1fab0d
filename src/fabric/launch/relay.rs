//! Lets an MPI library in this process share the PMI-1 connection.
//!
//! A launcher gives each process one connection, and serves one `init` and one `finalize` on it.
//! MPICH sends both, and then shuts the socket down. So Windrow puts a socket of its own at `PMI_FD`,
//! answers those two commands there, and passes all else on. MPICH knows only the descriptor's number,
//! so the exchange works after `MPI_Init` too. The two libraries must not ask at the same time.
//! If Windrow is done with the launcher before `MPI_Finalize`, then MPI's `finalize` is passed on too.

use std::io::{self, Read, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{DupFlags, Errno, FdFlags};

use super::{environment, launch_error, mpi};
use crate::{Error, Result, ulimit};

pub(super) struct Relay {
    /// The other end of the socket at `PMI_FD`; `None` once MPI has closed that.
    mpi: Option<UnixStream>,
    /// The start of a line from MPI.
    unread: Vec<u8>,
    /// Whether the launcher's next line is for MPI. At other times the line is for Windrow's client.
    awaits_reply: bool,
    /// Set once Windrow has left the connection's one `finalize` to MPI.
    passes_finalize: Arc<AtomicBool>,
}

/// The descriptor `PMI_FD`. It is never closed here, so its number is never free for another file.
pub(super) struct Inherited(ManuallyDrop<OwnedFd>);

impl Inherited {
    #[allow(unsafe_code)]
    pub fn find() -> Result<Self> {
        let descriptor: RawFd = environment::number("PMI_FD")?;
        let target = std::fs::read_link(format!("/proc/self/fd/{descriptor}")).unwrap_or_default();
        if !target.to_string_lossy().starts_with("socket:") {
            let opt_out = environment::OPT_OUT;
            return Err(launch_error(format!("PMI_FD names no open socket; {opt_out}")));
        }
        // SAFETY: the descriptor is open, and the launcher gave it to the process for PMI alone.
        Ok(Self(ManuallyDrop::new(unsafe { OwnedFd::from_raw_fd(descriptor) })))
    }

    /// Another descriptor for the connection to the launcher.
    pub fn connection(&self) -> Result<UnixStream> {
        Ok(self.0.try_clone().map_err(unusable)?.into())
    }

    /// Puts a relay's socket in the place of the connection.
    pub fn replace(mut self, passes_finalize: Arc<AtomicBool>) -> Result<Relay> {
        let (ours, theirs) = UnixStream::pair().map_err(unusable)?;
        let mpi = match rustix::io::dup3(theirs, &mut self.0, DupFlags::CLOEXEC) {
            Ok(()) => Some(ours),
            // The descriptor's number is past the limit on open files. Only MPI needs the relay.
            Err(Errno::BADF) if mpi::state() == mpi::State::Absent => {
                rustix::io::fcntl_setfd(&*self.0, FdFlags::CLOEXEC).map_err(launch_error)?;
                None
            }
            Err(Errno::BADF) => return Err(unusable(Errno::MFILE.into())),
            Err(cause) => return Err(unusable(cause.into())),
        };
        Ok(Relay { mpi, unread: Vec::new(), awaits_reply: false, passes_finalize })
    }
}

fn unusable(cause: io::Error) -> Error {
    launch_error(ulimit::describe(&cause))
}

impl Relay {
    /// Passes lines on until the launcher hangs up.
    pub fn run(mut self, launcher: &UnixStream) {
        while let Some(mpi) = &self.mpi {
            let reply = if self.awaits_reply { PollFlags::IN } else { PollFlags::empty() };
            let mut sockets =
                [PollFd::new(launcher, PollFlags::RDHUP | reply), PollFd::new(mpi, PollFlags::IN)];
            if poll(&mut sockets, None).is_err() {
                continue;
            }
            let outcome = match sockets[0].revents() {
                events if events.is_empty() => self.pass_requests(launcher),
                // Hydra hangs up right after its reply to `finalize`.
                events if events.contains(PollFlags::IN) => self.pass_reply(launcher),
                _ => return,
            };
            if outcome.is_err_and(|cause| cause.kind() != io::ErrorKind::Interrupted) {
                self.mpi = None;
            }
        }
        while poll(&mut [PollFd::new(launcher, PollFlags::RDHUP)], None).is_err() {}
    }

    fn pass_requests(&mut self, mut launcher: &UnixStream) -> io::Result<()> {
        let mut mpi = self.mpi.as_ref().expect("MPI's socket is open");
        self.unread.extend(read_some(mpi)?);
        while let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
            let line = Vec::from_iter(self.unread.drain(..=end));
            match line.split(u8::is_ascii_whitespace).next() {
                Some(b"cmd=init") => {
                    // A client of PMI-2 begins with this line too, and would go on in another syntax.
                    let rc = if line.starts_with(b"cmd=init pmi_version=2") { -1 } else { 0 };
                    let reply = "cmd=response_to_init pmi_version=1 pmi_subversion=1";
                    mpi.write_all(format!("{reply} rc={rc}\n").as_bytes())?;
                }
                Some(b"cmd=finalize") if !self.passes_finalize.load(Ordering::SeqCst) => {
                    mpi.write_all(b"cmd=finalize_ack rc=0\n")?
                }
                _ => {
                    self.awaits_reply = true;
                    launcher.write_all(&line)?;
                }
            }
        }
        Ok(())
    }

    fn pass_reply(&mut self, launcher: &UnixStream) -> io::Result<()> {
        let bytes = read_some(launcher)?;
        self.awaits_reply = !bytes.ends_with(b"\n");
        self.mpi.as_ref().expect("MPI's socket is open").write_all(&bytes)
    }
}

/// Reads what has arrived. The end of the stream is an error.
fn read_some(mut socket: &UnixStream) -> io::Result<Vec<u8>> {
    let mut bytes = [0; 4096];
    match socket.read(&mut bytes)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        len => Ok(bytes[..len].to_vec()),
    }
}

#[test]
fn the_launcher_sees_all_of_mpis_commands_but_init_and_finalize() {
    let [(mut mpi, ours), (mut launcher, connection)] =
        [(); 2].map(|()| UnixStream::pair().unwrap());
    for socket in [&mpi, &launcher] {
        socket.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    }
    let passes_finalize = Arc::default();
    let relay = Relay { mpi: Some(ours), unread: Vec::new(), awaits_reply: false, passes_finalize };
    let relay = std::thread::spawn(move || relay.run(&connection));
    mpi.write_all(b"cmd=init pmi_version=1 pmi_subversion=1\n").unwrap();
    assert!(read_some(&mpi).unwrap().ends_with(b" rc=0\n"));
    mpi.write_all(b"cmd=get_appnum\n").unwrap();
    assert_eq!(read_some(&launcher).unwrap(), b"cmd=get_appnum\n");
    launcher.write_all(b"cmd=appnum appnum=0\n").unwrap();
    assert_eq!(read_some(&mpi).unwrap(), b"cmd=appnum appnum=0\n");
    mpi.write_all(b"cmd=finalize\n").unwrap();
    assert_eq!(read_some(&mpi).unwrap(), b"cmd=finalize_ack rc=0\n");
    drop(mpi);
    launcher.shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!(launcher.read(&mut [0]).unwrap(), 0);
    relay.join().unwrap();
}
