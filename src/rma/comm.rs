//! The communication queue: puts, gets and atomics that travel in batches.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::fmt;
use std::ops::Range;
use std::sync::atomic::{Ordering, fence};

use bytemuck::Pod;

use super::context::{Batcher, Place, Via};
use super::{Access, Limiter, Limits, Pe, Runtime, Size, Symmetric, Team, Update, Volume, Word};
use crate::fabric::{
    AccessWidth, BatchedOp, ENTRY_BYTES, Entry, OpCounts, Operation, Wait, WaitKind,
};
use crate::tools::Kind;

const DEFAULT_MOST_BYTES: usize = 8 << 20;
/// What an op takes in a batch, besides its value.
const HEAD_BYTES: usize = 8;
const ROOM: &str = "waits for room in a communication queue";

/// A queue of puts, gets and atomics on symmetric arrays, which sends those for one PE together.
///
/// It belongs to one PE: none of its calls is collective, and its targets need make no call at all.
/// Ops on one PE take effect in the order that they were pushed, and all have done so when
/// [`quiet`](CommQueue::quiet) returns. Those on a PE of the same node take effect at once.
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
/// A PE or an index out of range ends the job, and so does dropping the queue with ops outstanding.
/// The arrays and cells that it is given must outlive it:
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
    batcher: Batcher,
    limiter: Limiter,
}

impl<'a> CommQueue<'a> {
    /// Makes a queue that holds up to 8 MiB of ops.
    pub fn new(pe: &'a Pe) -> Self {
        Self::with_limits(pe, Limits::new())
    }

    /// As [`CommQueue::new`], with these limits. An op takes 8 bytes more than its value.
    pub fn with_limits(pe: &'a Pe, limits: Limits) -> Self {
        let limiter = Limiter::new(limits.or_max_bytes(DEFAULT_MOST_BYTES));
        Self { team: pe.world(), batcher: Batcher::new(pe.rank()), limiter }
    }

    /// Stores one element.
    #[inline]
    #[track_caller]
    pub fn put<T: Pod>(&mut self, array: &'a Symmetric<T>, pe: usize, index: usize, value: T) {
        if self.is_near(array, pe, index) {
            return array.put(pe, index, value);
        }
        // SAFETY: the pieces are those of one element, and have no results.
        unsafe { self.add(Kind::Put, array, pe, index, writes(bytemuck::bytes_of(&value))) }
    }

