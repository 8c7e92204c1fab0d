//! Locks over all PEs, with guards.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::Symmetric;
use crate::Result;
use crate::fabric::AccessWidth;
use crate::rma::runtime::{Recoverable, Runtime};
use crate::rma::sync::QueueLock;
use crate::rma::team::Team;

/// A lock has a word for its tail, and then a word for its node.
const WORDS: usize = 2;

/// Locks that one PE holds at a time. PEs get a lock in the order that they asked for it.
///
/// [`Pe::alloc_locks`](crate::Pe::alloc_locks) is collective, and nothing else is. An index out of
/// range ends the job, or the [query](crate::Pe::query) if there is one.
///
/// ```
/// windrow::run_threads(3, |pe| {
///     let (locks, total) = (pe.alloc_locks(1)?, pe.alloc::<f64>(1)?);
///     let guard = locks.lock(0);
///     total.put(0, 0, total.get(0, 0) + 0.5);
///     drop(guard);
///     pe.world().barrier()?;
///     assert_eq!(total.get(0, 0), 1.5);
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
pub struct Locks<'pe> {
    /// Declared first, so that the table is gone before its words are.
    table: Rc<LockTable>,
    _words: Symmetric<'pe, u64>,
}

/// Where the words of some [`Locks`] lie in the heap. Only the `Locks` keep the table alive.
struct LockTable {
    runtime: Rc<Runtime>,
    offset: usize,
    count: usize,
}

impl LockTable {
    #[track_caller]
    #[allow(unsafe_code)]
    fn queue_lock(&self, index: usize) -> QueueLock<'_> {
        let Self { runtime, offset, count } = self;
        if index >= *count {
            runtime.misuse(format_args!("lock {index} is out of range among {count}"));
        }
        // SAFETY: both words are in the array of `u64`s that the `Locks` keep, and never lend as a slice.
        let [tail, node] = [0, 1].map(|word| unsafe {
            let offset = offset + (index * WORDS + word) * size_of::<u64>();
            runtime.context().heap_start().select(offset, size_of::<u64>(), AccessWidth::Eight)
        });
        QueueLock { tail, node, home: index % runtime.job.pes }
    }

    fn all(&self) -> impl Iterator<Item = QueueLock<'_>> {
        (0..self.count).map(|index| self.queue_lock(index))
    }
}

/// After a failed query no PE waits for a lock, and a PE whose guard is still alive holds its lock.
impl Recoverable for LockTable {
    fn reset(&self) {
        self.all().for_each(|lock| lock.reset());
    }

    fn resume(&self) {
        self.all().filter(QueueLock::is_claimed).for_each(|lock| lock.acquire());
    }
}

opaque_debug!(Locks<'_>, |this| held: this.held());

/// Dropping the guard completes the default context's operations, and lets the next PE have the lock.
#[must_use = "the lock is let go at once"]
pub struct LockGuard<'a> {
    locks: &'a Locks<'a>,
    index: usize,
    /// False if a failed query ended the wait for the lock.
    is_held: bool,
}

opaque_debug!(LockGuard<'_>, |this| index: this.index);

impl<'pe> Locks<'pe> {
    /// Collective.
    #[track_caller]
    pub(in crate::rma) fn new(world: &'pe Team, count: usize) -> Result<Self> {
        let _caller = world.enter_as("allocates locks");
        let words = Symmetric::new(world, count.saturating_mul(WORDS), 1)?;
        let table =
            Rc::new(LockTable { runtime: world.runtime.clone(), offset: words.view.offset, count });
        world.runtime.add_recoverable(&table);
        Ok(Self { table, _words: words })
    }

    /// Blocks until this PE holds a lock. Asking for a lock that the PE already holds ends the job,
    /// or the [query](crate::Pe::query) if there is one.
    ///
    /// If the PE's [query](crate::Pe::query) fails, the call returns without taking the lock.
    /// [`Pe::check_query`](crate::Pe::check_query) then returns the error.
    #[track_caller]
    pub fn lock(&self, index: usize) -> LockGuard<'_> {
        let (lock, runtime) = (self.table.queue_lock(index), &self.table.runtime);
        // A PE that has given up a wait may still be in the lock's queue, so it must not join again.
        if runtime.progress.poll_cancelled() {
            runtime.progress.note_futile_poll();
            return LockGuard { locks: self, index, is_held: false };
        } else if !lock.claim() {
            runtime.misuse(format_args!(
                "asked for lock {index}, which it holds already; locks are not recursive"
            ));
        }
        lock.acquire();
        LockGuard { locks: self, index, is_held: lock.is_claimed() }
    }

    /// Takes a lock, unless some PE holds that lock or the [query](crate::Pe::query) has failed.
    #[track_caller]
    pub fn try_lock(&self, index: usize) -> Option<LockGuard<'_>> {
        let (lock, progress) = (self.table.queue_lock(index), &self.table.runtime.progress);
        if progress.poll_cancelled() {
            progress.note_futile_poll();
            return None;
        }
        let is_held = lock.try_acquire();
        is_held.then(|| LockGuard { locks: self, index, is_held })
    }

    fn held(&self) -> BTreeSet<usize> {
        (0..self.table.count).filter(|&it| self.table.queue_lock(it).is_claimed()).collect()
    }
}

impl Drop for LockGuard<'_> {
    fn drop(&mut self) {
        let table = &self.locks.table;
        let (lock, pe_state) = (table.queue_lock(self.index), &table.runtime.pe_state);
        // A panic fails the query or the job, so the next PE might never answer.
        match (self.is_held, std::thread::panicking()) {
            (true, false) if !pe_state.is_cancelled() => pe_state.wait_in_drop(|| lock.release()),
            (true, _) if pe_state.is_in_query() => lock.abandon(),
            _ => {}
        }
    }
}
