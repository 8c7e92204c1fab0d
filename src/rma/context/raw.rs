//! A thread's reference to a context: starts operations, orders them, and waits.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::Ordering::{self, AcqRel, Relaxed, SeqCst};
use std::sync::atomic::fence;

use send_wrapper::SendWrapper;

use super::poster::Poster;
use super::stream::Stream;
use super::table::TableEntry;
use super::{CheckedOperation, ContextState, Owner};
use crate::Error;
use crate::fabric::{Action, Region, Wait, WaitKind};
use crate::rma::progress::{PeState, Progress, Waiter};
use crate::tools::{Kind, Operation};

/// The way from a context to the progress engine, which only the PE's own thread may drive.
#[derive(Clone, Copy)]
pub(in crate::rma) enum EngineRef<'a> {
    /// The caller is known to be on the PE's thread.
    Direct(&'a Progress),
    /// The caller may be on any thread. Only the slow paths check whether it is on the PE's thread.
    IfOnPeThread(&'a SendWrapper<&'a Progress>),
    /// The context never drives the engine.
    Detached,
}

impl<'a> EngineRef<'a> {
    #[inline]
    pub fn get(self) -> Option<&'a Progress> {
        match self {
            Self::Direct(engine) => Some(engine),
            Self::IfOnPeThread(engine) => engine.valid().then(|| **engine),
            Self::Detached => None,
        }
    }
}

/// The default context or a user's context, as the calling thread uses it.
#[derive(Clone, Copy)]
pub struct RawContext<'a> {
    pub(in crate::rma) state: &'a ContextState,
    pub(in crate::rma) engine: EngineRef<'a>,
}

