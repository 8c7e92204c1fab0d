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

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

use self::network::Network;
use self::progress::{ProgressThread, Waking, after_grace};
pub use self::provider::describe_network;
pub(super) use self::provider::{Provider, is_installed};
use self::token::Bearer;
use self::transport::Transport;
use self::wire::{Body, Peer};
use super::deadlock::Stalled;
use super::launch::Launcher;
use super::shm::Shm;
use super::{Completions, Fabric, Gateway, Job, Operation, Region, TryAgain, Wait};
use crate::{Error, Result};

/// A peer's reads and writes of registered memory leave no trace here but the alarm. After that has
/// rung, a PE stays awake for this long to serve more.
const ALERT: Duration = Duration::from_millis(5);

fn random() -> u64 {
    getrandom::u64().expect("Linux has random numbers")
}

/// Fields are dropped in this order.
pub(super) struct Ofi {
    thread: RefCell<Option<ProgressThread>>,
    network: Arc<Network>,
    shm: Shm,
    /// Whether the provider has pinned the regions' pages, so that they must not be replaced.
    pinned: bool,
    /// The transport's headway at the last poll.
    headway: Cell<u64>,
    alert_until: Cell<Duration>,
    bearer: RefCell<Bearer>,
}

impl Ofi {
    /// Collective. With a `timeout`, there is a progress thread, and silent peers are found.
    pub fn connect(
        shm: Shm,
        provider: Provider,
        launcher: &dyn Launcher,
        timeout: Option<Duration>,
    ) -> Result<Self> {
        let network = Arc::new(Network::connect(shm.near.clone(), provider, launcher, timeout)?);
        let (ending, rank) = (shm.near.ending.clone(), shm.job().rank);
        let fail = move |error: Error| ending.fail(after_grace(&ending, error).on(rank));
        let thread = RefCell::new(
            timeout.map(|_| ProgressThread::start(network.clone(), fail)).transpose()?,
        );
        let (headway, alert_until, bearer) = Default::default();
        Ok(Self { thread, network, shm, pinned: provider.pins(), headway, alert_until, bearer })
    }

    fn pass_token(&self, transport: &mut Transport, stalled: Stalled) -> Result<()> {
        let Job { rank, pes, .. } = self.job();
        // What the progress thread has served since the last poll may yet end the stall.
        let balance = transport
            .balance()
            .filter(|_| transport.headway() == self.headway.get() && !self.network.has_busy_side());
        if let (Some(token), Some(balance)) = (transport.token, balance)
            && let Some(token) = self.bearer.borrow_mut().pass(token, rank, stalled, balance)?
            && transport
                .tell(Peer::first((rank + 1) % pes), Body::Token(bytemuck::bytes_of(&token)))?
        {
            transport.token = None;
        }
        Ok(())
    }
}

impl Fabric for Ofi {
    fn job(&self) -> Job {
        self.shm.job()
    }

    fn gateway(&self) -> Arc<dyn Gateway> {
        self.network.clone()
    }

    fn map(&self, pe: usize, region: Region) -> Option<NonNull<u8>> {
        self.shm.map(pe, region)
    }

    unsafe fn apply(&self, operation: &Operation) {
        // SAFETY: the caller's terms.
        unsafe { self.shm.apply(operation) }
    }

    unsafe fn post(
        &self,
        operation: &Operation,
        done: &Completions,
    ) -> std::result::Result<(), TryAgain> {
        // SAFETY: the caller's terms; resource 0 has no sole user.
        unsafe { self.network.post(0, operation, done) }
    }

    fn poll(&self) -> bool {
        let network = &self.network;
        if let Some(error) = network.near.ending.verdict() {
            self.abort(error);
        }
        network.or_abort(Some(network.tend()));
        let headway = network.with(|first| network.drive(first).map(|()| first.headway()));
        self.headway.replace(headway) != headway
    }

    fn doorbell(&self) -> u32 {
        self.shm.doorbell()
    }

    /// It sleeps on the network, so a signal from its own node waits out the short sleep.
    fn idle(&self, wait: Wait, _: u32) {
        self.shm.idle_with(wait, |time, stalled| {
            if let Some(stalled) = stalled {
                self.network.with(|transport| self.pass_token(transport, stalled));
            }
            if self.now() < self.alert_until.get() && self.shm.try_yield() {
                return;
            }
            if self.network.sleep(time, None) == Waking::Alarm {
                self.alert_until.set(self.now() + ALERT);
            }
        });
    }

    fn now(&self) -> Duration {
        self.shm.now()
    }

    fn note_progress(&self) {
        self.shm.note_progress();
    }

    unsafe fn release(&self, region: Region, bytes: Range<usize>) {
        // SAFETY: the caller's terms.
        unsafe {
            match self.pinned {
                true => {
                    self.shm.near.home.base(region).add(bytes.start).write_bytes(0, bytes.len())
                }
                false => self.shm.release(region, bytes),
            }
        }
    }

    fn prefer_huge_pages(&self, bytes: Range<usize>) {
        if !self.pinned {
            self.shm.prefer_huge_pages(bytes);
        }
    }

    /// Peers may still need this PE's answers, and the launcher's barrier does not drive the
    /// network. So a thread does, which takes no failure to heart: peers close as they leave the
    /// barrier.
    fn finish(&self, launcher: &dyn Launcher) -> Result<()> {
        self.thread.take();
        self.network.with(|transport| transport.poll().map(|()| transport.liveness.timeout = None));
        self.thread.replace(Some(ProgressThread::start(self.network.clone(), drop)?));
        launcher.share(&[])?;
        self.thread.take();
        self.network.close();
        self.shm.finish(launcher)
    }

    fn abort(&self, error: Error) -> ! {
        self.network.abort(error)
    }
}
