//! The fabric of a cluster: shared memory to the PEs of a node, and libfabric to the rest.
#![allow(unsafe_code)]

mod choice;
mod endpoint;
mod library;
mod liveness;
mod network;
mod outbox;
mod port;
mod progress;
mod provider;
mod sys;
mod token;
mod transport;
mod wire;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use self::network::Network;
use self::progress::{ProgressThread, Waking, after_grace};
pub use self::provider::describe_network;
pub(super) use self::provider::{Provider, is_installed};
use self::transport::Transport;
use super::launch::Launcher;
use super::node::Node;
use super::{Completions, Fabric, Idler, Operation, TryAgain, Wait};
use crate::{Error, Result};

/// A peer's reads and writes of registered memory leave no trace here but the alarm. After that has
/// rung, a PE stays awake for this long to serve more.
const ALERT: Duration = Duration::from_millis(5);

fn random() -> u64 {
    getrandom::u64().expect("Linux has random numbers")
}

/// A PE that only posts serves its peers after this many operations.
const POSTS_PER_POLL: u32 = 32;

/// The fabric of a job with several nodes.
pub(super) struct Ofi {
    /// Declared first, so that the thread has stopped before the network is dropped.
    thread: Mutex<Option<ProgressThread>>,
    network: Arc<Network>,
}

impl Ofi {
    /// Collective. With a `timeout`, the PE has a progress thread and detects silent peers.
    pub fn connect(
        node: Node,
        provider: Provider,
        launcher: &dyn Launcher,
        timeout: Option<Duration>,
    ) -> Result<Self> {
        let (abort_handle, rank) = (node.abort_handle.clone(), node.job.rank);
        let network = Arc::new(Network::connect(node, provider, launcher, timeout)?);
        let fail = move |error| abort_handle.fail(after_grace(&abort_handle, error).on(rank));
        let thread = timeout.map(|_| ProgressThread::start(network.clone(), fail)).transpose()?;
        Ok(Self { thread: Mutex::new(thread), network })
    }
}

impl Fabric for Ofi {
    fn node(&self) -> &Node {
        &self.network.node
    }

    unsafe fn post(
        &self,
        resource: usize,
        operation: &Operation,
        completions: &Completions,
    ) -> std::result::Result<(), TryAgain> {
        let start = |transport: &mut Transport| {
            if transport.posts >= POSTS_PER_POLL {
                self.network.drive(transport)?;
            }
            // SAFETY: the caller keeps the operation valid until it completes or the PE aborts, and
            // an abort closes the endpoint.
            unsafe { transport.start(operation, completions) }
        };
        // SAFETY: the caller lets no other use of an exclusive resource overlap this call.
        unsafe { self.network.with_resource(resource, start) }.then_some(()).ok_or(TryAgain)
    }

    unsafe fn poll_resource(&self, resource: usize) -> bool {
        let poll = |transport: &mut Transport| {
            let before = transport.headway();
            self.network.drive(transport).map(|()| transport.headway() != before)
        };
        // SAFETY: the caller lets no other use of an exclusive resource overlap this call.
        unsafe { self.network.with_resource(resource, poll) }
    }

    fn serve(&self) {
        self.network.abort_if_failed();
        self.network.try_serve();
    }

    fn open_resource(&self, resource: usize) -> Result<()> {
        self.network.open_resource(resource)
    }

    fn set_exclusive(&self, resource: usize, is_exclusive: bool) {
        self.network.side(resource).transport.set_exclusive(is_exclusive);
    }

    fn served(&self) -> u64 {
        self.network.with(|first| Ok(first.served))
    }

    /// Peers may still need this PE's replies, and the launcher's barrier does not drive the
    /// network. So a progress thread runs during the barrier. It ignores failures, because peers
    /// close their endpoints as they leave the barrier.
    fn finish(&self, launcher: &dyn Launcher) -> Result<()> {
        drop(self.thread.lock().unwrap_or_else(PoisonError::into_inner).take());
        self.network.with(|transport| transport.poll().map(|()| transport.liveness.timeout = None));
        let thread = ProgressThread::start(self.network.clone(), drop)?;
        launcher.share(&[])?;
        drop(thread);
        self.network.close();
        self.node().finish(launcher)
    }

    fn abort(&self, error: Error) -> ! {
        self.network.abort(error)
    }

    fn poll(&self, idler: &mut Idler) -> bool {
        let network = &self.network;
        network.abort_if_failed();
        network.or_abort(Some(network.tend()));
        let progress = network.with(|first| network.drive(first).map(|()| first.headway()));
        std::mem::replace(&mut idler.last_progress, progress) != progress
    }

    /// The PE sleeps on the network and not on its doorbell, so a signal from its own node is seen
    /// only when the short sleep ends.
    fn idle(&self, idler: &mut Idler, wait: Wait, _seen: u32) {
        let network = &self.network;
        idler.pause(&self.node().partition().control().stall, wait, |idler, time, stall| {
            if let Some(stall) = stall {
                network.with(|first| {
                    // What the progress thread has served since the last poll may end the stall.
                    let is_idle =
                        first.headway() == idler.last_progress && !network.has_busy_side();
                    if is_idle { first.pass_token(stall) } else { Ok(()) }
                });
            }
            if self.now() < idler.awake_until && idler.yielder.try_yield() {
                return;
            }
            if network.sleep(time, None) == Waking::Alarm {
                idler.awake_until = self.now() + ALERT;
            }
        });
    }
}
