//! Hands a file or some bytes from one PE to the other PEs of its machine, over a Unix socket.
//!
//! The socket has an abstract name, so it leaves no file behind, and any process in the network
//! namespace can reach it: also a PE in another container, to which `/proc/PID/fd` is closed. A
//! process is served only if it shows the secret of the [`Ticket`], and seems to have the same user.
//! In a user namespace without a mapping all users read as 65534, so there only the secret protects
//! the memory.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytemuck::{Pod, Zeroable};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

use super::bare_thread::BareThread;

/// How long a connection that does not show the secret can hold up the other clients.
const SECRET_TIMEOUT: Duration = Duration::from_secs(1);
/// How often a PE connects again, if it was too slow to show the secret.
const RETRIES: usize = 10;
/// How long a PE that has stopped can hold up the other clients.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(60);

/// What a PE needs to reach a [`Server`]. Tickets travel through the launcher.
#[derive(Clone, Copy, Hash, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Ticket {
    /// The socket's name, which all users of the machine can list.
    pub name: u64,
    pub secret: u64,
}

impl Ticket {
    pub fn random() -> Self {
        let random = || getrandom::u64().expect("Linux has random numbers");
        Self { name: random(), secret: random() }
    }

    fn address(self) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(format!("windrow-{:016x}", self.name))
    }

    /// Fails with `AddrInUse` if another PE listens already. Clients wait until a [`Server`] starts.
    pub fn listen(self) -> io::Result<Listener> {
        Ok(Listener { socket: UnixListener::bind_addr(&self.address()?)?, secret: self.secret })
    }

    /// Fails with `ConnectionRefused` if no PE listens.
    pub fn connect(self) -> io::Result<UnixStream> {
        let attempt = || -> io::Result<UnixStream> {
            let socket = UnixStream::connect_addr(&self.address()?)?;
            check_user(&socket)?;
            retry_on_intr(|| net::send(&socket, &self.secret.to_ne_bytes(), SendFlags::NOSIGNAL))?;
            Ok(socket)
        };
        for _ in 0..RETRIES {
            match attempt() {
                Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => {}
                outcome => return outcome,
            }
        }
        attempt()
    }
}

pub(crate) struct Listener {
    socket: UnixListener,
    secret: u64,
}

impl Listener {
    /// Starts a thread that calls `send` for each client, one client at a time. `send` should not
    /// allocate; [`BareThread`] says why.
    pub fn serve(
        self,
        send: impl Fn(&UnixStream) -> io::Result<()> + Send + 'static,
    ) -> io::Result<Server> {
        // If the process has no descriptor left for a client, fail here, where that is reported.
        drop(self.socket.try_clone()?);
        let serve_one = move |mut client: UnixStream| {
            check_user(&client)?;
            client.set_read_timeout(Some(SECRET_TIMEOUT))?;
            // A PE sends the secret in one piece. Reading only once bounds the whole wait.
            let mut secret = [0; 8];
            let len = retry_on_intr(|| rustix::io::read(&client, &mut secret))?;
            if secret[..len] != self.secret.to_ne_bytes() {
                return Err(io::ErrorKind::PermissionDenied.into());
            }
            client.set_read_timeout(Some(CLIENT_TIMEOUT))?;
            client.set_write_timeout(Some(CLIENT_TIMEOUT))?;
            send(&client)?;
            // Wait until the client hangs up: descriptors in flight count against `ulimit -n`.
            client.read(&mut secret)
        };
        let socket = Arc::new(self.socket);
        let (weak, mut socket) = (Arc::downgrade(&socket), Some(socket));
        let run = move || {
            let socket = socket.take().expect("the thread runs once");
            // A client that is not served finds its connection closed, and reports that itself.
            socket.incoming().map_while(Result::ok).for_each(|client| _ = serve_one(client));
        };
        let thread = BareThread::spawn(run).map_err(crate::ulimit::thread_error)?;
        Ok(Server { socket: weak, _thread: thread })
    }
}

/// Serves clients until it is dropped.
pub(crate) struct Server {
    /// Declared first, so that `socket` outlives the thread, and the thread never calls `free`.
    _thread: BareThread,
    /// The thread owns the socket, so that no client is left waiting if the thread ends early.
    socket: Weak<UnixListener>,
}

impl Drop for Server {
    fn drop(&mut self) {
        // This makes the thread's `accept` fail.
        self.socket.upgrade().inspect(|socket| _ = net::shutdown(socket, net::Shutdown::Both));
    }
}

/// Fails unless the process at the other end has this process's user.
#[allow(unsafe_code)]
fn check_user(socket: &UnixStream) -> io::Result<()> {
    // rustix's `socket_peercred` cannot hold the process id 0, which a peer in another namespace has.
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let (place, mut len) = ((&raw mut peer).cast(), size_of_val(&peer) as libc::socklen_t);
    // SAFETY: `place` points to `len` writable bytes, and any bytes are a valid `ucred`.
    let status = unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, place, &mut len)
    };
    if status != 0 {
        Err(io::Error::last_os_error())
    } else if peer.uid != rustix::process::geteuid().as_raw() {
        Err(io::Error::new(io::ErrorKind::PermissionDenied, "the PEs run as different users"))
    } else {
        Ok(())
    }
}

pub(crate) fn send_file(socket: &UnixStream, file: &File) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (files, mut control) = ([file.as_fd()], SendAncillaryBuffer::new(&mut space));
    control.push(SendAncillaryMessage::ScmRights(&files));
    let byte = [IoSlice::new(&[0])];
    retry_on_intr(|| net::sendmsg(socket, &byte, &mut control, SendFlags::NOSIGNAL))?;
    Ok(())
}

pub(crate) fn receive_file(socket: &UnixStream) -> io::Result<File> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut control, flags) = (RecvAncillaryBuffer::new(&mut space), RecvFlags::CMSG_CLOEXEC);
    let receive = || net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, flags);
    if retry_on_intr(receive)?.bytes == 0 {
        return Err(Errno::CONNRESET.into());
    }
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    // The kernel delivers the byte alone if the process has no room for the descriptor.
    Ok(file.ok_or(Errno::MFILE)?.into())
}

#[test]
fn an_idle_connection_does_not_hold_up_a_pe_for_long() {
    let (ticket, file) = (Ticket::random(), tempfile::tempfile().unwrap());
    let _server = ticket.listen().unwrap().serve(move |client| send_file(client, &file)).unwrap();
    let _idle = UnixStream::connect_addr(&ticket.address().unwrap()).unwrap();
    let pe = ticket.connect().unwrap();
    pe.set_read_timeout(Some(CLIENT_TIMEOUT / 2)).unwrap();
    receive_file(&pe).unwrap();
}

#[test]
fn only_a_client_with_the_secret_gets_the_file() {
    let (ticket, file) = (Ticket::random(), tempfile::tempfile().unwrap());
    file.set_len(7).unwrap();
    let server = ticket.listen().unwrap().serve(move |client| send_file(client, &file)).unwrap();
    let receive = |ticket: Ticket| receive_file(&ticket.connect()?);
    assert!(receive(Ticket { secret: !ticket.secret, ..ticket }).is_err());
    assert_eq!(receive(ticket).unwrap().metadata().unwrap().len(), 7);
    assert_eq!(ticket.listen().err().unwrap().kind(), io::ErrorKind::AddrInUse);
    drop(server);
    assert!(receive(ticket).is_err());
}
