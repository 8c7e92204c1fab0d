//! Packs many small operations on one PE's heap into a batch, which travels as one message.
//!
//! An entry of a batch is a header word (kind, width, length and offset) followed by its operand or
//! data, padded to whole words. The values that reads and fetching atomics return come back in the
//! order of their entries, each padded to whole words.
#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::atomic::Ordering::AcqRel;
use std::sync::atomic::fence;

use super::{AccessWidth, Action, Address, Atomic, Operation, Region};
use crate::tools::Kind;

/// The most words in a batch, and in its results. A message of this length stays within the 16 KiB
/// that providers send without a handshake.
pub(crate) const BATCH_WORDS: usize = 2040;
/// The most bytes that one entry reads or writes; a multiple of every width.
pub(crate) const ENTRY_BYTES: usize = 1024;

const KIND_BITS: u32 = 5;
const WIDTH_BITS: u32 = 2;
const LENGTH_BITS: u32 = 11;
const FETCHES: u64 = 16;
const WRITE: u64 = 15;
const READ: u64 = WRITE | FETCHES;

/// What an entry does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum BatchedOp<'a> {
    Write(&'a [u8]),
    Read {
        bytes: usize,
    },
    /// `op` is never a compare-and-swap, which has two operands.
    Atomic {
        op: Atomic,
        fetches: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Entry<'a> {
    /// In bytes from the start of the target's heap.
    pub offset: usize,
    pub width: AccessWidth,
    pub op: BatchedOp<'a>,
}

impl BatchedOp<'_> {
    #[inline(always)]
    pub fn kind(&self) -> Kind {
        match self {
            Self::Write(_) => Kind::Put,
            Self::Read { .. } => Kind::Get,
            Self::Atomic { .. } => Kind::Atomic,
        }
    }
}

impl<'a> Entry<'a> {
    /// How many bytes of the heap the entry touches.
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        match self.op {
            BatchedOp::Write(data) => data.len(),
            BatchedOp::Read { bytes } => bytes,
            BatchedOp::Atomic { .. } => self.width as usize,
        }
    }

    /// How many words the entry takes in a batch, and in the results.
    #[inline(always)]
    pub fn words(&self) -> [usize; 2] {
        match self.op {
            BatchedOp::Write(data) => [1 + data.len().div_ceil(8), 0],
            BatchedOp::Read { bytes } => [1, bytes.div_ceil(8)],
            BatchedOp::Atomic { fetches, .. } => [2, fetches.into()],
        }
    }

    #[inline(always)]
    pub fn append_to(&self, batch: &mut Vec<u64>) {
        let head = |kind: u64| {
            let place = (self.offset << LENGTH_BITS | self.bytes()) as u64;
            (place << WIDTH_BITS | u64::from((self.width as u8).ilog2())) << KIND_BITS | kind
        };
        match self.op {
            BatchedOp::Write(data) => {
                batch.push(head(WRITE));
                batch.extend(data.chunks(8).map(|piece| {
                    let mut word = [0; 8];
                    word[..piece.len()].copy_from_slice(piece);
                    u64::from_ne_bytes(word)
                }));
            }
            BatchedOp::Read { .. } => batch.push(head(READ)),
            BatchedOp::Atomic { op, fetches } => {
                let (code, [operand, _]) = op.encode();
                batch.extend([head(u64::from(code) | if fetches { FETCHES } else { 0 }), operand]);
            }
        }
    }

    /// The first entry of a batch; `None` if the batch is empty or the entry is damaged.
    #[inline(always)]
    fn first_of(batch: &'a [u64]) -> Option<Self> {
        let (&head, rest) = batch.split_first()?;
        let field = |shift: u32, bits: u32| head >> shift & ((1 << bits) - 1);
        let bytes = field(KIND_BITS + WIDTH_BITS, LENGTH_BITS) as usize;
        let op = match field(0, KIND_BITS) {
            WRITE => BatchedOp::Write(bytemuck::cast_slice(rest).get(..bytes)?),
            READ => BatchedOp::Read { bytes },
            kind => BatchedOp::Atomic {
                op: Atomic::decode((kind & !FETCHES) as u8, [*rest.first()?, 0])?,
                fetches: kind & FETCHES != 0,
            },
        };
        let offset = (head >> (KIND_BITS + WIDTH_BITS + LENGTH_BITS)) as usize;
        Some(Self { offset, width: AccessWidth::ALL[field(KIND_BITS, WIDTH_BITS) as usize], op })
    }
}

