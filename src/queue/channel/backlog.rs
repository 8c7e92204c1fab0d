//! The backlog: a first-in, first-out store for the ops of one type that found no room in a send
//! buffer. Also the record format of a fixed-size op in a backlog.

use std::collections::VecDeque;
use std::ops::Range;

use bytemuck::Pod;

use crate::conveyor::{TAG_BYTES, read_record};

/// The usual capacity of a chunk. A chunk is freed as soon as its last op has been sent.
pub(crate) const CHUNK_BYTES: usize = 32 << 10;

/// Records, each an op and its destination, packed into chunks.
#[derive(Default)]
pub(crate) struct Backlog {
    /// Oldest first. Each chunk holds only whole records, at least one of which has not been
    /// removed.
    chunks: VecDeque<Vec<u8>>,
    /// The bytes at the start of the first chunk that have been removed.
    taken: usize,
    /// The bytes ever added.
    pub added: u64,
    /// The bytes ever removed; never more than `added`.
    pub removed: u64,
    /// The range of `added` that the program's latest push accounts for. All other bytes count as
    /// pushed by handlers.
    pub last_push: Range<u64>,
}

impl Backlog {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// The bytes that the backlog holds now.
    #[inline]
    pub fn bytes(&self) -> usize {
        (self.added - self.removed) as usize
    }

    /// The bytes held now that count as pushed by handlers.
    #[inline]
    pub fn spilled(&self) -> usize {
        self.bytes()
            - self.last_push.end.saturating_sub(self.last_push.start.max(self.removed)) as usize
    }

    /// Counts a record of this length as added, and returns the chunk that the caller must append
    /// the record to. With `alone`, the record gets a chunk to itself.
    #[inline]
    pub fn reserve(&mut self, bytes: usize, alone: bool) -> &mut Vec<u8> {
        if alone || self.chunks.back().is_none_or(|last| last.capacity() - last.len() < bytes) {
            let capacity = if alone { bytes } else { bytes.max(CHUNK_BYTES) };
            self.chunks.push_back(Vec::with_capacity(capacity));
        }
        self.added += bytes as u64;
        self.chunks.back_mut().expect("just made")
    }

    /// The remaining records of the oldest chunk.
    #[inline]
    pub fn front(&self) -> Option<&[u8]> {
        self.chunks.front().map(|chunk| &chunk[self.taken..])
    }

    /// Removes `bytes` from the start of [`Backlog::front`]. If that uses up the oldest chunk,
    /// returns the whole chunk.
    pub fn remove(&mut self, bytes: usize) -> Option<Vec<u8>> {
        (self.taken, self.removed) = (self.taken + bytes, self.removed + bytes as u64);
        self.chunks.pop_front_if(|chunk| chunk.len() == self.taken).inspect(|_| self.taken = 0)
    }
}

/// The length of a fixed-size op's record: the op, followed by its destination as a `u32`.
pub(crate) const fn record_bytes<T>() -> usize {
    size_of::<T>() + TAG_BYTES
}

#[inline(always)]
pub(crate) fn append<T: Pod>(records: &mut Vec<u8>, destination: usize, op: T) {
    records.extend_from_slice(bytemuck::bytes_of(&op));
    records.extend_from_slice(&(destination as u32).to_ne_bytes());
}

/// The destination and the op in one record.
#[inline(always)]
pub(crate) fn read<T: Pod>(record: &[u8]) -> (usize, T) {
    let (op, destination) = read_record(record);
    (destination as usize, bytemuck::pod_read_unaligned(op))
}

#[inline(always)]
pub(crate) fn read_all<T: Pod>(records: &[u8]) -> impl ExactSizeIterator<Item = (usize, T)> {
    records.chunks_exact(record_bytes::<T>()).map(read)
}
