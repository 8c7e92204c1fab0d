//! How a job begins and ends: `shmem_init`, `shmem_finalize`, `shmem_global_exit`, and the exit of
//! the process.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::sync::{Once, OnceLock};
use std::time::Duration;

use windrow::raw::{self, ThreadCallbacks};
use windrow::{Error, ErrorKind, Pe, Result};

use super::{Context, JOB, Job, Program, Segment, THREAD_MULTIPLE, globals, program};
use crate::fault::{LAUNCHER, Name, stdout};
use crate::global_lock::{self, GlobalLock};

/// PEs often find the same fault at once, and all exit, but only one PE prints the fault. A PE
/// that exits waits this long, so that the message is printed before the launcher kills the job.
const EXIT_DELAY: Duration = Duration::from_millis(100);

/// The calls of `shmem_init` that no `shmem_finalize` has matched.
static DEPTH: AtomicUsize = AtomicUsize::new(0);
static FIRST_INIT: Once = Once::new();
/// The status of `shmem_global_exit`, while exit handlers run.
static ASKED_STATUS: OnceLock<u8> = OnceLock::new();
static EXIT_STATUS: AtomicI32 = AtomicI32::new(0);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// The loader calls `AT_START` before the program's own constructors, and `AT_END` after the program's
/// exit handlers and destructors. All of those may use the library.
#[unsafe(link_section = ".init_array.00101")]
static AT_START: extern "C" fn() = globals::guard_forks;
#[unsafe(link_section = ".fini_array.00101")]
static AT_END: extern "C" fn() = at_end;

