//! The format of a buffer.
//!
//! A buffer starts with a header, which is followed by a *record* for each item: the item, and then
//! a 32-bit *tag* if the item will be forwarded or carries its origin. Tags are removed before a
//! user sees the items, so they do not disturb alignment. Replies overwrite their requests, except
//! that replies larger than the requests are placed after all the records.
//!
//! An *elastic* item has any length, and is stored as a *run* of 8-byte records. The first record
//! holds the length and the tag, and the item follows. A *large* item, which would not fit an empty
//! buffer, moves by rendezvous instead: its run is only the first record, which announces the item
//! and keeps it in order with the others.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::rma::Volume;

/// The first item of a buffer starts on a multiple of this, which is also a cache line.
pub(super) const ITEM_ALIGN: usize = 64;
pub(crate) const TAG_BYTES: usize = size_of::<u32>();
/// The place of the [`Header`]. The records start at its end.
pub(super) const HEADER: Range<usize> = ITEM_ALIGN - size_of::<Header>()..ITEM_ALIGN;
/// The size of a record of an elastic item.
const WORD_BYTES: usize = 8;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    pub records: u32,
    /// Equals `records` unless items are elastic.
    pub items: u32,
    /// Counts the buffers of a link, and wraps.
    pub sequence: u32,
}

/// The sizes of the items of a session.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ItemLayout {
    /// The size of an item, or of one record of an elastic item.
    pub(crate) item_bytes: usize,
    /// Zero if items get no reply.
    pub(super) reply_bytes: usize,
    pub(crate) elastic: bool,
}

impl ItemLayout {
    /// Items of any length.
    pub const ELASTIC: Self = Self { item_bytes: WORD_BYTES, reply_bytes: 0, elastic: true };

    /// Items of one nonzero size. `reply_bytes` is zero if the items get no reply.
    pub fn fixed(item_bytes: usize, reply_bytes: usize) -> Self {
        Self { item_bytes, reply_bytes, elastic: false }
    }

    /// Whether items have one size and get no reply.
    pub fn is_plain(&self) -> bool {
        self.reply_bytes == 0 && !self.elastic
    }

    /// The bytes of a buffer that one item takes, with its tag and its reply.
    pub(super) fn footprint(&self, tagged: bool) -> usize {
        let apart = if self.reply_bytes > self.item_bytes { self.reply_bytes } else { 0 };
        self.item_bytes + apart + if tagged { TAG_BYTES } else { 0 }
    }
}

/// The memory that a buffer of this size takes, with its header and padding. The result is an odd
/// number of cache lines, so that equal offsets in many buffers fall into different cache sets.
pub(super) fn slot_bytes(buffer_bytes: usize) -> usize {
    ((buffer_bytes.div_ceil(ITEM_ALIGN) + 1) | 1) * ITEM_ALIGN
}

/// The layout of the buffers of one hop during one session.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct BufferLayout {
    pub item: ItemLayout,
    /// The size of an item and any tag.
    pub record_bytes: usize,
    /// The records in a full buffer; at least one.
    pub capacity: usize,
    /// The offset of the first reply.
    replies_at: usize,
}

/// An elastic item as it lies in a buffer.
pub(super) struct Run<'a> {
    pub tag: u32,
    /// The length of the item. For a large item it saturates at `u32::MAX`.
    pub length: usize,
    /// `None` if the item is large.
    pub item: Option<&'a [u8]>,
}

impl BufferLayout {
    pub fn new(buffer_bytes: usize, item: ItemLayout, tagged: bool) -> Self {
        let tagged = tagged && !item.elastic;
        let record_bytes = item.item_bytes + if tagged { TAG_BYTES } else { 0 };
        let capacity = buffer_bytes / item.footprint(tagged);
        let kept = if item.reply_bytes > item.item_bytes { capacity * record_bytes } else { 0 };
        Self { item, record_bytes, capacity, replies_at: HEADER.end + kept }
    }

    /// The volume of `items` items that take `records` records, not counting tags.
    pub fn volume(&self, items: usize, records: usize) -> Volume {
        Volume { ops: items, bytes: records * self.item.item_bytes }
    }

    /// Whether each record ends with a tag.
    pub fn is_tagged(&self) -> bool {
        self.record_bytes > self.item.item_bytes
    }

    /// The place of the first `count` records.
    #[inline]
    pub fn records(&self, count: usize) -> Range<usize> {
        HEADER.end..HEADER.end + count * self.record_bytes
    }

    /// The place of the first `count` replies.
    #[inline]
    pub fn replies(&self, count: usize) -> Range<usize> {
        self.replies_at..self.replies_at + count * self.item.reply_bytes
    }

    /// Whether an elastic item of this length would not fit an empty buffer.
    #[inline]
    pub fn is_large(&self, length: usize) -> bool {
        length > (self.capacity - 1) * WORD_BYTES
    }

    /// The records in the run of an elastic item of this length.
    #[inline]
    pub fn run_records(&self, length: usize) -> usize {
        1 + if self.is_large(length) { 0 } else { length.div_ceil(WORD_BYTES) }
    }

    /// The run that `records` starts with.
    #[inline]
    pub fn read_run<'a>(&self, records: &'a [u8]) -> Run<'a> {
        let (head, rest) = records.split_at(WORD_BYTES);
        let [length, tag]: [u32; 2] = bytemuck::pod_read_unaligned(head);
        let length = length as usize;
        Run { tag, length, item: (!self.is_large(length)).then(|| &rest[..length]) }
    }
}

/// Fills a run. `parts` are the bytes of the item in order, and are both empty if it is large.
#[inline]
pub(super) fn write_run(run: &mut [u8], tag: u32, length: usize, parts: [&[u8]; 2]) {
    let (head, rest) = run.split_at_mut(WORD_BYTES);
    head.copy_from_slice(bytemuck::bytes_of(&[length.try_into().unwrap_or(u32::MAX), tag]));
    let (first, second) = rest.split_at_mut(parts[0].len());
    first.copy_from_slice(parts[0]);
    second[..parts[1].len()].copy_from_slice(parts[1]);
}

/// Fills a record. The tag is left out if the record is no longer than the item.
#[inline(always)]
pub(super) fn write_record(record: &mut [u8], item: &[u8], tag: u32) {
    let (head, tail) = record.split_at_mut(item.len());
    head.copy_from_slice(item);
    if let Some(place) = tail.first_chunk_mut() {
        *place = tag.to_ne_bytes();
    }
}

/// Splits a tagged record into its item and its tag.
#[inline(always)]
pub(crate) fn read_record(record: &[u8]) -> (&[u8], u32) {
    let (item, tag) = record.split_last_chunk().expect("the record has a tag");
    (item, u32::from_ne_bytes(*tag))
}

/// Runs `$body` with the constant `$name`, which equals `$size` if that is a common item size, and
/// is zero otherwise. A copy of a constant size compiles to a few moves.
macro_rules! with_size {
    ($size:expr, $name:ident => $body:expr) => {
        with_size!(@ $size, $name, $body, 4, 8, 12, 16, 24, 32)
    };
    (@ $size:expr, $name:ident, $body:expr, $($common:literal),*) => {
        match $size {
            $($common => {
                const $name: usize = $common;
                $body
            })*
            _ => {
                const $name: usize = 0;
                $body
            }
        }
    };
}
pub(super) use with_size;
