//! Sorts and merges 8-byte items a block at a time with AVX-512, on hops with few links.
//!
//! With few links, a scalar loop waits at each item for the cursor that the item before has just
//! moved. Here a cursor moves once for a whole block. That takes a pass over the block for each
//! link, so it is slower than the scalar loop from 6 to 8 links on. `WINDROW_SIMD=off` turns it off.
//! Wider items gain nothing from it: their scalar loop already waits for memory, not for cursors.
//! There is no AVX2 version, because that would gain only 12% with two links.
#![allow(unsafe_code)]

use std::arch::x86_64::{
    __m512i, _mm512_cmpeq_epi64_mask, _mm512_cmplt_epu64_mask, _mm512_cvtepu16_epi64,
    _mm512_mask_compress_epi64, _mm512_mask_expand_epi64, _mm512_max_epu64, _mm512_set1_epi64,
};
use std::collections::VecDeque;

use bytemuck::{Pod, Zeroable, bytes_of, cast, pod_read_unaligned};

use super::lanes::Lanes;

const MOST_LINKS: usize = 4;
/// The items in a block.
const BLOCK: usize = 64;
const WORD: usize = size_of::<u64>();

const VECTOR: usize = size_of::<__m512i>();

/// A block of words.
type Vectors = [__m512i; BLOCK * WORD / VECTOR];

/// Proof that this processor has AVX-512F and POPCNT.
#[derive(Clone, Copy)]
pub(super) struct Avx512(());

impl Avx512 {
    /// Returns `Some` if the settings and the processor allow AVX-512, the lanes are few, and each
    /// lane has a block of 8-byte records left.
    #[inline]
    pub fn for_lanes(lanes: &Lanes) -> Option<Self> {
        // VBMI2 is not used, but processors that predate it lower their clock for AVX-512.
        (lanes.len() <= MOST_LINKS
            && lanes.simd
            && lanes.all_have_words(BLOCK * WORD)
            && is_x86_feature_detected!("avx512vbmi2")
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("popcnt"))
        .then_some(Self(()))
    }

    /// Whether the items have 8 bytes, and may be enough to fill a block.
    #[inline(always)]
    pub fn suits_items<T>(items: &impl Iterator<Item = (usize, T)>) -> bool {
        size_of::<T>() == WORD && items.size_hint().1.is_none_or(|most| most >= BLOCK)
    }

    /// Writes items to the lanes of their destinations until a lane has less than a block left, and
    /// returns whether `items` has ended. An item whose destination has no lane goes to `rest`.
    #[inline(always)]
    pub fn scatter<T: Pod, const REPLIES: bool>(
        self,
        lanes: &mut Lanes,
        items: &mut impl Iterator<Item = (usize, T)>,
        rest: &mut VecDeque<(usize, T)>,
    ) -> bool {
        // SAFETY: `for_lanes` makes an `Avx512` only after it detects AVX-512F and POPCNT.
        unsafe { scatter::<T, REPLIES>(lanes, items, rest) }
    }

    /// Copies a reply into `out` from each link in `order`, in whole blocks, and returns how many.
    #[inline(always)]
    pub fn merge(self, lanes: &mut Lanes, order: &[u16], out: &mut [u8]) -> usize {
        // SAFETY: `for_lanes` makes an `Avx512` only after it detects AVX-512F and POPCNT.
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
fn scatter<T: Pod, const REPLIES: bool>(
    lanes: &mut Lanes,
    items: &mut impl Iterator<Item = (usize, T)>,
    rest: &mut VecDeque<(usize, T)>,
) -> bool {
    let mut block = Block::zeroed();
    let count = loop {
        if !lanes.all_have_words(BLOCK * WORD) {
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
        if REPLIES {
            lanes.order.append(block.links);
        }
    };
    for (&link, word) in block.links[..count].iter().zip(&block.words) {
        match lanes.claim_run(link, 1) {
            Some(place) => {
                place.copy_from_slice(bytes_of(word));
                if REPLIES {
                    lanes.order.append([link]);
                }
            }
            None => rest.push_back((link, pod_read_unaligned(bytes_of(word)))),
        }
    }
    count < BLOCK
}

/// Writes all of a block and returns true, or writes nothing if any of its lanes does not exist.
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
    lanes.claim_each::<{ BLOCK * WORD }>(|link, room| {
        let mut at = 0;
        for index in 0..links.len() {
            let mask = _mm512_cmpeq_epi64_mask(links[index], _mm512_set1_epi64(link as i64));
            // The store also writes junk after the link's words. The next store overwrites the
            // junk, or it lies past the buffer's last record.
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
    while count < orders.len().min(outs.len()) && lanes.all_have_words(BLOCK * WORD) {
        let (mut links, mut words) = (Vectors::zeroed(), Vectors::zeroed());
        for (links, &order) in links.iter_mut().zip(orders[count].as_chunks::<8>().0) {
            *links = _mm512_cvtepu16_epi64(cast(order));
        }
        lanes.claim_each::<{ BLOCK * WORD }>(|link, replies| {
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
