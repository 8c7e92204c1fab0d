//! The job that the process is in between `shmem_init` and `shmem_finalize`, and what its handles
//! and addresses stand for.

mod context;
mod globals;
mod life;
mod waits;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use windrow::Pe;
use windrow::raw::Port;
use windrow::rma::{Contexts, Symmetric, Team};
use windrow::tools::Tools;

pub use self::context::{Context, ContextHandle};
pub use self::globals::is_constant;
pub use self::life::is_exiting;
use crate::fault::Name;
use crate::turn::Turn;

/// A team is known by a number, which is never used again.
pub type TeamHandle = usize;
pub const NO_TEAM: TeamHandle = 0;
pub const WORLD: TeamHandle = 1;
pub const SHARED: TeamHandle = 2;

const THREAD_MULTIPLE: c_int = 3;

static JOB: AtomicPtr<Job> = AtomicPtr::new(std::ptr::null_mut());

/// Addresses that are symmetric.
#[derive(Clone, Copy)]
struct Span {
    start: usize,
    len: usize,
    /// Of the start, in the heap.
    offset: usize,
}

impl Span {
    #[inline(always)]
    fn find(&self, address: usize, bytes: usize) -> Option<usize> {
        let within = address.wrapping_sub(self.start);
        (within < self.len && bytes <= self.len - within).then(|| self.offset + within)
    }
}

/// Fields are dropped in this order, so nothing outlives the PE that it borrows.
pub struct Job {
    heap: Span,
    globals: Vec<Span>,
    pub default: Context,
    pub rank: usize,
    pub size: usize,
    pub tools: Tools,
    thread_level: c_int,
    /// While this lives, no wait is taken for a deadlock.
    _company: Option<Contexts<'static>>,
    /// This and the rest are used only in a turn.
    owned: RefCell<Owned>,
    /// It is never given back, as the program's variables lie in it.
    _globals: Symmetric<'static, u8>,
    pe: Rc<Pe>,
}

/// What the program has made, and `shmem_finalize` destroys.
#[derive(Default)]
pub struct Owned {
    /// By address.
    pub contexts: BTreeMap<usize, Box<Context>>,
    pub blocks: BTreeMap<usize, Symmetric<'static, u8>>,
    pub teams: BTreeMap<TeamHandle, Rc<Team>>,
}

impl Job {
    #[inline(always)]
    pub fn current() -> Option<&'static Self> {
        // SAFETY: it lives until `shmem_finalize`, beside which no other call may run.
        unsafe { JOB.load(Acquire).as_ref() }
    }

    /// Ends the process if it is in no job.
    #[inline(always)]
    pub fn get(name: Name) -> &'static Self {
        Self::current().unwrap_or_else(|| life::refuse(name))
    }

    /// The job, for this thread alone.
    #[inline]
    pub fn enter(name: Name) -> Inside {
        let job = Self::get(name);
        life::end_if_asked();
        Inside { job, _turn: Turn::take(job.is_threaded()) }
    }

    #[inline]
    pub fn is_threaded(&self) -> bool {
        self.thread_level == THREAD_MULTIPLE
    }

    pub fn port(&self) -> Port<'static> {
        self.default.port
    }

    /// The offset in the heap of symmetric bytes.
    #[inline(always)]
    pub fn find<T>(&self, start: *const T, bytes: usize) -> Option<usize> {
        let find = |span: &Span| span.find(start.addr(), bytes);
        find(&self.heap).or_else(|| self.globals.iter().find_map(find))
    }

    /// The same, or the end of the job.
    #[inline(always)]
    pub fn offset<T>(&self, name: Name, start: *const T, bytes: usize) -> usize {
        self.find(start, bytes).unwrap_or_else(|| self.not_symmetric(name, start.cast(), bytes))
    }

    /// The same, for the source of a get. `None` if that is done already, as there are no bytes or
    /// they are constants of the program.
    ///
    /// # Safety
    ///
    /// `dest` has room for the bytes.
    #[inline(always)]
    pub unsafe fn source(
        &self,
        name: Name,
        dest: *mut u8,
        source: *const u8,
        bytes: usize,
    ) -> Option<usize> {
        let offset = (bytes > 0).then(|| self.find(source, bytes))?;
        if offset.is_none() {
            if !is_constant(source, bytes) {
                self.not_symmetric(name, source, bytes);
            }
            // SAFETY: the caller's terms; the source is checked.
            unsafe { dest.copy_from(source, bytes) };
        }
        offset
    }

    /// The same, for `count` words that must be aligned.
    #[inline(always)]
    pub fn words<T>(&self, name: Name, start: *const T, bytes: usize, count: usize) -> usize {
        if start.addr() & (bytes - 1) != 0 {
            not_aligned(name, start.cast(), bytes);
        }
        self.offset(name, start, bytes.saturating_mul(count))
    }

    /// This PE's copy of a symmetric word, as atomics. Ends the job if it is none.
    pub fn own_word<T: Atomics>(&self, name: Name, word: *const T) -> &T {
        self.words(name, word, size_of::<T>(), 1);
        // SAFETY: it is aligned and mapped, and any bytes are a `T`.
        unsafe { &*word }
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

/// Atomic integers that fill a word.
pub trait Atomics {}
impl Atomics for AtomicU64 {}
impl Atomics for [AtomicU32; 2] {}

#[cold]
#[inline(never)]
fn not_aligned(name: Name, start: *const u8, bytes: usize) -> ! {
    name.misuse(format_args!("address {start:p} is not aligned to {bytes} bytes"))
}

/// The job during a turn.
pub struct Inside {
    job: &'static Job,
    _turn: Turn,
}

impl Deref for Inside {
    type Target = Job;

    #[inline]
    fn deref(&self) -> &Job {
        self.job
    }
}

impl Inside {
    /// What borrows it is used only in a turn, and is kept in the job or beside a [`Keeper`].
    pub fn pe(&self) -> &'static Pe {
        &self.job.pe
    }

    /// No call that waits may be made while this is held.
    pub fn owned(&self) -> std::cell::RefMut<'_, Owned> {
        self.job.owned.borrow_mut()
    }

    /// What borrows it is kept as for [`Inside::pe`], and goes with the team.
    pub fn team(&self, name: Name, handle: TeamHandle) -> &'static Team {
        match handle {
            WORLD => self.pe().world(),
            SHARED => self.pe().shared(),
            NO_TEAM => name.misuse("the team is SHMEM_TEAM_INVALID"),
            _ => match self.owned().teams.get(&handle) {
                // SAFETY: it stays in place until it is destroyed, which no call may overlap.
                Some(team) => unsafe { &*Rc::as_ptr(team) },
                None => name.misuse("the team was destroyed, or never made"),
            },
        }
    }

    pub fn keeper(&self, team: TeamHandle) -> Keeper {
        Keeper { _team: self.owned().teams.get(&team).cloned(), _pe: self.job.pe.clone() }
    }
}

/// Keeps a team and its PE in place, for an object that the program may keep past them.
pub struct Keeper {
    _team: Option<Rc<Team>>,
    _pe: Rc<Pe>,
}
