//! A PE's endpoints, as all its threads share them.
//!
//! The first serves the PE's peers, and carries the default context's operations. Each of the
//! others only carries operations, to the first endpoints of peers, and takes their answers. It has
//! a domain of its own, so that the provider needs no lock either.
#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::OwnedFd;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use super::endpoint::Failure;
use super::liveness::Liveness;
use super::port::{Card, PACKETS, Port};
use super::progress::after_grace;
use super::provider::Provider;
use super::transport::Transport;
use crate::fabric::launch::Launcher;
use crate::fabric::near::Near;
use crate::fabric::{Biased, Completions, Gateway, Operation, Region, TryAgain};
use crate::settings::MOST_RESOURCES;
use crate::{Error, ErrorKind, Result};

/// A PE that only posts serves its peers after this many operations.
const POSTS_PER_POLL: u32 = 32;
/// An endpoint that no context has used for this long is polled for them.
const TENDING: Duration = Duration::from_micros(250);

/// An endpoint other than the first.
struct Side {
    /// `None` once it is closed.
    transport: Biased<Option<Transport>>,
    /// Whether it had work left after its last use.
    is_busy: AtomicBool,
    /// Whether a context has used it since it was last tended.
    is_used: AtomicBool,
}

pub(super) struct Network {
    pub near: Arc<Near>,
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
        near: Arc<Near>,
        provider: Provider,
        launcher: &dyn Launcher,
        timeout: Option<Duration>,
    ) -> Result<Self> {
        let (job, refusal) = (near.job, |cause| refusal(provider, cause));
        let endpoint = provider.open(job.pes, 4 * PACKETS).map_err(refusal)?;
        let mut port = Port::new(endpoint, near.home.clone(), &job, 0).map_err(refusal)?;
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
        Ok(Self { near, provider, cards, timeout, first, sides, tended, alarm, polls: 0.into() })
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
            Some(Err(error)) => self.abort(after_grace(&self.near.ending, error)),
            None => self
                .abort(Error::new(ErrorKind::Misuse, "used the network after the job had failed")),
        }
    }

    /// # Safety
    ///
    /// As for [`Gateway::poll`].
    unsafe fn with_resource<R>(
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
        let outcome = unsafe { side.transport.enter() }.as_mut().map(|it| side.run(it, body));
        self.or_abort(outcome)
    }

    fn side(&self, resource: usize) -> &Side {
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
                && let Some(transport) = &mut *side.transport.visit()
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

    /// Makes libfabric let go of every buffer.
    pub fn close(&self) {
        self.sides().for_each(|side| _ = side.transport.visit().take());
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

impl Gateway for Network {
    fn map(&self, pe: usize, region: Region) -> Option<NonNull<u8>> {
        self.near.map(pe, region)
    }

    unsafe fn apply(&self, operation: &Operation) {
        // SAFETY: the caller's terms.
        unsafe { self.near.apply(operation) }
    }

    fn heap_file(&self) -> (&File, usize) {
        self.near.heap_file()
    }

    fn served(&self) -> u64 {
        self.with(|first| Ok(first.served))
    }

    fn open(&self, resource: usize) -> Result<()> {
        let (job, refusal) = (&self.near.job, |cause| refusal(self.provider, cause));
        let endpoint = self.provider.open(job.pes, 4 * PACKETS).map_err(refusal)?;
        let mut port =
            Port::new(endpoint, self.near.home.clone(), job, resource as u8).map_err(refusal)?;
        port.meet(self.cards.clone()).map_err(refusal)?;
        let transport = Transport::new(port, Liveness::new(job.pes, self.timeout))?;
        let (transport, (is_busy, is_used)) = (Biased::new(Some(transport)), Default::default());
        self.sides[resource - 1].get_or_init(|| Box::new(Side { transport, is_busy, is_used }));
        Ok(())
    }

    fn set_sole(&self, resource: usize, is_sole: bool) {
        self.side(resource).transport.set_sole(is_sole);
    }

    unsafe fn post(
        &self,
        resource: usize,
        operation: &Operation,
        completions: &Completions,
    ) -> std::result::Result<(), TryAgain> {
        let start = |transport: &mut Transport| {
            if transport.posts >= POSTS_PER_POLL {
                self.drive(transport)?;
            }
            // SAFETY: the caller's terms; `abort` closes the endpoint.
            unsafe { transport.start(operation, completions) }
        };
        // SAFETY: the caller's terms.
        unsafe { self.with_resource(resource, start) }.then_some(()).ok_or(TryAgain)
    }

    unsafe fn poll(&self, resource: usize) -> bool {
        let poll = |transport: &mut Transport| {
            let before = transport.headway();
            self.drive(transport).map(|()| transport.headway() != before)
        };
        // SAFETY: the caller's terms.
        unsafe { self.with_resource(resource, poll) }
    }

    fn serve(&self) {
        if let Some(error) = self.near.ending.verdict() {
            self.abort(error);
        }
        let Ok(mut first) = self.first.try_lock() else { return };
        let outcome = first.as_mut().map(|transport| self.drive(transport));
        drop(first);
        self.or_abort(outcome.map(|outcome| outcome.and_then(|()| self.tend())));
    }

    fn abort(&self, error: Error) -> ! {
        let error = error.on(self.near.job.rank);
        // Only threads get past this, and then their peers know the cause before they lose this PE.
        self.near.ending.fail(error.clone());
        self.close();
        self.near.abort(error)
    }
}
