//! Exclusion that costs a sole user no lock, yet lets another thread in now and then.
//!
//! The user announces itself with a plain store and checks a flag. A visitor lowers that flag, has
//! the kernel fence every thread of the process, and waits until the user is out.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use rustix::thread::{MembarrierCommand, membarrier};

/// Where the kernel refuses (before Linux 4.14, or in a sandbox), every user takes the lock.
static CAN_FENCE_ALL: LazyLock<bool> =
    LazyLock::new(|| membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok());

/// Aligned so that the words of two users never share a pair of cache lines.
#[repr(align(128))]
pub(crate) struct BiasedLock<T> {
    /// Whether there is a sole user.
    lock: Mutex<bool>,
    /// As `lock` says, but false while that is held.
    is_open: AtomicBool,
    is_inside: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: there is one guard at a time.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

pub(crate) struct BiasedGuard<'a, T> {
    owner: &'a BiasedLock<T>,
    lock: Option<MutexGuard<'a, bool>>,
}

impl<T> BiasedLock<T> {
    /// With no sole user.
    pub fn new(value: T) -> Self {
        let (lock, is_open, is_inside) = Default::default();
        Self { lock, is_open, is_inside, value: UnsafeCell::new(value) }
    }

    pub fn set_exclusive(&self, is_sole: bool) {
        *self.lock().lock.as_deref_mut().expect("a visitor locks") = is_sole && *CAN_FENCE_ALL;
    }

    /// # Safety
    ///
    /// While there is said to be a sole user, no two calls overlap, nor do their guards.
    #[inline]
    pub unsafe fn lock_as_owner(&self) -> BiasedGuard<'_, T> {
        if self.is_open.load(Relaxed) {
            // Simulated PEs share a thread, and so can reach each other's contexts.
            assert!(!self.is_inside.load(Relaxed), "used a context that another PE is in");
            self.is_inside.store(true, Relaxed);
            compiler_fence(SeqCst);
            if self.is_open.load(Acquire) {
                return BiasedGuard { owner: self, lock: None };
            }
            self.is_inside.store(false, Release);
        }
        self.lock()
    }

    /// It interrupts every core that runs the process, if there is a sole user.
    pub fn lock(&self) -> BiasedGuard<'_, T> {
        let guard = self.close(self.lock.lock().unwrap_or_else(PoisonError::into_inner));
        while self.is_inside.load(Acquire) {
            std::thread::yield_now();
        }
        guard
    }

    /// As [`BiasedLock::lock`], unless another thread is in.
    pub fn try_lock(&self) -> Option<BiasedGuard<'_, T>> {
        let is_out = || !self.is_inside.load(Acquire);
        let lock = is_out().then(|| self.lock.try_lock().ok())??;
        Some(self.close(lock)).filter(|_| is_out())
    }

    /// Keeps the sole user from entering. The guard may be used once that is seen to be out.
    fn close<'a>(&'a self, lock: MutexGuard<'a, bool>) -> BiasedGuard<'a, T> {
        if *lock {
            self.is_open.store(false, Relaxed);
            membarrier(MembarrierCommand::PrivateExpedited).expect("the process is registered");
        }
        BiasedGuard { owner: self, lock: Some(lock) }
    }
}

impl<T> Deref for BiasedGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.owner.value.get() }
    }
}

impl<T> DerefMut for BiasedGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard.
        unsafe { &mut *self.owner.value.get() }
    }
}

impl<T> Drop for BiasedGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        match &self.lock {
            Some(is_sole) => self.owner.is_open.store(**is_sole, Release),
            None => self.owner.is_inside.store(false, Release),
        }
    }
}

#[test]
fn a_visitor_and_the_sole_user_lose_no_update_of_each_other() {
    let (count, is_over) = (BiasedLock::new(0_u64), AtomicBool::new(false));
    let bump = |mut guard: BiasedGuard<u64>| *guard = std::hint::black_box(*guard) + 1;
    count.set_exclusive(true);
    let entries = std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..4000).for_each(|_| bump(count.lock()));
            (0..).filter_map(|_: u64| count.try_lock()).take(1000).for_each(bump);
            is_over.store(true, Relaxed);
        });
        // SAFETY: only this thread enters.
        (0..)
            .take_while(|_| !is_over.load(Relaxed))
            .map(|_| bump(unsafe { count.lock_as_owner() }))
            .count()
    });
    assert_eq!(*count.lock(), entries as u64 + 5000);
}

#[test]
fn a_visit_that_is_only_tried_waits_for_nobody() {
    let value = BiasedLock::new(());
    for is_sole in [false, true] {
        value.set_exclusive(is_sole);
        // SAFETY: only this thread enters.
        let user = unsafe { value.lock_as_owner() };
        assert!(value.try_lock().is_none());
        drop(user);
        assert!(value.try_lock().is_some());
    }
}
