//! Where things lie in a buffer.
//!
//! A header comes first, and then a record for each item: the item, followed by a tag if it is to
//! be forwarded or has an origin. Users see items only once any tags are taken out, so tags disturb
//! no alignment. Replies overwrite their requests, unless they are larger and lie behind them.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::rma::Volume;

/// Items start on a multiple of this, which is also a cache line.
pub(super) const ITEM_ALIGN: usize = 64;
pub(crate) const TAG_BYTES: usize = size_of::<u32>();
pub(super) const HEADER: Range<usize> = ITEM_ALIGN - size_of::<Header>()..ITEM_ALIGN;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    pub records: u32,
    /// Fewer, if items are elastic.
    pub items: u32,
    /// Counts the buffers of a link, and wraps.
    pub sequence: u32,
    /// Not zero in the last buffer of a link's session.
    pub last: u32,
}

/// The sizes of what a session carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ItemLayout {
    pub item_bytes: usize,
    /// Zero if items get no reply.
    pub reply_bytes: usize,
    /// Whether items vary in length. Each is then a run of records of `item_bytes`, and has its tag
    /// in the first.
    pub elastic: bool,
}

impl ItemLayout {
    /// The part of a buffer that one item takes up.
    pub fn footprint(&self, tagged: bool) -> usize {
        let apart = if self.reply_bytes > self.item_bytes { self.reply_bytes } else { 0 };
        self.item_bytes + apart + if tagged { TAG_BYTES } else { 0 }
    }
}

/// The memory of a buffer of this size, with its header and padding. It is an odd number of cache
/// lines, so that the same places in many buffers fall into different sets of the cache.
pub(super) fn slot_bytes(buffer_bytes: usize) -> usize {
    ((buffer_bytes.div_ceil(ITEM_ALIGN) + 1) | 1) * ITEM_ALIGN
}

/// The layout of the buffers of one hop during one session.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct BufferLayout {
    pub item_bytes: usize,
    pub reply_bytes: usize,
    /// An item and any tag.
    pub record_bytes: usize,
    /// Items in a full buffer; at least one.
    pub capacity: usize,
    pub elastic: bool,
    pub replies_at: usize,
}

impl BufferLayout {
    pub fn new(buffer_bytes: usize, layout: ItemLayout, tagged: bool) -> Self {
        let ItemLayout { item_bytes, reply_bytes, elastic } = layout;
        let tagged = tagged && !elastic;
        let record_bytes = item_bytes + if tagged { TAG_BYTES } else { 0 };
        let capacity = buffer_bytes / layout.footprint(tagged);
        let kept = if reply_bytes > item_bytes { capacity * record_bytes } else { 0 };
        Self {
            item_bytes,
            reply_bytes,
            record_bytes,
            capacity,
            elastic,
            replies_at: HEADER.end + kept,
        }
    }

    /// The load of these items, which take so many records.
    pub fn load(&self, items: usize, records: usize) -> Volume {
        Volume { ops: items, bytes: records * self.item_bytes }
    }

    pub fn is_tagged(&self) -> bool {
        self.record_bytes > self.item_bytes
    }

    #[inline]
    pub fn records(&self, count: usize) -> Range<usize> {
        HEADER.end..HEADER.end + count * self.record_bytes
    }

    #[inline]
    pub fn replies(&self, count: usize) -> Range<usize> {
        self.replies_at..self.replies_at + count * self.reply_bytes
    }
}

/// Fills a record, which has room for the tag or not.
#[inline(always)]
pub(super) fn write_record(record: &mut [u8], item: &[u8], tag: u32) {
    let (head, tail) = record.split_at_mut(item.len());
    head.copy_from_slice(item);
    if let Some(place) = tail.first_chunk_mut() {
        *place = tag.to_ne_bytes();
    }
}

/// The item and the tag of a record that has one.
#[inline(always)]
pub(crate) fn read_record(record: &[u8]) -> (&[u8], u32) {
    let (item, tag) = record.split_last_chunk().expect("the record has a tag");
    (item, u32::from_ne_bytes(*tag))
}

/// Runs `$body` with a constant that is `$size` if that is a common one, so that copies become
/// moves; and else zero.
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
