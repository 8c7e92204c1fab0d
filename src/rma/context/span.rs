//! Puts, gets and atomics on a span of symmetric bytes.
//!
//! Each operation has an inlined fast path, which is a load or a store through the
//! [`PeerMapping`], and a slow path through the context.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::atomic::{Ordering, fence};

use super::mapping::PeerMapping;
use super::{CheckedOperation, LocalBuffer, RawContext};
use crate::fabric::{
    self, AccessWidth, Action, Address, Atomic, Operation, Region, Signal, SignalOp,
};
use crate::rma::progress::PeState;
use crate::tools::{Calls, Kind};

/// The same bytes in every PE's heap, as one thread reaches them through one context. PEs are given
/// by their ranks in the context's team, and a rank out of range is a misuse.
///
/// For `'a`, the bytes are allocated and no PE has a plain reference to them. Making a span is
/// therefore unsafe, and using a span is safe.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub(in crate::rma) context: RawContext<'a>,
    /// A copy of the context's, so that the fast path follows no pointer to compare jobs.
    pub(in crate::rma) pe_state: &'a PeState,
    /// The addresses of the span's first byte.
    mapping: PeerMapping,
    /// The counters of this thread.
    calls: &'a Calls,
    offset: usize,
    len: usize,
    /// Divides `offset`, and the length of every transfer.
    width: AccessWidth,
}

/// The shape of a strided put or get, in bytes.
#[derive(Clone, Copy)]
pub struct Blocks {
    /// The number of blocks, which is not zero.
    pub count: usize,
    /// The length of a block.
    pub bytes: usize,
    /// The distance from one block's start to the next in the local buffer.
    pub local_stride: usize,
    /// The same distance in the span.
    pub remote_stride: usize,
}

impl Blocks {
    /// The distance from the first block's start to the last block's end, at this stride.
    pub fn extent(&self, stride: usize) -> usize {
        (self.count - 1).saturating_mul(stride).saturating_add(self.bytes)
    }
}

impl<'a> RawContext<'a> {
    /// The empty span at the start of the heap, from which [`Span::select`] makes all others.
    #[inline(always)]
    pub(in crate::rma) fn heap_start(self) -> Span<'a> {
        let (pe_state, mapping, calls) = (self.pe_state(), self.state.mapping, self.state.calls());
        Span { context: self, pe_state, mapping, calls, offset: 0, len: 0, width: AccessWidth::One }
    }
}

impl<'a> Span<'a> {
    /// The `len` bytes that begin `offset` bytes after this span's start.
    ///
    /// # Safety
    ///
    /// Those bytes lie in the heap of the context's job, and start on a multiple of `width`. While
    /// the result is in use they stay allocated, and every access that may race with an access to
    /// them is atomic and of this width.
    #[inline(always)]
    pub(in crate::rma) unsafe fn select(
        &self,
        offset: usize,
        len: usize,
        width: AccessWidth,
    ) -> Self {
        let mapping = self.mapping.shifted(offset);
        Self { mapping, offset: self.offset + offset, len, width, ..*self }
    }

    /// The span's offset in the heap, its length and its access width.
    #[inline(always)]
    pub(in crate::rma) fn place(&self) -> (usize, usize, AccessWidth) {
        (self.offset, self.len, self.width)
    }

    /// Whether loads and stores reach the span on `rank`.
    #[inline(always)]
    #[track_caller]
    pub(in crate::rma) fn is_mapped(&self, rank: usize) -> bool {
        self.mapping.get(rank).is_some() || self.address_on(rank).is_some()
    }

    /// The address of the span on `rank`, if loads and stores reach that PE.
    #[inline]
    #[track_caller]
    pub fn address_on(&self, rank: usize) -> Option<NonNull<u8>> {
        let heap = self.pe_state.fabric.map(self.context.pe_of(rank), Region::Heap)?;
        NonNull::new(heap.as_ptr().wrapping_add(self.offset))
    }

    /// The address of the span on this PE.
    pub(in crate::rma) fn own_address(&self) -> *mut u8 {
        self.mapping.own
    }

    /// Puts a source buffer into the span on `rank`, or gets the span into a destination buffer.
    #[inline(always)]
    #[track_caller]
    pub fn transfer(&self, rank: usize, local: LocalBuffer<'_>) {
        if !self.transfer_mapped(rank, local) {
            let LocalBuffer { start, len, is_source, is_blocking, .. } = local;
            let place = (self.offset, self.width);
            post_one(self.context, rank, place, (start, len), (is_source, is_blocking));
        }
    }

