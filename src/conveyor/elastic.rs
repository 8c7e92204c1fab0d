//! Items of any length, as runs of words in a buffer.
//!
//! The first word of a run has the item's length and its tag. The item follows, unless it is too
//! large for a buffer: then it is [hauled](super::haul), and the word only keeps its place in line.

use super::buffer::Frame;
use super::outlet::Outlet;
use super::route::Step;

pub(crate) const WORD_BYTES: usize = 8;

pub(crate) struct Run<'a> {
    pub tag: u32,
    pub length: usize,
    /// `None` if the item is hauled.
    pub item: Option<&'a [u8]>,
}

impl Frame {
    /// Whether an item is too large for a buffer.
    #[inline]
    pub(crate) fn hauls(&self, length: usize) -> bool {
        length > (self.capacity - 1) * WORD_BYTES
    }

    /// The words that an item takes in a buffer.
    #[inline]
    pub(crate) fn words(&self, length: usize) -> usize {
        1 + if self.hauls(length) { 0 } else { length.div_ceil(WORD_BYTES) }
    }

    /// The run that `words` starts with.
    #[inline]
    pub(crate) fn first_run<'a>(&self, words: &'a [u8]) -> Run<'a> {
        let (head, rest) = words.split_at(WORD_BYTES);
        let [length, tag]: [u32; 2] = bytemuck::pod_read_unaligned(head);
        let length = length as usize;
        Run { tag, length, item: (!self.hauls(length)).then(|| &rest[..length]) }
    }
}

impl Outlet {
    /// Writes the run of an item to a link's open buffer, if that has room. `parts` are the item,
    /// and are left out if it is hauled.
    #[inline]
    pub(crate) fn write_run(
        &mut self,
        link: usize,
        tag: u32,
        length: usize,
        parts: [&[u8]; 2],
    ) -> bool {
        let words = self.frame.words(length);
        let Some(run) = self.lanes.claim_run(link, words) else { return false };
        let (head, rest) = run.split_at_mut(WORD_BYTES);
        head.copy_from_slice(bytemuck::bytes_of(&[length as u32, tag]));
        if words > 1 {
            let (first, second) = rest[..length].split_at_mut(parts[0].len());
            first.copy_from_slice(parts[0]);
            second.copy_from_slice(parts[1]);
        }
        self.continued[link] += words as u32 - 1;
        true
    }

    /// As [`Outlet::write_run`], in the link's next buffer if need be. False if it has no credit.
    #[inline]
    pub(crate) fn push_run(
        &mut self,
        link: usize,
        tag: u32,
        length: usize,
        parts: [&[u8]; 2],
    ) -> bool {
        self.write_run(link, tag, length, parts)
            || self.turn(link) && self.write_run(link, tag, length, parts)
    }
}

/// Writes runs to the buffers of their next hop until a link has no credit, and returns the rest.
pub(crate) fn forward<'a>(outlet: &mut Outlet, mut words: &'a [u8], step: impl Step) -> &'a [u8] {
    while !words.is_empty() {
        let Run { tag, length, item } = outlet.frame.first_run(words);
        let (link, tag) = step.forward(tag);
        if !outlet.push_run(link, tag, length, [&[], item.unwrap_or_default()]) {
            break;
        }
        words = &words[outlet.frame.words(length) * WORD_BYTES..];
    }
    words
}
