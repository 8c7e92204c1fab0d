//! A non-blocking sum over a team that ends when the total has fallen to zero.
//!
//! Each PE has a *balance*: the buffers that it has sent to other nodes, less the buffers that have
//! arrived from other nodes. A buffer within a node needs no count: it has arrived once it is sent.
//! A PE takes part in a phase once it will send no more, so from then on its balance can only fall.
//!
//! A PE reports the total of its subtree once all its children have reported, and then reports each
//! change. So the root's total is the number of buffers that are not yet known to have arrived. A
//! change is never zero, so when the total is zero no report is in flight either. The root then
//! tells its children, and those tell theirs.
//!
//! The tree has the shape of the collectives' tree, so it opens no further connection. The root and
//! its *partner* report to each other and both decide, which saves one message's latency.
#![allow(unsafe_code)]

use std::rc::Rc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use crate::fabric::SignalOp;
use crate::rma::{Block, SignalChannel, Team, TreePosition, max_children};

/// Reports add to a word, so they may arrive in any order. A PE's first report adds this bias too,
/// which is far larger than any balance.
const REPORTED: i64 = 1 << 48;
const WORD: usize = size_of::<u64>();

/// The bytes of one set of words: a word for the parent or partner, and then one for each child.
fn set_bytes(ranks: usize) -> usize {
    ((1 + max_children(ranks)) * WORD).next_multiple_of(128)
}

/// The bytes that a tree takes in the block. Phases use two sets of words alternately, because a
/// partner may be one phase ahead.
pub(crate) fn area_bytes(ranks: usize) -> usize {
    2 * set_bytes(ranks)
}

pub(crate) struct CountingTree {
    block: Rc<Block>,
    /// The offsets in every member's arena of the words of this phase, and of the next phase.
    sets: [usize; 2],
    /// The parent or partner, and the index of this PE's word there.
    upstream: Option<(SignalChannel, usize)>,
    has_partner: bool,
    children: Vec<SignalChannel>,
    /// The total that this PE has reported upstream in this phase.
    reported: Option<i64>,
}

impl CountingTree {
    /// # Safety
    ///
    /// On every member of the team, the [`area_bytes`] at `offset` in the block are zeroed, and are
    /// for this tree alone. `offset` is a multiple of 8.
    pub unsafe fn new(team: &Team, block: Rc<Block>, offset: usize) -> Self {
        let (start, TreePosition { parent, partner, children }) =
            (block.bytes.start + offset, team.tree_position());
        let connect =
            |rank| SignalChannel::outbound(&block.runtime, team.pe_of(rank), start, start);
        let upstream =
            parent.map(|(rank, index)| (rank, 1 + index)).or(partner.map(|rank| (rank, 0)));
        Self {
            sets: [start, start + set_bytes(team.size())],
            upstream: upstream.map(|(rank, word)| (connect(rank), word)),
            has_partner: partner.is_some(),
            children: children.into_iter().map(connect).collect(),
            reported: None,
            block,
        }
    }

    /// Takes part in the current phase, and returns whether the balances of all PEs sum to zero. If
    /// so, the next call belongs to the next phase. Within a phase, `balance` must never rise.
    pub fn poll(&mut self, balance: i64) -> bool {
        let Some(below) = self.words()[1..].iter().map(report_in).sum::<Option<i64>>() else {
            return false;
        };
        let total = balance + below;
        if let Some((upstream, word)) = &self.upstream {
            if self.reported != Some(total) {
                let change = self.reported.map_or(REPORTED + total, |before| total - before);
                self.signal(upstream, *word, change);
                self.reported = Some(total);
            }
            let Some(above) = report_in(&self.words()[0]) else { return false };
            if self.has_partner && total + above != 0 {
                return false;
            }
        }
        // No peer writes these words again before this PE has taken part in the next phase.
        self.words().iter().for_each(|word| word.store(0, Relaxed));
        // Any report from a parent means that the phase is over. The last children have the deepest
        // subtrees, so they are told first.
        self.children.iter().rev().for_each(|child| self.signal(child, 0, REPORTED));
        self.sets.reverse();
        self.reported = None;
        true
    }

    /// The children that have not reported in this phase; or if all have, the parent or partner.
    pub fn awaited(&self) -> Vec<usize> {
        if self.reported.is_some() {
            return Vec::from_iter(self.upstream.iter().map(|(upstream, _)| upstream.pe()));
        }
        let children = self.children.iter().zip(&self.words()[1..]);
        children
            .filter(|(_, word)| report_in(word).is_none())
            .map(|(child, _)| child.pe())
            .collect()
    }

    fn words(&self) -> &[AtomicU64] {
        self.block.runtime.signal_words(self.sets[0], 1 + self.children.len())
    }

    fn signal(&self, peer: &SignalChannel, word: usize, amount: i64) {
        let (word, add) = (self.sets[0] + word * WORD, SignalOp::Add(amount as u64));
        // SAFETY: no bytes are sent, and the word is in the area that `new` reserves on the peer.
        unsafe { peer.commit(&self.block.runtime, 0..0, word, add) };
    }
}

/// The total that a neighbour has reported in a word, or `None` before its first report arrives.
fn report_in(word: &AtomicU64) -> Option<i64> {
    let sum = word.load(Acquire) as i64;
    (sum > REPORTED / 2).then_some(sum - REPORTED)
}
