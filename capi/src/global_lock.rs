//! The lock that serializes a threaded program's use of teams, the heap, queues and conveyors.
//!
//! A thread that waits inside the lock yields the lock between its polls, so two threads can be in
//! collectives of different teams. Puts, gets, atomics and waits on words do not take the lock.

use std::cell::Cell;
use std::marker::PhantomData;

use parking_lot::RawMutex;
use parking_lot::lock_api::{RawMutex as _, RawMutexFair};

static LOCK: RawMutex = RawMutex::INIT;

thread_local! {
    static HAS_LOCK: Cell<bool> = const { Cell::new(false) };
}

/// A guard of the lock. The lock is reentrant, because a queue's handler may call the library.
pub struct GlobalLock {
    /// False for a nested guard, and in a program without threads.
    has_locked: bool,
    on_this_thread: PhantomData<*const ()>,
}

impl GlobalLock {
    /// A program that is not threaded serializes its calls itself, and takes no lock.
    #[inline]
    pub fn acquire(is_threaded: bool) -> Self {
        let has_locked = is_threaded && !HAS_LOCK.replace(true);
        if has_locked {
            LOCK.lock();
        }
        Self { has_locked, on_this_thread: PhantomData }
    }

    /// Returns `None` if any thread holds the lock, including the calling thread.
    pub fn try_acquire() -> Option<Self> {
        LOCK.try_lock().then(|| {
            HAS_LOCK.set(true);
            Self { has_locked: true, on_this_thread: PhantomData }
        })
    }
}

impl Drop for GlobalLock {
    #[inline]
    fn drop(&mut self) {
        if self.has_locked {
            HAS_LOCK.set(false);
            // SAFETY: this guard took the lock, and the guard cannot leave its thread.
            unsafe { LOCK.unlock() };
        }
    }
}

/// If another thread waits for the lock, lets that thread go first, and then takes the lock again.
pub fn yield_lock() {
    if HAS_LOCK.get() {
        // SAFETY: `HAS_LOCK` is set only while this thread holds the lock.
        unsafe { LOCK.bump() };
    }
}
