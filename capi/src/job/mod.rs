//! The job that the process is in between `shmem_init` and `shmem_finalize`, and what its handles
//! stand for.

mod address;
mod context;
mod globals;
mod life;
mod program;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU32};

use windrow::Pe;
use windrow::raw::RawContext;
use windrow::rma::{Contexts, Symmetric, Team};
use windrow::tools::Tools;

pub use self::address::SymmetricMemory;
use self::address::{Program, Segment};
pub use self::context::{Context, ContextHandle};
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

/// A program may wait by reading a word in a loop. So the open batches are sent once in this many
/// reads.
const READS_PER_WAIT: u32 = 1024;

/// The fields are dropped in this order, so that no field outlives the PE which it borrows.
pub struct Job {
    heap: Segment,
    /// The program's variables if all PEs run one program, and else empty.
    globals: Vec<Segment>,
    /// `None` if all PEs run one program.
    program: Option<Program>,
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

/// The objects that the program has made. `shmem_finalize` destroys any that are left.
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

    /// Checks the addresses that a routine is given, for operations on this PE's own memory.
    #[inline(always)]
    pub fn symmetric(&self, name: Name) -> SymmetricMemory<'_> {
        self.symmetric_on(name, self.rank)
    }

    /// Checks the address of an object that every PE must have, such as a lock.
    #[inline(always)]
    pub fn symmetric_everywhere(&self, name: Name) -> SymmetricMemory<'_> {
        self.symmetric_on(name, self.program.as_ref().map_or(self.rank, |it| it.not_run_by))
    }

    /// Checks the addresses for operations on `pe`, through the default context.
    #[inline(always)]
    pub fn symmetric_on(&self, name: Name, pe: usize) -> SymmetricMemory<'_> {
        SymmetricMemory { name, job: self, context: self.context(), pe }
    }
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

    /// The program's objects. Drop the result before any wait: a wait lets in other threads, which borrow them too.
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
                None => {
                    name.misuse("the team has been destroyed, or the handle is not from a split")
                }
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
