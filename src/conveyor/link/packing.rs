//! Packs the records of a buffer into their significant bits, for a link that crosses a network.
//!
//! Records are read as *columns* of 32-bit words. Each column is stored as a stream of bits, with as
//! many bits for each word as the column's largest word needs. So an 8-byte index below 2^24 travels
//! in 24 bits.
//!
//! The packed bytes replace the records, and a [`Descriptor`] goes in the padding before the buffer's
//! header. A buffer that would not shrink is sent unchanged, with no descriptor.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::conveyor::layout::{HEADER, with_size};

const WORD: usize = size_of::<u32>();
/// Longer records are read as one column, or as two if they could be made of 8-byte words.
const MOST_COLUMNS: usize = 16;
/// A stream is read and written 8 bytes at a time, so the scratch space has this much to spare.
const SLACK: usize = size_of::<u64>();

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Descriptor {
    /// The length of all the streams, plus one. Zero if the buffer is not packed.
    mark: u32,
    /// The bits of a word, for each column.
    widths: [u8; MOST_COLUMNS],
}

/// Items and replies have separate descriptors, because a slot's two copies each keep the descriptor
/// that was last written there. The value is the descriptor's offset in the slot.
#[derive(Clone, Copy)]
pub(crate) enum Direction {
    Items = 24,
    Replies = 0,
}

impl Direction {
    fn descriptor(self) -> Range<usize> {
        // An unpacked buffer is sent from its header's start, rounded down to a multiple of 8.
        const { assert!(Self::Items as usize + size_of::<Descriptor>() <= HEADER.start / 8 * 8) };
        self as usize..self as usize + size_of::<Descriptor>()
    }
}

pub(crate) struct Packer {
    scratch: Box<[u8]>,
}

impl Packer {
    pub fn new(slot_bytes: usize) -> Self {
        Self { scratch: vec![0; slot_bytes + SLACK].into() }
    }

    /// Packs the range `records` of a slot, whose records have `size` bytes. Returns the range to send
    /// in place of the header and the records; or `None`, with the slot unchanged, if that is no shorter.
    pub fn pack(
        &mut self,
        slot: &mut [u8],
        records: Range<usize>,
        size: usize,
        direction: Direction,
    ) -> Option<Range<usize>> {
        let (row, plain) = (row_bytes(size)?, &slot[records]);
        let widths = with_size!(row, ROW => widths(plain, if ROW == 0 { row } else { ROW }));
        let stream_bytes = |&width: &u8| (plain.len() / row * usize::from(width)).div_ceil(8);
        let length: usize = widths.iter().map(stream_bytes).sum();
        let sent = direction.descriptor().start..HEADER.end + length;
        if sent.len() >= plain.len() {
            return None;
        }
        let mut start = 0;
        for (column, width) in widths.iter().enumerate().filter(|(_, width)| **width > 0) {
            let stream = &mut self.scratch[start..];
            with_size!(row, ROW => pack_column(plain, if ROW == 0 { row } else { ROW }, column, *width, stream));
            start += stream_bytes(width);
        }
        slot[HEADER.end..sent.end].copy_from_slice(&self.scratch[..length]);
        let descriptor = Descriptor { mark: length as u32 + 1, widths };
        slot[direction.descriptor()].copy_from_slice(bytemuck::bytes_of(&descriptor));
        Some(sent)
    }

    /// Restores the range `records` of a slot that has arrived, if the slot is packed.
    pub fn unpack(
        &mut self,
        slot: &mut [u8],
        records: Range<usize>,
        size: usize,
        direction: Direction,
    ) {
        let Descriptor { mark, widths } =
            bytemuck::pod_read_unaligned(&slot[direction.descriptor()]);
        let (Some(length), Some(row)) = ((mark as usize).checked_sub(1), row_bytes(size)) else {
            return;
        };
        slot[direction.descriptor()].fill(0);
        self.scratch[..length].copy_from_slice(&slot[HEADER.end..][..length]);
        let (plain, mut start) = (&mut slot[records], 0);
        plain.fill(0);
        for (column, &width) in widths.iter().enumerate().filter(|(_, width)| **width > 0) {
            let stream = &self.scratch[start..];
            with_size!(row, ROW => unpack_column(plain, if ROW == 0 { row } else { ROW }, column, width, stream));
            start += (plain.len() / row * usize::from(width)).div_ceil(8);
        }
    }
}

/// The distance between two words of a column, or `None` if records of this size are not whole words.
fn row_bytes(size: usize) -> Option<usize> {
    let long = if size.is_multiple_of(2 * WORD) { 2 * WORD } else { WORD };
    size.is_multiple_of(WORD).then_some(if size <= MOST_COLUMNS * WORD { size } else { long })
}

#[inline(always)]
fn word_at(row: &[u8], column: usize) -> u32 {
    bytemuck::pod_read_unaligned(&row[column * WORD..][..WORD])
}

#[inline(always)]
fn widths(plain: &[u8], row_bytes: usize) -> [u8; MOST_COLUMNS] {
    // Several rows at a time make whole vectors, for any size that is known at compile time.
    const ROWS: usize = 8;
    let (columns, mut unions) = (row_bytes / WORD, [0_u32; ROWS * MOST_COLUMNS]);
    let mut add = |rows: &[u8]| {
        for (union, word) in unions.iter_mut().zip(rows.as_chunks().0) {
            *union |= u32::from_ne_bytes(*word);
        }
    };
    let mut groups = plain.chunks_exact(ROWS * row_bytes);
    groups.by_ref().for_each(&mut add);
    add(groups.remainder());
    let mut widths = [0; MOST_COLUMNS];
    for (index, union) in unions[..ROWS * columns].iter().enumerate() {
        widths[index % columns] =
            widths[index % columns].max((u32::BITS - union.leading_zeros()) as u8);
    }
    widths
}

#[inline(always)]
fn pack_column(plain: &[u8], row_bytes: usize, column: usize, width: u8, stream: &mut [u8]) {
    // `pending` holds the `bits` bits, fewer than 8, that do not yet fill the byte at `at`.
    let (mut pending, mut bits, mut at) = (0_u64, 0, 0);
    for row in plain.chunks_exact(row_bytes) {
        pending |= u64::from(word_at(row, column)) << bits;
        stream[at..at + SLACK].copy_from_slice(&pending.to_le_bytes());
        bits += usize::from(width);
        (pending, at, bits) = (pending >> (bits & !7), at + bits / 8, bits % 8);
    }
}

#[inline(always)]
fn unpack_column(plain: &mut [u8], row_bytes: usize, column: usize, width: u8, stream: &[u8]) {
    let mask = ((1_u64 << width) - 1) as u32;
    for (index, row) in plain.chunks_exact_mut(row_bytes).enumerate() {
        let bit = index * usize::from(width);
        let bits =
            u64::from_le_bytes(bytemuck::pod_read_unaligned(&stream[bit / 8..bit / 8 + SLACK]));
        let word = (bits >> (bit % 8)) as u32 & mask;
        row[column * WORD..][..WORD].copy_from_slice(&word.to_ne_bytes());
    }
}