    /// The fast path of [`Span::transfer`]. Returns false, having done nothing, if there is no fast
    /// path to `rank`.
    #[inline(always)]
    pub(in crate::rma) fn transfer_mapped(&self, rank: usize, local: LocalBuffer<'_>) -> bool {
        self.check(local.len, local.len);
        let Some(remote) = self.mapping.get(rank) else { return false };
        self.calls.on_node[local.kind() as usize].add(1);
        // SAFETY: the span and the buffer both have `local.len` bytes, a multiple of the width.
        unsafe { copy(remote, local.action(0, local.len), self.width) };
        true
    }

    /// Puts or gets evenly spaced blocks. Small blocks for another node travel in batches.
    #[inline]
    #[track_caller]
    pub fn transfer_blocks(&self, rank: usize, local: LocalBuffer<'_>, blocks: Blocks) {
        let Blocks { count, bytes, local_stride, remote_stride } = blocks;
        self.check(blocks.extent(remote_stride), bytes | remote_stride);
        assert!(count > 0 && blocks.extent(local_stride) <= local.len);
        let Some(first) = self.mapping.get(rank) else {
            return post_blocks(self.context, rank, (self.offset, self.width), local, blocks);
        };
        self.calls.on_node[local.kind() as usize].add(count as u64);
        for block in 0..count {
            let action = local.action(block * local_stride, bytes);
            // SAFETY: every block is inside the span and the buffer, and is aligned to the width.
            unsafe { copy(first.add(block * remote_stride), action, self.width) };
        }
    }

    /// Puts `source` into the span on `rank`, and then updates the 8-byte `word` on that PE.
    #[track_caller]
    pub fn put_with_signal(&self, rank: usize, source: LocalBuffer<'_>, word: &Span, op: SignalOp) {
        self.check(source.len, source.len);
        word.check_word();
        assert!(source.is_source && word.len == 8 && self.context.is_of(word.pe_state));
        let signal = Some(Signal { at: heap(word.offset), op });
        let action = Action::Write { from: source.start, bytes: source.len, signal };
        let (pe, at) = (self.context.pe_of(rank), heap(self.offset));
        // SAFETY: the span has room for the source, and `word` is 8 aligned bytes of the same job.
        // `start` waits for completion, unless the source is copied as it is posted or stays valid
        // until the next quiet.
        let put = unsafe { CheckedOperation::new(Operation { pe, at, width: self.width, action }) };
        self.context.start(Kind::Put, pe, source.len, [put], source.needs_wait(source.len));
    }

    /// Updates the span, which is one word, on `rank`. `old` gets the value that the word had.
    ///
    /// `op` is a closure so that each path builds the operation by itself. Otherwise the fast path
    /// would store the operation for the slow path, and a store keeps atomics from overlapping.
    #[inline(always)]
    #[track_caller]
    pub fn atomic(&self, rank: usize, op: impl Fn() -> Atomic, old: Option<LocalBuffer<'_>>) {
        let into = old.and_then(|old| NonNull::new(old.destination_of(self.len)));
        let Some(value) = self.atomic_mapped(rank, &op) else {
            let waits = old.is_some_and(|old| old.needs_wait(self.len));
            let action = Action::Atomic { op: op(), old: into };
            let (pe, at) = (self.context.pe_of(rank), heap(self.offset));
            // SAFETY: the span is one word, and `into` has room for a word. `start` waits for
            // completion, unless `old` is absent or stays valid until the next quiet.
            let atomic =
                unsafe { CheckedOperation::new(Operation { pe, at, width: self.width, action }) };
            return self.context.start(Kind::Atomic, pe, self.len, [atomic], waits);
        };
        // SAFETY: `into` is a destination of the word's length.
        into.inspect(|into| unsafe {
            match self.len {
                4 => into.cast().write_unaligned(value as u32),
                _ => into.cast().write_unaligned(value),
            }
        });
    }

    /// As [`Span::atomic`], but blocks and returns the old value.
    #[track_caller]
    pub fn fetch(&self, rank: usize, op: Atomic) -> u64 {
        let mut old = [0; 8];
        self.atomic(rank, || op, Some(LocalBuffer::destination(&mut old[..self.len])));
        self.widen(old)
    }

    /// The fast path of [`Span::atomic`], which returns the old value. Returns `None`, having done
    /// nothing, if there is no fast path to `rank`.
    #[inline(always)]
    pub(in crate::rma) fn atomic_mapped(
        &self,
        rank: usize,
        op: impl Fn() -> Atomic,
    ) -> Option<u64> {
        self.check_word();
        let word = self.mapping.get(rank)?;
        self.calls.on_node[Kind::Atomic as usize].add(1);
        // SAFETY: the span is one aligned word, and `word` is its address on a mapped PE.
        Some(unsafe { op().apply(word, self.width) })
    }

