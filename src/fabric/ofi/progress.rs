//! The thread that serves a PE's peers while the PE itself makes no call.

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
use crate::{Error, Result};

/// The thread takes over when the PE has not polled for this long.
const WATCH: Duration = Duration::from_millis(2);
/// How soon to look again where no alarm will tell: some providers have none, and none tells when
/// it has room again.
const BLIND: Duration = Duration::from_micros(200);
const MOST_FALSE_ALARMS: u64 = 8;
/// Providers do not promise that an alarm is never missed.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);
/// A lost connection most likely means a dead PE, of which the launcher can say more.
const GRACE: Duration = Duration::from_millis(500);

/// What ended a sleep.
#[derive(PartialEq)]
pub(super) enum Waking {
    Stop,
    Alarm,
    Time,
}

impl Network {
    /// Sleeps until the network has work, `stop` is readable, or `most` has passed.
    pub fn sleep(&self, most: Duration, stop: Option<&PipeReader>) -> Waking {
        let mut guard = self.lock();
        let Some(transport) = guard.as_mut() else { return Waking::Stop };
        // An alarm that keeps ringing for nothing would make this a busy loop.
        transport.sleeps += 1;
        let alarm = self.alarm.as_ref().filter(|_| transport.sleeps % MOST_FALSE_ALARMS != 0);
        // No alarm tells when a context leaves work on another endpoint.
        let most = if self.has_sides() { most.min(WATCH) } else { most };
        let time = match alarm {
            Some(_) if !transport.arm() => Duration::ZERO,
            Some(_) if transport.is_at_rest() && !self.has_busy_side() => {
                most.min(transport.liveness.interval())
            }
            _ => most.min(BLIND),
        };
        drop(guard);
        sleep(time, stop, alarm)
    }
}

fn sleep(time: Duration, stop: Option<&PipeReader>, alarm: Option<&OwnedFd>) -> Waking {
    let descriptors = stop.map(AsFd::as_fd).into_iter().chain(alarm.map(AsFd::as_fd));
    let mut descriptors =
        Vec::from_iter(descriptors.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)));
    // Whatever ends the sleep, the caller polls again.
    let _ = rustix::event::poll(&mut descriptors, Timespec::try_from(time).ok().as_ref());
    match descriptors.iter().position(|it| !it.revents().is_empty()) {
        Some(0) if stop.is_some() => Waking::Stop,
        Some(_) => Waking::Alarm,
        None => Waking::Time,
    }
}

/// Holds back a failure of the network for a moment, in case a better account of it comes.
pub(super) fn after_grace(abort_handle: &AbortHandle, error: Error) -> Error {
    if let AbortHandle::Process(_) = abort_handle {
        thread::sleep(GRACE);
    }
    error
}

/// Dropping this stops the thread.
pub(super) struct ProgressThread {
    stop: PipeWriter,
    thread: Option<JoinHandle<()>>,
}

impl ProgressThread {
    /// `fail` is told if the network fails.
    pub fn start(network: Arc<Network>, fail: impl FnOnce(Error) + Send + 'static) -> Result<Self> {
        let (stopped, stop) = std::io::pipe()?;
        let serve = move || {
            let mut seen = None;
            loop {
                network.tend()?;
                let polls = Some(network.polls.load(Relaxed));
                let waking = if std::mem::replace(&mut seen, polls) != polls {
                    sleep(WATCH, Some(&stopped), None)
                } else {
                    let serve = |it: &mut Transport| it.poll().and_then(|()| it.check_peers());
                    network.lock().as_mut().map_or(Ok(()), serve)?;
                    network.sleep(LONGEST_SLEEP, Some(&stopped))
                };
                if waking == Waking::Stop {
                    return Ok(());
                }
            }
        };
        let thread = thread::Builder::new().name("windrow network".into());
        Ok(Self { stop, thread: Some(thread.spawn(move || serve().unwrap_or_else(fail))?) })
    }
}

impl Drop for ProgressThread {
    fn drop(&mut self) {
        // Both fail only if the thread has ended already.
        let _ = self.stop.write(&[0]);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
