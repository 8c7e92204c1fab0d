//! One-sided operations on any context.
#![allow(unsafe_code)]

use std::fs::File;
use std::iter::once;
use std::ptr::NonNull;

use crate::fabric::{
    self, AccessWidth, Action, Address, Atomic, INJECT_BYTES, Operation, Region, Signal, SignalOp,
};
use crate::rma::context::Via;
use crate::rma::{Context, Pe, Threading};
use crate::tools::Kind;

/// A put or a get: the local memory, and how much of it.
#[derive(Clone, Copy)]
pub enum Transfer {
    /// From here.
    Put(*const u8, usize),
    /// To here.
    Get(*mut u8, usize),
}

impl Transfer {
    #[inline(always)]
    pub(super) fn parts(self) -> (Kind, usize) {
        match self {
            Self::Put(_, bytes) => (Kind::Put, bytes),
            Self::Get(_, bytes) => (Kind::Get, bytes),
        }
    }

    #[inline(always)]
    fn action(self, skipped: usize) -> Action {
        match self {
            Self::Put(from, bytes) => {
                Action::Write { from: from.wrapping_add(skipped), bytes, signal: None }
            }
            Self::Get(into, bytes) => Action::Read { into: into.wrapping_add(skipped), bytes },
        }
    }

    /// Whether a call that blocks must wait for it. A short put is copied as it is posted.
    fn needs_wait(self) -> bool {
        !matches!(self, Self::Put(_, ..=INJECT_BYTES))
    }

    /// # Safety
    ///
    /// As for [`fabric::store`].
    #[inline(always)]
    unsafe fn copy(self, skipped: usize, shared: *mut u8, width: AccessWidth) {
        // SAFETY: the caller's terms.
        unsafe {
            match self {
                Self::Put(from, bytes) => fabric::store(shared, from.add(skipped), bytes, width),
                Self::Get(into, bytes) => fabric::load(shared, into.add(skipped), bytes, width),
            }
        }
    }
}

/// How often a [`Transfer`] is repeated, and how many bytes apart.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Blocks {
    pub count: usize,
    pub local: usize,
    pub remote: usize,
}

/// Any context. PEs are given by their ranks in its team.
///
/// Its unsafe calls have the same terms: offsets name memory in the heap that the program may use
/// so, and local memory is valid until the call returns, if it `is_blocking`, and else until a quiet.
#[derive(Clone, Copy)]
pub struct Port<'a>(pub(super) Via<'a>);

fn heap(offset: usize) -> Address {
    Address { region: Region::Heap, offset }
}

#[allow(clippy::missing_safety_doc, reason = "the type states the terms")]
impl<'a> Port<'a> {
    /// That of the default context.
    #[inline]
    pub fn of_pe(pe: &'a Pe) -> Self {
        Self(Via::Default(&pe.world().runtime))
    }

    /// That of another.
    #[inline]
    pub fn of<K: Threading>(context: &'a Context<'_, K>) -> Self {
        Self(context.via())
    }

    /// A put or a get. Aligned words in it do not tear, within a node.
    #[inline(always)]
    pub unsafe fn transfer(self, pe: usize, offset: usize, transfer: Transfer, is_blocking: bool) {
        let (kind, bytes) = transfer.parts();
        let Some(heap) = self.0.window().get(pe) else {
            let once = Blocks { count: 1, local: 0, remote: 0 };
            // SAFETY: the caller's terms.
            return unsafe { self.post(pe, offset, transfer, once, is_blocking) };
        };
        self.0.calls().near[kind as usize].add(1);
        // SAFETY: the caller's terms.
        unsafe { transfer.copy(0, heap.add(offset), AccessWidth::fitting(offset, bytes)) }
    }

    /// Several of those. It is blocking.
    pub unsafe fn transfer_blocks(self, pe: usize, offset: usize, each: Transfer, blocks: Blocks) {
        let Some(heap) = self.0.window().get(pe) else {
            // SAFETY: the caller's terms.
            return unsafe { self.post(pe, offset, each, blocks, true) };
        };
        let ((kind, bytes), Blocks { count, local, remote }) = (each.parts(), blocks);
        self.0.calls().near[kind as usize].add(count as u64);
        let width = AccessWidth::fitting(offset | remote, bytes);
        for block in 0..count {
            // SAFETY: the caller's terms.
            unsafe { each.copy(block * local, heap.add(offset + block * remote), width) };
        }
    }

