//! The message pattern under every collective: one *round* up the team's tree and down again.
//!
//! Every collective uses this pattern, and every message carries the signature of its call. So PEs
//! that make different calls still exchange messages, and all of them learn of the mismatch.
//!
//! The root and its last child are *partners*: they swap their subtrees' payloads and both compute
//! the result, which saves one message's latency.
//!
//! A round completes on all members or on none, even if a query is cancelled meanwhile: a member gives
//! up only once no message is in flight or unread anywhere. See `rma/query`.

use std::ops::Range;

use super::call::Signature;
use super::mailbox::{Header, Mailbox, Message, Tree, Upstream};
use crate::Error;
use crate::fabric::{Wait, WaitKind};
use crate::rma::Runtime;

/// Two ranks that made different calls.
pub(super) type Mismatch = [usize; 2];

pub(super) enum RoundError {
    Mismatch(Mismatch),
    /// The query has failed with this error.
    Cancelled(Error),
}

/// What a collective does to its payload at each stage of a round.
pub(super) trait Fold {
    /// Merges a child's payload into this PE's. Children come in order of rank, and each child's
    /// subtree has consecutive ranks.
    fn merge_child(&mut self, own: &mut [u8], child: &[u8]);

    /// Turns the whole team's merged payload into the root's result.
    fn finish_at_root(&mut self, _own: &mut [u8]) {}

    /// Turns a copy of this PE's result into a child's result, starting with the last child. The root
    /// gets `None` for its partner, which computes its own result.
    fn adjust_for_child(&mut self, _result: Option<&mut [u8]>) {}

    /// Called repeatedly while this PE waits for a message.
    fn while_waiting(&mut self) {}

    fn wait_kind(&self) -> WaitKind {
        WaitKind::Blocked
    }
}

/// A barrier in which no wait is reported as a stall.
pub(super) struct Idle;

impl Fold for Idle {
    fn merge_child(&mut self, _: &mut [u8], _: &[u8]) {}

    fn wait_kind(&self) -> WaitKind {
        WaitKind::Idle
    }
}

impl<F: FnMut(&mut [u8], &[u8])> Fold for F {
    fn merge_child(&mut self, own: &mut [u8], child: &[u8]) {
        self(own, child);
    }
}

/// One PE's state during a round.
struct Round<'a> {
    runtime: &'a Runtime,
    /// Completes the sentence "PE 3 ...".
    what: &'a str,
    fold: &'a mut dyn Fold,
    payload: &'a mut [u8],
    /// The header of the message that this PE would send now.
    header: Header,
}

impl Tree {
    /// Folds the `contribution` of each member's `payload`, and leaves the result in all of `payload`.
    pub fn round(
        &mut self,
        runtime: &Runtime,
        (what, signature): (&str, Signature),
        payload: &mut [u8],
        contribution: Range<usize>,
        fold: &mut dyn Fold,
    ) -> Result<(), RoundError> {
        if std::mem::replace(&mut self.in_round, true) {
            runtime.misuse(format_args!(
                "made a collective call after a panic had cut an earlier collective short"
            ));
        }
        let part = [contribution.start, contribution.end].map(|offset| offset as u32);
        let header = Header { signature, mismatch: [0; 2], part };
        let mut round = Round { runtime, what, fold, payload, header };
        for child in &self.children {
            let message = self.receive(&mut round, child)?;
            round.merge([self.rank, child.peer_rank], message);
        }
        self.exchange_upstream(&mut round)?;
        round.header.part = [0, if round.is_agreed() { round.payload.len() as u32 } else { 0 }];
        // Start with the last children, whose subtrees are the deepest.
        for child in self.children.iter_mut().rev() {
            child.send(&round.header, |result| {
                if !result.is_empty() {
                    result.copy_from_slice(round.payload);
                    round.fold.adjust_for_child(Some(result));
                }
            });
        }
        self.in_round = false;
        let mismatch = round.header.mismatch.map(|rank| rank as usize);
        if round.is_agreed() { Ok(()) } else { Err(RoundError::Mismatch(mismatch)) }
    }

