//! Detects a peer that has fallen silent. Providers do not: they only say "try again", for ever.
//!
//! A peer that has been quiet for a quarter of the timeout is pinged. The peer's progress thread
//! replies even while the peer computes, so only a cut network or a dead or stopped peer stays
//! silent.

use std::time::{Duration, Instant};

use crate::{Error, ErrorKind, Result};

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
}

impl Liveness {
    pub fn new(pes: usize, timeout: Option<Duration>) -> Self {
        let peers = vec![PeerState::default(); pes].into();
        Self { timeout, last_check: Instant::now(), peers, watched: Vec::new() }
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

    /// Returns the peers to ping now. Fails if a peer has been silent for the whole timeout.
    pub fn check(&mut self) -> Result<Vec<usize>> {
        let mut quiet = Vec::new();
        let Some(timeout) = self.timeout.filter(|_| self.last_check.elapsed() >= self.interval())
        else {
            return Ok(quiet);
        };
        self.last_check = Instant::now();
        for &pe in &self.watched {
            let peer = &mut self.peers[pe];
            peer.silent_checks = peer.silent_checks.saturating_add(1);
            if peer.silent_checks > CHECKS {
                let message = format!(
                    "PE {pe} has been silent for {} s: the network is cut, or it is dead or stopped \
                     (WINDROW_NETWORK_TIMEOUT sets this time)",
                    timeout.as_secs_f64()
                );
                return Err(Error::new(ErrorKind::Network, message));
            }
            quiet.extend((peer.silent_checks >= CHECKS / 4 && !peer.is_pinged).then_some(pe));
        }
        Ok(quiet)
    }
}
