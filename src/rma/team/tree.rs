//! The one pattern of messages under every collective: up a tree and down again.
//!
//! As all collectives share it, PEs that make different calls still meet, and find out. A child
//! writes to its parent only after the parent's last answer, and the parent answers only after
//! that, so one mailbox for each edge is enough.
//!
//! The root and its last child are *twins*: they write to each other at once, and both work out the
//! answer, which saves a step. Neither can be more than a round ahead, so each writes to two
//! mailboxes in turn.
#![allow(unsafe_code)]

use std::ops::Range;

use super::mailbox::{Head, MAILBOX_BYTES, Mailbox};
use super::shape::{children_of, most_children, parent_of};
use super::{Call, Members};
use crate::rma::Runtime;

/// The first slots are those of a twin, or the one for a parent. Children have the rest.
const TWIN_SLOTS: usize = 4;
/// The room that any tree has enough with.
pub(super) const MOST_TREE_BYTES: usize = tree_bytes(crate::settings::MOST_PES);

/// The room that a tree needs in each arena.
pub(super) const fn tree_bytes(size: usize) -> usize {
    if size > 1 { (TWIN_SLOTS + most_children(size)) * MAILBOX_BYTES } else { 0 }
}

/// Two ranks that made different calls.
pub(super) type Discord = [usize; 2];

/// How a collective treats its payload on the way.
pub(super) trait Fold {
    /// Merges a child's payload into this PE's. Children come in order of rank, and each stands for
    /// consecutive ranks.
    fn up(&mut self, own: &mut [u8], child: &[u8]);

    /// Makes the root's answer from its merged payload.
    fn turn(&mut self, _own: &mut [u8]) {}

    /// Makes a child's answer from its parent's. The last child comes first; the root's twin needs none
    /// from it.
    fn down(&mut self, _answer: Option<&mut [u8]>) {}

    /// Called again and again while this PE waits for a letter.
    fn meanwhile(&mut self) {}
}

impl<F: FnMut(&mut [u8], &[u8])> Fold for F {
    fn up(&mut self, own: &mut [u8], child: &[u8]) {
        self(own, child);
    }
}

/// Where a PE sends what its subtree has given.
enum Above {
    Nobody,
    Parent(Mailbox),
    /// Mailboxes for even rounds, and for odd.
    Twin {
        rank: usize,
        outgoing: [Mailbox; 2],
        incoming: [Mailbox; 2],
    },
}

pub(super) struct Tree {
    rank: usize,
    above: Above,
    /// With their ranks; without a twin.
    children: Vec<(usize, Mailbox)>,
    /// The number of the last round, which wraps.
    round: u64,
    /// Set during a round. If it is still set at the next, the turns are lost for good.
    in_round: bool,
}

/// A round under way, on one PE.
struct Round<'a> {
    runtime: &'a Runtime,
    call: &'a Call<'a>,
    fold: &'a mut dyn Fold,
    payload: &'a mut [u8],
    /// Of the letter that this PE would send now.
    head: Head,
}

impl Tree {
    /// # Safety
    ///
    /// The [`tree_bytes`] at `offset`, a multiple of 128, are zeroed and the tree's alone on all
    /// members.
    pub unsafe fn new(runtime: &Runtime, offset: usize, members: &Members) -> Self {
        let (rank, nodes) = (members.rank, members.nodes(runtime.job.pes_per_node));
        let mailbox = |peer: usize, slots: [usize; 2], is_host: bool| {
            assert!(slots[0].max(slots[1]) * MAILBOX_BYTES < tree_bytes(members.size));
            let [here, there] = slots.map(|slot| offset + slot * MAILBOX_BYTES);
            // SAFETY: the caller's terms. The peer has the same slots the other way round.
            unsafe { Mailbox::new(runtime, members.pe_of(peer), here, there, is_host) }
        };
        let twin = |rank| Above::Twin {
            rank,
            outgoing: [0, 1].map(|slot| mailbox(rank, [slot, 2 + slot], false)),
            incoming: [0, 1].map(|slot| mailbox(rank, [2 + slot, slot], true)),
        };
        let mut children = children_of(nodes, rank);
        let above = match parent_of(nodes, rank).map(|parent| (parent, children_of(nodes, parent)))
        {
            None => children.pop().map_or(Above::Nobody, twin),
            Some((0, siblings)) if siblings.last() == Some(&rank) => twin(0),
            Some((parent, siblings)) => {
                let slot = TWIN_SLOTS + siblings.partition_point(|&other| other < rank);
                Above::Parent(mailbox(parent, [0, slot], false))
            }
        };
        let children = children.into_iter().zip(TWIN_SLOTS..);
        let children = children.map(|(child, slot)| (child, mailbox(child, [slot, 0], true)));
        // The count wraps in the first rounds of every job, so that path cannot rot unseen.
        Self { rank, above, children: children.collect(), round: u64::MAX - 2, in_round: false }
    }

