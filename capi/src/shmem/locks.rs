//! Locks in one symmetric `long`. The PEs that want one form a line, and each waits on its own copy.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, SeqCst};

use windrow::raw::Atomic;

use crate::fault::Name;
use crate::job::Job;

/// A PE's own half holds the ticket of the next in line, below these.
const GRANTED: u32 = 1 << 30;
const IN_LINE: u32 = 1 << 31;

/// On the lock's home, the first half holds the ticket of the last in line. A ticket is a rank plus
/// one.
type Halves = [AtomicU32; 2];

struct Lock {
    job: &'static Job,
    own: &'static AtomicU32,
    offset: usize,
    ticket: u32,
}

impl Lock {
    fn new(name: Name, halves: *const Halves) -> Self {
        let job = Job::get(name);
        let (own, offset) = (&job.own_word(name, halves)[1], job.offset(name, halves, 8));
        Self { job, own, offset, ticket: job.rank as u32 + 1 }
    }

    /// Updates a half on some PE, and returns what it held.
    fn update(&self, pe: usize, half: usize, op: Atomic) -> u32 {
        let (mut old, word) = (0_u32, (self.offset + 4 * half, 4));
        // SAFETY: the lock is symmetric and aligned, and the call blocks.
        unsafe { self.job.port().atomic(pe, word, || op, (&raw mut old).cast(), true) };
        old
    }

    fn update_last(&self, op: Atomic) -> u32 {
        let last = self.update(self.offset / 8 % self.job.size, 0, op);
        std::sync::atomic::fence(Acquire);
        last
    }

    fn replace_last(&self, expected: u32, new: u32) -> bool {
        self.update_last(Atomic::CompareSwap { expected: expected.into(), new: new.into() })
            == expected
    }

    fn tell(&self, ticket: u32, bits: u32) {
        self.update(ticket as usize - 1, 1, Atomic::Or(bits.into()));
    }

    /// False if this PE is in line already.
    fn prepare(&self) -> bool {
        self.own.compare_exchange(0, IN_LINE, SeqCst, SeqCst).is_ok()
    }

    fn wait(&self, reason: &str, bits: u32) -> u32 {
        self.job.wait(reason, || Some(self.own.load(Acquire) & bits).filter(|&it| it != 0))
    }
}

#[unsafe(no_mangle)]
extern "C" fn windrow_set_lock(name: Name, halves: *const Halves) {
    let lock = Lock::new(name, halves);
    // Another thread may have it for now. With one thread, nothing ever would.
    if !lock.prepare() {
        if !lock.job.is_threaded() {
            name.misuse("this PE holds the lock already, or it did not start as 0");
        }
        lock.job.wait("waits for a lock that it holds", || lock.prepare().then_some(()));
    }
    if let ahead @ 1.. = lock.update_last(Atomic::Swap(lock.ticket.into())) {
        name.rank(ahead - 1, lock.job.size);
        lock.tell(ahead, lock.ticket);
        lock.wait("waits for a lock", GRANTED);
    }
}

#[unsafe(no_mangle)]
extern "C" fn windrow_try_lock(name: Name, halves: *const Halves) -> bool {
    let lock = Lock::new(name, halves);
    if lock.prepare() {
        if lock.replace_last(0, lock.ticket) {
            return true;
        }
        lock.own.store(0, SeqCst);
    }
    lock.job.poll("tries for a lock");
    false
}

#[unsafe(no_mangle)]
extern "C" fn windrow_clear_lock(name: Name, halves: *const Halves) {
    let lock = Lock::new(name, halves);
    if lock.own.load(Acquire) & IN_LINE == 0 {
        name.misuse("this PE does not hold the lock");
    }
    lock.job.port().quiet();
    if lock.own.load(Acquire) & (GRANTED - 1) != 0 || !lock.replace_last(lock.ticket, 0) {
        lock.tell(lock.wait("waits to hand over a lock", GRANTED - 1), GRANTED);
    }
    lock.own.store(0, SeqCst);
}
