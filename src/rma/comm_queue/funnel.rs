//! Funnels the ops of many threads to the PE's own thread, which alone calls the fabric.
//!
//! This is the machinery behind the queues' `share`: worker threads fill buffers of their own and
//! send them over a bounded channel, and the PE's thread pushes the ops in those buffers.

use std::sync::Once;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{SendTimeoutError, Sender, TryRecvError};

use crate::fabric::report_stall;
use crate::rma::team::Team;

/// The capacity of the channel. A worker thread blocks when this many buffers wait for the PE.
const MAX_WAITING_BUFFERS: usize = 64;

enum Message<B> {
    Buffer(B),
    /// The body has returned or panicked, so no buffer follows.
    BodyEnded,
}

/// Warns of a long wait, at most once for each call of [`run_funneled`].
struct StallReporter {
    rank: usize,
    /// How long a thread waits before it warns.
    threshold: Duration,
    once: Once,
}

impl StallReporter {
    fn report(&self, cause: &str) {
        self.once.call_once(|| report_stall(self.rank, self.threshold, cause));
    }
}

/// A worker thread's end of the channel, for buffers of type `B`.
pub(crate) struct FunnelSender<'a, B> {
    channel: Sender<Message<B>>,
    stall: &'a StallReporter,
}

impl<B> FunnelSender<'_, B> {
    /// Sends a buffer to the PE's thread, and blocks while the channel is full. If the PE's thread
    /// has failed, the buffer is dropped, so that the worker can run to its end.
    pub fn send(&self, buffer: B) {
        let sent = self.channel.send_timeout(Message::Buffer(buffer), self.stall.threshold);
        if let Err(SendTimeoutError::Timeout(message)) = sent {
            self.stall.report(
                "takes no ops from the threads that share its queue; no handler may wait for those threads",
            );
            _ = self.channel.send(message);
        }
    }
}

impl<B> Clone for FunnelSender<'_, B> {
    fn clone(&self) -> Self {
        Self { channel: self.channel.clone(), stall: self.stall }
    }
}

/// Runs `body` on a new thread. Until `body` returns, the calling thread passes each buffer that
/// is sent to `serve`, and calls `serve(None)` to make progress whenever no buffer is waiting.
#[track_caller]
pub(crate) fn run_funneled<B: Send, R: Send>(
    team: &Team,
    body: impl FnOnce(FunnelSender<'_, B>) -> R + Send,
    mut serve: impl FnMut(Option<B>),
) -> R {
    let runtime = &team.runtime;
    let threshold = team.settings.borrow().stall_report();
    let stall = &StallReporter { rank: runtime.job.rank, threshold, once: Once::new() };
    let (mut deferred, start) = (Vec::new(), Instant::now());
    let (outcome, has_leaked) = thread::scope(|scope| {
        // The receiver lives inside the scope: if `serve` unwinds, dropping the receiver unblocks
        // the workers before the scope joins them.
        let (sender, receiver) = crossbeam_channel::bounded(MAX_WAITING_BUFFERS);
        let worker = thread::Builder::new().spawn_scoped(scope, move || {
            let sender = scopeguard::guard(sender, |sender| _ = sender.send(Message::BodyEnded));
            body(FunnelSender { channel: Sender::clone(&sender), stall })
        });
        let worker =
            worker.unwrap_or_else(|cause| runtime.abort(crate::ulimit::thread_error(cause).into()));
        // The simulator's seed does not schedule threads. To stay deterministic, a simulated PE
        // only collects buffers until `body` has ended.
        let wait_for_message = || {
            let message = receiver.recv_timeout(threshold.saturating_sub(start.elapsed()));
            message.or_else(|_| {
                stall.report("is simulated, so the body of `share` must not wait for any PE");
                receiver.recv()
            })
        };
        if runtime.job.is_simulated {
            while let Ok(Message::Buffer(buffer)) = wait_for_message() {
                deferred.push(buffer);
            }
        } else {
            loop {
                match receiver.try_recv() {
                    Ok(Message::Buffer(buffer)) => {
                        runtime.progress.note_progress();
                        serve(Some(buffer));
                    }
                    Err(TryRecvError::Empty) => serve(None),
                    Ok(Message::BodyEnded) | Err(TryRecvError::Disconnected) => break,
                }
            }
        }
        // No sender can outlive `body`, so the channel is still connected only if one was leaked.
        (worker.join(), matches!(receiver.try_recv(), Err(TryRecvError::Empty)))
    });
    let result = outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    deferred.into_iter().for_each(|buffer| serve(Some(buffer)));
    if has_leaked {
        runtime.misuse(format_args!("leaked a pusher, and with it any ops that it held"));
    }
    result
}
