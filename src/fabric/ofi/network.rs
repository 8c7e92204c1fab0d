//! A PE's endpoints, as all its threads share them.
//!
//! The first serves the PE's peers, and carries the default context's operations. Each of the
//! others only carries operations, to the first endpoints of peers, and takes their answers. It has
//! a domain of its own, so that the provider needs no lock either.
#![allow(unsafe_code)]

use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use super::endpoint::Failure;
use super::liveness::Liveness;
use super::port::{Card, Port};
use super::progress::after_grace;
use super::provider::Provider;
use super::transport::Transport;
use crate::fabric::launch::Launcher;
use crate::fabric::node::Node;
use crate::fabric::{BiasedLock, Fabric};
use crate::settings::MOST_RESOURCES;
use crate::{Error, ErrorKind, Result};

/// An endpoint that no context has used for this long is polled for them.
const TENDING: Duration = Duration::from_micros(250);

/// An endpoint other than the first.
pub(super) struct Side {
    /// `None` once it is closed.
    pub transport: BiasedLock<Option<Transport>>,
    /// Whether it had work left after its last use.
    is_busy: AtomicBool,
    /// Whether a context has used it since it was last tended.
    is_used: AtomicBool,
}

pub(super) struct Network {
    pub node: Arc<Node>,
    provider: Provider,
    cards: Arc<[Card]>,
    timeout: Option<Duration>,
    /// `None` once it is closed.
    first: Mutex<Option<Transport>>,
    /// Resource 1 and up, opened in order.
    sides: Box<[OnceLock<Box<Side>>]>,
    tended: Mutex<Instant>,
    pub alarm: Option<OwnedFd>,
    /// Changes whenever the program polls the first endpoint.
    pub polls: AtomicU64,
}

fn refusal(provider: Provider, cause: Failure) -> Error {
    let hint = "; if memory cannot be registered, raise `ulimit -l` or lower SHMEM_SYMMETRIC_SIZE";
    let hint = if provider.pins() { hint } else { "" };
    Error::new(ErrorKind::Network, format!("cannot use libfabric's {provider}: {cause}{hint}"))
}

impl Network {
    /// Collective. With a `timeout`, silent peers are found.
    pub fn connect(
        node: Node,
        provider: Provider,
        launcher: &dyn Launcher,
        timeout: Option<Duration>,
    ) -> Result<Self> {
        let (job, node, refusal) = (node.job, Arc::new(node), |cause| refusal(provider, cause));
        let mut port = Port::open(provider, node.clone(), 0).map_err(refusal)?;
        launcher.share_card(&port.card().map_err(refusal)?)?;
        let cards: Arc<[Card]> =
            (0..job.pes).map(|peer| launcher.card(peer)).collect::<Result<_>>()?;
        port.meet(cards.clone()).map_err(refusal)?;
        let alarm = port.endpoint.alarm();
        let first = Mutex::new(Some(Transport::new(port, Liveness::new(job.pes, timeout))?));
        // No PE may be sent to, or timed, before it is ready.
        launcher.share(&[])?;
        let sides = (0..MOST_RESOURCES).map(|_| OnceLock::new()).collect();
        let tended = Mutex::new(Instant::now());
        Ok(Self { node, provider, cards, timeout, first, sides, tended, alarm, polls: 0.into() })
    }

    pub fn lock(&self) -> MutexGuard<'_, Option<Transport>> {
        self.first.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Uses the first endpoint, and ends the job if that fails.
    pub fn with<R>(&self, body: impl FnOnce(&mut Transport) -> Result<R>) -> R {
        let outcome = self.lock().as_mut().map(body);
        self.or_abort(outcome)
    }

    /// `None` is what comes of using a closed endpoint.
    pub fn or_abort<R>(&self, outcome: Option<Result<R>>) -> R {
        match outcome {
            Some(Ok(value)) => value,
            Some(Err(error)) if error.kind() == ErrorKind::Deadlock => self.abort(error),
            Some(Err(error)) => self.abort(after_grace(&self.node.abort_handle, error)),
            None => self
                .abort(Error::new(ErrorKind::Misuse, "used the network after the job had failed")),
        }
    }

