//! An active set: PEs that meet through a `pSync` array, and read each other's symmetric memory.
//!
//! It cannot be a team, as the other PEs take no part in making it.

use std::ffi::c_int;

use windrow::raw::{Atomic, LocalBuffer, Span};

use crate::fault::Name;
use crate::job::Job;

/// The word of `pSync` behind those for the steps of a barrier.
const LENGTH: usize = 23;

pub struct ActiveSet {
    name: Name,
    job: &'static Job,
    sync: *const u64,
    start: usize,
    stride: usize,
    pub size: usize,
    pub rank: usize,
}

impl ActiveSet {
    /// Ends the job unless these are PEs of the job, and this is one of them.
    pub fn new(name: Name, [start, log_stride, size]: [c_int; 3], sync: *const u64) -> Self {
        let job = Job::get(name);
        let set =
            format_args!("the active set of {size} PEs from {start} with stride 2^{log_stride}");
        let stride = 1_usize << log_stride.clamp(0, 31);
        if start < 0
            || log_stride < 0
            || size < 1
            || start as usize + (size as usize - 1) * stride >= job.size
        {
            name.misuse(format_args!("{set} is not within the job's {}", job.size));
        }
        let (start, size) = (start as usize, size as usize);
        let distance =
            job.rank.checked_sub(start).filter(|it| it % stride == 0 && it / stride < size);
        let rank = distance.unwrap_or_else(|| name.misuse(format_args!("this PE is not in {set}")))
            / stride;
        Self { name, job, sync, start, stride, size, rank }
    }

    fn pe_of(&self, rank: usize) -> usize {
        self.start + rank * self.stride
    }

    fn word(&self, index: usize) -> Span<'static> {
        self.job.word(self.name, self.job.context(), self.sync.wrapping_add(index), 8)
    }

    /// Completes the default context's operations, and waits until all members have. In each step a
    /// member tells the one twice as far away. A word counts calls, so it may be used again at once.
    pub fn barrier(&self) {
        let context = self.job.context();
        context.quiet();
        for step in 0..self.size.next_power_of_two().ilog2() as usize {
            let (own, next) = (self.word(step), self.pe_of((self.rank + (1 << step)) % self.size));
            own.atomic(next, || Atomic::Add(1), None);
            context.wait("waits in a collective of an active set", || {
                (own.load_own() > 0).then_some(())
            });
            own.update_own(Atomic::Add(1_u64.wrapping_neg()));
            context.quiet();
        }
    }

    /// Copies a member's symmetric bytes.
    pub fn get(&self, rank: usize, source: *const u8, into: &mut [u8]) {
        let (job, bytes) = (self.job, into.len());
        // SAFETY: `into` has room for `bytes`.
        let span =
            unsafe { job.get_source(self.name, job.context(), into.as_mut_ptr(), source, bytes) };
        span.inspect(|span| span.transfer(self.pe_of(rank), LocalBuffer::destination(into)));
    }

    /// Runs `body` while every member is in this call, and so leaves its arrays as they are.
    pub fn together<R>(&self, body: impl FnOnce() -> R) -> R {
        self.barrier();
        let result = body();
        self.barrier();
        result
    }

    /// The `bytes` at each member's `source`, in order of rank. Each has its own number.
    pub fn collect(&self, source: *const u8, bytes: usize) -> Vec<u8> {
        self.word(LENGTH).update_own(Atomic::Swap(bytes as u64));
        let mut all = Vec::new();
        self.together(|| {
            for rank in 0..self.size {
                let (mut length, start) = ([0; 8], all.len());
                self.get(rank, self.sync.wrapping_add(LENGTH).cast(), &mut length);
                all.resize(start + usize::from_ne_bytes(length), 0);
                self.get(rank, source, &mut all[start..]);
            }
        });
        self.word(LENGTH).update_own(Atomic::Swap(0));
        all
    }
}
