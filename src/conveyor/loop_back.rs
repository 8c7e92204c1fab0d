//! A conveyor for benchmarks: one PE has many links, and each leads back to that PE.
//!
//! The planner is told of a team with a rank for each link, and the links are then connected to
//! the one real rank. That measures the cost of sorting into many buffers without many processes.

use super::Options;
use super::route::{Peer, Topology};
use crate::{Error, ErrorKind, Result};

impl Options {
    /// For benchmarks, and not part of the API: gives a team of one PE this many destinations, each
    /// with a link of its own that leads back to that PE.
    #[doc(hidden)]
    pub fn loop_back(self, links: usize) -> Self {
        Self { loop_back: Some(links), ..self }
    }
}

/// The topology to plan for: `real`, unless the options ask to loop back.
pub(super) fn topology(options: &Options, real: Topology) -> Result<Topology> {
    if options.loop_back.is_some() && (real.ranks, options.hops) != (1, Some(1)) {
        return Err(Error::new(ErrorKind::Setting, "only one hop on one PE can loop back"));
    }
    Ok(Topology { ranks: options.loop_back.unwrap_or(real.ranks), ..real })
}

/// The peer of each link, if the options ask to loop back.
pub(super) fn peers(options: &Options) -> Option<Vec<Peer>> {
    Some((0..options.loop_back?).map(|link| Peer { rank: 0, link }).collect())
}
