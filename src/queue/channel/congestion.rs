//! Back-pressure from handlers to the program, on all PEs of a queue.
//!
//! Handlers in a cycle of op types cannot pause, as the PEs might then wait for each other. So they
//! take every op that arrives, and a PE whose backlog grows does not slow its senders. Such a PE
//! therefore tells every member that it is *congested*, and the program's pushes wait on all PEs
//! until no PE is. A push runs handlers while it waits, so the backlog can always drain.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;

use crate::Result;
use crate::fabric::{Region, SignalOp};
use crate::rma::{Block, Call, Members, SignalChannel, Team};

/// On a large team, a PE may hold this much, or a 16th of a small spill limit, however many PEs there
/// are. Each change of state costs a message to every member.
const LEAST_THRESHOLD: usize = 256 << 10;

pub(crate) struct Congestion {
    /// One word on each member: the number of congested members. The additions may arrive in any
    /// order, so the word can be negative for a moment.
    block: Block,
    members: Members,
    /// This PE is congested from when its handlers' backlog is above this many bytes, until the
    /// backlog is down to half as many.
    threshold: usize,
    is_congested: bool,
}

impl Congestion {
    /// Collective.
    pub fn new(team: &Team, spill_limit: usize) -> Result<Self> {
        let text = format_args!(" whose handlers push in a cycle");
        let call = Call { what: "makes a queue", arguments: &[], text };
        let block = team.reserve(&call, Region::Arena, size_of::<u64>())?;
        // Even if the backlogs of all PEs move to one PE, they fill only half of its spill limit,
        // unless the team is large.
        let threshold = (spill_limit / 2 / team.size()).max(LEAST_THRESHOLD.min(spill_limit / 16));
        Ok(Self { block, members: team.members.clone(), threshold, is_congested: false })
    }

    /// Forgets which members are congested.
    ///
    /// # Safety
    ///
    /// As for [`Block::clear`].
    pub unsafe fn clear(&mut self) {
        // SAFETY: no member's addition is in flight, and none follows before the next barrier.
        unsafe { self.block.clear() };
        self.is_congested = false;
    }

    /// Whether this PE knows of a congested member, itself included.
    #[inline]
    pub fn is_anywhere(&self) -> bool {
        let count = &self.block.runtime.signal_words(self.block.bytes.start, 1)[0];
        self.is_congested || count.load(Relaxed) as i64 > 0
    }

    /// Takes the size of the handlers' backlog, and tells the members if this PE's state changes.
    #[inline]
    pub fn update(&mut self, bytes: usize) {
        let most = if self.is_congested { self.threshold / 2 } else { self.threshold };
        if (bytes > most) != self.is_congested {
            self.announce();
        }
    }

    #[cold]
    fn announce(&mut self) {
        self.is_congested = !self.is_congested;
        let change: i64 = if self.is_congested { 1 } else { -1 };
        let (runtime, word) = (&self.block.runtime, self.block.bytes.start);
        for rank in 0..self.members.size {
            let member = SignalChannel::outbound(runtime, self.members.pe_of(rank), word, word);
            // SAFETY: no bytes are sent, and the word lies in the block, which every member has
            // reserved.
            unsafe { member.commit(runtime, 0..0, word, SignalOp::Add(change as u64)) };
        }
    }
}
