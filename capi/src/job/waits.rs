//! What a PE must keep doing while one of its threads waits for its peers.
//!
//! The substrate's waits send the batches of sessions. C adds loops of reads, which stand for waits,
//! and threads that must forward for the PE's queues and conveyors.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use windrow::raw;

use super::Job;
use crate::turn::Turn;

/// A program may wait by reading a word again and again. So many reads count as a wait.
const READS: u32 = 1024;

impl Job {
    /// Notes a get or an atomic whose result the program waits for.
    #[inline(always)]
    pub fn note_read(&self) {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        if self.port().is_any_batching() && COUNT.fetch_add(1, Relaxed).is_multiple_of(READS) {
            self.port().send_batches();
        }
    }

    /// Blocks until `ready` gives a value. `reason` completes "PE 3 ...".
    pub fn wait<T>(&self, reason: &str, mut ready: impl FnMut() -> Option<T>) -> T {
        self.port().wait(reason, || {
            self.forward();
            ready()
        })
    }

    /// One turn of a program's own waiting loop.
    pub fn poll(&self, reason: &str) {
        self.forward();
        self.port().progress(reason);
    }

    /// Without threads, the default context's waits do this. So does a thread that waits in its turn.
    fn forward(&self) {
        if self.is_threaded()
            && let Some(_turn) = Turn::try_take()
        {
            raw::perform_duties(&self.pe);
        }
    }
}
