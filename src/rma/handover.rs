//! How other threads of a PE get their buffers to the PE's own, which alone talks to the fabric.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_queue::ArrayQueue;

use super::Team;
use crate::fabric::report_stall;

/// Parcels that can wait for the PE. Threads with more to hand over wait themselves.
const MOST_PARCELS: usize = 64;
const RETRY: Duration = Duration::from_micros(50);

struct Counter<P> {
    parcels: ArrayQueue<P>,
    /// Hands that have not been dropped.
    hands: AtomicUsize,
    /// Set once the PE takes no more, which before the end means that it has failed.
    closed: AtomicBool,
    rank: usize,
    /// How long a thread waits before it says so, and whether one has.
    stall_report: Duration,
    is_reported: AtomicBool,
}

impl<P> Counter<P> {
    /// Sleeps for a moment of a wait that began at `start`. `what` is for the report of a stall.
    fn wait(&self, start: Instant, what: &str) {
        if start.elapsed() > self.stall_report && !self.is_reported.swap(true, Relaxed) {
            report_stall(self.rank, self.stall_report, what);
        }
        thread::sleep(RETRY);
    }
}

/// One thread's way to hand over parcels.
pub(crate) struct Hand<'a, P>(&'a Counter<P>);

impl<'a, P> Hand<'a, P> {
    fn new(counter: &'a Counter<P>) -> Self {
        counter.hands.fetch_add(1, Relaxed);
        Self(counter)
    }

    /// Waits until the PE has room for a parcel.
    pub fn give(&self, mut parcel: P) {
        let start = Instant::now();
        while let Err(refused) = self.0.parcels.push(parcel)
            && !self.0.closed.load(Relaxed)
        {
            parcel = refused;
            self.0.wait(
                start,
                "takes no ops from the threads that share its queue; no handler may wait for those",
            );
        }
    }
}

impl<P> Clone for Hand<'_, P> {
    fn clone(&self) -> Self {
        Self::new(self.0)
    }
}

impl<P> Drop for Hand<'_, P> {
    fn drop(&mut self) {
        self.0.hands.fetch_sub(1, Release);
    }
}

/// Sets a flag, also while its thread unwinds.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Release);
    }
}

/// Runs `body` on another thread. Until it returns, this one calls `serve` with each parcel that is
/// handed over, and with `None` whenever there is none.
#[track_caller]
pub(crate) fn host<P: Send, R: Send>(
    team: &Team,
    body: impl FnOnce(Hand<'_, P>) -> R + Send,
    mut serve: impl FnMut(Option<P>),
) -> R {
    let (runtime, (hands, closed, is_reported)) = (&team.runtime, Default::default());
    let returned = AtomicBool::new(false);
    let (rank, stall_report) = (runtime.job.rank, team.settings.borrow().stall_report());
    let counter = Counter {
        parcels: ArrayQueue::new(MOST_PARCELS),
        hands,
        closed,
        rank,
        stall_report,
        is_reported,
    };
    // No seed decides when a thread runs, so a simulated PE does nothing else until `body` is done.
    let (mut kept, start) = (Vec::new(), Instant::now());
    let outcome = thread::scope(|scope| {
        let _closed = SetOnDrop(&counter.closed);
        let thread = scope.spawn(|| {
            let _returned = SetOnDrop(&returned);
            body(Hand::new(&counter))
        });
        loop {
            match (returned.load(Acquire), counter.parcels.pop()) {
                (true, None) => return thread.join(),
                (_, None) if runtime.job.is_simulated => {
                    counter.wait(
                        start,
                        "is simulated, so the body of `share` must not wait for any PE",
                    );
                }
                (_, Some(parcel)) if runtime.job.is_simulated => kept.push(parcel),
                (_, parcel) => serve(parcel.inspect(|_| runtime.progress.note_progress())),
            }
        }
    });
    let result = outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    kept.into_iter().for_each(|parcel| serve(Some(parcel)));
    if counter.hands.load(Acquire) > 0 {
        runtime.misuse(format_args!("leaked a pusher, and with it any ops that it held"));
    }
    result
}
