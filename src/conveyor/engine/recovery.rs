//! What a conveyor does when a query fails.
//!
//! The engine is *cut off* from when its PE learns of the failure. It then drops what is pushed,
//! delivers nothing, and ends its session. The two ends of a link may have stopped anywhere, so the
//! links are never used again: the next session gets new links in the same memory.

use super::Engine;
use crate::Result;
use crate::conveyor::PerfCounters;
use crate::conveyor::hop::{HopReceiver, HopSender};
use crate::rma::{Call, Team};

impl Engine {
    /// Whether this PE knows of no failed query since the links were made.
    #[inline]
    pub fn is_current(&self) -> bool {
        self.runtime.pe_state.is_current(self.epoch)
    }

    /// Whether the running query has failed. If so, gives up the session. It is a misuse to call this
    /// on the links of an earlier query that failed.
    #[inline]
    #[track_caller]
    pub fn is_cut_off(&mut self) -> bool {
        !self.is_current() && {
            self.cut_off();
            true
        }
    }

    #[cold]
    #[track_caller]
    fn cut_off(&mut self) {
        if !self.runtime.pe_state.is_cancelled() {
            let what = format_args!("used a conveyor after a query had failed; call begin first");
            self.runtime.misuse(what);
        }
        self.abandon();
    }

    /// Ends the session on this PE, and discards the open buffers.
    #[cold]
    pub(super) fn abandon(&mut self) {
        while let Some(&link) = self.sender.lanes.open_links().last() {
            self.sender.lanes.close(link as usize);
        }
        self.close();
    }

    /// Collective: replaces the links that a failed query has left. The caller must hold no buffer of the
    /// old links, and must synchronise the team before the next session.
    #[cold]
    #[allow(unsafe_code)]
    pub(super) fn reconnect(&mut self, team: &Team) -> Result<()> {
        self.abandon();
        team.sync_on(&Call {
            what: "begins a conveyor's session after a failed query",
            arguments: &[self.offset() as u64],
            text: format_args!(", on the one {}", self.origin),
        })?;
        // SAFETY: the query's recovery has left nothing in flight, and links of an earlier epoch send
        // nothing. Every member has reached this call on this conveyor, and the caller synchronises.
        unsafe { self.replace_links(team, self.counters.clone()) };
        Ok(())
    }

    /// Makes a closed engine dormant, with new links in the memory of the old links.
    ///
    /// # Safety
    ///
    /// Every member makes this call between the same two barriers. Since before the first barrier, no
    /// member has used the old links or their buffers, and nothing is in flight on those links.
    #[allow(unsafe_code)]
    pub unsafe fn replace_links(&mut self, team: &Team, counters: PerfCounters) {
        let Self { plan, options, planned, origin, .. } = *self;
        // SAFETY: the block was reserved for this plan. No member uses the block between the barriers,
        // and every member has cleared its copy by the second barrier.
        unsafe {
            self.block.clear();
            *self = Self::connect(team, self.block.clone(), plan, options, planned, counters);
        }
        self.origin = origin;
    }

    /// For an engine that has been [closed](Engine::close) in its first session: the buffers and credits
    /// that this PE has sent to other nodes, less those that have arrived. The count wraps. Once the
    /// counts of all PEs sum to zero, nothing is in flight and the links can be replaced.
    pub fn in_flight(&mut self) -> u64 {
        let sending = |sender: &mut HopSender| {
            sender.collect();
            sender.links.remote_passed - sender.links.remote_arrived
        };
        let receiving = |receiver: &mut HopReceiver| {
            receiver.collect();
            receiver.links.remote_passed - receiver.links.remote_arrived
        };
        let hops = &mut *self.forwarder.hops.borrow_mut();
        let relayed =
            hops.relays.iter_mut().map(|it| receiving(&mut it.receiver) + sending(&mut it.sender));
        (sending(&mut self.sender) + relayed.sum::<i64>() + receiving(&mut hops.receiver)) as u64
    }
}
