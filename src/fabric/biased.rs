//! A biased lock: a mutex that one owner takes without an atomic read-modify-write.
//!
//! The owner sets `is_inside` with a plain store, and then checks `is_open`. Any other thread takes
//! a real mutex, clears `is_open`, has the kernel fence every thread of the process (`membarrier`),
//! and waits until `is_inside` is clear.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use rustix::thread::{MembarrierCommand, membarrier};

/// Whether `membarrier` works. If it does not (before Linux 4.14, or in a sandbox), no lock is ever
/// biased, and owners take the mutex too.
static CAN_FENCE_ALL: LazyLock<bool> =
    LazyLock::new(|| membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok());

/// A mutex that is cheap for its owner and costly for other threads. It is aligned so that two
/// locks never share a pair of cache lines.
#[repr(align(128))]
pub(crate) struct BiasedLock<T> {
    /// Holds whether the lock is biased.
    lock: Mutex<bool>,
    /// Whether the owner may skip the mutex: the lock is biased, and the mutex is not held.
    is_open: AtomicBool,
    /// Whether the owner holds the lock without the mutex.
    is_inside: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a guard, and only one guard is usable at a time.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

pub(crate) struct BiasedGuard<'a, T> {
    parent: &'a BiasedLock<T>,
    lock: Option<MutexGuard<'a, bool>>,
}

impl<T> BiasedLock<T> {
    /// A lock that is not biased yet.
    pub fn new(value: T) -> Self {
        let (lock, is_open, is_inside) = Default::default();
        Self { lock, is_open, is_inside, value: UnsafeCell::new(value) }
    }

    /// Biases the lock towards one owner, or ends the bias.
    pub fn set_exclusive(&self, is_exclusive: bool) {
        *self.lock().lock.as_deref_mut().expect("`lock` takes the mutex") =
            is_exclusive && *CAN_FENCE_ALL;
    }

    /// Locks for the owner, without the mutex if the lock is biased.
    ///
    /// # Safety
    ///
    /// After `set_exclusive(true)`, and until `set_exclusive(false)`, no two calls of this method
    /// overlap, nor do the guards that they return.
    #[inline]
    pub unsafe fn lock_as_owner(&self) -> BiasedGuard<'_, T> {
        if self.is_open.load(Relaxed) {
            // Simulated PEs share a thread, and so can reach each other's contexts.
            assert!(
                !self.is_inside.load(Relaxed),
                "used a context that another PE is inside; a PE may use only its own contexts"
            );
            self.is_inside.store(true, Relaxed);
            compiler_fence(SeqCst);
            if self.is_open.load(Acquire) {
                return BiasedGuard { parent: self, lock: None };
            }
            self.is_inside.store(false, Release);
        }
        self.lock()
    }

    /// Locks from any thread. If the lock is biased, this interrupts every core that runs the
    /// process.
    pub fn lock(&self) -> BiasedGuard<'_, T> {
        let guard = self.close(self.lock.lock().unwrap_or_else(PoisonError::into_inner));
        while self.is_inside.load(Acquire) {
            std::thread::yield_now();
        }
        guard
    }

    /// As [`BiasedLock::lock`], but returns `None` instead of waiting.
    pub fn try_lock(&self) -> Option<BiasedGuard<'_, T>> {
        let is_out = || !self.is_inside.load(Acquire);
        let lock = is_out().then(|| self.lock.try_lock().ok())??;
        Some(self.close(lock)).filter(|_| is_out())
    }

    /// Stops the owner from skipping the mutex. The guard may be used only after `is_inside` has
    /// been seen clear.
    fn close<'a>(&'a self, lock: MutexGuard<'a, bool>) -> BiasedGuard<'a, T> {
        if *lock {
            self.is_open.store(false, Relaxed);
            membarrier(MembarrierCommand::PrivateExpedited).expect("the process is registered");
        }
        BiasedGuard { parent: self, lock: Some(lock) }
    }
}

impl<T> Deref for BiasedGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: a guard is handed out only while no other thread holds the mutex or is inside.
        unsafe { &*self.parent.value.get() }
    }
}

impl<T> DerefMut for BiasedGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: a guard is handed out only while no other thread holds the mutex or is inside.
        unsafe { &mut *self.parent.value.get() }
    }
}

impl<T> Drop for BiasedGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        match &self.lock {
            Some(is_exclusive) => self.parent.is_open.store(**is_exclusive, Release),
            None => self.parent.is_inside.store(false, Release),
        }
    }
}

#[test]
fn the_owner_and_another_thread_lose_no_update() {
    let (count, is_over) = (BiasedLock::new(0_u64), AtomicBool::new(false));
    let bump = |mut guard: BiasedGuard<u64>| *guard = std::hint::black_box(*guard) + 1;
    count.set_exclusive(true);
    let entries = std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..4000).for_each(|_| bump(count.lock()));
            (0..).filter_map(|_: u64| count.try_lock()).take(1000).for_each(bump);
            is_over.store(true, Relaxed);
        });
        // SAFETY: only this thread locks as the owner, and `bump` drops each guard.
        let as_owner = |_| bump(unsafe { count.lock_as_owner() });
        (0..).take_while(|_| !is_over.load(Relaxed)).map(as_owner).count()
    });
    assert_eq!(*count.lock(), entries as u64 + 5000);
}

#[test]
fn try_lock_waits_for_nobody() {
    let value = BiasedLock::new(());
    for is_exclusive in [false, true] {
        value.set_exclusive(is_exclusive);
        // SAFETY: only this thread locks as the owner, and its previous guard has been dropped.
        let user = unsafe { value.lock_as_owner() };
        assert!(value.try_lock().is_none());
        drop(user);
        assert!(value.try_lock().is_some());
    }
}
