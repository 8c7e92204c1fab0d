//! The part of a conveyor that runs as a progress hook: forwarding, and termination detection.
//!
//! A session ends one hop at a time. A PE finishes the first hop when its program is done pushing,
//! and each later hop when the hop before is *complete* and the PE has forwarded all that came over
//! that hop. A hop is complete when every PE has finished it and all its buffers have arrived, which a
//! [`CountingTree`] detects. So a link that carries no item carries no message either.
//!
//! A buffer counts when it arrives, not when it is pulled, and the hook runs in every wait. So no PE
//! waits for another PE's program to pull its last items.

use std::cell::RefCell;

use crate::conveyor::hop::{HopReceiver, Relay};
use crate::conveyor::link::counting_tree::CountingTree;
use crate::conveyor::link::rendezvous::Rendezvous;
use crate::rma::ProgressHook;

pub(super) struct Forwarder {
    pub hops: RefCell<Hops>,
    /// Present if items are elastic.
    pub rendezvous: Option<Rendezvous>,
}

impl ProgressHook for Forwarder {
    fn make_progress(&self) {
        self.hops.borrow_mut().make_progress();
        self.rendezvous.iter().for_each(Rendezvous::make_progress);
    }
}

/// The receiving side of every hop.
pub(super) struct Hops {
    /// One for each hop but the last.
    pub relays: Vec<Relay>,
    /// The receiver of the last hop, which has the items whose destination is this PE.
    pub receiver: HopReceiver,
    pub steady: bool,
    pub tree: CountingTree,
    /// The number of complete hops in this session.
    pub complete: usize,
    /// Once this PE has finished the first incomplete hop: the buffers that it has sent to other nodes
    /// on that hop.
    pub sent: Option<i64>,
}

impl Hops {
    fn make_progress(&mut self) {
        loop {
            self.relays.iter_mut().for_each(|relay| relay.make_progress(self.steady));
            if !self.try_complete_hop() {
                return;
            }
        }
    }

    /// Finishes the first incomplete hop if this PE can, and returns whether that hop is now complete.
    fn try_complete_hop(&mut self) -> bool {
        if self.sent.is_none() {
            let feeder = self.complete.checked_sub(1).and_then(|hop| self.relays.get_mut(hop));
            self.sent =
                feeder.filter(|relay| relay.is_drained()).map(|relay| relay.sender.finish());
        }
        let Some(sent) = self.sent else { return false };
        let relay = self.relays.get_mut(self.complete);
        let receiver = relay.map_or(&mut self.receiver, |relay| &mut relay.receiver);
        receiver.collect();
        if !self.tree.poll(sent - receiver.links.remote_arrived) {
            return false;
        }
        // A buffer from this node may have arrived between the last collection and the tree's result.
        receiver.collect();
        receiver.links.runtime().progress.note_progress();
        (self.complete, self.sent) = (self.complete + 1, None);
        true
    }

    /// Whether this PE has finished every hop, and has returned every reply that it forwards.
    pub fn has_sent_all(&self) -> bool {
        let finished_hops = self.complete + usize::from(self.sent.is_some());
        finished_hops > self.relays.len() && !self.relays.iter().any(Relay::holds_buffers)
    }

    /// Whether every hop is complete, and every buffer of the last hop has been taken.
    pub fn has_received_all(&self) -> bool {
        self.complete > self.relays.len() && self.receiver.is_drained()
    }
}