unsafe extern "C" {
    /// Like `atexit`, but the handler is given the exit status.
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

#[cold]
pub(super) fn refuse(name: Name) -> ! {
    let when = if FIRST_INIT.is_completed() { "after shmem_finalize" } else { "before shmem_init" };
    name.misuse(format_args!("called {when}"))
}

/// Whether the exit of the process has ended the job. A destructor may still try to free
/// an object of that job.
pub fn is_exiting() -> bool {
    IS_EXITING.load(Relaxed)
}

/// Ends the job if `shmem_global_exit` has been called. An exit handler may call a collective, which
/// no peer would join.
#[inline]
pub(super) fn end_if_asked() {
    if let Some(&status) = ASKED_STATUS.get() {
        flush_before_exit();
        LAUNCHER.abort.exit(status);
    }
}

fn flush_before_exit() {
    // SAFETY: `fflush` takes null to mean every stream.
    unsafe { libc::fflush(null_mut()) };
    if LAUNCHER.abort.size > 1 {
        std::thread::sleep(EXIT_DELAY);
    }
}

fn join(process: &raw::Process, thread_level: c_int, has_threads: bool) -> Result<Job> {
    let shared = Rc::new(process.join(globals::bytes())?);
    // SAFETY: the job keeps the `Rc`, and drops the `Rc` after every field that borrows the PE.
    let pe: &'static Pe = unsafe { &*Rc::as_ptr(&shared) };
    let rank = pe.rank();
    let is_run_by = program::compare(pe)?;
    // PEs that run different programs still agree on their heaps.
    let block = pe.alloc_aligned(pe.world().max(globals::bytes())?, rustix::param::page_size())?;
    let own = "a PE maps its own memory";
    let heap = raw::heap(raw::default_context(pe), rank).expect(own);
    let offset = block.as_ptr(rank).expect(own).addr().get() - heap.addr().get();
    // SAFETY: the block is new, page-aligned and large enough. The manual asks that no thread
    // write a variable during `shmem_init`.
    let mut globals = unsafe { globals::share(raw::heap_file(pe), offset) }.map_err(|cause| {
        Error::new(ErrorKind::Memory, format!("cannot share the global variables: {cause}"))
    })?;
    let program = is_run_by.map(|is_run_by| Program::new(is_run_by, std::mem::take(&mut globals)));
    pe.world().barrier()?;
    if thread_level == THREAD_MULTIPLE {
        let yield_lock = global_lock::yield_lock;
        raw::set_thread_callbacks(pe, ThreadCallbacks { yield_lock, run_hooks });
    }
    Ok(Job {
        heap: Segment { start: heap.addr().get(), len: heap.len(), offset: 0 },
        globals,
        program,
        default: Context::default_of(pe, thread_level == THREAD_MULTIPLE),
        rank,
        size: pe.size(),
        tools: pe.tools().clone(),
        thread_level,
        _thread_guard: has_threads.then(|| pe.world().contexts()),
        owned: Default::default(),
        _globals: block,
        pe: shared,
    })
}

/// Forwards for the PE's queues and conveyors from a wait outside the global lock. If the lock is
/// taken, the waits of the thread that holds the lock do the forwarding.
fn run_hooks() {
    if let Some(job) = Job::current()
        && let Some(_lock) = GlobalLock::try_acquire()
    {
        raw::run_hooks(&job.pe);
    }
}

/// Runs `body` with all signals blocked, so that the threads which `body` starts never take a signal
/// that is meant for the program.
fn without_signals<R>(body: impl FnOnce() -> R) -> R {
    let (mut all, mut usual) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` fills `all`, and the first `pthread_sigmask` fills `usual`, before either
    // set is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), usual.as_mut_ptr());
        let result = body();
        libc::pthread_sigmask(libc::SIG_SETMASK, usual.as_ptr(), null_mut());
        result
    }
}

/// Returns the thread level, which only the first of nested calls chooses. A program that has not
/// `asked` for a level is taken to have no threads.
#[unsafe(no_mangle)]
extern "C" fn windrow_init(name: Name, level: c_int, asked: bool) -> c_int {
    if !(0..=THREAD_MULTIPLE).contains(&level) {
        name.misuse(format_args!(
            "the thread level {level} is none of the SHMEM_THREAD_ constants"
        ));
    }
    let process = without_signals(|| LAUNCHER.process.lock());
    FIRST_INIT.call_once(|| {
        // SAFETY: the handler only stores to a static, and ignores its argument.
        unsafe { on_exit(note_status, null_mut()) };
        // A linker takes from the static library only the symbols that something refers to.
        std::hint::black_box([&AT_START, &AT_END]);
        if windrow::launched() {
            line_buffer_output();
        }
    });
    if DEPTH.fetch_add(1, Relaxed) == 0 {
        let Some(process) = &*process else { name.misuse("called while the process exits") };
        let job = name.check(without_signals(|| join(&process.0, level, asked && level > 0)));
        JOB.store(Box::into_raw(Box::new(job)), Release);
    }
    Job::get(name).thread_level
}

/// Launchers take output through pipes, where a PE that is killed would lose whole pages of
/// buffered output. A stream that the program has made unbuffered stays unbuffered.
fn line_buffer_output() {
    unsafe extern "C" {
        fn __fbufsize(stream: *mut libc::FILE) -> usize;
    }
    // SAFETY: `stdout` is a valid stream, and a null buffer makes the C library allocate the buffer.
    unsafe {
        if __fbufsize(stdout) != 1 {
            libc::fflush(stdout);
            libc::setvbuf(stdout, null_mut(), libc::_IOLBF, 0);
        }
    }
}

/// An extra call does nothing, because programs call `shmem_finalize` again in their exit handlers.
#[unsafe(no_mangle)]
extern "C" fn windrow_finalize(name: Name) {
    if FIRST_INIT.is_completed() && Job::current().is_none() {
        return;
    }
    let locked = Job::lock(name);
    locked.context().quiet();
    if DEPTH.fetch_sub(1, Relaxed) > 1 {
        return name.check(locked.pe().world().barrier());
    }
    let owned = std::mem::take(&mut *locked.owned());
    drop(owned);
    name.check(raw::reclaim(locked.pe(), "is in shmem_finalize, or has exited"));
    let process = LAUNCHER.process.lock();
    name.check(process.as_ref().expect("a job has a launcher").0.leave(locked.pe()));
    drop(locked);
    // SAFETY: `JOB` holds the box that `windrow_init` made, and no other call overlaps this call.
    drop(unsafe { Box::from_raw(JOB.swap(null_mut(), Release)) });
}

extern "C" fn note_status(status: c_int, _: *mut c_void) {
    EXIT_STATUS.store(status, Relaxed);
}

/// A program that returns 0 without `shmem_finalize`, as `start_pes` programs do, is finalized here.
extern "C" fn at_end() {
    if !FIRST_INIT.is_completed() || std::process::id() != LAUNCHER.pid {
        return;
    }
    end_if_asked();
    let (name, status) = (Name::of(c"exit"), EXIT_STATUS.load(Relaxed));
    if Job::current().is_some() && status & 0xff != 0 {
        flush_before_exit();
        // SAFETY: `_exit` has no preconditions. It skips the later exit handlers, which would tear down
        // a network that is in use.
        unsafe { libc::_exit(status) };
    } else if Job::current().is_some() {
        DEPTH.store(1, Relaxed);
        windrow_finalize(name);
    }
    IS_EXITING.store(true, Relaxed);
    if let Some(process) = LAUNCHER.process.lock().take() {
        name.check(process.0.disconnect());
    }
}

#[unsafe(no_mangle)]
extern "C" fn windrow_global_exit(status: c_int) -> ! {
    end_if_asked();
    if Job::current().is_some() && ASKED_STATUS.set(status as u8).is_err() {
        end_if_asked();
    }
    // SAFETY: the program has asked to exit, and only the first thread to ask gets here. `at_end` then
    // ends the other PEs.
    unsafe { libc::exit(status) }
}

#[unsafe(no_mangle)]
extern "C" fn windrow_is_initialized() -> bool {
    Job::current().is_some()
}

#[unsafe(no_mangle)]
extern "C" fn windrow_thread_level(name: Name) -> c_int {
    Job::get(name).thread_level
}

/// Programs ask for their rank and the job's size after `shmem_finalize` too.
#[unsafe(no_mangle)]
extern "C" fn windrow_my_pe(name: Name) -> c_int {
    if FIRST_INIT.is_completed() { LAUNCHER.abort.rank as c_int } else { refuse(name) }
}

#[unsafe(no_mangle)]
extern "C" fn windrow_n_pes(name: Name) -> c_int {
    if FIRST_INIT.is_completed() { LAUNCHER.abort.size as c_int } else { refuse(name) }
}
