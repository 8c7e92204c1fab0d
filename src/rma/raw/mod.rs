//! What the C library needs of this layer, beyond the public API.

mod numbers;

pub use numbers::{reduce, scan};

use std::fs::File;
use std::ptr::NonNull;

use super::array::Symmetric;
use super::comm_queue::CommQueue;
pub use super::comm_queue::QueuedOp;
pub use super::context::{Blocks, LocalBuffer, RawContext, Span};
use super::pe::{Context, Contexts, Pe, Threading};
pub use super::progress::ThreadCallbacks;
pub use super::sync::{Conditions, Goal, QueueLock, TESTS_WORDS, finish_test};
use super::team::Call;
use crate::Result;
use crate::fabric::{AccessWidth, Region, heap_align};

/// The default context, on bytes.
#[inline]
pub fn default_context(pe: &Pe) -> RawContext<'_> {
    pe.context()
}

/// A user's context, on bytes.
#[inline]
pub fn user_context<'a, K: Threading>(context: &'a Context<'_, K>) -> RawContext<'a> {
    context.raw()
}

/// The `len` bytes at `offset` in the heap, for transfers whose lengths and strides are multiples of
/// `unit`.
///
/// # Safety
///
/// The bytes lie in the heap, and stay allocated while the span is in use. No plain reference to the
/// bytes is in use meanwhile.
#[inline(always)]
#[allow(unsafe_code)]
pub unsafe fn span(context: RawContext<'_>, offset: usize, len: usize, unit: usize) -> Span<'_> {
    // SAFETY: the bytes are allocated, and the width divides their offset. OpenSHMEM leaves the result
    // of a race between accesses of different sizes undefined.
    unsafe { context.heap_start().select(offset, len, AccessWidth::fitting(offset, unit)) }
}

/// Prepares the PE for threads that share it under a lock. Only the first call has an effect.
pub fn set_thread_callbacks(pe: &Pe, callbacks: ThreadCallbacks) {
    pe.world().runtime.pe_state.thread_callbacks.get_or_init(|| callbacks);
}

/// Makes contexts that never drive the progress engine, and so can be used outside that lock.
pub fn detached(contexts: Contexts<'_>) -> Contexts<'_> {
    contexts.detached()
}

/// Runs the progress hooks once, which forward the buffers of the PE's queues and conveyors.
pub fn run_hooks(pe: &Pe) {
    pe.world().runtime.progress.run_hooks();
}

/// Collective: frees the arrays that all PEs have dropped. `what` completes the sentence "PE 3 ...".
pub fn reclaim(pe: &Pe, what: &str) -> Result<()> {
    let _caller = pe.world().enter();
    pe.world().sync_on(&Call::plain(what))?;
    pe.world().reclaim()
}

/// As [`Pe::alloc_aligned`], with the larger alignments that are possible if each PE is a process.
pub fn alloc(pe: &Pe, bytes: usize, align: usize) -> Result<Symmetric<'_, u8>> {
    let most = heap_align(pe.world().runtime.job.heap_bytes);
    Symmetric::aligned_within(pe.world(), bytes, align, most)
}

/// Pushes an op on a span of the [`default_context`] to a communication queue.
#[inline]
pub fn enqueue<'a>(queue: &mut CommQueue<'a>, span: Span<'a>, pe: usize, op: QueuedOp<'a, '_>) {
    queue.enqueue(span, pe, op);
}

/// The heap of a PE of the job, if loads and stores reach that PE.
pub fn heap(context: RawContext<'_>, pe: usize) -> Option<NonNull<[u8]>> {
    let start = context.pe_state().fabric.map(pe, Region::Heap)?;
    Some(NonNull::slice_from_raw_parts(start, context.pe_state().job.heap_bytes))
}

/// The file that holds this PE's heap, and the heap's offset in the file.
///
/// # Safety
///
/// A write to the file is a write to the heap, so the caller writes only to memory that it owns.
#[allow(unsafe_code)]
pub unsafe fn heap_file(pe: &Pe) -> (&File, usize) {
    pe.world().runtime.pe_state.fabric.heap_file()
}

/// The number of messages from other nodes that this PE's processor has acted on.
pub fn served(context: RawContext<'_>) -> u64 {
    context.pe_state().fabric.served()
}

/// The job's number for the PE with this rank, which the context's team must have.
#[inline(always)]
pub fn job_rank(context: RawContext<'_>, rank: usize) -> usize {
    context.state.members.pe_of(rank)
}
