//! The one pattern of messages under every collective: up a tree and down again.
//!
//! As all collectives share it, PEs that make different calls still meet, and find out. A child
//! writes to its parent only after the parent's last answer, and the parent answers only after
//! that, so one mailbox for each edge is enough and the two ends take turns with it.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::Ordering::Acquire;

use bytemuck::{Pod, Zeroable};

use super::Members;
use super::call::{Call, Signature};
use super::shape::{children_of, most_children, parent_of};
use crate::fabric::SignalOp;
use crate::rma::{DefaultContext, Passage};

const SIGNAL_BYTES: usize = 128;
const EDGE_BYTES: usize = SIGNAL_BYTES + size_of::<Letter>();
/// The most that one round carries.
pub(super) const PAYLOAD_BYTES: usize = 64 << 10;
/// The room that any tree has enough with.
pub(super) const MOST_TREE_BYTES: usize = tree_bytes(crate::settings::MOST_PES);

/// The room that a tree needs in each arena.
pub(super) const fn tree_bytes(size: usize) -> usize {
    (1 + most_children(size)) * EDGE_BYTES
}

/// Two ranks that made different calls.
pub(super) type Discord = [usize; 2];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Letter {
    signature: Signature,
    /// A `Discord`, or two equal numbers if there is none.
    discord: [u32; 2],
    /// On the way up, the part of the round's bytes that `payload` starts with.
    part: [u32; 2],
    payload: [u8; PAYLOAD_BYTES],
}

impl Letter {
    fn discord(&self) -> Option<Discord> {
        Some(self.discord.map(|rank| rank as usize)).filter(|[one, other]| one != other)
    }
}

struct Edge {
    rank: usize,
    pe: usize,
    passage: Passage,
    /// The offsets of the words that announce a letter, in this PE's arena and in the peer's.
    own_signal: usize,
    peer_signal: usize,
}

/// How a collective treats its payload on the way.
pub(super) trait Fold {
    /// Merges a child's payload into this PE's. Children come in order of rank, and each stands for
    /// consecutive ranks.
    fn up(&mut self, own: &mut [u8], child: &[u8]);

    /// At the root, makes the answer from the merged payload.
    fn turn(&mut self, _own: &mut [u8]) {}

    /// Writes the answer for a child, given that for this PE. The last child comes first.
    fn down(&mut self, own: &[u8], child: &mut [u8]) {
        child.copy_from_slice(own);
    }

    /// Called again and again while this PE waits for a letter.
    fn meanwhile(&mut self) {}
}

impl<F: FnMut(&mut [u8], &[u8])> Fold for F {
    fn up(&mut self, own: &mut [u8], child: &[u8]) {
        self(own, child);
    }
}

pub(super) struct Tree {
    rank: usize,
    parent: Option<Edge>,
    children: Vec<Edge>,
    /// The number of the last round, which wraps.
    round: u64,
    /// Set during a round. If it is still set at the next, the turns are lost for good.
    in_round: bool,
}

impl Tree {
    /// # Safety
    ///
    /// The [`tree_bytes`] at `offset`, a multiple of 128, are zeroed and the tree's alone on all
    /// members.
    pub unsafe fn new(context: &DefaultContext, offset: usize, members: &Members) -> Self {
        let (rank, nodes) = (members.rank, members.nodes(context.job.pes_per_node));
        let edge = |rank, own_slot: usize, peer_slot: usize| {
            assert!(own_slot.max(peer_slot) * EDGE_BYTES < tree_bytes(members.size));
            let [own_signal, peer_signal] =
                [own_slot, peer_slot].map(|at| offset + at * EDGE_BYTES);
            let end = if own_slot == 0 { Passage::outbound } else { Passage::inbound };
            let (here, there) = (own_signal + SIGNAL_BYTES, peer_signal + SIGNAL_BYTES);
            let pe = members.pe_of(rank);
            Edge { rank, pe, passage: end(context, pe, here, there), own_signal, peer_signal }
        };
        let parent = parent_of(nodes, rank).map(|parent| {
            let place = children_of(nodes, parent).iter().position(|&child| child == rank);
            edge(parent, 0, 1 + place.expect("a rank is a child of its parent"))
        });
        let children = children_of(nodes, rank).into_iter().zip(1..);
        let children = children.map(|(child, slot)| edge(child, slot, 0)).collect();
        // The count wraps in the first rounds of every job, so that path cannot rot unseen.
        Self { rank, parent, children, round: u64::MAX - 2, in_round: false }
    }