    /// Updates this PE's copy of the word, unseen by counters and tools, and returns the old value.
    pub fn update_own(&self, op: Atomic) -> u64 {
        self.check_word();
        fence(Ordering::SeqCst);
        // SAFETY: the span is one aligned word, and a PE always maps its own heap.
        let old = unsafe { op.apply(self.mapping.own, self.width) };
        fence(Ordering::SeqCst);
        old
    }

    /// Loads this PE's copy of the word with acquire ordering, unseen by counters and tools.
    #[inline]
    pub fn load_own(&self) -> u64 {
        self.check_word();
        let mut word = [0; 8];
        // SAFETY: the span is one aligned word of at most 8 bytes, in this PE's own heap.
        unsafe { fabric::load(self.mapping.own, word.as_mut_ptr(), self.len, self.width) };
        fence(Ordering::Acquire);
        self.widen(word)
    }

    /// The value of a word that was copied to the start of `bytes`.
    #[inline]
    fn widen(&self, bytes: [u8; 8]) -> u64 {
        match bytes {
            [a, b, c, d, ..] if self.len == 4 => u32::from_ne_bytes([a, b, c, d]).into(),
            _ => u64::from_ne_bytes(bytes),
        }
    }

    /// Panics unless the span has `extent` bytes and the width divides `aligned`. The callers have
    /// checked both for the user, so the compiler removes this check from the fast paths.
    #[inline(always)]
    pub(in crate::rma) fn check(&self, extent: usize, aligned: usize) {
        assert!(extent <= self.len && aligned & (self.width as usize - 1) == 0);
    }

    /// Panics unless the span is one word of 4 or 8 bytes.
    #[inline(always)]
    pub(in crate::rma) fn check_word(&self) {
        assert!(self.len == self.width as usize && self.len >= 4);
    }
}

fn heap(offset: usize) -> Address {
    Address { region: Region::Heap, offset }
}

/// Carries out a put or a get on mapped memory.
///
/// # Safety
///
/// `remote` and the action's pointer are valid for the action's `bytes`, and the two ranges are
/// equal or disjoint. `remote` and `bytes` are multiples of `width`, and every access that races
/// with the copy is atomic and has that width.
#[inline(always)]
unsafe fn copy(remote: *mut u8, action: Action, width: AccessWidth) {
    // SAFETY: both sides are valid for `bytes`, and `remote` is only ever accessed in this width.
    unsafe {
        match action {
            Action::Write { from, bytes, .. } => fabric::store(remote, from, bytes, width),
            Action::Read { into, bytes } => fabric::load(remote, into, bytes, width),
            _ => unreachable!("a local buffer makes only puts and gets"),
        }
    }
}

/// The slow path of [`Span::transfer`]. It takes the span and the buffer in pairs of scalars, which
/// are passed in registers. A struct would have to be in memory on the fast path too.
#[cold]
#[inline(never)]
#[track_caller]
fn post_one(
    context: RawContext,
    rank: usize,
    place: (usize, AccessWidth),
    (start, len): (*mut u8, usize),
    (is_source, is_blocking): (bool, bool),
) {
    let local = LocalBuffer { start, len, is_source, is_blocking, borrow: PhantomData };
    let blocks = Blocks { count: 1, bytes: len, local_stride: 0, remote_stride: 0 };
    post_blocks(context, rank, place, local, blocks);
}

/// The slow path of all puts and gets. The callers have checked `blocks` against `local`, and against
/// the span at `offset`.
#[track_caller]
fn post_blocks(
    context: RawContext,
    rank: usize,
    (offset, width): (usize, AccessWidth),
    local: LocalBuffer<'_>,
    Blocks { count, bytes, local_stride, remote_stride }: Blocks,
) {
    let pe = context.pe_of(rank);
    if bytes == 0 {
        return context.account(local.kind(), pe, [1, 0], true, || {});
    }
    let operations = (0..count).map(|block| {
        let at = heap(offset + block * remote_stride);
        let action = local.action(block * local_stride, bytes);
        // SAFETY: the block is inside the span and the buffer. `start` waits for completion, unless
        // the buffer is copied as it is posted or stays valid until the next quiet.
        unsafe { CheckedOperation::new(Operation { pe, at, width, action }) }
    });
    context.start(local.kind(), pe, count * bytes, operations, local.needs_wait(bytes));
}
