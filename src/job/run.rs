//! Starts a job, whose PEs are the processes of a launcher or a host program, or threads of this
//! process.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread;

use crate::fabric::launch::{self, Host, Launcher, OnFailure, ThreadJob};
use crate::fabric::{self, Fabric, panic_error};
use crate::{Error, ErrorKind, Pe, Result, Settings};

const MOST_THREADS: usize = 4096;

/// Whether a launcher started this process, so that [`run`] joins its job. With
/// `WINDROW_LAUNCHER=none` in the environment, the process ignores its launcher, and this is false.
pub fn launched() -> bool {
    launch::is_launched()
}

/// Runs `program` as one PE of the job that started this process; with no launcher, as a job of one
/// PE. The call returns when every PE's program has returned. Settings come from the environment.
///
/// Under a launcher, a failure does not return: an error from `program`, a panic on any thread or a
/// misuse of the library ends every PE, with one message and exit status 1. A program that must
/// survive such a failure should use a [`Job`](crate::Job) instead.
///
/// ```
/// windrow::run(|pe| {
///     println!("PE {} of {}", pe.rank(), pe.size());
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
pub fn run<R>(program: impl FnOnce(&Pe) -> Result<R>) -> Result<R> {
    start(Settings::from_env(), program)
}

/// As [`run`], with these settings instead of the environment's.
pub fn run_with<R>(settings: &Settings, program: impl FnOnce(&Pe) -> Result<R>) -> Result<R> {
    start(Ok(settings.clone()), program)
}

fn start<R>(settings: Result<Settings>, program: impl FnOnce(&Pe) -> Result<R>) -> Result<R> {
    if !launched() {
        return run_alone(&settings?.owning_process(), program);
    }
    Ok(run_process(&*launch::connect(OnFailure::Exit)?, settings, program))
}

fn run_alone<R>(settings: &Settings, program: impl FnOnce(&Pe) -> Result<R>) -> Result<R> {
    let job = ThreadJob::new(1);
    if !settings.simulates() {
        return run_thread(&job, 0, settings, fabric::join, program);
    }
    let program = Cell::new(Some(program));
    let once = |pe: &Pe| program.take().expect("there is one PE")(pe);
    simulate(&job, settings, once).map(|mut results| results.remove(0))
}

/// As [`run`], in a program that has started its own processes, for example with MPI. Each of the
/// `size` processes calls this function with its own `rank`.
///
/// `all_gather(own, all)` must put every process's `own` into `all`, in order of rank, as
/// `MPI_Allgather` does. It is called a few times before `program` and at most once after, with
/// equal lengths on all processes. A failure ends this process, with a message and exit status 1.
///
/// A faulty `all_gather` is such a failure: each process's bytes carry a checksum, so bytes that
/// are missing, damaged, misplaced or stale are detected. A PE also maps only sealed shared memory
/// that was created for a job of the same layout, and only one process can claim each rank's part.
///
/// The checksum is not a signature. In a job that uses libfabric, an `all_gather` that deliberately
/// forges records and their checksums can misdirect the network's reads and writes, and so cause
/// undefined behaviour. There, `all_gather` is trusted as far as the network is.
///
/// ```
/// let alone = |own: &[u8], all: &mut [u8]| Ok(all.copy_from_slice(own));
/// let settings = windrow::Settings::from_env()?;
/// assert_eq!(windrow::run_hosted(0, 1, alone, &settings, |pe| Ok(pe.size()))?, 1);
/// # windrow::Result::Ok(())
/// ```
pub fn run_hosted<R>(
    rank: usize,
    size: usize,
    all_gather: impl FnMut(&[u8], &mut [u8]) -> Result<()>,
    settings: &Settings,
    program: impl FnOnce(&Pe) -> Result<R>,
) -> Result<R> {
    Ok(run_process(
        &Host::new(rank, size, all_gather, OnFailure::Exit)?,
        Ok(settings.clone()),
        program,
    ))
}