    /// Folds the part of its payload that each PE has `given`, and leaves the answer in all of it.
    pub fn round(
        &mut self,
        context: &DefaultContext,
        call: &Call<'_>,
        payload: &mut [u8],
        mut given: Range<usize>,
        fold: &mut dyn Fold,
    ) -> Result<(), Discord> {
        if std::mem::replace(&mut self.in_round, true) {
            context.misuse(format_args!("made a collective call after the job had failed"));
        }
        self.round = self.round.wrapping_add(1);
        let (signature, bytes) = (call.signature(), payload.len());
        let mut discord = None;
        for child in &self.children {
            // SAFETY: this PE last wrote here in the round before.
            let letter = unsafe { self.receive(context, child, call, fold) };
            let differs = (letter.signature != signature).then_some([self.rank, child.rank]);
            discord = discord.or(differs).or(letter.discord());
            let part = letter.part[0] as usize..letter.part[1] as usize;
            if discord.is_none() && !part.is_empty() {
                fold.up(&mut payload[part.clone()], &letter.payload[..part.len()]);
                given = if given.is_empty() { part } else { given.start..part.end };
            }
        }
        if let Some(parent) = &self.parent {
            // SAFETY: the parent has answered the round before; and then this PE writes.
            let answer = unsafe {
                self.send(context, parent, discord, given.len(), |letter| {
                    letter.signature = signature;
                    letter.part = [given.start as u32, given.end as u32];
                    letter.payload[..given.len()].copy_from_slice(&payload[given]);
                });
                self.receive(context, parent, call, fold)
            };
            discord = answer.discord();
            if discord.is_none() {
                payload.copy_from_slice(&answer.payload[..bytes]);
            }
        } else {
            fold.turn(payload);
        }
        // The largest subtrees have the furthest to go.
        for child in self.children.iter().rev() {
            let write = |letter: &mut Letter| {
                if discord.is_none() {
                    fold.down(payload, &mut letter.payload[..bytes]);
                }
            };
            // SAFETY: the child's letter of this round has come.
            unsafe { self.send(context, child, discord, bytes, write) };
        }
        self.in_round = false;
        discord.map_or(Ok(()), Err)
    }

    /// # Safety
    ///
    /// The peer has the turn, or has just passed it. The letter is dropped before the next `send`.
    unsafe fn receive<'a>(
        &self,
        context: &DefaultContext,
        edge: &'a Edge,
        call: &Call<'_>,
        fold: &mut dyn Fold,
    ) -> &'a Letter {
        // SAFETY: reserved by the terms of `new`.
        let signal = |edge: &Edge| unsafe { &context.signal_words(edge.own_signal, 1)[0] };
        let late = || {
            let children = self.children.iter().filter(|it| signal(it).load(Acquire) != self.round);
            children.chain([edge]).map(|edge| edge.pe).collect()
        };
        let awaited = signal(edge);
        context.wait(call.what, &late, || {
            fold.meanwhile();
            (awaited.load(Acquire) == self.round).then_some(())
        });
        // SAFETY: the signal passes the turn, and any bytes are a `Letter`.
        unsafe { edge.passage.memory().cast().as_ref() }
    }

    /// # Safety
    ///
    /// This PE has the turn, which it loses.
    unsafe fn send(
        &self,
        context: &DefaultContext,
        edge: &Edge,
        discord: Option<Discord>,
        payload_bytes: usize,
        write: impl FnOnce(&mut Letter),
    ) {
        // SAFETY: the caller's terms, and any bytes are a `Letter`.
        let letter: &mut Letter = unsafe { edge.passage.memory().cast().as_mut() };
        letter.discord = discord.unwrap_or_default().map(|rank| rank as u32);
        write(letter);
        let bytes = 0..std::mem::offset_of!(Letter, payload) + payload_bytes;
        // SAFETY: the letter is reserved on both PEs, and the turn passes with the signal.
        unsafe { edge.passage.commit(context, bytes, edge.peer_signal, SignalOp::Set(self.round)) }
    }
}
