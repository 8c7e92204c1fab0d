//! Turns a C program's addresses into spans of symmetric memory.

use windrow::raw::{self, RawContext, Span};

use super::{Job, is_constant};
use crate::fault::Name;

/// A range of this process's addresses that is symmetric.
#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub start: usize,
    pub len: usize,
    /// The offset of `start` in the heap.
    pub offset: usize,
}

impl Segment {
    /// The offset in the heap of `bytes` at `address`, if they all lie in this segment.
    #[inline(always)]
    fn find(&self, address: usize, bytes: usize) -> Option<usize> {
        let within = address.wrapping_sub(self.start);
        (within < self.len && bytes <= self.len - within).then(|| self.offset + within)
    }
}

impl Job {
    /// The offset in the heap of `bytes` at `start`, if those bytes are symmetric.
    #[inline(always)]
    pub fn find<T>(&self, start: *const T, bytes: usize) -> Option<usize> {
        let find = |segment: &Segment| segment.find(start.addr(), bytes);
        find(&self.heap).or_else(|| self.globals.iter().find_map(find))
    }
}

/// Symmetric memory, as one call of the routine `name` reaches it through `context`. Each method ends
/// the job, naming the routine, if the addresses are not symmetric.
#[derive(Clone, Copy)]
pub struct SymmetricMemory<'a> {
    pub name: Name,
    pub job: &'a Job,
    pub context: RawContext<'static>,
}

impl SymmetricMemory<'_> {
    /// The offset in the heap of `count` words of `bytes` each, which must be aligned.
    #[inline(always)]
    pub fn words<T>(self, start: *const T, bytes: usize, count: usize) -> usize {
        if start.addr() & (bytes - 1) != 0 {
            not_aligned(self.name, start.cast(), bytes);
        }
        let (Self { name, job, .. }, bytes) = (self, bytes.saturating_mul(count));
        job.find(start, bytes).unwrap_or_else(|| not_symmetric(name, job, start.cast(), bytes))
    }

    /// The span of one word of 4 or 8 `bytes`, which must be aligned.
    #[inline(always)]
    pub fn word<T>(self, start: *const T, bytes: usize) -> Span<'static> {
        self.span_at(self.words(start, bytes, 1), bytes, bytes)
    }

    /// The span of `bytes` at `start`, for transfers whose lengths and strides are multiples of `unit`.
    #[inline(always)]
    pub fn span(self, start: *const u8, bytes: usize, unit: usize) -> Span<'static> {
        self.span_at(self.words(start, 1, bytes), bytes, unit)
    }

    /// The span for the source of a get. Returns `None` if the get is already done: because it has no
    /// bytes, or because its source is a constant of the program, which this call has copied.
    ///
    /// # Safety
    ///
    /// `dest` is valid for writes of `bytes`.
    #[inline(always)]
    pub unsafe fn source(
        self,
        dest: *mut u8,
        from: *const u8,
        bytes: usize,
    ) -> Option<Span<'static>> {
        let offset = (bytes > 0).then(|| self.job.find(from, bytes))?;
        if offset.is_none() {
            if !is_constant(from, bytes) {
                not_symmetric(self.name, self.job, from, bytes);
            }
            // SAFETY: `from` lies in the executable's constants, and `dest` has room for the bytes.
            unsafe { dest.copy_from(from, bytes) };
        }
        Some(self.span_at(offset?, bytes, bytes))
    }

    /// `offset` is what [`Job::find`] has given for `bytes`.
    #[inline(always)]
    fn span_at(self, offset: usize, bytes: usize, unit: usize) -> Span<'static> {
        // SAFETY: the bytes are in the heap. The C program owns the whole heap, and the library has no
        // reference into the heap.
        unsafe { raw::span(self.context, offset, bytes, unit) }
    }
}

#[cold]
fn not_symmetric(name: Name, job: &Job, start: *const u8, bytes: usize) -> ! {
    if job.find(start, 1).is_some() {
        name.misuse(format_args!("{bytes} bytes at {start:p} run past symmetric memory"));
    }
    let advice = "use shmem_malloc, or a global or static variable";
    name.misuse(format_args!("address {start:p} is not symmetric; {advice}"))
}

#[cold]
fn not_aligned(name: Name, start: *const u8, bytes: usize) -> ! {
    name.misuse(format_args!("address {start:p} is not aligned to {bytes} bytes"))
}
