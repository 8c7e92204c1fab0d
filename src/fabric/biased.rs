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
pub(crate) struct Biased<T> {
    /// Whether there is a sole user.
    lock: Mutex<bool>,
    /// As `lock` says, but false while that is held.
    is_open: AtomicBool,
    is_inside: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: there is one guard at a time.
unsafe impl<T: Send> Sync for Biased<T> {}

pub(crate) struct Guard<'a, T> {
    owner: &'a Biased<T>,
    lock: Option<MutexGuard<'a, bool>>,
}

impl<T> Biased<T> {
    /// With no sole user.
    pub fn new(value: T) -> Self {
        let (lock, is_open, is_inside) = Default::default();
        Self { lock, is_open, is_inside, value: UnsafeCell::new(value) }
    }

    pub fn set_sole(&self, is_sole: bool) {
        *self.visit().lock.as_deref_mut().expect("a visitor locks") = is_sole && *CAN_FENCE_ALL;
    }

    /// # Safety
    ///
    /// While there is said to be a sole user, no two calls overlap, nor do their guards.
    #[inline]
    pub unsafe fn enter(&self) -> Guard<'_, T> {
        if self.is_open.load(Relaxed) {
            // Simulated PEs share a thread, and so can reach each other's contexts.
            assert!(!self.is_inside.load(Relaxed), "used a context that another PE is in");
            self.is_inside.store(true, Relaxed);
            compiler_fence(SeqCst);
            if self.is_open.load(Acquire) {
                return Guard { owner: self, lock: None };
            }
            self.is_inside.store(false, Release);
        }
        self.visit()
    }

    /// It interrupts every core that runs the process, if there is a sole user.
    pub fn visit(&self) -> Guard<'_, T> {
        let guard = self.close(self.lock.lock().unwrap_or_else(PoisonError::into_inner));
        while self.is_inside.load(Acquire) {
            std::thread::yield_now();
        }
        guard
    }

    /// As [`Biased::visit`], unless another thread is in.
    pub fn try_visit(&self) -> Option<Guard<'_, T>> {
        let is_out = || !self.is_inside.load(Acquire);
        let lock = is_out().then(|| self.lock.try_lock().ok())??;
        Some(self.close(lock)).filter(|_| is_out())
    }

    /// Keeps the sole user from entering. The guard may be used once that is seen to be out.
    fn close<'a>(&'a self, lock: MutexGuard<'a, bool>) -> Guard<'a, T> {
        if *lock {
            self.is_open.store(false, Relaxed);
            membarrier(MembarrierCommand::PrivateExpedited).expect("the process is registered");
        }
        Guard { owner: self, lock: Some(lock) }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.owner.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard.
        unsafe { &mut *self.owner.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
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
    let (count, is_over) = (Biased::new(0_u64), AtomicBool::new(false));
    let bump = |mut guard: Guard<u64>| *guard = std::hint::black_box(*guard) + 1;
    count.set_sole(true);
    let entries = std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..4000).for_each(|_| bump(count.visit()));
            (0..).filter_map(|_: u64| count.try_visit()).take(1000).for_each(bump);
            is_over.store(true, Relaxed);
        });
        // SAFETY: only this thread enters.
        (0..).take_while(|_| !is_over.load(Relaxed)).map(|_| bump(unsafe { count.enter() })).count()
    });
    assert_eq!(*count.visit(), entries as u64 + 5000);
}

#[test]
fn a_visit_that_is_only_tried_waits_for_nobody() {
    let value = Biased::new(());
    for is_sole in [false, true] {
        value.set_sole(is_sole);
        // SAFETY: only this thread enters.
        let user = unsafe { value.enter() };
        assert!(value.try_visit().is_none());
        drop(user);
        assert!(value.try_visit().is_some());
    }
}