    #[inline(never)]
    unsafe fn post(
        self,
        pe: usize,
        offset: usize,
        each: Transfer,
        blocks: Blocks,
        is_blocking: bool,
    ) {
        let ((kind, bytes), Blocks { count, local, remote }) = (each.parts(), blocks);
        let (pe, width) = (self.0.pe_of(pe), AccessWidth::fitting(offset | remote, bytes));
        let operations = (0..count).map(|block| {
            let (at, action) = (heap(offset + block * remote), each.action(block * local));
            Operation { pe, at, width, action }
        });
        let waits = is_blocking && each.needs_wait();
        // SAFETY: the caller's terms.
        unsafe { self.0.perform((kind, pe), [count, count * bytes], operations, waits) }
    }

    /// A put, and then an update of the aligned word at another offset.
    pub unsafe fn put_with_signal(
        self,
        pe: usize,
        offset: usize,
        (from, bytes): (*const u8, usize),
        (word, op): (usize, SignalOp),
        is_blocking: bool,
    ) {
        let action = Action::Write { from, bytes, signal: Some(Signal { at: heap(word), op }) };
        let (pe, width) = (self.0.pe_of(pe), AccessWidth::fitting(offset, bytes));
        let put = once(Operation { pe, at: heap(offset), width, action });
        let waits = is_blocking && Transfer::Put(from, bytes).needs_wait();
        // SAFETY: the caller's terms.
        unsafe { self.0.perform((Kind::Put, pe), [1, bytes], put, waits) }
    }

    /// Updates an aligned word of 4 or 8 `bytes`. `old`, unless it is null, gets what that held.
    #[inline(always)]
    pub unsafe fn atomic(
        self,
        pe: usize,
        (offset, bytes): (usize, usize),
        op: impl Fn() -> Atomic,
        old: *mut u8,
        is_blocking: bool,
    ) {
        let (width, old) =
            (if bytes == 4 { AccessWidth::Four } else { AccessWidth::Eight }, NonNull::new(old));
        // SAFETY: the caller's terms.
        unsafe {
            let Some(heap) = self.0.window().get(pe) else {
                return self.post_atomic(pe, offset, width, op(), old, is_blocking);
            };
            self.0.calls().near[Kind::Atomic as usize].add(1);
            let value = op().apply(heap.add(offset), width);
            match old {
                Some(old) if bytes == 4 => old.cast().write_unaligned(value as u32),
                Some(old) => old.cast().write_unaligned(value),
                None => {}
            }
        }
    }

    #[inline(never)]
    unsafe fn post_atomic(
        self,
        pe: usize,
        offset: usize,
        width: AccessWidth,
        op: Atomic,
        old: Option<NonNull<u8>>,
        is_blocking: bool,
    ) {
        let (pe, waits) = (self.0.pe_of(pe), is_blocking && old.is_some());
        let atomic =
            once(Operation { pe, at: heap(offset), width, action: Action::Atomic { op, old } });
        // SAFETY: the caller's terms.
        unsafe { self.0.perform((Kind::Atomic, pe), [1, width as usize], atomic, waits) }
    }

    /// Blocks until `ready` gives a value. `reason` completes "PE 3 ...".
    pub fn wait<T>(self, reason: &str, ready: impl FnMut() -> Option<T>) -> T {
        self.0.wait(reason, ready)
    }

    /// Keeps things moving for a program that polls.
    pub fn progress(self, reason: &str) {
        self.0.progress(reason);
    }

    /// Whether any context of the PE is batching.
    #[inline]
    pub fn is_any_batching(self) -> bool {
        self.0.is_any_batching()
    }

    /// Sends the batches of every context that this thread may have used, as a wait does.
    pub fn send_batches(self) {
        self.0.send_batches();
    }

    /// As [`Pe::fence`].
    #[inline]
    pub fn fence(self) {
        self.0.fence();
    }

    /// As [`Pe::quiet`].
    #[inline]
    pub fn quiet(self) {
        self.0.asked_quiet();
    }

    /// As [`Pe::quiet_pes`].
    pub fn quiet_pes(self, pes: &[usize]) {
        self.0.quiet_pes(pes);
    }

    /// As [`Pe::start_batch`] and [`Pe::stop_batch`].
    pub fn set_batching(self, is_batching: bool) {
        self.0.set_batching(is_batching);
    }

    /// The heap of a PE of the job, if loads and stores reach it.
    pub fn heap(self, pe: usize) -> Option<NonNull<[u8]>> {
        let pe_state = self.0.pe_state();
        let start = pe_state.gateway.map(pe, Region::Heap)?;
        Some(NonNull::slice_from_raw_parts(start, pe_state.job.heap_bytes))
    }

    /// The file that holds this PE's heap, and where that starts in it. A write to it is one to
    /// the heap.
    pub unsafe fn heap_file(self) -> (&'a File, usize) {
        self.0.pe_state().gateway.heap_file()
    }

    /// How many messages from other nodes this PE's processor has acted on.
    pub fn served(self) -> u64 {
        self.0.pe_state().gateway.served()
    }
}
