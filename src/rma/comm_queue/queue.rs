//! The communication queue: puts, gets and atomics that travel in batches.
#![allow(unsafe_code)]

use std::cell::{Cell, UnsafeCell};
use std::rc::Rc;
use std::sync::atomic::{Ordering, fence};

use bytemuck::Pod;

use crate::fabric::{Atomic, BatchedOp, ENTRY_BYTES, Entry, Wait, WaitKind};
use crate::rma::context::{Batcher, LocalBuffer, RawContext, ResultSlot, Span};
use crate::rma::runtime::Recoverable;
use crate::rma::{Limiter, Limits, Pe, Size, Symmetric, Team, Update, Volume, Word};
use crate::tools::Kind;

const DEFAULT_MOST_BYTES: usize = 8 << 20;
/// The bytes that an op takes in a batch, besides its value.
const HEADER_BYTES: usize = 8;
const ROOM: &str = "waits for room in a communication queue";

/// An op for a queue that lives for `'a`.
#[derive(Clone, Copy)]
pub enum QueuedOp<'a, 'b> {
    /// The queue copies the bytes as the op is pushed.
    Put(&'b [u8]),
    /// The destination has its bytes after the queue's next quiet.
    Get(LocalBuffer<'a>),
    /// Any atomic but a compare-and-swap, with a destination for the old value if it fetches.
    Atomic(Atomic, Option<LocalBuffer<'a>>),
}

/// A queue of puts, gets and atomics on symmetric arrays, which sends the ops for each PE together.
///
/// The queue belongs to one PE: none of its calls is collective, and the targets need make no call at
/// all. Ops on one target take effect in the order that they were pushed, and all have taken effect when
/// [`quiet`](CommQueue::quiet) returns. An op on a PE of the same node takes effect at once.
///
/// ```
/// use std::cell::Cell;
/// use windrow::queue::{CommQueue, Update};
///
/// windrow::run_threads(3, |pe| {
///     let (table, before) = (pe.alloc::<i64>(10)?, Cell::new(0));
///     let mut queue = CommQueue::new(pe);
///     for target in 0..pe.size() {
///         queue.push(&table, target, 4, Update::Min(-(pe.rank() as i64)));
///     }
///     queue.fetch(&table, 0, 9, Update::Increment, &before);
///     queue.quiet();
///     assert!(before.get() < 3);
///     pe.world().barrier()?;
///     assert_eq!(table.get(pe.rank(), 4), -2);
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
///
/// A PE or an index out of range ends the job, or the [query](Pe::query) if there is one. So does
/// dropping the queue with ops outstanding. When a failed query returns, the queue is empty: ops that
/// it had not sent are discarded, and so are the results that it had not stored.
///
/// The arrays and cells that ops name must outlive the queue:
///
/// ```compile_fail,E0597
/// windrow::run(|pe| {
///     let table = pe.alloc::<u64>(1)?;
///     let mut queue = windrow::queue::CommQueue::new(pe);
///     {
///         let short_lived = std::cell::Cell::new(0);
///         queue.get(&table, 0, 0, &short_lived);
///     }
///     queue.quiet();
///     Ok(())
/// });
/// ```
///
/// Nor can an array become a plain slice meanwhile:
///
/// ```compile_fail,E0502
/// windrow::run(|pe| {
///     let mut table = pe.alloc::<u64>(1)?;
///     let mut queue = windrow::queue::CommQueue::new(pe);
///     queue.put(&table, 0, 0, 7);
///     table.with_local(|own| own[0] = 1)?;
///     queue.quiet();
///     Ok(())
/// });
/// ```
pub struct CommQueue<'a> {
    pub(super) team: &'a Team,
    batches: Rc<Batches>,
    limiter: Limiter,
}

/// A queue's batches, which the recovery from a failed query discards. So no push has to check for a
/// failure.
struct Batches {
    /// Borrowed only for one call of the batcher, which runs no user code, no tool and no hook.
    batcher: UnsafeCell<Batcher>,
    rank: usize,
}

impl Batches {
    fn outstanding(&self) -> Volume {
        // SAFETY: this thread has the only access, and is in no other call of the batcher.
        unsafe { &*self.batcher.get() }.outstanding()
    }
}

impl Recoverable for Batches {
    fn reset(&self) {
        // SAFETY: recovery runs on the queue's thread, and no call of the batcher leads to recovery.
        unsafe { *self.batcher.get() = Batcher::new(self.rank) };
    }
}

impl<'a> CommQueue<'a> {
    /// Makes a queue that holds up to 8 MiB of ops.
    pub fn new(pe: &'a Pe) -> Self {
        Self::with_limits(pe, Limits::new())
    }

    /// As [`CommQueue::new`], with these limits. An op takes 8 bytes more than its value.
    pub fn with_limits(pe: &'a Pe, limits: Limits) -> Self {
        let limiter = Limiter::new(limits.or_max_bytes(DEFAULT_MOST_BYTES));
        let batches = Rc::new(Batches { batcher: Batcher::new(pe.rank()).into(), rank: pe.rank() });
        pe.world().runtime.add_recoverable(&batches);
        Self { team: pe.world(), batches, limiter }
    }

    /// Stores one element.
    #[inline]
    #[track_caller]
    pub fn put<T: Pod>(&mut self, array: &'a Symmetric<T>, pe: usize, index: usize, value: T) {
        self.enqueue(self.element(array, index), pe, QueuedOp::Put(bytemuck::bytes_of(&value)));
    }

    /// Loads one element into a cell, which has the value after the next quiet.
    ///
    /// [`Cell::from_mut`] and [`Cell::as_slice_of_cells`] make cells of a slice.
    #[inline]
    #[track_caller]
    pub fn get<T: Pod>(
        &mut self,
        array: &'a Symmetric<T>,
        pe: usize,
        index: usize,
        into: &'a Cell<T>,
    ) {
        self.enqueue(self.element(array, index), pe, QueuedOp::Get(LocalBuffer::cell(into)));
    }

    /// Updates one element atomically. The call waits if the queue has no room.
    #[inline]
    #[track_caller]
    pub fn push<T: Word>(
        &mut self,
        array: &'a Symmetric<T>,
        pe: usize,
        index: usize,
        update: Update<T>,
    ) {
        self.enqueue(self.element(array, index), pe, QueuedOp::Atomic(update.atomic(), None));
    }

    /// As [`CommQueue::push`], but returns false if there is no room. Then call
    /// [`CommQueue::progress`], and push the op again. Tools do not see an op that is refused.
    #[must_use = "the op was not pushed if this is false"]
    #[track_caller]
    pub fn try_push<T: Word>(
        &mut self,
        array: &'a Symmetric<T>,
        pe: usize,
        index: usize,
        update: Update<T>,
    ) -> bool {
        let (span, op) = (self.element(array, index), QueuedOp::Atomic(update.atomic(), None));
        if span.is_mapped(pe) {
            self.apply_now(span, pe, op);
            return true;
        }
        let is_added = self.admit(volume_of(size_of::<T>())) && self.try_add(span, pe, op, 0);
        if is_added {
            self.context().account(Kind::Atomic, pe, [1, size_of::<T>()], false, || {});
        }
        self.flush_if_due(is_added);
        is_added
    }

    /// As [`CommQueue::push`], and puts the element's old value into a cell, as
    /// [`CommQueue::get`] does.
    #[inline]
    #[track_caller]
    pub fn fetch<T: Word>(
        &mut self,
        array: &'a Symmetric<T>,
        pe: usize,
        index: usize,
        update: Update<T>,
        into: &'a Cell<T>,
    ) {
        let op = QueuedOp::Atomic(update.atomic(), Some(LocalBuffer::cell(into)));
        self.enqueue(self.element(array, index), pe, op);
    }

    /// Stores the results that have arrived, and sends the batches that have not grown since the last
    /// call. The call never waits for another PE.
    pub fn progress(&mut self) {
        self.poll(WaitKind::Free);
    }

    pub(super) fn poll(&mut self, kind: WaitKind) {
        let (context, reason) = (self.context(), "polls a communication queue");
        context.poll(Wait { kind, reason, peers: &|| context.awaited() });
        self.advance(false);
        self.flush_if_due(false);
    }

    /// Waits until every op has taken effect, for all PEs to see, and every cell has its result.
    pub fn quiet(&mut self) {
        self.wait("waits for the ops of a communication queue", |this| this.advance(true));
        fence(Ordering::SeqCst);
    }

    /// The ops that are not known to be complete, and the room for more.
    pub fn size(&self) -> Size {
        let unlimited = Volume { ops: usize::MAX, bytes: usize::MAX };
        self.limiter.size(self.batches.outstanding(), unlimited, volume_of(8).bytes)
    }

    #[inline(always)]
    fn batcher(&mut self) -> &mut Batcher {
        // SAFETY: the queue is borrowed exclusively. Only recovery has another way to the batcher, and
        // each caller makes one call of the batcher, which cannot lead to recovery.
        unsafe { &mut *self.batches.batcher.get() }
    }

    #[inline(always)]
    fn context(&self) -> RawContext<'a> {
        self.team.runtime.context()
    }

    #[inline(always)]
    #[track_caller]
    fn element<T: Pod>(&self, array: &'a Symmetric<T>, index: usize) -> Span<'a> {
        array.view().belongs_to(&self.team.runtime.pe_state);
        array.span(index, 1)
    }

    /// Pushes an op on a whole span of the default context, and waits for room if there is none.
    #[inline(always)]
    #[track_caller]
    pub(in crate::rma) fn enqueue(&mut self, span: Span<'a>, pe: usize, op: QueuedOp<'a, '_>) {
        if span.is_mapped(pe) {
            return self.apply_now(span, pe, op);
        }
        let (_, bytes, _) = span.place();
        if !self.admit(volume_of(bytes)) {
            self.wait(ROOM, |queue| queue.admit(volume_of(bytes)));
        }
        let kind = match op {
            QueuedOp::Put(_) => Kind::Put,
            QueuedOp::Get(_) => Kind::Get,
            QueuedOp::Atomic(..) => Kind::Atomic,
        };
        self.context().account(kind, pe, [1, bytes], bytes == 0, || {
            for start in (0..bytes).step_by(ENTRY_BYTES) {
                if !self.try_add(span, pe, op, start) {
                    self.wait(ROOM, move |queue| queue.try_add(span, pe, op, start));
                }
            }
        });
        self.flush_if_due(true);
    }

    /// Carries out an op on a PE of this node. The fence keeps the op behind the previous op.
    #[inline(always)]
    #[track_caller]
    fn apply_now(&mut self, span: Span<'a>, pe: usize, op: QueuedOp<'a, '_>) {
        self.team.runtime.progress.note_progress();
        self.flush_if_due(false);
        fence(Ordering::AcqRel);
        match op {
            QueuedOp::Put(from) => span.transfer(pe, LocalBuffer::source(from)),
            QueuedOp::Get(into) => span.transfer(pe, into),
            QueuedOp::Atomic(op, old) => span.atomic(pe, || op, old),
        }
    }

    /// Adds the op's piece at `start` to a batch. Returns false if the batch has no room yet.
    #[inline(always)]
    fn try_add(&mut self, span: Span<'a>, pe: usize, op: QueuedOp<'a, '_>, start: usize) -> bool {
        let ((offset, len, width), context) = (span.place(), self.context());
        let bytes = ENTRY_BYTES.min(len - start);
        span.check(len, start | bytes);
        assert!(std::ptr::eq(span.context.state, context.state));
        let slot = |into: LocalBuffer<'a>| ResultSlot {
            into: into.destination_of(len).wrapping_add(start),
            bytes,
        };
        let (op, result) = match op {
            QueuedOp::Put(from) => (BatchedOp::Write(&from[start..][..bytes]), None),
            QueuedOp::Get(into) => (BatchedOp::Read { bytes }, Some(slot(into))),
            QueuedOp::Atomic(op, old) => {
                span.check_word();
                (BatchedOp::Atomic { op, fetches: old.is_some() }, old.map(slot))
            }
        };
        // An op is outstanding until its last piece is complete.
        let volume = if start + bytes == len { volume_of(len) } else { Volume::default() };
        let entry = Entry { offset: offset + start, width, op };
        // SAFETY: the entry lies in a span of this job's default context, on a PE that `is_mapped`
        // has checked. The span and the destination both outlive the queue.
        unsafe { self.batcher().try_add(pe, &entry, result, volume, &mut |it| context.post(it)) }
    }

    fn advance(&mut self, all: bool) -> bool {
        let context = self.context();
        self.batcher().advance(all, &mut |batch| context.post(batch))
    }

    /// Takes room for an op within the limits. If there is no room, sends all batches to make some.
    #[inline]
    fn admit(&mut self, volume: Volume) -> bool {
        self.limiter.admit(volume.bytes, || self.batches.outstanding()) || {
            self.advance(true);
            false
        }
    }

    #[inline]
    fn flush_if_due(&mut self, pushed: bool) {
        if self.limiter.is_due(&self.team.runtime.progress, pushed) {
            self.flush_overdue();
        }
    }

    /// A batch that has to wait for the batch before it stays overdue.
    #[cold]
    fn flush_overdue(&mut self) {
        self.team.runtime.progress.poll_fabric();
        self.advance(true);
        if self.batcher().has_unsent() {
            self.limiter.stay_due();
        }
    }

    #[cold]
    fn wait(&mut self, reason: &str, mut ready: impl FnMut(&mut Self) -> bool) {
        let context = self.context();
        context.block(reason, &|| context.awaited(), || ready(self).then_some(()));
    }
}

/// What one op on `bytes` of data counts for against the limits.
#[inline]
fn volume_of(bytes: usize) -> Volume {
    Volume { ops: 1, bytes: HEADER_BYTES + bytes.next_multiple_of(8) }
}

impl Drop for CommQueue<'_> {
    fn drop(&mut self) {
        if self.batches.outstanding() != Volume::default() {
            self.team.runtime.progress.record_fault(
                "dropped a communication queue with ops outstanding; call quiet first",
            );
            // After a query the job goes on, so wait until the batches in flight can be freed.
            let pe_state = &self.team.runtime.pe_state;
            if pe_state.is_in_query() {
                pe_state.wait_in_drop(|| self.context().complete_all());
            }
        }
    }
}

opaque_debug!(CommQueue<'_>, |this| size: this.size());
