//! Where things lie in a buffer.
//!
//! ```text
//! ... tag 1 | tag 0 | header | item 0 | item 1 ...      reply 0 | reply 1 ...
//! ```
//!
//! Tags grow down from the header and items grow up, so a part-full buffer is one stretch of bytes,
//! and no tag disturbs an item's alignment. Replies overwrite their requests unless they are larger.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

/// Items start on a multiple of this, which is also a cache line.
pub(super) const ITEM_ALIGN: usize = 64;
pub(super) const TAG_BYTES: usize = size_of::<u32>();
pub(super) const HEADER_BYTES: usize = size_of::<Header>();

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    pub items: u32,
    /// Counts the buffers of a link, and wraps.
    pub sequence: u32,
    /// Not zero in the last buffer of a link's session.
    pub last: u32,
    /// Zero: room for an op type.
    pub op: u32,
}

/// The sizes of what a session carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Cargo {
    pub item_bytes: usize,
    /// Zero if items get no reply.
    pub reply_bytes: usize,
}

impl Cargo {
    /// The part of a buffer that one item takes up.
    pub fn footprint(&self, tagged: bool) -> usize {
        let apart = if self.reply_bytes > self.item_bytes { self.reply_bytes } else { 0 };
        self.item_bytes + apart + if tagged { TAG_BYTES } else { 0 }
    }
}

/// The memory of a buffer of this size, with its header and padding. It is an odd number of cache
/// lines, so that the same places in many buffers fall into different sets of the cache.
pub(super) fn slot_bytes(buffer_bytes: usize) -> usize {
    ((buffer_bytes + HEADER_BYTES).div_ceil(ITEM_ALIGN) + 2 | 1) * ITEM_ALIGN
}

/// The layout of the buffers of one hop during one session.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Frame {
    pub item_bytes: usize,
    pub reply_bytes: usize,
    pub tagged: bool,
    /// Items in a full buffer; at least one.
    pub capacity: usize,
    /// The offsets of the first item and the first reply.
    pub items_at: usize,
    pub replies_at: usize,
}

impl Frame {
    pub fn new(buffer_bytes: usize, cargo: Cargo, tagged: bool) -> Self {
        let Cargo { item_bytes, reply_bytes } = cargo;
        let capacity = buffer_bytes / cargo.footprint(tagged);
        let tag_bytes = if tagged { capacity * TAG_BYTES } else { 0 };
        let items_at = (tag_bytes + HEADER_BYTES).next_multiple_of(ITEM_ALIGN);
        let kept = if reply_bytes > item_bytes { capacity * item_bytes } else { 0 };
        let replies_at = items_at + kept.next_multiple_of(ITEM_ALIGN);
        Self { item_bytes, reply_bytes, tagged, capacity, items_at, replies_at }
    }

    pub fn header(&self) -> Range<usize> {
        self.items_at - HEADER_BYTES..self.items_at
    }

    /// The tags of the first `count` items, last item first.
    pub fn tags(&self, count: usize) -> Range<usize> {
        let end = self.header().start;
        end - if self.tagged { count * TAG_BYTES } else { 0 }..end
    }

    pub fn items(&self, count: usize) -> Range<usize> {
        self.items_at..self.items_at + count * self.item_bytes
    }

    pub fn replies(&self, count: usize) -> Range<usize> {
        self.replies_at..self.replies_at + count * self.reply_bytes
    }
}

/// Calls `$body` with `$size` as a constant if it is a common one, so that copies become moves.
macro_rules! with_size {
    ($size:expr, |$name:ident| $body:expr) => {
        with_size!(@ $size, $name, $body, 4, 8, 12, 16, 24, 32)
    };
    (@ $size:expr, $name:ident, $body:expr, $($common:literal),*) => {
        match $size {
            $($common => {
                let $name: usize = $common;
                $body
            })*
            $name => $body,
        }
    };
}
pub(super) use with_size;
