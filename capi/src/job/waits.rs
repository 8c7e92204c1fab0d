//! What a PE must keep doing while one of its threads waits for its peers.
//!
//! C's waits name no context. So any of them sends the batches of every session, which the awaited
//! answer may depend on, and forwards for the PE's queues and conveyors.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use parking_lot::Mutex;
use windrow::raw;

use super::{Context, Job};
use crate::turn::Turn;

/// A program may wait by reading a word again and again. So many reads count as a wait.
const READS: u32 = 1024;

/// The addresses of the contexts that are batching; and whether there are any.
static SESSIONS: Mutex<Vec<usize>> = Mutex::new(Vec::new());
static HAS_SESSIONS: AtomicBool = AtomicBool::new(false);

impl Context {
    /// It stays in place from now on.
    pub fn set_batching(&self, is_batching: bool) {
        self.list(is_batching);
        self.port.set_batching(is_batching);
    }

    fn list(&self, is_listed: bool) {
        let (mut sessions, own) = (SESSIONS.lock(), (&raw const *self).expose_provenance());
        sessions.retain(|&other| other != own);
        sessions.extend(is_listed.then_some(own));
        HAS_SESSIONS.store(!sessions.is_empty(), Relaxed);
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.list(false);
    }
}

impl Job {
    /// Sends what sessions have held back.
    #[inline]
    pub fn send_batches(&self) {
        if HAS_SESSIONS.load(Relaxed) {
            for &context in SESSIONS.lock().iter() {
                // SAFETY: it is listed until it is dropped.
                unsafe { &*std::ptr::with_exposed_provenance::<Context>(context) }
                    .port
                    .send_batches();
            }
        }
    }

    /// Notes a get or an atomic whose result the program waits for.
    #[inline(always)]
    pub fn note_read(&self) {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        if HAS_SESSIONS.load(Relaxed) && COUNT.fetch_add(1, Relaxed).is_multiple_of(READS) {
            self.send_batches();
        }
    }

    /// Blocks until `ready` gives a value. `reason` completes "PE 3 ...".
    pub fn wait<T>(&self, reason: &str, mut ready: impl FnMut() -> Option<T>) -> T {
        self.send_batches();
        self.port().wait(reason, || {
            self.forward();
            ready()
        })
    }

    /// One turn of a program's own waiting loop.
    pub fn poll(&self, reason: &str) {
        self.send_batches();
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