/// Runs `program` on `pes` threads of this process, each a PE, and returns their results by rank,
/// or the first failure. Settings come from the environment. This is the way to test a program.
///
/// A thread cannot be killed, so after a failure each PE ends when it next waits for another PE.
///
/// With the fabric `sim`, the PEs are fibers that run one at a time on the calling thread, in an
/// order that a seed decides. They share that thread's thread-locals, and switch inside calls of
/// this library. So do not call this library while a thread-local holds a borrow that lasts for a
/// scope, as with the `scoped-tls` crate. The scopes of two PEs could end out of order and leave a
/// dangling reference, which is undefined behaviour that Windrow cannot detect.
///
/// ```
/// let sums = windrow::run_threads(3, |pe| pe.world().sum(pe.rank()))?;
/// assert_eq!(sums, [3, 3, 3]);
/// # windrow::Result::Ok(())
/// ```
pub fn run_threads<R: Send>(
    pes: usize,
    program: impl Fn(&Pe) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    run_threads_with(pes, &Settings::from_env()?, program)
}

/// As [`run_threads`], with these settings instead of the environment's. The warning there about
/// thread-locals under the fabric `sim` applies here too.
pub fn run_threads_with<R: Send>(
    pes: usize,
    settings: &Settings,
    program: impl Fn(&Pe) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let (settings, job, program) =
        (&settings.clone().with("pes", pes)?, &ThreadJob::new(pes), &program);
    if settings.simulates() {
        return simulate(job, settings, program);
    } else if pes > MOST_THREADS {
        let message = format!("a job has up to {MOST_THREADS} threads, not {pes}");
        return Err(Error::new(ErrorKind::Setting, message));
    }
    thread::scope(|scope| {
        let spawn = |rank: usize| {
            let thread = thread::Builder::new().name(format!("PE {rank}"));
            let pe = move || run_thread(job, rank, settings, fabric::join, program);
            thread.spawn_scoped(scope, pe).map_err(|cause| {
                let error = Error::new(ErrorKind::Launch, crate::ulimit::thread_error(cause));
                job.first_error.get_or_init(|| error.on(rank)).clone()
            })
        };
        let threads = (0..pes).map(spawn).collect::<Result<Vec<_>>>()?;
        threads.into_iter().map(|thread| thread.join().expect("a PE catches its panics")).collect()
    })
}

fn simulate<R>(
    job: &ThreadJob,
    settings: &Settings,
    program: impl Fn(&Pe) -> Result<R>,
) -> Result<Vec<R>> {
    fabric::simulate(job.pes, settings, &job.first_error, |rank, fabric| {
        run_thread(job, rank, settings, |_, _| Ok(fabric), &program)
    })
}

fn run_thread<R>(
    job: &ThreadJob,
    rank: usize,
    settings: &Settings,
    join: impl FnOnce(&dyn Launcher, &Settings) -> Result<Arc<dyn Fabric>>,
    program: impl FnOnce(&Pe) -> Result<R>,
) -> Result<R> {
    // Drop the PE only after its error is recorded, or its peers would report a lost connection
    // instead of the cause.
    let (launcher, mut pe) = (job.launcher(rank), None);
    let run = || pe.insert(Pe::new(join(&launcher, settings)?, settings)?).run(&launcher, program);
    // If the PE unwound because the job was aborted, the job's first error is recorded already.
    let outcome = panic::catch_unwind(AssertUnwindSafe(run));
    let outcome = outcome.unwrap_or_else(|payload| Err(panic_error(&*payload, "")));
    outcome.map_err(|error| job.first_error.get_or_init(|| error.on(rank)).clone())
}

fn run_process<R>(
    launcher: &dyn Launcher,
    settings: Result<Settings>,
    program: impl FnOnce(&Pe) -> Result<R>,
) -> R {
    let (rank, usual_hook) = (launcher.info().rank, panic::take_hook());
    end_job_on_panic(launcher);
    let mut pe = None;
    let outcome = settings.and_then(|settings| {
        let pe = pe.insert(Pe::new(fabric::join(launcher, &settings)?, &settings)?);
        let result = pe.run(launcher, program)?;
        launcher.finalize().map(|()| result)
    });
    let result = outcome.unwrap_or_else(|error| launcher.info().abort_handle.abort(error.on(rank)));
    panic::set_hook(usual_hook);
    result
}

pub(crate) fn end_job_on_panic(launcher: &dyn Launcher) {
    let (rank, abort_handle) = (launcher.info().rank, launcher.info().abort_handle.clone());
    panic::set_hook(Box::new(move |panic| {
        if crate::error::is_panic_caught() {
            return;
        }
        let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
        let mut error = panic_error(panic.payload(), &place);
        let trace = Backtrace::capture();
        if trace.status() == BacktraceStatus::Captured {
            error = Error::new(error.kind(), format!("{error}\n{trace}"));
        }
        abort_handle.fail(error.on(rank));
    }));
}
