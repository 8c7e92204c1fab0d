//! The progress thread, which serves a PE's peers while the PE itself makes no call.

use std::io::{PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};

use super::network::Network;
use super::transport::Transport;
use crate::fabric::AbortHandle;
use crate::{Error, Result, ulimit};

/// The thread takes over when the PE has not polled for this long.
const TAKEOVER: Duration = Duration::from_millis(2);
/// How soon to poll again when the wait descriptor will not tell: some providers have none, and no
/// provider signals that it has room again.
const POLL_INTERVAL: Duration = Duration::from_micros(200);
const MOST_FALSE_WAKEUPS: u64 = 8;
/// Providers do not promise that the wait descriptor never misses an event.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);
/// How long to hold back a network error. A lost connection most likely means a dead PE, about
/// which the launcher can say more.
const GRACE: Duration = Duration::from_millis(500);

/// What ended a sleep.
#[derive(PartialEq)]
pub(super) enum WakeReason {
    Stop,
    Network,
    Time,
}

impl Network {
    /// Sleeps until the network has work, `stop` is readable, or `most` has passed.
    pub fn sleep(&self, most: Duration, stop: Option<&PipeReader>) -> WakeReason {
        let mut guard = self.lock();
        let Some(transport) = guard.as_mut() else { return WakeReason::Stop };
        // A descriptor that stays readable for no reason would make this a busy loop.
        transport.sleeps += 1;
        let wait_fd = self.wait_fd.as_ref().filter(|_| transport.sleeps % MOST_FALSE_WAKEUPS != 0);
        // The descriptor does not tell when a context leaves work on a secondary endpoint.
        let most = if self.secondaries().next().is_some() { most.min(TAKEOVER) } else { most };
        let time = match wait_fd {
            Some(_) if !transport.ep.raw.can_sleep() => Duration::ZERO,
            Some(_) if transport.is_quiescent() && !self.has_busy_secondary() => {
                most.min(transport.liveness.interval())
            }
            _ => most.min(POLL_INTERVAL),
        };
        drop(guard);
        sleep(time, stop, wait_fd)
    }
}

fn sleep(time: Duration, stop: Option<&PipeReader>, wait_fd: Option<&OwnedFd>) -> WakeReason {
    let descriptors = stop.map(AsFd::as_fd).into_iter().chain(wait_fd.map(AsFd::as_fd));
    let mut descriptors =
        Vec::from_iter(descriptors.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)));
    // Whatever ends the sleep, the caller polls again.
    let _ = rustix::event::poll(&mut descriptors, Timespec::try_from(time).ok().as_ref());
    match descriptors.iter().position(|it| !it.revents().is_empty()) {
        Some(0) if stop.is_some() => WakeReason::Stop,
        Some(_) => WakeReason::Network,
        None => WakeReason::Time,
    }
}

/// Holds back a network error for a moment, in case the launcher or a peer reports the cause.
pub(super) fn after_grace(abort_handle: &AbortHandle, error: Error) -> Error {
    if let (AbortHandle::Process(_), None) = (abort_handle, abort_handle.failure()) {
        thread::sleep(GRACE);
    }
    error
}

/// A running progress thread. Dropping this stops the thread and waits for it.
pub(super) struct ProgressThread {
    stop: PipeWriter,
    thread: Option<JoinHandle<()>>,
}

impl ProgressThread {
    /// Starts the thread, which calls `fail` if the network fails.
    pub fn start(network: Arc<Network>, fail: impl FnOnce(Error) + Send + 'static) -> Result<Self> {
        let (stopped, stop) = std::io::pipe()?;
        let serve = move || {
            let mut seen = None;
            loop {
                network.poll_neglected()?;
                let polls = Some(network.polls.load(Relaxed));
                let reason = if std::mem::replace(&mut seen, polls) != polls {
                    sleep(TAKEOVER, Some(&stopped), None)
                } else {
                    let serve = |it: &mut Transport| it.poll().and_then(|()| it.check_peers());
                    network.lock().as_mut().map_or(Ok(()), serve)?;
                    network.sleep(LONGEST_SLEEP, Some(&stopped))
                };
                if reason == WakeReason::Stop {
                    return Ok(());
                }
            }
        };
        let thread = thread::Builder::new().name("windrow network".into());
        let thread = thread.spawn(move || serve().unwrap_or_else(fail));
        Ok(Self { stop, thread: Some(thread.map_err(ulimit::thread_error)?) })
    }
}

impl Drop for ProgressThread {
    fn drop(&mut self) {
        // Both fail only if the thread has ended already.
        let _ = self.stop.write(&[0]);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
