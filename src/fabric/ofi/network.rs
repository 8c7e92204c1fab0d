//! A PE's endpoints, and the locks by which its threads share them.
//!
//! The *primary* endpoint (resource 0) serves the PE's peers, and carries the default context's
//! operations. A *secondary* endpoint only sends operations to the primary endpoints of peers, and
//! receives their replies. Each endpoint has a domain of its own, so the provider needs no lock.
#![allow(unsafe_code)]

use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use super::endpoint::{Endpoint, EndpointAddress};
use super::progress::after_grace;
use super::provider::Provider;
use super::transport::Transport;
use crate::fabric::launch::Launcher;
use crate::fabric::node::Node;
use crate::fabric::{BiasedLock, Fabric};
use crate::settings::MOST_RESOURCES;
use crate::{Error, ErrorKind, Result};

/// A secondary endpoint with work left is polled by other threads once no context has used it for
/// this long.
const NEGLECT: Duration = Duration::from_micros(250);

/// The endpoint of a resource other than 0.
pub(super) struct Secondary {
    /// `None` once the endpoint is closed.
    pub transport: BiasedLock<Option<Transport>>,
    /// Whether the endpoint had operations in flight after its last use.
    is_busy: AtomicBool,
    /// Whether a context has used the endpoint since `poll_neglected` last looked at it.
    is_used: AtomicBool,
}

pub(super) struct Network {
    pub node: Arc<Node>,
    pub provider: Provider,
    peers: Arc<[EndpointAddress]>,
    timeout: Option<Duration>,
    /// `None` once the endpoint is closed.
    pub primary: Mutex<Option<Transport>>,
    /// Resource 1 and up, opened in order.
    secondaries: Box<[OnceLock<Box<Secondary>>]>,
    last_check: Mutex<Instant>,
    pub wait_fd: Option<OwnedFd>,
    /// Changes whenever the program polls the primary endpoint, so the progress thread can stay out
    /// of its way.
    pub polls: AtomicU64,
}

/// Opens the endpoint of a resource. `exchange` is given the new endpoint, and returns the
/// addresses of all PEs' primary endpoints.
fn open(
    node: &Arc<Node>,
    provider: Provider,
    timeout: Option<Duration>,
    resource: usize,
    exchange: impl FnOnce(&Endpoint) -> Result<Arc<[EndpointAddress]>>,
) -> Result<Transport> {
    let opened = Endpoint::open(provider, node.clone(), resource as u8);
    let (mut ep, packets) = opened.map_err(|cause| provider.error(cause))?;
    ep.add_peers(exchange(&ep)?).map_err(|cause| provider.error(cause))?;
    Transport::new(ep, packets, timeout)
}

impl Network {
    /// Collective: opens the primary endpoint. With a `timeout`, silent peers are detected.
    pub fn connect(
        node: Node,
        provider: Provider,
        launcher: &dyn Launcher,
        timeout: Option<Duration>,
    ) -> Result<Self> {
        let node = Arc::new(node);
        let primary = open(&node, provider, timeout, 0, |ep| {
            launcher.publish(&ep.own_address().map_err(|cause| provider.error(cause))?)?;
            launcher.fetch_all().map(Arc::from)
        })?;
        // No PE may send to a peer, or time its silence, before that peer is ready.
        launcher.publish_bytes(&[])?;
        let (peers, wait_fd) = (primary.ep.peers.clone(), primary.ep.raw.wait_fd());
        let (primary, last_check) = (Mutex::new(Some(primary)), Mutex::new(Instant::now()));
        let (secondaries, polls) =
            ((0..MOST_RESOURCES).map(|_| OnceLock::new()).collect(), 0.into());
        Ok(Self {
            node,
            provider,
            peers,
            timeout,
            primary,
            secondaries,
            last_check,
            wait_fd,
            polls,
        })
    }

    pub fn lock(&self) -> MutexGuard<'_, Option<Transport>> {
        self.primary.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `body` on the primary endpoint, and ends the job if that fails.
    pub fn with<R>(&self, body: impl FnOnce(&mut Transport) -> Result<R>) -> R {
        let outcome = self.lock().as_mut().map(body);
        self.or_abort(outcome)
    }

