//! The job that the process is in between `shmem_init` and `shmem_finalize`, and what its handles
//! and addresses stand for.

mod context;
mod globals;
mod life;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU32};

use windrow::Pe;
use windrow::raw::{self, RawContext, Span};
use windrow::rma::{Contexts, Symmetric, Team};
use windrow::tools::Tools;

pub use self::context::{Context, ContextHandle};
pub use self::globals::is_constant;
pub use self::life::is_exiting;
use crate::fault::Name;
use crate::global_lock::GlobalLock;

/// A `shmem_team_t`: a number, which is never reused after its team is destroyed.
pub type TeamHandle = usize;
pub const NO_TEAM: TeamHandle = 0;
pub const WORLD: TeamHandle = 1;
pub const SHARED: TeamHandle = 2;

const THREAD_MULTIPLE: c_int = 3;

static JOB: AtomicPtr<Job> = AtomicPtr::new(std::ptr::null_mut());

/// A program may wait by reading a word in a loop. So many reads count as one wait.
const READS_PER_WAIT: u32 = 1024;

/// A range of this process's addresses that is symmetric.
#[derive(Clone, Copy)]
struct Segment {
    start: usize,
    len: usize,
    /// The offset of `start` in the heap.
    offset: usize,
}

impl Segment {
    /// The offset in the heap of `bytes` at `address`, if they all lie in this segment.
    #[inline(always)]
    fn find(&self, address: usize, bytes: usize) -> Option<usize> {
        let within = address.wrapping_sub(self.start);
        (within < self.len && bytes <= self.len - within).then(|| self.offset + within)
    }
}

/// The fields are dropped in this order, so that no field outlives the PE which it borrows.
pub struct Job {
    heap: Segment,
    globals: Vec<Segment>,
    pub default: Context,
    pub rank: usize,
    pub size: usize,
    pub tools: Tools,
    thread_level: c_int,
    /// Present if the program has threads. While this lives, no wait is taken for a deadlock.
    _thread_guard: Option<Contexts<'static>>,
    /// This field and the following fields are used only under the global lock.
    owned: RefCell<Owned>,
    /// The block that holds the program's variables. Its memory is never released.
    _globals: Symmetric<'static, u8>,
    pe: Rc<Pe>,
}

/// What the program has made, and `shmem_finalize` destroys.
#[derive(Default)]
pub struct Owned {
    /// The contexts and the blocks are keyed by their addresses.
    pub contexts: BTreeMap<usize, Box<Context>>,
    pub blocks: BTreeMap<usize, Symmetric<'static, u8>>,
    pub teams: BTreeMap<TeamHandle, Rc<Team>>,
}

