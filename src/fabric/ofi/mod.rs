//! The fabric of a cluster: shared memory to the PEs of a node, and libfabric to the rest.
#![allow(unsafe_code)]

mod endpoint;
mod liveness;
mod network;
mod offers;
mod outbox;
mod packet;
mod progress;
mod provider;
mod raw_endpoint;
mod sys;
mod token;
mod transport;
mod trial;
mod wire;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use self::network::Network;
use self::progress::{ProgressThread, WakeReason, after_grace};
pub use self::provider::describe_network;
pub(crate) use self::provider::peer_bytes;
pub(super) use self::provider::{Provider, is_installed};
use self::transport::Transport;
use super::completions::Request;
use super::launch::Launcher;
use super::node::Node;
use super::{Completions, Fabric, Idler, NetworkInfo, Operation, TryAgain, Wait};
use crate::{Error, Result};

/// A peer's RMA leaves no trace on this PE except that the wait descriptor becomes readable. After
/// that, the PE stays awake for this long to serve more.
const STAY_AWAKE: Duration = Duration::from_millis(5);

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
        let network = Arc::new(Network::connect(node, provider, launcher, timeout)?);
        let failing = network.clone();
        let fail = move |error| failing.report(after_grace(&failing.node.abort_handle, error));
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
            if !transport.admit(operation.pe, completions.in_flight())? {
                return Ok(false);
            }
            // SAFETY: the caller keeps the operation valid until it completes or the PE aborts, and
            // an abort closes the endpoint.
            let (request, payload) = unsafe { Request::start(operation, completions) };
            transport.start(request, payload).map(|()| true)
        };
        // SAFETY: the caller lets no other use of an exclusive resource overlap this call.
        unsafe { self.network.with_resource(resource, start) }.then_some(()).ok_or(TryAgain)
    }

    unsafe fn poll_resource(&self, resource: usize) -> bool {
        let poll = |transport: &mut Transport| {
            let before = transport.progress_count();
            self.network.drive(transport).map(|()| transport.progress_count() != before)
        };
        // SAFETY: the caller lets no other use of an exclusive resource overlap this call.
        unsafe { self.network.with_resource(resource, poll) }
    }

    fn serve(&self) {
        let network = &self.network;
        self.abort_if_failed();
        let Ok(mut primary) = network.primary.try_lock() else { return };
        let outcome = primary.as_mut().map(|transport| network.drive(transport));
        drop(primary);
        network.or_abort(outcome.map(|outcome| outcome.and_then(|()| network.poll_neglected())));
    }

    fn open_resource(&self, resource: usize) -> Result<()> {
        self.network.open_resource(resource)
    }

    fn set_exclusive(&self, resource: usize, is_exclusive: bool) {
        self.network.secondary(resource).transport.set_exclusive(is_exclusive);
    }

    fn network(&self) -> Option<NetworkInfo> {
        Some(self.network.provider.info())
    }

    fn served(&self) -> u64 {
        self.network.with(|primary| Ok(primary.served))
    }

    fn unacked_writes(&self) -> u64 {
        self.network.with(|primary| Ok(primary.unacked_writes()))
    }

    /// Peers may still need this PE's replies, and the launcher's barrier does not drive the
    /// network. So a progress thread runs during the barrier. It ignores failures, because peers
    /// close their endpoints as they leave the barrier.
    fn finish(&self, launcher: &dyn Launcher) -> Result<()> {
        drop(self.thread.lock().unwrap_or_else(PoisonError::into_inner).take());
        self.network.with(|transport| transport.poll().map(|()| transport.liveness.timeout = None));
        let thread = ProgressThread::start(self.network.clone(), drop)?;
        launcher.publish_bytes(&[])?;
        drop(thread);
        self.network.close();
        self.node().finish(launcher)
    }

    fn fail(&self, error: Error) {
        self.network.fail(error);
    }

    fn poll(&self, idler: &mut Idler) -> bool {
        let network = &self.network;
        self.abort_if_failed();
        network.or_abort(Some(network.poll_neglected()));
        let progress =
            network.with(|primary| network.drive(primary).map(|()| primary.progress_count()));
        std::mem::replace(&mut idler.last_progress, progress) != progress
    }

    /// The PE sleeps on the network and not on its doorbell, so a signal from its own node is seen
    /// only when the short sleep ends.
    fn idle(&self, idler: &mut Idler, wait: Wait, _seen: u32) {
        let network = &self.network;
        idler.pause(&self.node().partition().control().stall, wait, |idler, time, stall| {
            if let Some(stall) = stall {
                network.with(|primary| {
                    // What the progress thread has served since the last poll may end the stall.
                    let is_idle = primary.progress_count() == idler.last_progress
                        && !network.has_busy_secondary();
                    if is_idle { primary.pass_token(stall) } else { Ok(()) }
                });
            }
            if self.now() < idler.awake_until && idler.yielder.try_yield() {
                return;
            }
            if network.sleep(time, None) == WakeReason::Network {
                idler.awake_until = self.now() + STAY_AWAKE;
            }
        });
    }
}
