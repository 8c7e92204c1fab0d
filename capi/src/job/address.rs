//! Turns a C program's addresses into spans of symmetric memory.

use windrow::raw::{self, RawContext, Span};

use super::{Job, globals};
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

/// This PE's program, in a job that has several.
pub(super) struct Program {
    /// By rank in the job.
    is_run_by: Box<[bool]>,
    /// The first PE that runs another program.
    pub not_run_by: usize,
    globals: Vec<Segment>,
}

impl Program {
    pub fn new(is_run_by: Box<[bool]>, globals: Vec<Segment>) -> Self {
        let not_run_by = is_run_by.iter().position(|&runs| !runs).expect("the programs differ");
        Self { is_run_by, not_run_by, globals }
    }
}

/// Symmetric memory, as one call of the routine `name` reaches it through `context`. Each method ends
/// the job, naming the routine, if the addresses are not symmetric.
#[derive(Clone, Copy)]
pub struct SymmetricMemory<'a> {
    pub name: Name,
    pub job: &'a Job,
    pub context: RawContext<'static>,
    /// The PE whose memory is meant, as a checked rank in the context's team.
    pub pe: usize,
}

impl SymmetricMemory<'_> {
    /// The offset in the heap of `bytes` at `start`, if those bytes are symmetric.
    #[inline(always)]
    pub fn find<T>(self, start: *const T, bytes: usize) -> Option<usize> {
        let (job, find) = (self.job, |segment: &Segment| segment.find(start.addr(), bytes));
        find(&job.heap).or_else(|| job.globals.iter().find_map(find)).or_else(|| {
            job.program.as_ref().filter(|_| self.runs_this_program())?.globals.iter().find_map(find)
        })
    }

    #[inline(always)]
    fn runs_this_program(self) -> bool {
        let program = self.job.program.as_ref();
        program.is_none_or(|it| it.is_run_by[raw::job_rank(self.context, self.pe)])
    }

    /// Whether these bytes are constants that the PE has too.
    #[inline(always)]
    pub fn is_constant(self, start: *const u8, bytes: usize) -> bool {
        globals::is_constant(start, bytes) && self.runs_this_program()
    }

    #[inline(always)]
    fn refuse(self, start: *const u8, bytes: usize) -> ! {
        not_symmetric(self.name, self.job, raw::job_rank(self.context, self.pe), start, bytes)
    }

    /// The offset in the heap of `count` words of `bytes` each, which must be aligned.
    #[inline(always)]
    pub fn words<T>(self, start: *const T, bytes: usize, count: usize) -> usize {
        if start.addr() & (bytes - 1) != 0 {
            not_aligned(self.name, start.cast(), bytes);
        }
        let bytes = bytes.saturating_mul(count);
        self.find(start, bytes).unwrap_or_else(|| self.refuse(start.cast(), bytes))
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
        let offset = (bytes > 0).then(|| self.find(from, bytes))?;
        if offset.is_none() {
            if !self.is_constant(from, bytes) {
                self.refuse(from, bytes);
            }
            // SAFETY: `from` lies in the executable's constants, and `dest` has room for the bytes.
            unsafe { dest.copy_from(from, bytes) };
        }
        Some(self.span_at(offset?, bytes, bytes))
    }

    /// `offset` is what [`Self::find`] has given for `bytes`.
    #[inline(always)]
    fn span_at(self, offset: usize, bytes: usize, unit: usize) -> Span<'static> {
        // SAFETY: the bytes are in the heap. The C program owns the whole heap, and the library has no
        // reference into the heap.
        unsafe { raw::span(self.context, offset, bytes, unit) }
    }
}

#[cold]
fn not_symmetric(name: Name, job: &Job, pe: usize, start: *const u8, bytes: usize) -> ! {
    let own = job.symmetric(name);
    let is_variable = own.find(start, bytes).is_some() || own.is_constant(start, 1);
    if is_variable && !job.symmetric_on(name, pe).runs_this_program() {
        name.misuse(format_args!(
            "address {start:p} is a global or static variable, and PE {pe} runs another program or \
             build; give both PEs the same executable, or use shmem_malloc"
        ));
    } else if own.find(start, 1).is_some() {
        name.misuse(format_args!("{bytes} bytes at {start:p} run past symmetric memory"));
    }
    let advice = "use shmem_malloc, or a global or static variable";
    name.misuse(format_args!("address {start:p} is not symmetric; {advice}"))
}

#[cold]
fn not_aligned(name: Name, start: *const u8, bytes: usize) -> ! {
    name.misuse(format_args!("address {start:p} is not aligned to {bytes} bytes"))
}
