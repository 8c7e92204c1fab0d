//! Either kind of context, as arrays use it. PEs are given here by their ranks in its team.
#![allow(unsafe_code)]

use std::sync::atomic::{self, Ordering};

use scopeguard::ScopeGuard;

use super::lease::Lease;
use super::stream::{Driver, Stream};
use super::{PeState, Runtime, Window};
use crate::Error;
use crate::fabric::{OpCounts, Operation, Region, ThreadIdler, Wait, WaitKind};
use crate::tools::{self, Calls, Kind};

#[derive(Clone, Copy)]
pub(in crate::rma) enum Via<'a> {
    Default(&'a Runtime),
    Made(&'a Lease<'a>),
}

impl<'a> Via<'a> {
    #[inline]
    pub fn pe_state(self) -> &'a PeState {
        match self {
            Self::Default(context) => &context.pe_state,
            Self::Made(lease) => lease.origin.pe_state,
        }
    }

    /// The PE's default context, if this thread has it.
    #[inline]
    pub(super) fn home(self) -> Option<&'a Runtime> {
        match self {
            Self::Default(context) => Some(context),
            Self::Made(lease) => lease.origin.home(),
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
        self.pe_state().misuse(format_args!("PE {rank} is out of range in a {whole} of {size}"))
    }

    /// Whether loads and stores reach a PE, given by its number in the job.
    #[inline]
    fn maps(self, pe: usize) -> bool {
        self.pe_state().gateway.map(pe, Region::Heap).is_some()
    }

    #[inline]
    pub(super) fn with<R>(self, body: impl FnOnce(&mut Stream, &dyn Driver) -> R) -> R {
        // A failure that unwinds from here frees the buffers of the call that was waiting.
        let guarded = |stream: &mut Stream, driver: &dyn Driver| {
            let mut stream = scopeguard::guard(stream, Stream::abandon);
            let result = body(&mut stream, driver);
            ScopeGuard::into_inner(stream);
            result
        };
        match self {
            Self::Default(context) => guarded(&mut context.stream.borrow_mut(), context),
            Self::Made(lease) => lease.with(|stream, porter| guarded(stream, porter)),
        }
    }

    /// Ends the job, once nothing will write to the buffers of this context's operations.
    pub fn abort(self, error: Error) -> ! {
        self.with(|stream, _| stream.abandon());
        self.pe_state().gateway.abort(error)
    }

    /// Sends the batches that can go.
    pub fn advance(self) {
        self.with_network(|stream, driver| _ = stream.advance(driver));
    }

    /// As `with`, unless no PE is on another node.
    #[inline]
    fn with_network(self, body: impl FnOnce(&mut Stream, &dyn Driver)) {
        if !self.pe_state().job.all_mapped {
            self.with(body);
        }
    }

    /// Where this thread counts its calls.
    #[inline]
    pub fn calls(self) -> &'a Calls {
        match self {
            Self::Default(context) => &context.counts.calls,
            Self::Made(lease) => lease.calls(),
        }
    }

    /// Counts so many of the program's operations on a PE of the job, and has `library` make them
    /// under the tools.
    #[inline(always)]
    pub fn account(
        self,
        kind: Kind,
        pe: usize,
        [count, bytes]: [usize; 2],
        is_near: bool,
        library: impl FnOnce(),
    ) {
        self.pe_state().intercept(tools::Operation::transfer(kind, pe, count, bytes), || {
            let calls = self.calls();
            (if is_near { &calls.near } else { &calls.far })[kind as usize].add(count as u64);
            calls.bytes[kind as usize].add(bytes as u64);
            library();
        });
    }

    /// Starts `count` operations of the program, of one kind and on one PE, which move `bytes` in
    /// all; and if `waits` is set, completes them. Several travel in batches if they are small.
    ///
    /// # Safety
    ///
    /// As for `Fabric::post`, but the PE may be mapped.
    #[inline]
    pub unsafe fn perform(
        self,
        (kind, pe): (Kind, usize),
        [count, bytes]: [usize; 2],
        operations: impl Iterator<Item = Operation>,
        waits: bool,
    ) {
        let (is_near, tally): (_, OpCounts) =
            (self.maps(pe), std::array::from_fn(|at| (at == kind as usize).into()));
        self.account(kind, pe, [count, bytes], is_near, || {
            if is_near {
                // SAFETY: the caller's terms.
                return operations.for_each(|operation| unsafe { self.apply(&operation) });
            }
            self.with(|stream, driver| {
                let was_batching = stream.is_batching;
                stream.is_batching |= count > 1;
                // SAFETY: the caller's terms.
                operations.for_each(|operation| unsafe { stream.post(driver, &operation, tally) });
                stream.is_batching = was_batching;
                if waits {
                    stream.complete(driver, pe);
                } else if count > 1 && !was_batching {
                    stream.send_all(driver);
                }
            });
        });
    }

    /// # Safety
    ///
    /// As for `Fabric::apply`.
    unsafe fn apply(self, operation: &Operation) {
        // SAFETY: the caller's terms.
        unsafe {
            match self.home() {
                Some(home) => home.apply(operation),
                None => self.pe_state().gateway.apply(operation),
            }
        }
    }

    #[inline]
    pub fn quiet(self) {
        self.with_network(|stream, driver| stream.quiet(driver));
        atomic::fence(Ordering::SeqCst);
    }

    /// A quiet that the program has asked for.
    #[inline]
    pub fn asked_quiet(self) {
        self.order("quiet", || self.quiet());
    }

    #[track_caller]
    pub fn quiet_pes(self, ranks: &[usize]) {
        for &rank in ranks {
            self.pe_of(rank);
        }
        self.order("quiet", || {
            for pe in ranks.iter().map(|&rank| self.pe_of(rank)) {
                self.with_network(|stream, driver| stream.complete(driver, pe));
            }
            atomic::fence(Ordering::SeqCst);
        });
    }

    #[inline]
    pub fn fence(self) {
        self.order("fence", || {
            self.with_network(|stream, driver| stream.fence(driver));
            atomic::fence(Ordering::AcqRel);
        });
    }

    #[inline(always)]
    fn order(self, name: &str, library: impl FnOnce()) {
        self.pe_state().intercept(tools::Operation::plain(Kind::Order, name), library);
    }

    pub fn set_batching(self, is_batching: bool) {
        self.with_network(|stream, driver| {
            if !is_batching {
                stream.send_all(driver);
            }
            let count = &self.pe_state().batching;
            match (std::mem::replace(&mut stream.is_batching, is_batching), is_batching) {
                (false, true) => _ = count.fetch_add(1, Ordering::Relaxed),
                (true, false) => _ = count.fetch_sub(1, Ordering::Relaxed),
                _ => {}
            }
        });
    }

    /// Blocks until `ready` gives a value.
    pub fn wait<T>(self, reason: &str, ready: impl FnMut() -> Option<T>) -> T {
        self.pe_state()
            .intercept(tools::Operation::plain(Kind::Wait, reason), || self.block(reason, ready))
    }

    fn block<T>(self, reason: &str, mut ready: impl FnMut() -> Option<T>) -> T {
        self.advance();
        let (wait, mut idler) =
            (Wait { kind: WaitKind::Blocked, reason, peers: &Vec::new }, ThreadIdler::default());
        let lease = match self {
            Self::Default(context) => return context.wait(reason, wait.peers, ready),
            Self::Made(lease) => lease,
        };
        self.send_batches();
        let note_progress = || lease.origin.home().inspect(|home| home.note_progress());
        note_progress();
        loop {
            if let Some(value) = ready() {
                note_progress();
                return value;
            }
            lease.progress(wait, &mut idler);
        }
    }

    /// Keeps things moving for a program that polls.
    pub fn progress(self, reason: &str) {
        let wait = Wait { kind: WaitKind::Free, reason, peers: &Vec::new };
        match self {
            Self::Default(context) => context.poll(wait),
            Self::Made(lease) => {
                // Its own go first, as its user gets at those for less than a visitor.
                if self.is_any_batching() {
                    self.advance();
                }
                self.offer_batches();
                lease.progress(wait, &mut ThreadIdler::default());
            }
        }
    }
}