    /// Ends the job unless `outcome` is a value. `None` means that the endpoint was closed.
    pub fn or_abort<R>(&self, outcome: Option<Result<R>>) -> R {
        let closed =
            || Err(Error::new(ErrorKind::Misuse, "used the network after the job had failed"));
        outcome.unwrap_or_else(closed).unwrap_or_else(|error| match error.kind() {
            ErrorKind::Deadlock | ErrorKind::Misuse => self.abort(error),
            _ => self.abort(after_grace(&self.node.abort_handle, error)),
        })
    }

    /// Runs `body` on a resource's endpoint, and ends the job if that fails.
    ///
    /// # Safety
    ///
    /// While the resource is [exclusive](Fabric::set_exclusive), no two calls for it overlap.
    pub unsafe fn with_resource<R>(
        &self,
        resource: usize,
        body: impl FnOnce(&mut Transport) -> Result<R>,
    ) -> R {
        if resource == 0 {
            return self.with(body);
        }
        let secondary = self.secondary(resource);
        secondary.is_used.store(true, Relaxed);
        // SAFETY: the lock is biased only while the resource is exclusive, and then no other call
        // overlaps this one.
        let mut transport = unsafe { secondary.transport.lock_as_owner() };
        let outcome = transport.as_mut().map(|transport| secondary.run(transport, body));
        drop(transport);
        self.or_abort(outcome)
    }

    pub fn secondary(&self, resource: usize) -> &Secondary {
        self.secondaries[resource - 1].get().expect("the resource is open")
    }

    pub fn secondaries(&self) -> impl Iterator<Item = &Secondary> {
        self.secondaries.iter().map_while(|secondary| Some(&**secondary.get()?))
    }

    pub fn has_busy_secondary(&self) -> bool {
        self.secondaries().any(|secondary| secondary.is_busy.load(Relaxed))
    }

    /// Polls the secondary endpoints that have operations in flight and that no context is using.
    pub fn poll_neglected(&self) -> Result<()> {
        let last_check =
            self.has_busy_secondary().then(|| self.last_check.try_lock().ok()).flatten();
        let Some(mut last_check) = last_check.filter(|time| time.elapsed() >= NEGLECT) else {
            return Ok(());
        };
        *last_check = Instant::now();
        for secondary in self.secondaries().filter(|secondary| secondary.is_busy.load(Relaxed)) {
            if !secondary.is_used.swap(false, Relaxed)
                && let Some(transport) = &mut *secondary.transport.lock()
            {
                secondary.run(transport, Transport::serve)?;
            }
        }
        Ok(())
    }

    /// Polls an endpoint on behalf of the program, as opposed to the progress thread.
    pub fn drive(&self, transport: &mut Transport) -> Result<()> {
        if transport.is_primary() {
            self.polls.store(self.polls.load(Relaxed) + 1, Relaxed);
        }
        transport.serve()
    }

    pub fn open_resource(&self, resource: usize) -> Result<()> {
        let peers = |_: &_| Ok(self.peers.clone());
        let transport = open(&self.node, self.provider, self.timeout, resource, peers)?;
        let transport = BiasedLock::new(Some(transport));
        let secondary = Secondary { transport, is_busy: false.into(), is_used: false.into() };
        self.secondaries[resource - 1].get_or_init(|| Box::new(secondary));
        Ok(())
    }

    /// Exits; or if failures do not end the process, records the job's failure. No launcher ends the
    /// peers of an owned job, so then this PE tells them.
    pub fn report(&self, error: Error) {
        self.node.fail(error);
        if let (true, Some(failure)) = (self.node.abort_handle.is_owned(), self.node.failure()) {
            let is_remote = |&pe: &usize| self.node.partition_of(pe).is_none();
            let peers = Vec::from_iter((0..self.node.job.pes).filter(is_remote));
            self.lock().iter_mut().for_each(|primary| primary.announce(&failure, &peers));
        }
    }

    /// Reports the cause before the endpoints close, so that peers do not blame a lost connection.
    pub fn fail(&self, error: Error) {
        self.report(error);
        self.close();
    }

    fn abort(&self, error: Error) -> ! {
        self.fail(error.clone());
        self.node.abort(error)
    }

    /// Closes all endpoints, so that libfabric no longer uses any buffer.
    pub fn close(&self) {
        self.secondaries().for_each(|secondary| _ = secondary.transport.lock().take());
        self.lock().take();
    }
}

impl Secondary {
    fn run<R>(&self, transport: &mut Transport, body: impl FnOnce(&mut Transport) -> R) -> R {
        let result = body(transport);
        self.is_busy.store(transport.balance().is_none(), Relaxed);
        result
    }
}