    /// Folds the part of its payload that each PE has `given`, and leaves the answer in all of it.
    pub fn round(
        &mut self,
        runtime: &Runtime,
        call: &Call<'_>,
        payload: &mut [u8],
        given: Range<usize>,
        fold: &mut dyn Fold,
    ) -> Result<(), Discord> {
        if std::mem::replace(&mut self.in_round, true) {
            runtime.misuse(format_args!("made a collective call after the job had failed"));
        }
        self.round = self.round.wrapping_add(1);
        let part = [given.start, given.end].map(|at| at as u32);
        let head = Head { signature: call.signature(), discord: [0; 2], part };
        let mut round = Round { runtime, call, fold, payload, head };
        // SAFETY: each mailbox is used in the turns that the module's comment describes.
        unsafe {
            for (rank, mailbox) in &self.children {
                let letter = self.receive(&mut round, mailbox);
                round.merge([self.rank, *rank], letter);
            }
            self.ask(&mut round);
            round.head.part = [0, if round.is_agreed() { round.payload.len() as u32 } else { 0 }];
            // The largest subtrees have the furthest to go.
            for (_, mailbox) in self.children.iter().rev() {
                mailbox.send(runtime, self.round, &round.head, |answer| {
                    if !answer.is_empty() {
                        answer.copy_from_slice(round.payload);
                        round.fold.down(Some(answer));
                    }
                });
            }
        }
        self.in_round = false;
        if round.is_agreed() { Ok(()) } else { Err(round.head.discord.map(|rank| rank as usize)) }
    }

    /// Replaces what this PE's subtree has given by its answer.
    ///
    /// # Safety
    ///
    /// It is called once in each round.
    unsafe fn ask(&self, round: &mut Round) {
        // SAFETY: the caller's terms.
        let send = |round: &Round, mailbox: &Mailbox| unsafe {
            let write =
                |payload: &mut [u8]| payload.copy_from_slice(&round.payload[round.head.part()]);
            mailbox.send(round.runtime, self.round, &round.head, write);
        };
        // SAFETY: the caller's terms.
        unsafe {
            match &self.above {
                Above::Nobody => round.fold.turn(round.payload),
                Above::Parent(mailbox) => {
                    send(round, mailbox);
                    let answer = self.receive(round, mailbox);
                    round.adopt(answer);
                }
                Above::Twin { rank, outgoing, incoming } => {
                    let outgoing = &outgoing[self.round as usize % 2];
                    send(round, outgoing);
                    let letter = self.receive(round, &incoming[self.round as usize % 2]);
                    if self.rank == 0 {
                        round.merge([0, *rank], letter);
                    } else {
                        // It does all that the root does, and so gets the very same bits.
                        round.adopt(letter);
                        round.merge([0, self.rank], outgoing.read());
                    }
                    if round.is_agreed() && !round.payload.is_empty() {
                        round.fold.turn(round.payload);
                        round.fold.down((self.rank != 0).then_some(round.payload));
                    }
                }
            }
        }
    }

    /// # Safety
    ///
    /// The peer writes there next. The letter is dropped before either end writes again.
    unsafe fn receive<'a>(&self, round: &mut Round, mailbox: &'a Mailbox) -> (&'a Head, &'a [u8]) {
        let runtime = round.runtime;
        let late = || {
            let twin = match &self.above {
                Above::Twin { incoming, .. } if self.rank == 0 => {
                    Some(&incoming[self.round as usize % 2])
                }
                _ => None,
            };
            let children = self.children.iter().map(|it| &it.1).chain(twin);
            let rest = children.skip_while(|it| it.pe() != mailbox.pe());
            rest.filter(|it| !it.has_come(runtime, self.round))
                .chain([mailbox])
                .map(Mailbox::pe)
                .collect()
        };
        let has_come = mailbox.watch(runtime, self.round);
        runtime.context().block(round.call.what, &late, || {
            round.fold.meanwhile();
            has_come().then_some(())
        });
        // SAFETY: the caller's terms.
        unsafe { mailbox.read() }
    }
}

impl Round<'_> {
    fn is_agreed(&self) -> bool {
        self.head.discord[0] == self.head.discord[1]
    }

    /// Takes in the letter that the second of these ranks wrote for the first.
    fn merge(&mut self, ranks: [usize; 2], (head, payload): (&Head, &[u8])) {
        if self.is_agreed() {
            let differs = head.signature != self.head.signature;
            self.head.discord = if differs { ranks.map(|rank| rank as u32) } else { head.discord };
        }
        if self.is_agreed() && !payload.is_empty() {
            self.fold.up(&mut self.payload[head.part()], payload);
            let start = if self.head.part().is_empty() { head.part[0] } else { self.head.part[0] };
            self.head.part = [start, head.part[1]];
        }
    }

    /// Takes a letter in place of all that this PE has.
    fn adopt(&mut self, (head, payload): (&Head, &[u8])) {
        if head.signature == self.head.signature {
            self.payload[head.part()].copy_from_slice(payload);
        }
        self.head = *head;
    }
}