    /// # Safety
    ///
    /// As for [`Fabric::poll_resource`].
    pub unsafe fn with_resource<R>(
        &self,
        resource: usize,
        body: impl FnOnce(&mut Transport) -> Result<R>,
    ) -> R {
        if resource == 0 {
            return self.with(body);
        }
        let side = self.side(resource);
        side.is_used.store(true, Relaxed);
        // SAFETY: the caller's terms.
        let outcome =
            unsafe { side.transport.lock_as_owner() }.as_mut().map(|it| side.run(it, body));
        self.or_abort(outcome)
    }

    pub fn side(&self, resource: usize) -> &Side {
        self.sides[resource - 1].get().expect("the resource is open")
    }

    fn sides(&self) -> impl Iterator<Item = &Side> {
        self.sides.iter().map_while(|side| Some(&**side.get()?))
    }

    pub fn has_sides(&self) -> bool {
        self.sides().next().is_some()
    }

    pub fn has_busy_side(&self) -> bool {
        self.sides().any(|side| side.is_busy.load(Relaxed))
    }

    /// Polls the endpoints that their contexts have left with work.
    pub fn tend(&self) -> Result<()> {
        let tended = self.has_busy_side().then(|| self.tended.try_lock().ok()).flatten();
        let Some(mut tended) = tended.filter(|time| time.elapsed() >= TENDING) else {
            return Ok(());
        };
        *tended = Instant::now();
        for side in self.sides().filter(|side| side.is_busy.load(Relaxed)) {
            if !side.is_used.swap(false, Relaxed)
                && let Some(transport) = &mut *side.transport.lock()
            {
                side.run(transport, Transport::serve)?;
            }
        }
        Ok(())
    }

    /// Polls an endpoint for the program.
    pub fn drive(&self, transport: &mut Transport) -> Result<()> {
        if transport.is_first() {
            self.polls.store(self.polls.load(Relaxed) + 1, Relaxed);
        }
        transport.serve()
    }

    /// Serves peers and polls neglected resources, unless another thread has resource 0.
    pub fn try_serve(&self) {
        let Ok(mut first) = self.first.try_lock() else { return };
        let outcome = first.as_mut().map(|transport| self.drive(transport));
        drop(first);
        self.or_abort(outcome.map(|outcome| outcome.and_then(|()| self.tend())));
    }

    pub fn open_resource(&self, resource: usize) -> Result<()> {
        let port = Port::open(self.provider, self.node.clone(), resource as u8)
            .and_then(|mut port| port.meet(self.cards.clone()).map(|()| port))
            .map_err(|cause| refusal(self.provider, cause))?;
        let transport = Transport::new(port, Liveness::new(self.node.job.pes, self.timeout))?;
        let (transport, (is_busy, is_used)) =
            (BiasedLock::new(Some(transport)), Default::default());
        self.sides[resource - 1].get_or_init(|| Box::new(Side { transport, is_busy, is_used }));
        Ok(())
    }

    pub fn abort_if_failed(&self) {
        if let Some(error) = self.node.abort_handle.failure() {
            self.abort(error);
        }
    }

    pub fn abort(&self, error: Error) -> ! {
        // A process exits here. A job of threads records the cause before the endpoints close, so
        // that peers report the cause and not a lost connection.
        self.node.abort_handle.fail(error.clone().on(self.node.job.rank));
        self.close();
        self.node.abort(error)
    }

    /// Makes libfabric let go of every buffer.
    pub fn close(&self) {
        self.sides().for_each(|side| _ = side.transport.lock().take());
        self.lock().take();
    }
}

impl Side {
    fn run<R>(&self, transport: &mut Transport, body: impl FnOnce(&mut Transport) -> R) -> R {
        let result = body(transport);
        self.is_busy.store(transport.balance().is_none(), Relaxed);
        result
    }
}