impl<'a> RawContext<'a> {
    #[inline(always)]
    pub(in crate::rma) fn pe_state(self) -> &'a PeState {
        &self.state.pe_state
    }

    /// Whether the context belongs to this PE, and not to a PE of some other job.
    #[inline(always)]
    pub(in crate::rma) fn is_of(self, pe_state: &PeState) -> bool {
        std::ptr::eq(self.pe_state(), pe_state)
    }

    /// The job's number for the PE with this rank. A rank that the team lacks is a misuse.
    #[inline]
    #[track_caller]
    pub(in crate::rma) fn pe_of(self, rank: usize) -> usize {
        let size = self.state.members.size;
        if rank >= size {
            let is_default = matches!(self.engine, EngineRef::Direct(_));
            let whole = if is_default { "job" } else { "context's team" };
            self.pe_state()
                .misuse(format_args!("PE {rank} is out of range in a {whole} of {size}"));
        }
        self.state.members.pe_of(rank)
    }

    #[inline]
    fn waiter(self) -> Waiter<'a> {
        Waiter::new(self.pe_state(), self.engine.get())
    }

    /// Locks the context's stream for `body`. A job within one node has no use for streams, and
    /// skips `body`.
    #[inline]
    fn with_stream(self, body: impl FnOnce(&mut Stream, &mut Poster)) {
        if !self.pe_state().job.all_mapped {
            self.state.with_stream(&mut self.waiter(), body);
        }
    }

    /// Counts `count` of the program's operations, which move `bytes` in all, and runs `library`
    /// under the tools to carry them out. `pe` is a PE's number in the job.
    #[inline(always)]
    pub(in crate::rma) fn account(
        self,
        kind: Kind,
        pe: usize,
        [count, bytes]: [usize; 2],
        is_mapped: bool,
        library: impl FnOnce(),
    ) {
        self.pe_state().intercept(Operation::transfer(kind, pe, count, bytes), || {
            let calls = self.state.calls();
            (if is_mapped { &calls.on_node } else { &calls.off_node })[kind as usize]
                .add(count as u64);
            calls.bytes[kind as usize].add(bytes as u64);
            library();
        });
    }

    /// Starts the program's operations of one kind on one PE, which move `bytes` in all. If `waits`
    /// is set, the operations are complete on return. Several small operations travel in batches.
    #[inline]
    pub(super) fn start(
        self,
        kind: Kind,
        pe: usize,
        bytes: usize,
        operations: impl IntoIterator<Item = CheckedOperation, IntoIter: ExactSizeIterator>,
        waits: bool,
    ) {
        let (operations, is_mapped) = (operations.into_iter(), self.maps(pe));
        let count = operations.len();
        self.account(kind, pe, [count, bytes], is_mapped, || {
            if is_mapped {
                return operations.for_each(|checked| self.apply(checked));
            }
            self.with_stream(|stream, poster| {
                let was_batching = stream.is_batching;
                stream.is_batching |= count > 1;
                for mut checked in operations {
                    checked.counts[kind as usize] = 1;
                    stream.post(poster, checked);
                }
                stream.is_batching = was_batching;
                if waits {
                    stream.quiet_pe(poster, pe);
                } else if count > 1 && !was_batching {
                    stream.flush(poster);
                }
            });
        });
    }

    /// Starts one of the library's own operations, which tools do not see.
    pub(in crate::rma) fn post(self, checked: CheckedOperation) {
        match self.maps(checked.operation.pe) {
            true => self.apply(checked),
            false => self.with_stream(|stream, poster| stream.post(poster, checked)),
        }
    }

    /// Whether loads and stores reach the PE with this number in the job.
    #[inline]
    pub(in crate::rma) fn maps(self, pe: usize) -> bool {
        self.pe_state().fabric.map(pe, Region::Heap).is_some()
    }

    /// Carries out an operation on a mapped PE.
    fn apply(self, checked: CheckedOperation) {
        // SAFETY: the operation is checked, and both callers have seen that its target is mapped.
        unsafe { self.pe_state().fabric.apply(&checked.operation) };
        // A get does not count as progress, because the program may be polling with it.
        if !matches!(checked.operation.action, Action::Read { .. }) {
            self.waiter().note_progress();
        }
    }

    /// As [`Pe::quiet`](crate::Pe::quiet).
    #[inline]
    pub fn quiet(self) {
        self.order("quiet", SeqCst, Stream::quiet);
    }

    /// A quiet for the library's own purposes, which tools do not see.
    #[inline]
    pub(crate) fn complete_all(self) {
        self.with_stream(|stream, poster| stream.quiet(poster));
        fence(SeqCst);
    }

    /// As [`Pe::quiet_pes`](crate::Pe::quiet_pes).
    #[track_caller]
    pub fn quiet_pes(self, ranks: &[usize]) {
        for &rank in ranks {
            self.pe_of(rank);
        }
        self.pe_state().intercept(Operation::plain(Kind::Order, "quiet"), || {
            for pe in ranks.iter().map(|&rank| self.pe_of(rank)) {
                self.with_stream(|stream, poster| stream.quiet_pe(poster, pe));
            }
            fence(SeqCst);
        });
    }

    /// Completes the operations of every context of the PE, whichever thread owns the context.
    pub(in crate::rma) fn complete_all_contexts(self) {
        for entry in self.other_contexts(|_| true) {
            entry.run(&mut entry.stream.lock(), &mut self.waiter(), Stream::quiet);
        }
        self.complete_all();
    }

    /// As [`Pe::fence`](crate::Pe::fence).
    #[inline]
    pub fn fence(self) {
        self.order("fence", AcqRel, Stream::fence);
    }

    /// A quiet or a fence. Within one node and with no tool watching, that is only a memory fence.
    #[inline(always)]
    fn order(self, name: &str, ordering: Ordering, on_network: fn(&mut Stream, &mut Poster)) {
        let pe_state = self.pe_state();
        if !pe_state.job.all_mapped || pe_state.tools.want(Kind::Order) {
            self.order_stream(name, on_network);
        }
        fence(ordering);
    }

    #[inline(never)]
    fn order_stream(self, name: &str, body: fn(&mut Stream, &mut Poster)) {
        self.pe_state().intercept(Operation::plain(Kind::Order, name), || self.with_stream(body));
    }

    /// As [`Pe::start_batch`](crate::Pe::start_batch) and [`Pe::stop_batch`](crate::Pe::stop_batch).
    pub fn set_batching(self, is_batching: bool) {
        self.with_stream(|stream, poster| {
            if !is_batching {
                stream.flush(poster);
            }
            let count = &self.state.table.batching;
            match (std::mem::replace(&mut stream.is_batching, is_batching), is_batching) {
                (false, true) => _ = count.fetch_add(1, Relaxed),
                (true, false) => _ = count.fetch_sub(1, Relaxed),
                _ => {}
            }
        });
    }

    /// Whether any context of the PE is between the start and the stop of a batch.
    #[inline]
    pub fn is_any_batching(self) -> bool {
        self.state.table.batching.load(Relaxed) > 0
    }

    /// Sends this context's batches, as far as that needs no wait.
    #[inline]
    pub(in crate::rma) fn try_flush(self) {
        if self.is_any_batching() {
            self.with_stream(|stream, poster| _ = stream.try_flush(poster));
        }
    }

    /// Sends the batches of every context that the calling thread may have used. A wait does this
    /// first, because the thread may be waiting for the answer to a batched operation.
    #[inline]
    pub fn flush_batches(self) {
        if self.is_any_batching() {
            self.with_stream(Stream::flush);
            self.flush_other_contexts(true);
        }
    }

    /// Sends the batches of the PE's other contexts. Skips another thread's private context, so
    /// that its batches can fill. Unless `may_wait` is set, also skips a context that another
    /// thread has locked, and a batch that cannot go yet.
    #[cold]
    fn flush_other_contexts(self, may_wait: bool) {
        let mut waiter = self.waiter();
        let may_have_used = |entry: &TableEntry| match entry.owner {
            Owner::AnyThread => true,
            Owner::PeThread => waiter.engine.is_some(),
            Owner::Thread(id) => id == std::thread::current().id(),
        };
        for entry in self.other_contexts(|it| it.has_unsent.load(Relaxed) && may_have_used(it)) {
            let stream = if may_wait { Some(entry.stream.lock()) } else { entry.stream.try_lock() };
            // A context that has been closed meanwhile has nothing unsent, and its resource may
            // already belong to another context.
            let Some(mut stream) = stream.filter(|stream| stream.has_unsent()) else { continue };
            entry.run(&mut stream, &mut waiter, |stream, poster| match may_wait {
                true => stream.flush(poster),
                false => _ = (poster.poll(), stream.try_flush(poster)),
            });
        }
    }

    /// Copies the entries, so that the table is not locked while the caller waits.
    fn other_contexts(self, is_wanted: impl Fn(&TableEntry) -> bool) -> Vec<Arc<TableEntry>> {
        let entries = self.state.table.entries();
        let others = entries.iter().filter(|(_, entry)| !Arc::ptr_eq(entry, &self.state.entry));
        others.filter(|(_, entry)| is_wanted(entry)).map(|(_, entry)| entry.clone()).collect()
    }

    /// A wait of the program's own, which tools see: blocks until `ready` gives a value. `reason`
    /// completes the sentence "PE 3 ...".
    pub fn wait<T>(self, reason: &str, ready: impl FnMut() -> Option<T>) -> T {
        let wait = || self.block(reason, &Vec::new, ready);
        self.pe_state().intercept(Operation::plain(Kind::Wait, reason), wait)
    }

    /// As [`RawContext::wait`], but gives `None` if the PE's query is cancelled first.
    pub(in crate::rma) fn wait_unless_cancelled<T>(
        self,
        reason: &str,
        mut ready: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        let cancelled = || self.pe_state().poll_cancelled().then_some(None);
        let value = self.wait(reason, || ready().map(Some).or_else(cancelled));
        if let (None, Some(engine)) = (&value, self.engine.get()) {
            engine.note_futile_poll();
        }
        value
    }

    /// Blocks until `ready` gives a value. `reason` and `peers` are those of a [`Wait`].
    pub(in crate::rma) fn block<T>(
        self,
        reason: &str,
        peers: &dyn Fn() -> Vec<usize>,
        ready: impl FnMut() -> Option<T>,
    ) -> T {
        self.block_on(Wait { kind: WaitKind::Blocked, reason, peers }, ready)
    }

    /// As [`RawContext::block`], for any kind of wait.
    #[inline]
    pub(in crate::rma) fn block_on<T>(self, wait: Wait, ready: impl FnMut() -> Option<T>) -> T {
        self.flush_batches();
        self.waiter().wait_until(ready, |waiter| self.step(waiter, wait))
    }

    /// Keeps communication moving for a program that tests words in a loop of its own.
    pub fn progress(self, reason: &str) {
        self.poll(Wait { kind: WaitKind::Free, reason, peers: &Vec::new });
    }

    /// One iteration of a polling loop. It waits for no peer.
    #[inline]
    pub(in crate::rma) fn poll(self, wait: Wait) {
        if self.is_any_batching() {
            self.flush_other_contexts(false);
        }
        self.step(&mut self.waiter(), wait);
    }

    #[inline]
    fn step(self, waiter: &mut Waiter, wait: Wait) {
        self.try_flush();
        let is_polled_by_engine = self.state.entry.resource == 0 && waiter.engine.is_some();
        if !is_polled_by_engine && !self.pe_state().job.all_mapped {
            self.state.with_stream(waiter, |_, poster| poster.poll());
        }
        waiter.step(wait);
    }

    /// The PEs on which the context has operations in flight.
    pub(in crate::rma) fn awaited(self) -> Vec<usize> {
        self.state.with_stream(&mut self.waiter(), |stream, _| stream.awaited())
    }

    /// Ends the job, having made sure that no result is written to the program's buffers any more.
    pub(in crate::rma) fn abort(self, error: Error) -> ! {
        self.with_stream(|stream, _| stream.abandon());
        self.pe_state().fabric.abort(error)
    }
}
