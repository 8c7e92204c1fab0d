//! Active sets: the groups of PEs that OpenSHMEM's deprecated collectives take.
//!
//! An active set cannot be a team, because the PEs outside the set take no part in making it. Its
//! members synchronize through the program's `pSync` array, and get data from each other's sources.

use std::ffi::c_int;

use windrow::raw::{Atomic, LocalBuffer, Span};

use crate::fault::Name;
use crate::job::Job;

/// The index of the `pSync` word that holds a member's length in a collect. Barriers use the lower
/// words, one for each step.
const LENGTH: usize = 23;

/// The PEs `start`, `start + stride` and so on, during one call. This PE is the member `rank`.
pub struct ActiveSet {
    name: Name,
    job: &'static Job,
    /// The program's `pSync` array. [`ActiveSet::word`] checks each word that is used.
    sync: *const u64,
    start: usize,
    stride: usize,
    pub size: usize,
    pub rank: usize,
}

impl ActiveSet {
    /// Ends the job unless the set lies within the job and includes this PE.
    pub fn new(name: Name, [start, log_stride, size]: [c_int; 3], sync: *const u64) -> Self {
        let job = Job::get(name);
        let set =
            format_args!("the active set of {size} PEs from {start} with stride 2^{log_stride}");
        let stride = 1_usize << log_stride.clamp(0, 31);
        let is_valid = start >= 0 && log_stride >= 0 && size >= 1;
        let (start, size) = (start as usize, size as usize);
        if !is_valid || start + (size - 1) * stride >= job.size {
            name.misuse(format_args!("{set} does not fit the job's {} PEs", job.size));
        }
        let rank = job.rank.saturating_sub(start) / stride;
        if rank >= size || start + rank * stride != job.rank {
            name.misuse(format_args!("this PE is not in {set}"));
        }
        Self { name, job, sync, start, stride, size, rank }
    }

    fn pe_of(&self, rank: usize) -> usize {
        self.start + rank * self.stride
    }

    /// A word of `pSync`, for use on this PE and on `pe`.
    fn word(&self, index: usize, pe: usize) -> Span<'static> {
        self.job.symmetric_on(self.name, pe).word(self.sync.wrapping_add(index), 8)
    }

    /// Completes the default context's operations, and waits until all members have done so.
    ///
    /// This is a dissemination barrier: in step `k` each member signals the member `2^k` ranks ahead.
    /// Each word counts its signals, so the same `pSync` may be used again at once.
    pub fn barrier(&self) {
        let context = self.job.context();
        context.quiet();
        for step in 0..self.size.next_power_of_two().ilog2() as usize {
            let next = self.pe_of((self.rank + (1 << step)) % self.size);
            let own = self.word(step, next);
            own.atomic(next, || Atomic::Add(1), None);
            context.wait("waits in a collective of an active set", || {
                (own.load_own() > 0).then_some(())
            });
            own.update_own(Atomic::Add(1_u64.wrapping_neg()));
            context.quiet();
        }
    }

    /// Gets `into.len()` bytes from the symmetric address `source` on the member `rank`.
    pub fn get(&self, rank: usize, source: *const u8, into: &mut [u8]) {
        let memory = self.job.symmetric_on(self.name, self.pe_of(rank));
        // SAFETY: `into` is writable for its whole length.
        let span = unsafe { memory.source(into.as_mut_ptr(), source, into.len()) };
        span.inspect(|span| span.transfer(self.pe_of(rank), LocalBuffer::destination(into)));
    }

    /// Runs `body` between two barriers, so that no member changes its source while `body` reads it.
    pub fn between_barriers<R>(&self, body: impl FnOnce() -> R) -> R {
        self.barrier();
        let result = body();
        self.barrier();
        result
    }

    /// The `bytes` at each member's `source`, in order of rank. Members may differ in `bytes`.
    pub fn collect(&self, source: *const u8, bytes: usize) -> Vec<u8> {
        self.word(LENGTH, self.job.rank).update_own(Atomic::Swap(bytes as u64));
        let mut all = Vec::new();
        self.between_barriers(|| {
            for rank in 0..self.size {
                let (mut length, start) = ([0; 8], all.len());
                self.get(rank, self.sync.wrapping_add(LENGTH).cast(), &mut length);
                all.resize(start + usize::from_ne_bytes(length), 0);
                self.get(rank, source, &mut all[start..]);
            }
        });
        self.word(LENGTH, self.job.rank).update_own(Atomic::Swap(0));
        all
    }
}
