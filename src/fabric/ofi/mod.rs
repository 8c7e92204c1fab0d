//! The fabric of a cluster: shared memory to the PEs of a node, and libfabric to the rest.
#![allow(unsafe_code)]

mod choice;
mod endpoint;
mod library;
mod liveness;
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
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use self::liveness::Liveness;
use self::port::Port;
use self::progress::{Network, ProgressThread, after_grace};
pub use self::provider::describe_network;
pub(super) use self::provider::{Provider, is_installed};
use self::token::Bearer;
use self::transport::Transport;
use self::wire::Body;
use super::deadlock::Stalled;
use super::launch::Launcher;
use super::shm::Shm;
use super::{Completions, Fabric, Job, Operation, Region, TryAgain, Wait};
use crate::{Error, ErrorKind, Result};

/// A PE that only posts serves its peers after this many operations.
const POSTS_PER_POLL: u32 = 32;

/// Reading the clock at every poll would lengthen a round trip.
const POLLS_PER_CHECK: u64 = 8;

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
    posts: Cell<u32>,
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
        let Job { rank, pes, .. } = shm.job();
        let refusal = |cause| {
            let hint =
                "; if memory cannot be registered, raise `ulimit -l` or lower SHMEM_SYMMETRIC_SIZE";
            let hint = if provider.pins() { hint } else { "" };
            Error::new(
                ErrorKind::Network,
                format!("cannot use libfabric's {provider}: {cause}{hint}"),
            )
        };
        let endpoint = provider.open(pes, 4 * port::PACKETS).map_err(refusal)?;
        let mut port = Port::new(endpoint, shm.home().clone(), pes).map_err(refusal)?;
        launcher.share_card(&port.card().map_err(refusal)?)?;
        for peer in 0..pes {
            port.meet(&launcher.card(peer)?).map_err(refusal)?;
        }
        let alarm = port.endpoint.alarm();
        let transport = Mutex::new(Some(Transport::new(port, rank, Liveness::new(pes, timeout))?));
        // No PE may be sent to, or timed, before it is ready.
        launcher.share(&[])?;
        let network = Arc::new(Network { transport, alarm, polls: 0.into() });
        let ending = shm.ending().clone();
        let fail = move |error: Error| ending.fail(after_grace(&ending, error).on(rank));
        let thread = RefCell::new(
            timeout.map(|_| ProgressThread::start(network.clone(), fail)).transpose()?,
        );
        let (headway, posts, bearer) = Default::default();
        Ok(Self { thread, network, shm, pinned: provider.pins(), headway, posts, bearer })
    }

    /// Uses the transport, and ends the job if that fails.
    fn with<R>(&self, body: impl FnOnce(&mut Transport) -> Result<R>) -> R {
        let outcome = self.network.lock().as_mut().map(body);
        match outcome {
            Some(Ok(value)) => value,
            Some(Err(error)) if error.kind() == ErrorKind::Deadlock => self.abort(error),
            Some(Err(error)) => self.abort(after_grace(self.shm.ending(), error)),
            None => self
                .abort(Error::new(ErrorKind::Misuse, "used the network after the job had failed")),
        }
    }

    fn serve(&self, transport: &mut Transport) -> Result<()> {
        let polls = self.network.polls.load(Relaxed) + 1;
        self.network.polls.store(polls, Relaxed);
        self.posts.set(0);
        transport.poll()?;
        if polls.is_multiple_of(POLLS_PER_CHECK) { transport.check_peers() } else { Ok(()) }
    }

    fn pass_token(&self, transport: &mut Transport, stalled: Stalled) -> Result<()> {
        let Job { rank, pes, .. } = self.job();
        // What the progress thread has served since the last poll may yet end the stall.
        let balance = transport.balance().filter(|_| transport.headway() == self.headway.get());
        if let (Some(token), Some(balance)) = (transport.token, balance)
            && let Some(token) = self.bearer.borrow_mut().pass(token, rank, stalled, balance)?
            && transport.tell((rank + 1) % pes, Body::Token(bytemuck::bytes_of(&token)))?
        {
            transport.token = None;
        }
        Ok(())
    }

    /// Makes libfabric let go of every buffer.
    fn close(&self) {
        self.thread.take();
        self.network.lock().take();
    }
}

impl Fabric for Ofi {
    fn job(&self) -> Job {
        self.shm.job()
    }

    fn map(&self, pe: usize, region: Region) -> Option<NonNull<u8>> {
        self.shm.map(pe, region)
    }

    unsafe fn post(
        &self,
        operation: &Operation,
        done: &Completions,
    ) -> std::result::Result<(), TryAgain> {
        if self.map(operation.pe, Region::Arena).is_some() {
            // SAFETY: the caller's terms.
            return unsafe { self.shm.post(operation, done) };
        }
        let is_started = self.with(|transport| {
            if self.posts.replace(self.posts.get() + 1) >= POSTS_PER_POLL {
                self.serve(transport)?;
            }
            // SAFETY: the caller's terms; `abort` closes the endpoint.
            unsafe { transport.start(operation, done) }
        });
        is_started.then_some(()).ok_or(TryAgain)
    }

    fn poll(&self) -> bool {
        if let Some(error) = self.shm.ending().verdict() {
            self.abort(error);
        }
        let headway = self.with(|transport| self.serve(transport).map(|()| transport.headway()));
        self.headway.replace(headway) != headway
    }

    fn doorbell(&self) -> u32 {
        self.shm.doorbell()
    }

    /// It sleeps on the network, so a signal from its own node waits out the short sleep.
    fn idle(&self, wait: Wait, _: u32) {
        self.shm.idle_with(wait, |time, stalled| {
            if let Some(stalled) = stalled {
                self.with(|transport| self.pass_token(transport, stalled));
            }
            self.network.sleep(time, None);
        });
    }

    fn awaited(&self) -> Vec<usize> {
        self.with(|transport| Ok(transport.awaited()))
    }

    fn now(&self) -> Duration {
        self.shm.now()
    }

    fn stir(&self) {
        self.shm.stir();
    }

    unsafe fn release(&self, region: Region, bytes: Range<usize>) {
        // SAFETY: the caller's terms.
        unsafe {
            match self.pinned {
                true => self.shm.home().base(region).add(bytes.start).write_bytes(0, bytes.len()),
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
        self.with(|transport| transport.poll().map(|()| transport.liveness.timeout = None));
        self.thread.replace(Some(ProgressThread::start(self.network.clone(), drop)?));
        launcher.share(&[])?;
        self.close();
        self.shm.finish(launcher)
    }

    fn abort(&self, error: Error) -> ! {
        let error = error.on(self.job().rank);
        // Only threads get past this, and then their peers know the cause before they lose this PE.
        self.shm.ending().fail(error.clone());
        self.close();
        self.shm.abort(error)
    }
}
