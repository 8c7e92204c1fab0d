//! Items of any length, as runs of words in a buffer.
//!
//! The first word of a run has the item's length and its tag. The item follows, unless it is too
//! large for a buffer: then it is [hauled](super::rendezvous), and the word only keeps its place in line.

use std::borrow::Cow;

use super::buffer::BufferLayout;
use super::engine::Engine;
use super::receiver::ReceiveBuffer;
use super::route::Step;
use super::sender::HopSender;

pub(super) const WORD_BYTES: usize = 8;

pub(super) struct Run<'a> {
    pub tag: u32,
    pub length: usize,
    /// `None` if the item is hauled.
    pub item: Option<&'a [u8]>,
}

impl BufferLayout {
    /// Whether an item is too large for a buffer.
    #[inline]
    pub(super) fn is_large(&self, length: usize) -> bool {
        length > (self.capacity - 1) * WORD_BYTES
    }

    /// The words that an item takes in a buffer.
    #[inline]
    pub(super) fn words(&self, length: usize) -> usize {
        1 + if self.is_large(length) { 0 } else { length.div_ceil(WORD_BYTES) }
    }

    /// The run that `words` starts with.
    #[inline]
    pub(super) fn first_run<'a>(&self, words: &'a [u8]) -> Run<'a> {
        let (head, rest) = words.split_at(WORD_BYTES);
        let [length, tag]: [u32; 2] = bytemuck::pod_read_unaligned(head);
        let length = length as usize;
        Run { tag, length, item: (!self.is_large(length)).then(|| &rest[..length]) }
    }
}

impl HopSender {
    /// Writes the run of an item to a link's open buffer, if that has room. `parts` are the item,
    /// and are left out if it is hauled.
    #[inline]
    pub(super) fn write_run(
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

    /// As [`HopSender::write_run`], in the link's next buffer if need be. False if it has no credit.
    #[inline]
    pub(super) fn push_run(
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
pub(super) fn forward<'a>(
    sender: &mut HopSender,
    mut words: &'a [u8],
    step: impl Step,
) -> &'a [u8] {
    while !words.is_empty() {
        let Run { tag, length, item } = sender.frame.first_run(words);
        let (link, tag) = step.forward(tag);
        if !sender.push_run(link, tag, length, [&[], item.unwrap_or_default()]) {
            break;
        }
        words = &words[sender.frame.words(length) * WORD_BYTES..];
    }
    words
}

impl Engine {
    /// Whether an elastic item of this length exceeds a buffer, and needs [`Engine::push_large`].
    #[inline]
    pub fn is_large(&self, length: usize) -> bool {
        self.sender.frame.is_large(length)
    }

    /// Writes the concatenation of `parts` as one elastic item, if the destination's open buffer
    /// has room. Returns false for a large item.
    #[inline]
    #[track_caller]
    pub fn write_elastic(&mut self, destination: usize, parts: [&[u8]; 2]) -> bool {
        let (link, length) = (self.link_to(destination), parts[0].len() + parts[1].len());
        !self.is_large(length) && self.sender.write_run(link, destination as u32, length, parts)
    }

    /// As [`Engine::write_elastic`], but opens the next buffer if need be. Returns false if the
    /// link has no credit, or if the item is large.
    #[inline]
    #[track_caller]
    pub fn push_elastic(&mut self, destination: usize, parts: [&[u8]; 2]) -> bool {
        self.write_elastic(destination, parts)
            || !self.is_large(parts[0].len() + parts[1].len())
                && self.make_room(destination)
                && self.write_elastic(destination, parts)
    }

    /// Pushes a [large](Engine::is_large) item: the last `length` bytes of the vector that `take`
    /// returns. The engine keeps the vector until the destination has fetched the item.
    ///
    /// Returns false without calling `take` if the link has no credit, or if an earlier large item
    /// has not been fetched yet.
    #[track_caller]
    pub fn push_large(
        &mut self,
        destination: usize,
        length: usize,
        take: impl FnOnce() -> Vec<u8>,
    ) -> bool {
        let link = self.link_to(destination);
        let is_announced = self.large_bytes().is_none()
            && self.sender.push_run(link, destination as u32, length, [&[], &[]]);
        if let (Some(rendezvous), true) = (&self.rendezvous, is_announced) {
            rendezvous.send(self.members.pe_of(destination), take(), length);
            self.sender.flush(link);
        }
        is_announced
    }

    /// Reads the elastic item that starts at record `*next` of `buffer`, moves `*next` past the
    /// item, and returns the item's origin and bytes.
    ///
    /// Returns `None` while a large item is being fetched. Repeat the call for the same item, after
    /// making progress, before reading any other.
    #[inline]
    pub fn read_elastic<'a>(
        &self,
        buffer: &'a ReceiveBuffer,
        next: &mut usize,
    ) -> Option<(usize, Cow<'a, [u8]>)> {
        let frame = &self.receiver.frame;
        let Run { tag, length, item } = frame.first_run(&buffer.slot[frame.records(*next).end..]);
        let origin = if self.plan.routes.hops == 1 { buffer.source } else { tag } as usize;
        let item = match item {
            Some(item) => Cow::Borrowed(item),
            None => self.rendezvous.as_ref()?.receive(self.members.pe_of(origin), length)?.into(),
        };
        *next += frame.words(length);
        Some((origin, item))
    }

    /// The length of the large item that this PE is sending, if there is one.
    pub(super) fn large_bytes(&self) -> Option<usize> {
        self.rendezvous.as_ref()?.sending()
    }
}
