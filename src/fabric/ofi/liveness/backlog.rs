//! Detects a connection that this PE cannot accept because it has run out of file descriptors.
//!
//! A provider over TCP does not report that `accept` fails. The connection stays in the listening
//! socket's backlog, and the peer sees only silence.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::time::{Duration, Instant};

use rustix::process::{Resource, getrlimit};

use crate::{Error, ErrorKind, Result, ulimit};

/// How long a connection may wait, in case the program closes some files.
const PATIENCE: Duration = Duration::from_secs(2);
const CHECKS: u32 = 4;

pub(super) struct BacklogWatch {
    interval: Duration,
    last_check: Instant,
    /// How many checks in a row have found a connection that cannot be accepted.
    failed_checks: u32,
}

impl BacklogWatch {
    /// Peers take this PE for dead after `timeout`, so the watch reports well before that.
    pub fn new(timeout: Option<Duration>) -> Self {
        let patience = timeout.map_or(PATIENCE, |timeout| PATIENCE.min(timeout / 4));
        Self { interval: patience / CHECKS, last_check: Instant::now(), failed_checks: 0 }
    }

    /// Fails once a peer's connection has waited too long for a descriptor. `name` gives the
    /// endpoint's name.
    pub fn check(&mut self, name: impl FnOnce() -> Option<Vec<u8>>, now: Instant) -> Result<()> {
        if now - self.last_check < self.interval {
            return Ok(());
        }
        let is_stuck = ulimit::lacks_descriptors(1)
            && name().is_some_and(|name| has_waiting_connection(&name));
        self.failed_checks = if is_stuck { self.failed_checks + 1 } else { 0 };
        self.last_check = now;
        if self.failed_checks < CHECKS {
            return Ok(());
        }
        let cause = "cannot accept a connection from a peer, because too many files are open";
        Err(Error::new(ErrorKind::Network, format!("{cause}; {}", ulimit::open_files())))
    }
}

/// Whether a socket of this process listens on the port of an endpoint's `name`, and has a connection
/// waiting. The provider does not give out its socket, and reading /proc would take a descriptor, so
/// this asks every descriptor.
fn has_waiting_connection(name: &[u8]) -> bool {
    let most = getrlimit(Resource::Nofile).current.map_or(0, |most| most as c_int);
    (0..most).any(|fd| {
        // A socket address of IPv4 or IPv6 starts with its family and its port.
        let (mut start, mut start_bytes) = ([0_u8; 4], 4);
        let (mut listens, mut listens_bytes): (c_int, _) = (0, 4);
        let (level, option) = (libc::SOL_SOCKET, libc::SO_ACCEPTCONN);
        let mut waiting = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        // SAFETY: each call writes at most the stated number of bytes to a local variable. No call
        // changes the descriptor, and each fails on a number that is not an open socket.
        unsafe {
            libc::getsockname(fd, start.as_mut_ptr().cast(), &mut start_bytes) == 0
                && name.starts_with(&start)
                && libc::getsockopt(
                    fd,
                    level,
                    option,
                    (&raw mut listens).cast(),
                    &mut listens_bytes,
                ) == 0
                && listens != 0
                && libc::poll(&mut waiting, 1, 0) == 1
        }
    })
}