    /// Loads one element into a cell, which has it after the next quiet.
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
        if self.is_near(array, pe, index) {
            return into.set(array.get(pe, index));
        }
        let pieces = reads(into.as_ptr().cast(), size_of::<T>());
        // SAFETY: the pieces are those of one element. The cell outlives the queue, stays on its
        // thread, and may hold any bytes.
        unsafe { self.add(Kind::Get, array, pe, index, pieces) }
    }

    /// Updates one element atomically. It waits if there is no room.
    #[inline]
    #[track_caller]
    pub fn push<T: Word>(
        &mut self,
        array: &'a Symmetric<T>,
        pe: usize,
        index: usize,
        update: Update<T>,
    ) {
        if self.is_near(array, pe, index) {
            return array.update(pe, index, update);
        }
        let op = BatchedOp::Atomic { op: update.atomic(), fetches: false };
        // SAFETY: a word is one width, and there is no result.
        unsafe { self.add(Kind::Atomic, array, pe, index, [(op, None)]) }
    }

    /// As [`CommQueue::push`], but false if there is no room: call [`CommQueue::progress`], and
    /// push it again. Tools see an op for another node once it has been taken.
    #[must_use = "the op was not pushed if this is false"]
    #[track_caller]
    pub fn try_push<T: Word>(
        &mut self,
        array: &'a Symmetric<T>,
        pe: usize,
        index: usize,
        update: Update<T>,
    ) -> bool {
        if self.is_near(array, pe, index) {
            array.update(pe, index, update);
            return true;
        }
        let (offset, load) = (array.address(index, 1).offset, Self::load(size_of::<T>()));
        let op = BatchedOp::Atomic { op: update.atomic(), fetches: false };
        let entry = Entry { offset, width: Access::<T>::WIDTH, op };
        // SAFETY: the place is checked, and there is no result.
        let is_added = self.admit(load) && unsafe { self.try_add(pe, &entry, None, load) };
        if is_added {
            Via::Default(self.runtime()).account(
                Kind::Atomic,
                pe,
                [1, size_of::<T>()],
                false,
                || {},
            );
        }
        self.flush_if_due(is_added);
        is_added
    }

    /// As [`CommQueue::push`], and puts what the element held into a cell, as [`CommQueue::get`]
    /// does.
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
        if self.is_near(array, pe, index) {
            return into.set(array.fetch_update(pe, index, update));
        }
        let place = Place { into: into.as_ptr().cast(), bytes: size_of::<T>() };
        let op = BatchedOp::Atomic { op: update.atomic(), fetches: true };
        // SAFETY: a word is one width. The cell outlives the queue, and stays on its thread.
        unsafe { self.add(Kind::Atomic, array, pe, index, [(op, Some(place))]) }
    }

    /// Takes the results that have come, and sends the batches that have not grown since the last
    /// call. It never waits for another PE.
    pub fn progress(&mut self) {
        self.turn(WaitKind::Free);
    }

    pub(super) fn turn(&mut self, kind: WaitKind) {
        let runtime = self.runtime();
        let reason = "polls a communication queue";
        runtime.poll(Wait { kind, reason, peers: &|| runtime.awaited() });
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
        self.limiter.size(self.batcher.outstanding(), unlimited, Self::load(8).bytes)
    }

    #[inline]
    fn load(bytes: usize) -> Volume {
        Volume { ops: 1, bytes: HEAD_BYTES + bytes.next_multiple_of(8) }
    }

    /// Whether loads and stores reach the element, so that the caller is about to use those. Ends
    /// the job if there is no such PE.
    #[inline(always)]
    #[track_caller]
    fn is_near<T: Pod>(&mut self, array: &Symmetric<T>, pe: usize, index: usize) -> bool {
        let runtime = self.runtime();
        array.belongs_to(&runtime.pe_state);
        let is_near =
            array.mapped(pe, index).is_some() || runtime.maps(Via::Default(runtime).pe_of(pe));
        if is_near {
            self.prepare_near();
        }
        is_near
    }

    /// Comes before an op that is done at once, and keeps that behind the last.
    #[inline(always)]
    pub(super) fn prepare_near(&mut self) {
        self.runtime().progress.note_progress();
        self.flush_if_due(false);
        fence(Ordering::AcqRel);
    }

    /// # Safety
    ///
    /// The deeds touch consecutive parts of one element, in its width; the places are as
    /// [`Batcher::try_add`] needs them; and the array and the PE are of this job.
    #[inline]
    #[track_caller]
    unsafe fn add<'d, T: Pod>(
        &mut self,
        kind: Kind,
        array: &'a Symmetric<T>,
        pe: usize,
        index: usize,
        pieces: impl IntoIterator<Item = (BatchedOp<'d>, Option<Place>)>,
    ) {
        let start = array.address(index, 1).offset;
        // SAFETY: the caller's terms; the address is checked.
        unsafe { self.add_at(kind, pe, start..start + size_of::<T>(), Access::<T>::WIDTH, pieces) }
    }

    /// # Safety
    ///
    /// As for [`CommQueue::add`], where the element is these `bytes` of the heap.
    #[inline]
    pub(super) unsafe fn add_at<'d>(
        &mut self,
        kind: Kind,
        pe: usize,
        bytes: Range<usize>,
        width: AccessWidth,
        pieces: impl IntoIterator<Item = (BatchedOp<'d>, Option<Place>)>,
    ) {
        let (mut offset, load) = (bytes.start, Self::load(bytes.len()));
        if !self.admit(load) {
            self.wait(ROOM, |this| this.admit(load));
        }
        Via::Default(self.runtime()).account(kind, pe, [1, bytes.len()], bytes.is_empty(), || {
            for (op, place) in pieces {
                let entry = Entry { offset, width, op };
                offset += entry.bytes();
                let counted = if offset == bytes.end { load } else { Volume::default() };
                // SAFETY: the caller's terms.
                let add = |this: &mut Self| unsafe { this.try_add(pe, &entry, place, counted) };
                if !add(self) {
                    self.wait(ROOM, add);
                }
            }
        });
        self.flush_if_due(true);
    }

    /// # Safety
    ///
    /// As for [`Batcher::try_add`].
    #[inline]
    unsafe fn try_add(
        &mut self,
        pe: usize,
        entry: &Entry,
        place: Option<Place>,
        load: Volume,
    ) -> bool {
        // SAFETY: the caller's terms.
        unsafe { self.batcher.try_add(pe, entry, place, load, &mut self.poster()) }
    }

    fn advance(&mut self, all: bool) -> bool {
        self.batcher.advance(all, &mut self.poster())
    }

    #[inline]
    fn poster(&self) -> impl FnMut(&Operation, OpCounts) + use<'a> {
        let runtime = self.runtime();
        // SAFETY: only the batcher is given this, which sends sound batches.
        move |batch, tally| unsafe { runtime.post_for(batch, tally) }
    }

    #[inline(always)]
    fn runtime(&self) -> &'a Runtime {
        &self.team.runtime
    }

    /// Takes room for an op, or else starts to make some.
    #[inline]
    fn admit(&mut self, load: Volume) -> bool {
        self.limiter.admit(load.bytes, || self.batcher.outstanding()) || {
            self.advance(true);
            false
        }
    }

    #[inline]
    fn flush_if_due(&mut self, pushed: bool) {
        if self.limiter.is_due(&self.team.runtime, pushed) {
            self.flush_overdue();
        }
    }

    /// A batch that has to wait for the one before it stays overdue.
    #[cold]
    fn flush_overdue(&mut self) {
        self.runtime().progress.poll_fabric();
        self.advance(true);
        if self.batcher.has_unsent() {
            self.limiter.stay_due();
        }
    }

    #[cold]
    fn wait(&mut self, reason: &str, mut ready: impl FnMut(&mut Self) -> bool) {
        let runtime = self.runtime();
        runtime.wait(reason, &|| runtime.awaited(), || ready(self).then_some(()));
    }
}

/// The pieces of a put.
#[inline]
pub(super) fn writes(from: &[u8]) -> impl Iterator<Item = (BatchedOp<'_>, Option<Place>)> {
    from.chunks(ENTRY_BYTES).map(|piece| (BatchedOp::Write(piece), None))
}

/// The pieces of a get.
#[inline]
pub(super) fn reads(
    into: *mut u8,
    bytes: usize,
) -> impl Iterator<Item = (BatchedOp<'static>, Option<Place>)> {
    (0..bytes).step_by(ENTRY_BYTES).map(move |start| {
        let bytes = ENTRY_BYTES.min(bytes - start);
        (BatchedOp::Read { bytes }, Some(Place { into: into.wrapping_add(start), bytes }))
    })
}

impl Drop for CommQueue<'_> {
    fn drop(&mut self) {
        if self.batcher.outstanding() != Volume::default() {
            self.runtime().progress.record_fault(
                "dropped a communication queue with ops outstanding; call quiet first",
            );
        }
    }
}

impl fmt::Debug for CommQueue<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("CommQueue").field("size", &self.size()).finish_non_exhaustive()
    }
}
