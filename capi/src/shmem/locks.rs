//! OpenSHMEM's locks. A lock is one symmetric `long`, whose halves are a queue lock's two words.

use windrow::raw::QueueLock;

use crate::fault::Name;
use crate::job::Job;

fn queue_lock(name: Name, halves: *const u32) -> QueueLock<'static> {
    let memory = Job::get(name).symmetric_everywhere(name);
    let home = memory.words(halves, 8, 1) / 8 % memory.job.size;
    let [tail, node] = [0, 1].map(|half| memory.word(halves.wrapping_add(half), 4));
    QueueLock { tail, node, home }
}

#[unsafe(no_mangle)]
extern "C" fn windrow_set_lock(name: Name, halves: *const u32) {
    let (lock, job) = (queue_lock(name, halves), Job::get(name));
    if !lock.claim() {
        // Only another thread of this PE could release the lock.
        if !job.is_threaded() {
            name.misuse("this PE holds the lock already, or the lock was not initialized to 0");
        }
        job.context().wait("waits for a lock that one of its own threads holds", || {
            lock.claim().then_some(())
        });
    }
    lock.acquire();
}

#[unsafe(no_mangle)]
extern "C" fn windrow_try_lock(name: Name, halves: *const u32) -> bool {
    queue_lock(name, halves).try_acquire()
}

#[unsafe(no_mangle)]
extern "C" fn windrow_clear_lock(name: Name, halves: *const u32) {
    let lock = queue_lock(name, halves);
    if !lock.is_claimed() {
        name.misuse("this PE does not hold the lock");
    }
    lock.release();
}