impl Job {
    #[inline(always)]
    pub fn current() -> Option<&'static Self> {
        // SAFETY: the job lives until `shmem_finalize`, and OpenSHMEM lets no other call overlap that.
        unsafe { JOB.load(Acquire).as_ref() }
    }

    /// The current job. Ends the process if there is none.
    #[inline(always)]
    pub fn get(name: Name) -> &'static Self {
        Self::current().unwrap_or_else(|| life::refuse(name))
    }

    /// The current job, with the global lock held.
    #[inline]
    pub fn lock(name: Name) -> LockedJob {
        let job = Self::get(name);
        life::end_if_asked();
        LockedJob { job, _lock: GlobalLock::acquire(job.is_threaded()) }
    }

    #[inline]
    pub fn is_threaded(&self) -> bool {
        self.thread_level == THREAD_MULTIPLE
    }

    /// The context that `SHMEM_CTX_DEFAULT` stands for.
    #[inline(always)]
    pub fn context(&self) -> RawContext<'static> {
        self.default.raw
    }

    /// Notes a blocking get or atomic. A loop of those is a wait, which must send the open batches.
    #[inline(always)]
    pub fn note_read(&self) {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let context = self.context();
        if context.is_any_batching() && COUNT.fetch_add(1, Relaxed).is_multiple_of(READS_PER_WAIT) {
            context.flush_batches();
        }
    }

    /// The offset in the heap of `bytes` at `start`, if those bytes are symmetric.
    #[inline(always)]
    pub fn find<T>(&self, start: *const T, bytes: usize) -> Option<usize> {
        let find = |segment: &Segment| segment.find(start.addr(), bytes);
        find(&self.heap).or_else(|| self.globals.iter().find_map(find))
    }

    /// The offset in the heap of `count` words. Ends the job unless they are symmetric and aligned.
    #[inline(always)]
    pub fn words<T>(&self, name: Name, start: *const T, bytes: usize, count: usize) -> usize {
        if start.addr() & (bytes - 1) != 0 {
            not_aligned(name, start.cast(), bytes);
        }
        let bytes = bytes.saturating_mul(count);
        self.find(start, bytes).unwrap_or_else(|| self.not_symmetric(name, start.cast(), bytes))
    }

    /// The span of `bytes` at `start`, if those bytes are symmetric. The lengths and strides of all
    /// transfers on the span are multiples of `unit`.
    #[inline(always)]
    fn find_span<'a>(
        &self,
        context: RawContext<'a>,
        start: *const u8,
        bytes: usize,
        unit: usize,
    ) -> Option<Span<'a>> {
        // SAFETY: the bytes are in the heap. The C program owns the whole heap, and the library has no
        // reference into the heap.
        self.find(start, bytes).map(|offset| unsafe { raw::span(context, offset, bytes, unit) })
    }

    /// As [`Job::find_span`], but ends the job if the bytes are not symmetric.
    #[inline(always)]
    pub fn strided_span<'a>(
        &self,
        name: Name,
        context: RawContext<'a>,
        start: *const u8,
        bytes: usize,
        unit: usize,
    ) -> Span<'a> {
        self.find_span(context, start, bytes, unit)
            .unwrap_or_else(|| self.not_symmetric(name, start, bytes))
    }

    /// The span for one transfer of `bytes`. Ends the job if the bytes are not symmetric.
    #[inline(always)]
    pub fn span<'a>(
        &self,
        name: Name,
        context: RawContext<'a>,
        start: *const u8,
        bytes: usize,
    ) -> Span<'a> {
        self.strided_span(name, context, start, bytes, bytes)
    }

    /// The span of one word of 4 or 8 `bytes`. Ends the job unless the word is symmetric and aligned.
    #[inline(always)]
    pub fn word<'a, T>(
        &self,
        name: Name,
        context: RawContext<'a>,
        start: *const T,
        bytes: usize,
    ) -> Span<'a> {
        if start.addr() & (bytes - 1) != 0 {
            not_aligned(name, start.cast(), bytes);
        }
        self.span(name, context, start.cast(), bytes)
    }

    /// The span for the source of a get. Returns `None` if the get is already done: because it has no
    /// bytes, or because its source is a constant of the program, which this call has copied.
    ///
    /// # Safety
    ///
    /// `dest` is valid for writes of `bytes`.
    #[inline(always)]
    pub unsafe fn get_source<'a>(
        &self,
        name: Name,
        context: RawContext<'a>,
        dest: *mut u8,
        source: *const u8,
        bytes: usize,
    ) -> Option<Span<'a>> {
        let span = (bytes > 0).then(|| self.find_span(context, source, bytes, bytes))?;
        if span.is_none() {
            if !is_constant(source, bytes) {
                self.not_symmetric(name, source, bytes);
            }
            // SAFETY: `source` lies in the executable's constants, and `dest` has room for the bytes.
            unsafe { dest.copy_from(source, bytes) };
        }
        span
    }

    #[cold]
    #[inline(never)]
    fn not_symmetric(&self, name: Name, start: *const u8, bytes: usize) -> ! {
        match self.find(start, 1) {
            Some(_) => name.misuse(format_args!("{bytes} bytes at {start:p} run past symmetric memory")),
            None => name.misuse(format_args!(
                "address {start:p} is not symmetric; use shmem_malloc, or a global or static variable"
            )),
        }
    }
}

#[cold]
#[inline(never)]
fn not_aligned(name: Name, start: *const u8, bytes: usize) -> ! {
    name.misuse(format_args!("address {start:p} is not aligned to {bytes} bytes"))
}

/// The job, while the calling thread holds the global lock.
pub struct LockedJob {
    job: &'static Job,
    _lock: GlobalLock,
}

impl Deref for LockedJob {
    type Target = Job;

    #[inline]
    fn deref(&self) -> &Job {
        self.job
    }
}

impl LockedJob {
    /// The PE. Whatever borrows the PE must be used only under the global lock, and must be stored in
    /// the job or beside a [`KeepAlive`].
    pub fn pe(&self) -> &'static Pe {
        &self.job.pe
    }

    /// No call may wait while the result is held, because another thread could then need the objects.
    pub fn owned(&self) -> std::cell::RefMut<'_, Owned> {
        self.job.owned.borrow_mut()
    }

    /// The team for a handle. Whatever borrows the team follows the rules of [`LockedJob::pe`], and must
    /// not outlive the team.
    pub fn team(&self, name: Name, handle: TeamHandle) -> &'static Team {
        match handle {
            WORLD => self.pe().world(),
            SHARED => self.pe().shared(),
            NO_TEAM => name.misuse("the team is SHMEM_TEAM_INVALID"),
            _ => match self.owned().teams.get(&handle) {
                // SAFETY: the `Rc` keeps the team in place until `shmem_team_destroy`, and OpenSHMEM lets
                // no call on the team overlap that.
                Some(team) => unsafe { &*Rc::as_ptr(team) },
                None => name.misuse("the team was destroyed, or never made"),
            },
        }
    }

    pub fn keep_alive(&self, team: TeamHandle) -> KeepAlive {
        KeepAlive { _team: self.owned().teams.get(&team).cloned(), _pe: self.job.pe.clone() }
    }
}

/// Keeps a team and its PE alive for an object that the program may destroy after them.
pub struct KeepAlive {
    _team: Option<Rc<Team>>,
    _pe: Rc<Pe>,
}
