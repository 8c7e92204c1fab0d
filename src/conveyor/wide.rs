//! Sorts and merges words a block at a time with AVX-512, where there are few links.
//!
//! With few links, each item waits for the cursor that the one before has just moved. Here a cursor
//! moves once for a block. That takes a pass over the block for each link, so it loses with many.
#![allow(unsafe_code)]

use std::arch::x86_64::{
    __m512i, _mm512_cmpeq_epi64_mask, _mm512_cmplt_epu64_mask, _mm512_cvtepu16_epi64,
    _mm512_mask_compress_epi64, _mm512_mask_expand_epi64, _mm512_max_epu64, _mm512_set1_epi64,
};
use std::collections::VecDeque;

use bytemuck::{Pod, Zeroable, bytes_of, cast, pod_read_unaligned};

use super::lanes::Lanes;
use super::reply_order::ReplyOrder;

const MOST_LINKS: usize = 4;
const BLOCK: usize = 64;
const WORD: usize = size_of::<u64>();

const VECTOR: usize = size_of::<__m512i>();

/// A block of words.
type Vectors = [__m512i; BLOCK * WORD / VECTOR];

/// Shows that this processor has the instructions.
#[derive(Clone, Copy)]
pub(super) struct Wide(());

impl Wide {
    /// If these lanes are few, and each has a block of words left.
    #[inline]
    pub fn suiting(lanes: &Lanes) -> Option<Self> {
        // Processors from before VBMI2 lower their clock for such instructions.
        (lanes.len() <= MOST_LINKS
            && lanes.record_bytes() == WORD
            && lanes.all_have(BLOCK * WORD)
            && is_x86_feature_detected!("avx512vbmi2")
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("popcnt"))
        .then_some(Self(()))
    }

    /// Whether a block is worth starting.
    #[inline(always)]
    pub fn takes<T>(items: &impl Iterator<Item = (usize, T)>) -> bool {
        size_of::<T>() == WORD && items.size_hint().1.is_none_or(|most| most >= BLOCK)
    }

    /// Writes items to the lanes of their destinations, until one has less than a block left. A
    /// missing lane leaves items in `rest`. Returns whether `items` has ended.
    #[inline(always)]
    pub fn sort<T: Pod, const REPLIES: bool>(
        self,
        lanes: &mut Lanes,
        trail: &mut ReplyOrder,
        items: &mut impl Iterator<Item = (usize, T)>,
        rest: &mut VecDeque<(usize, T)>,
    ) -> bool {
        // SAFETY: `self` exists.
        unsafe { sort::<T, REPLIES>(lanes, trail, items, rest) }
    }

    /// Reads a word from each link in `order`, as far as whole blocks go. Returns how many.
    #[inline(always)]
    pub fn merge(self, lanes: &mut Lanes, order: &[u16], out: &mut [u8]) -> usize {
        // SAFETY: `self` exists.
        unsafe { merge(lanes, order, out) }
    }
}

#[derive(Zeroable)]
#[repr(C, align(64))]
struct Block {
    links: [usize; BLOCK],
    words: [u64; BLOCK],
}

#[inline(never)]
#[target_feature(enable = "avx512f,popcnt")]
fn sort<T: Pod, const REPLIES: bool>(
    lanes: &mut Lanes,
    trail: &mut ReplyOrder,
    items: &mut impl Iterator<Item = (usize, T)>,
    rest: &mut VecDeque<(usize, T)>,
) -> bool {
    let (mut block, mut pen) = (Block::zeroed(), trail.pen::<REPLIES>());
    let count = loop {
        if !lanes.all_have(BLOCK * WORD) {
            return false;
        }
        let mut count = 0;
        for (index, (link, item)) in (0..BLOCK).zip(&mut *items) {
            (block.links[index], block.words[index]) = (link, pod_read_unaligned(bytes_of(&item)));
            count = index + 1;
        }
        if count < BLOCK || !write(lanes, &block) {
            break count;
        }
        pen.note(block.links);
    };
    for (&link, word) in block.links[..count].iter().zip(&block.words) {
        match lanes.claim_run(link, 1) {
            Some(place) => {
                place.copy_from_slice(bytes_of(word));
                pen.note([link]);
            }
            None => rest.push_back((link, pod_read_unaligned(bytes_of(word)))),
        }
    }
    count < BLOCK
}

/// Writes all of a block, or none of it if a lane is missing.
#[inline]
#[target_feature(enable = "avx512f,popcnt")]
fn write(lanes: &mut Lanes, block: &Block) -> bool {
    let [links, words]: [Vectors; 2] = [cast(block.links), cast(block.words)];
    let mut last = links[0];
    for links in links {
        last = _mm512_max_epu64(last, links);
    }
    if _mm512_cmplt_epu64_mask(last, _mm512_set1_epi64(lanes.len() as i64)) != u8::MAX {
        return false;
    }
    lanes.pass_each::<{ BLOCK * WORD }>(|link, room| {
        let mut at = 0;
        for index in 0..links.len() {
            let mask = _mm512_cmpeq_epi64_mask(links[index], _mm512_set1_epi64(link as i64));
            // What follows the link's own words is overwritten, or lies past the buffer's count.
            let packed = _mm512_mask_compress_epi64(words[index], mask, words[index]);
            room[at..at + VECTOR].copy_from_slice(bytes_of(&packed));
            at += mask.count_ones() as usize * WORD;
        }
        at
    });
    true
}

#[inline(never)]
#[target_feature(enable = "avx512f,popcnt")]
fn merge(lanes: &mut Lanes, order: &[u16], out: &mut [u8]) -> usize {
    let (orders, outs) = (order.as_chunks::<BLOCK>().0, out.as_chunks_mut::<{ BLOCK * WORD }>().0);
    let mut count = 0;
    while count < orders.len().min(outs.len()) && lanes.all_have(BLOCK * WORD) {
        let (mut links, mut words) = (Vectors::zeroed(), Vectors::zeroed());
        for (links, &order) in links.iter_mut().zip(orders[count].as_chunks::<8>().0) {
            *links = _mm512_cvtepu16_epi64(cast(order));
        }
        lanes.pass_each::<{ BLOCK * WORD }>(|link, replies| {
            let mut at = 0;
            for index in 0..links.len() {
                let mask = _mm512_cmpeq_epi64_mask(links[index], _mm512_set1_epi64(link as i64));
                let packed = pod_read_unaligned(&replies[at..at + VECTOR]);
                words[index] = _mm512_mask_expand_epi64(words[index], mask, packed);
                at += mask.count_ones() as usize * WORD;
            }
            at
        });
        outs[count] = cast(words);
        count += 1;
    }
    count * BLOCK
}