    /// Replaces the merged payload of this PE's subtree by this PE's result.
    fn exchange_upstream(&mut self, round: &mut Round) -> Result<(), RoundError> {
        if let Upstream::Parent(mailbox) | Upstream::Partner(mailbox) = &mut self.upstream {
            let merged = &round.payload[round.header.part()];
            mailbox.send(&round.header, |payload| payload.copy_from_slice(merged));
        }
        match &self.upstream {
            Upstream::Nobody => round.fold.finish_at_root(round.payload),
            Upstream::Parent(parent) => {
                let result = self.receive(round, parent)?;
                round.replace(result);
            }
            Upstream::Partner(partner) => {
                let message = self.receive(round, partner)?;
                if self.rank == 0 {
                    round.merge([0, partner.peer_rank], message);
                } else {
                    // Merge in the same order as the root, to get the same bits.
                    round.replace(message);
                    round.merge([0, self.rank], partner.last_sent());
                }
                if round.is_agreed() && !round.payload.is_empty() {
                    round.fold.finish_at_root(round.payload);
                    round.fold.adjust_for_child((self.rank != 0).then_some(round.payload));
                }
            }
        }
        Ok(())
    }

    /// Waits for the next message in `mailbox`, making progress meanwhile.
    fn receive<'a>(
        &self,
        round: &mut Round,
        mailbox: &'a Mailbox,
    ) -> Result<Message<'a>, RoundError> {
        let (runtime, poll, peers) = (round.runtime, mailbox.poller(), &|| self.late_pes(mailbox));
        let wait = Wait { kind: round.fold.wait_kind(), reason: round.what, peers };
        let cancelled = || (runtime.pe_state.is_cancelled() && !self.is_control).then_some(None);
        let message = runtime.context().block_on(wait, || {
            round.fold.while_waiting();
            poll().map(Some).or_else(cancelled)
        });
        if let Some(message) = message {
            return Ok(message);
        }
        runtime.progress.settle(&|| mailbox.has_next()).map_err(RoundError::Cancelled)?;
        Ok(poll().expect("the message has arrived"))
    }

    /// For a stall report: the PE that `awaited` leads to, and the later children that have not sent.
    fn late_pes(&self, awaited: &Mailbox) -> Vec<usize> {
        let last_child = match &self.upstream {
            Upstream::Partner(partner) if self.rank == 0 => Some(partner),
            _ => None,
        };
        let children = self.children.iter().chain(last_child);
        let unread = children.skip_while(|child| child.peer_rank != awaited.peer_rank);
        unread.filter(|child| !child.has_next()).chain([awaited]).map(Mailbox::peer_pe).collect()
    }
}

impl Round<'_> {
    /// Whether this PE knows of no mismatch.
    fn is_agreed(&self) -> bool {
        self.header.mismatch[0] == self.header.mismatch[1]
    }

    /// Merges in the message that `ranks[1]` sent to `ranks[0]`.
    fn merge(&mut self, ranks: [usize; 2], (header, payload): Message) {
        if self.is_agreed() {
            let differs = header.signature != self.header.signature;
            self.header.mismatch =
                if differs { ranks.map(|rank| rank as u32) } else { header.mismatch };
        }
        if self.is_agreed() && !payload.is_empty() {
            self.fold.merge_child(&mut self.payload[header.part()], payload);
            let first = if self.header.part().is_empty() { header } else { &self.header };
            self.header.part = [first.part[0], header.part[1]];
        }
    }

    /// Replaces this PE's header and payload by the message's.
    fn replace(&mut self, (header, payload): Message) {
        if header.signature == self.header.signature {
            self.payload[header.part()].copy_from_slice(payload);
        }
        self.header = *header;
    }
}
