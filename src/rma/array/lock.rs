//! Locks over all PEs, with guards.

use std::collections::BTreeSet;

use super::Symmetric;
use crate::Result;
use crate::rma::sync::QueueLock;
use crate::rma::team::Team;

/// A lock has a word for its tail, and then a word for its node.
const WORDS: usize = 2;

/// Locks that one PE holds at a time. PEs get a lock in the order that they asked for it.
///
/// [`Pe::alloc_locks`](crate::Pe::alloc_locks) is collective, and nothing else is. An index out of
/// range ends the job.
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
    words: Symmetric<'pe, u64>,
}

opaque_debug!(Locks<'_>, |this| held: this.held());

/// Dropping the guard completes the default context's operations, and lets the next PE have the lock.
#[must_use = "the lock is let go at once"]
pub struct LockGuard<'a> {
    locks: &'a Locks<'a>,
    index: usize,
}

opaque_debug!(LockGuard<'_>, |this| index: this.index);

impl<'pe> Locks<'pe> {
    /// Collective.
    pub(in crate::rma) fn new(world: &'pe Team, count: usize) -> Result<Self> {
        Ok(Self { words: Symmetric::new(world, count.saturating_mul(WORDS), 1)? })
    }

    /// Blocks until this PE holds a lock. Asking for a lock that the PE already holds ends the job.
    #[track_caller]
    pub fn lock(&self, index: usize) -> LockGuard<'_> {
        let lock = self.queue_lock(index);
        if !lock.claim() {
            self.words.view.pe_state.misuse(format_args!("asked for lock {index}, which it holds"));
        }
        lock.acquire();
        LockGuard { locks: self, index }
    }

    /// Takes a lock, unless some PE holds that lock.
    #[track_caller]
    pub fn try_lock(&self, index: usize) -> Option<LockGuard<'_>> {
        self.queue_lock(index).try_acquire().then(|| LockGuard { locks: self, index })
    }

    fn held(&self) -> BTreeSet<usize> {
        (0..self.words.len() / WORDS).filter(|&it| self.queue_lock(it).is_claimed()).collect()
    }

    #[track_caller]
    fn queue_lock(&self, index: usize) -> QueueLock<'pe> {
        let (count, pe_state) = (self.words.len() / WORDS, self.words.view.pe_state);
        if index >= count {
            pe_state.misuse(format_args!("lock {index} is out of range among {count}"));
        }
        let [tail, node] = [0, 1].map(|word| self.words.span(index * WORDS + word, 1));
        QueueLock { tail, node, home: index % pe_state.job.pes }
    }
}

impl Drop for LockGuard<'_> {
    fn drop(&mut self) {
        // A panic fails the job, so the next PE might never answer.
        if !std::thread::panicking() {
            self.locks.queue_lock(self.index).release();
        }
    }
}
