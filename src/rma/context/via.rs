//! Either kind of context, as arrays use it. PEs are given here by their ranks in its team.
#![allow(unsafe_code)]

use std::sync::atomic::{self, Ordering};

use super::lease::Lease;
use super::stream::{Driver, Stream};
use super::{Commons, DefaultContext, Window};
use crate::fabric::{Hold, Operation, Region, ThreadIdler, Wait};

#[derive(Clone, Copy)]
pub(in crate::rma) enum Via<'a> {
    Default(&'a DefaultContext),
    Made(&'a Lease<'a>),
}

impl<'a> Via<'a> {
    #[inline]
    pub fn commons(self) -> &'a Commons {
        match self {
            Self::Default(context) => &context.commons,
            Self::Made(lease) => lease.origin.commons,
        }
    }

    #[inline]
    pub fn window(self) -> Window {
        match self {
            Self::Default(context) => context.heaps,
            Self::Made(lease) => lease.window,
        }
    }

    /// The PE with this rank. Ends the job if there is none.
    #[inline]
    #[track_caller]
    pub fn pe_of(self, rank: usize) -> usize {
        let (whole, size) = match self {
            Self::Default(context) if rank < context.job.pes => return rank,
            Self::Default(context) => ("job", context.job.pes),
            Self::Made(Lease { origin, .. }) if rank < origin.members.size => {
                return origin.members.pe_of(rank);
            }
            Self::Made(lease) => ("context's team", lease.origin.members.size),
        };
        self.commons().misuse(format_args!("PE {rank} is out of range in a {whole} of {size}"))
    }

    /// Whether loads and stores reach a PE, given by its number in the job.
    #[inline]
    fn maps(self, pe: usize) -> bool {
        self.commons().gateway.map(pe, Region::Heap).is_some()
    }

    #[inline]
    fn with<R>(self, body: impl FnOnce(&mut Stream, &dyn Driver) -> R) -> R {
        match self {
            Self::Default(context) => body(&mut context.stream.borrow_mut(), context),
            Self::Made(lease) => lease.with(|stream, porter| body(stream, porter)),
        }
    }

    /// As `with`, unless no PE is on another node.
    #[inline]
    fn with_network(self, body: impl FnOnce(&mut Stream, &dyn Driver)) {
        if !self.commons().job.all_mapped {
            self.with(body);
        }
    }

    /// Starts an operation, and if `waits` is set completes it.
    ///
    /// # Safety
    ///
    /// As for `Fabric::post`, but the PE may be mapped.
    #[inline]
    pub unsafe fn post(self, operation: &Operation, waits: bool) {
        // SAFETY: the caller's terms.
        unsafe {
            if self.maps(operation.pe) {
                return self.apply(operation);
            }
            self.with(|stream, driver| {
                stream.post(driver, operation);
                if waits {
                    stream.complete(driver, operation.pe);
                }
            });
        }
    }

    /// As [`Via::post`], for many operations on one PE, which travel in batches if they are small.
    ///
    /// # Safety
    ///
    /// As for [`Via::post`].
    pub unsafe fn post_all(
        self,
        pe: usize,
        operations: impl Iterator<Item = Operation>,
        waits: bool,
    ) {
        if self.maps(pe) {
            // SAFETY: the caller's terms.
            return operations.for_each(|operation| unsafe { self.apply(&operation) });
        }
        self.with(|stream, driver| {
            let was_batching = std::mem::replace(&mut stream.is_batching, true);
            // SAFETY: the caller's terms.
            operations.for_each(|operation| unsafe { stream.post(driver, &operation) });
            stream.is_batching = was_batching;
            if waits {
                stream.complete(driver, pe);
            } else if !was_batching {
                stream.send_all(driver);
            }
        });
    }

    /// # Safety
    ///
    /// As for `Fabric::apply`.
    unsafe fn apply(self, operation: &Operation) {
        let home = match self {
            Self::Default(context) => Some(context),
            Self::Made(lease) => lease.origin.home(),
        };
        // SAFETY: the caller's terms.
        unsafe {
            match home {
                Some(home) => home.apply(operation),
                None => self.commons().gateway.apply(operation),
            }
        }
    }

    #[inline]
    pub fn quiet(self) {
        self.with_network(|stream, driver| stream.quiet(driver));
        atomic::fence(Ordering::SeqCst);
    }

    #[track_caller]
    pub fn quiet_pes(self, ranks: &[usize]) {
        for &rank in ranks {
            let pe = self.pe_of(rank);
            self.with_network(|stream, driver| stream.complete(driver, pe));
        }
        atomic::fence(Ordering::SeqCst);
    }

    #[inline]
    pub fn fence(self) {
        self.with_network(|stream, driver| stream.fence(driver));
        atomic::fence(Ordering::Release);
    }

    pub fn set_batching(self, is_batching: bool) {
        self.with_network(|stream, driver| {
            stream.is_batching = is_batching;
            if !is_batching {
                stream.send_all(driver);
            }
        });
    }

    /// Blocks until `ready` gives a value.
    pub fn wait<T>(self, reason: &str, mut ready: impl FnMut() -> Option<T>) -> T {
        let (wait, mut idler) =
            (Wait { hold: Hold::Blocked, reason, peers: &Vec::new }, ThreadIdler::default());
        let lease = match self {
            Self::Default(context) => return context.wait(reason, wait.peers, ready),
            Self::Made(lease) => lease,
        };
        let stir = || lease.origin.home().inspect(|home| home.stir());
        stir();
        loop {
            if let Some(value) = ready() {
                stir();
                return value;
            }
            lease.progress(wait, &mut idler);
        }
    }

    /// Keeps things moving for a program that polls.
    pub fn progress(self, reason: &str) {
        let wait = Wait { hold: Hold::Free, reason, peers: &Vec::new };
        match self {
            Self::Default(context) => context.progress(wait),
            Self::Made(lease) => lease.progress(wait, &mut ThreadIdler::default()),
        }
    }
}
