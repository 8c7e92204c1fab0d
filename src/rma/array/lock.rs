//! Locks over all PEs. Those that want one form a line, and each waits on a word of its own.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::atomic::{Ordering, fence};

use super::{Compare, Symmetric};
use crate::{Pe, Result};

/// A lock's words, which hold a rank plus one, or zero. On the lock's home: the last in line. On
/// each PE in line: the next, and the one that has let it in.
const LAST: usize = 0;
const NEXT: usize = 1;
const GRANT: usize = 2;
const WORDS: usize = 3;

/// Locks that one PE holds at a time. PEs get a lock in the order that they asked for it.
///
/// [`Pe::alloc_locks`] is collective, and nothing else is. An index out of range ends the job.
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
    pe: &'pe Pe,
    words: Symmetric<'pe, u64>,
    held: RefCell<BTreeSet<usize>>,
}

impl fmt::Debug for Locks<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Locks").field("held", &self.held.borrow()).finish_non_exhaustive()
    }
}

/// Dropping this completes the default context's operations, and lets the next PE have the lock.
#[must_use = "the lock is let go at once"]
pub struct LockGuard<'a> {
    locks: &'a Locks<'a>,
    index: usize,
}

impl fmt::Debug for LockGuard<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("LockGuard").field("index", &self.index).finish_non_exhaustive()
    }
}

impl Pe {
    /// Collective: makes so many locks.
    pub fn alloc_locks(&self, count: usize) -> Result<Locks<'_>> {
        let words = self.alloc(count.saturating_mul(WORDS))?;
        Ok(Locks { pe: self, words, held: RefCell::default() })
    }
}

impl Locks<'_> {
    /// Blocks until this PE has a lock. Asking for one that it has ends the job.
    #[track_caller]
    pub fn lock(&self, index: usize) -> LockGuard<'_> {
        if !self.prepare(index) {
            self.words.view.pe_state.misuse(format_args!("asked for lock {index}, which it holds"));
        }
        let at = index * WORDS;
        let last = self.words.swap(self.home(index), at + LAST, self.ticket());
        fence(Ordering::Acquire);
        if let Some(ahead) = last.checked_sub(1) {
            self.words.signal_set(at + NEXT, self.ticket()).send(ahead as usize);
            self.words.wait_for("waits for a lock", at + GRANT, Compare::NotEqual, 0);
        }
        self.guard(index)
    }

    /// Takes a lock, unless some PE has it.
    #[track_caller]
    pub fn try_lock(&self, index: usize) -> Option<LockGuard<'_>> {
        let take =
            || self.words.compare_swap(self.home(index), index * WORDS + LAST, 0, self.ticket());
        if self.prepare(index) && take() == 0 {
            return Some(self.guard(index));
        }
        self.words.via.progress("tries for a lock");
        None
    }

    /// Clears this PE's words, unless it has the lock.
    #[track_caller]
    fn prepare(&self, index: usize) -> bool {
        let count = self.words.len() / WORDS;
        if index >= count {
            self.words
                .view
                .pe_state
                .misuse(format_args!("lock {index} is out of range among {count}"));
        } else if self.held.borrow().contains(&index) {
            return false;
        }
        self.words.put_slice(self.pe.rank(), index * WORDS + NEXT, &[0, 0]);
        fence(Ordering::Release);
        true
    }

    fn guard(&self, index: usize) -> LockGuard<'_> {
        fence(Ordering::Acquire);
        self.held.borrow_mut().insert(index);
        LockGuard { locks: self, index }
    }

    fn home(&self, index: usize) -> usize {
        index % self.pe.size()
    }

    fn ticket(&self) -> u64 {
        self.pe.rank() as u64 + 1
    }
}

impl Drop for LockGuard<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        let (locks @ Locks { pe, words, held }, at) = (self.locks, self.index * WORDS);
        held.borrow_mut().remove(&self.index);
        pe.quiet();
        let is_last = words.get(pe.rank(), at + NEXT) == 0
            && words.compare_swap(locks.home(self.index), at + LAST, locks.ticket(), 0)
                == locks.ticket();
        if !is_last {
            let next = words.wait_for("waits to hand over a lock", at + NEXT, Compare::NotEqual, 0);
            words.signal_set(at + GRANT, locks.ticket()).send(next as usize - 1);
            pe.quiet_pes(&[next as usize - 1]);
        }
    }
}
