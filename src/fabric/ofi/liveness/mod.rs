//! Detects a peer that has fallen silent. Providers do not: they only say "try again", for ever.
//!
//! A peer that has been quiet for a quarter of the timeout is pinged. The peer's progress thread
//! replies even while the peer computes, so only a cut network or a dead or stopped peer stays
//! silent.

mod backlog;

use std::time::{Duration, Instant};

use self::backlog::BacklogWatch;
use crate::{Error, ErrorKind, Result, ulimit};

/// The checks in one timeout. Silence is counted in checks and not by the clock, so that a job that
/// was suspended as a whole goes on.
const CHECKS: u8 = 32;

#[derive(Clone, Copy, Default)]
struct PeerState {
    is_watched: bool,
    is_pinged: bool,
    silent_checks: u8,
}

pub(super) struct Liveness {
    /// `None` if peers are not watched.
    pub timeout: Option<Duration>,
    last_check: Instant,
    /// By rank.
    peers: Box<[PeerState]>,
    /// The peers that this PE has sent to; watching others would open connections to them.
    watched: Vec<usize>,
    backlog: BacklogWatch,
}

impl Liveness {
    pub fn new(pes: usize, timeout: Option<Duration>) -> Self {
        let peers = vec![PeerState::default(); pes].into();
        let backlog = BacklogWatch::new(timeout);
        Self { timeout, last_check: Instant::now(), peers, watched: Vec::new(), backlog }
    }

    /// How often `check` should be called.
    pub fn interval(&self) -> Duration {
        self.timeout.map_or(Duration::MAX, |timeout| timeout / CHECKS.into())
    }

    pub fn watch(&mut self, pe: usize) {
        if !std::mem::replace(&mut self.peers[pe].is_watched, true) {
            self.watched.push(pe);
        }
    }

    pub fn heard(&mut self, pe: usize) {
        self.peers[pe] = PeerState { is_pinged: false, silent_checks: 0, ..self.peers[pe] };
    }

    pub fn pinged(&mut self, pe: usize) {
        self.peers[pe].is_pinged = true;
    }

    /// Returns the peers to ping now. Fails if a peer has been silent for the whole timeout, or if
    /// the endpoint with this `name` cannot accept a peer's connection.
    pub fn check(&mut self, name: impl FnOnce() -> Option<Vec<u8>>) -> Result<Vec<usize>> {
        let (mut quiet, now) = (Vec::new(), Instant::now());
        self.backlog.check(name, now)?;
        let Some(timeout) = self.timeout.filter(|_| now - self.last_check >= self.interval())
        else {
            return Ok(quiet);
        };
        self.last_check = now;
        for &pe in &self.watched {
            let peer = &mut self.peers[pe];
            peer.silent_checks = peer.silent_checks.saturating_add(1);
            if peer.silent_checks > CHECKS {
                let cause = match ulimit::lacks_descriptors(1) {
                    true => format!("no connection can be opened to it; {}", ulimit::open_files()),
                    false => "the network is cut, or it is dead or stopped \
                              (WINDROW_NETWORK_TIMEOUT sets this time)"
                        .into(),
                };
                let seconds = timeout.as_secs_f64();
                let message = format!("PE {pe} has been silent for {seconds} s: {cause}");
                return Err(Error::new(ErrorKind::Network, message));
            }
            quiet.extend((peer.silent_checks >= CHECKS / 4 && !peer.is_pinged).then_some(pe));
        }
        Ok(quiet)
    }
}
