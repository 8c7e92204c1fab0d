//! Lets the threads of a program take turns with the parts of a PE that serve one at a time.
//!
//! Those are its teams, heap, queues and conveyors. A thread that waits gives way between its polls,
//! so two can be in collectives of different teams. Puts, gets, atomics and waits need no turn.

use std::cell::Cell;
use std::marker::PhantomData;

use parking_lot::RawMutex;
use parking_lot::lock_api::{RawMutex as _, RawMutexFair};

static LOCK: RawMutex = RawMutex::INIT;

thread_local! {
    static HAS_LOCK: Cell<bool> = const { Cell::new(false) };
}

/// The turn of this thread. A handler that calls the library is inside its caller's.
pub struct Turn {
    has_locked: bool,
    on_this_thread: PhantomData<*const ()>,
}

impl Turn {
    /// A program that is not `threaded` has its threads take turns itself.
    #[inline]
    pub fn take(is_threaded: bool) -> Self {
        let has_locked = is_threaded && !HAS_LOCK.replace(true);
        if has_locked {
            LOCK.lock();
        }
        Self { has_locked, on_this_thread: PhantomData }
    }

    /// `None` if any thread has a turn.
    pub fn try_take() -> Option<Self> {
        LOCK.try_lock().then(|| {
            HAS_LOCK.set(true);
            Self { has_locked: true, on_this_thread: PhantomData }
        })
    }
}

impl Drop for Turn {
    #[inline]
    fn drop(&mut self) {
        if self.has_locked {
            HAS_LOCK.set(false);
            // SAFETY: this turn locked it.
            unsafe { LOCK.unlock() };
        }
    }
}

/// Lets a thread that waits for a turn have one, and then goes on.
pub fn give_way() {
    if HAS_LOCK.get() {
        // SAFETY: this thread has the lock.
        unsafe { LOCK.bump() };
    }
}
