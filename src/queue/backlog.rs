//! The ops of one type that have found no room in a buffer yet, oldest first.

use std::collections::VecDeque;
use std::ops::Range;

use bytemuck::Pod;

use crate::conveyor::{TAG_BYTES, read_record};

/// A chunk grows to about this size. So memory goes back as soon as its ops have left.
pub(super) const CHUNK_BYTES: usize = 32 << 10;

#[derive(Default)]
pub(super) struct Backlog {
    /// Each has whole records, and at least one that has not been taken.
    chunks: VecDeque<Vec<u8>>,
    /// Bytes of the first chunk that have been taken.
    taken: usize,
    /// Bytes ever added, and ever taken.
    pub added: u64,
    pub removed: u64,
    /// Which of those the program's last push added. The others are its handlers'.
    pub pushed: Range<u64>,
}

impl Backlog {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        (self.added - self.removed) as usize
    }

    /// The bytes that handlers have added.
    #[inline]
    pub fn spilled(&self) -> usize {
        self.bytes() - self.pushed.end.saturating_sub(self.pushed.start.max(self.removed)) as usize
    }

    /// The chunk to append a record of this length to. One that is `alone` shares it with no other.
    #[inline]
    pub fn room(&mut self, bytes: usize, alone: bool) -> &mut Vec<u8> {
        if alone || self.chunks.back().is_none_or(|last| last.capacity() - last.len() < bytes) {
            let capacity = if alone { bytes } else { bytes.max(CHUNK_BYTES) };
            self.chunks.push_back(Vec::with_capacity(capacity));
        }
        self.added += bytes as u64;
        self.chunks.back_mut().expect("just made")
    }

    /// The oldest records.
    #[inline]
    pub fn front(&self) -> Option<&[u8]> {
        self.chunks.front().map(|chunk| &chunk[self.taken..])
    }

    /// Takes so many bytes of those. If that is the end of their chunk, returns all of it.
    pub fn remove(&mut self, bytes: usize) -> Option<Vec<u8>> {
        (self.taken, self.removed) = (self.taken + bytes, self.removed + bytes as u64);
        self.chunks.pop_front_if(|chunk| chunk.len() == self.taken).inspect(|_| self.taken = 0)
    }
}

/// The record of an op of a fixed size is the op, and then its destination.
pub(super) const fn record_bytes<T>() -> usize {
    size_of::<T>() + TAG_BYTES
}

#[inline(always)]
pub(super) fn append<T: Pod>(records: &mut Vec<u8>, destination: usize, op: T) {
    records.extend_from_slice(bytemuck::bytes_of(&op));
    records.extend_from_slice(&(destination as u32).to_ne_bytes());
}

#[inline(always)]
pub(super) fn read<T: Pod>(record: &[u8]) -> (usize, T) {
    let (op, destination) = read_record(record);
    (destination as usize, bytemuck::pod_read_unaligned(op))
}

#[inline(always)]
pub(super) fn read_all<T: Pod>(records: &[u8]) -> impl ExactSizeIterator<Item = (usize, T)> {
    records.chunks_exact(record_bytes::<T>()).map(read)
}