/// The number of words in a batch's results. `None` unless every entry is complete, is aligned, and
/// lies inside a heap of this size.
pub(super) fn check(mut batch: &[u64], heap_bytes: usize) -> Option<usize> {
    let mut results = 0;
    while !batch.is_empty() {
        let entry = Entry::first_of(batch)?;
        let is_aligned = (entry.offset | entry.bytes()) & (entry.width as usize - 1) == 0;
        if !is_aligned || entry.offset + entry.bytes() > heap_bytes {
            return None;
        }
        let [taken, given] = entry.words();
        (batch, results) = (&batch[taken..], results + given);
    }
    (results <= BATCH_WORDS).then_some(results)
}

/// Carries out a batch's entries in order.
///
/// # Safety
///
/// The batch would pass [`check`] for this heap, and `results` has room for the number of words
/// that `check` would return. Every access that races with an entry is atomic and has the entry's
/// width.
pub(super) unsafe fn apply(mut batch: &[u64], heap: NonNull<u8>, mut results: *mut u64) {
    while let Some(entry @ Entry { offset, width, op }) = Entry::first_of(batch) {
        let action = match op {
            BatchedOp::Write(data) => {
                Action::Write { from: data.as_ptr(), bytes: data.len(), signal: None }
            }
            BatchedOp::Read { bytes } => Action::Read { into: results.cast(), bytes },
            BatchedOp::Atomic { op, fetches } => {
                Action::Atomic { op, old: NonNull::new(results.cast()).filter(|_| fetches) }
            }
        };
        let at = Address { region: Region::Heap, offset };
        // The program may have called `fence` between any two entries.
        fence(AcqRel);
        // SAFETY: the entries of a checked batch are aligned and inside the heap, and `results` has
        // room for what this entry returns.
        unsafe { Operation { pe: 0, at, width, action }.apply_one(|_| heap) };
        let [taken, given] = entry.words();
        (batch, results) = (&batch[taken..], results.wrapping_add(given));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_batch_is_refused_or_stays_inside_the_heap() {
        let (mut sound, mut random) = (Vec::new(), fastrand::Rng::with_seed(1));
        let add = BatchedOp::Atomic { op: Atomic::Add(5), fetches: true };
        for (offset, op) in
            [(52, BatchedOp::Write(&[1; 12])), (60, add), (48, BatchedOp::Read { bytes: 16 })]
        {
            Entry { offset, width: AccessWidth::Four, op }.append_to(&mut sound);
        }
        assert_eq!((check(&sound, 64), check(&sound, 63)), (Some(3), None));
        for _ in 0..20_000 {
            let mut batch = sound[..random.usize(1..=sound.len())].to_vec();
            let word = random.usize(..batch.len());
            batch[word] ^= 1 << random.u32(..32);
            let Some(words) = check(&batch, 64) else { continue };
            let (mut heap, mut results) = ([0_u64; 300], [0_u64; 300]);
            heap[..8].fill(u64::MAX);
            // SAFETY: the batch has passed `check`, `results` is large enough, and nothing races.
            unsafe { apply(&batch, NonNull::from(&mut heap).cast(), results.as_mut_ptr()) };
            assert!(heap[8..].iter().chain(&results[words..]).all(|&word| word == 0));
        }
    }
}
