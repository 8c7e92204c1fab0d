//! The ways into a job: as a process of a launcher, or as threads of this process.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crate::fabric::{self, Fabric, Pmi, ThreadJob, panic_error};
use crate::{Error, ErrorKind, Pe, Result, Settings};

/// Whether a launcher started this process, so that [`run`] joins its job.
pub fn launched() -> bool {
    Pmi::offered()
}

/// Runs `program` as one PE of the job that started this process; with no launcher, as a job of
/// one PE. It returns when every PE's program has. Settings come from the environment.
///
/// Under a launcher, a failure does not return: an error from `program`, a panic on any thread or
/// a misuse of the library ends every PE, with one message and exit status 1.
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
    if launched() {
        return run_launched(settings, program);
    }
    let settings = settings?;
    let job = ThreadJob::new(1, &settings)?;
    run_thread(&job, Box::new(job.join(0)), &settings, program)
}

/// Runs `program` on `pes` threads of this process, each a PE, and returns their results by rank,
/// or the first failure. Settings come from the environment. This is the way to test a program.
///
/// A thread cannot be killed, so after a failure each PE ends when it next waits for another.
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

/// As [`run_threads`], with these settings instead of the environment's.
pub fn run_threads_with<R: Send>(
    pes: usize,
    settings: &Settings,
    program: impl Fn(&Pe) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let settings = settings.clone().with("pes", pes)?;
    let job = ThreadJob::new(pes, &settings)?;
    spawn_all(&job, &settings, |rank| Box::new(job.join(rank)), program)
}

pub(crate) fn spawn_all<R: Send>(
    job: &ThreadJob,
    settings: &Settings,
    fabric: impl Fn(usize) -> Box<dyn Fabric> + Sync,
    program: impl Fn(&Pe) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let (fabric, program) = (&fabric, &program);
    thread::scope(|scope| {
        let spawn = |rank: usize| {
            let thread = thread::Builder::new().name(format!("PE {rank}"));
            let pe = move || run_thread(job, fabric(rank), settings, program);
            thread.spawn_scoped(scope, pe).map_err(|cause| {
                let error = Error::new(ErrorKind::Launch, format!("cannot start: {cause}"));
                job.verdict.get_or_init(|| error.on(rank)).clone()
            })
        };
        let threads = (0..job.pes()).map(spawn).collect::<Result<Vec<_>>>()?;
        threads.into_iter().map(|thread| thread.join().expect("a PE catches its panics")).collect()
    })
}

fn run_thread<R>(
    job: &ThreadJob,
    fabric: Box<dyn Fabric>,
    settings: &Settings,
    program: impl FnOnce(&Pe) -> Result<R>,
) -> Result<R> {
    let rank = fabric.job().rank;
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| Pe::run(fabric, settings, program)));
    // If the PE unwound because the job was aborted, the verdict is already in.
    let outcome = outcome.unwrap_or_else(|payload| Err(panic_error(&*payload, "")));
    outcome.map_err(|error| job.verdict.get_or_init(|| error.on(rank)).clone())
}

fn run_launched<R>(
    settings: Result<Settings>,
    program: impl FnOnce(&Pe) -> Result<R>,
) -> Result<R> {
    // A launcher serves one job to a process, over one connection.
    static JOINED: AtomicBool = AtomicBool::new(false);
    if JOINED.swap(true, Ordering::Relaxed) {
        let message = "windrow::run was called twice in a process that a launcher started";
        return Err(Error::new(ErrorKind::Misuse, message));
    }
    let launcher = Pmi::connect()?;
    let rank = launcher.rank();
    let (usual_hook, reporter) = (panic::take_hook(), launcher.clone());
    panic::set_hook(Box::new(move |panic| {
        let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
        let mut error = panic_error(panic.payload(), &place);
        let trace = Backtrace::capture();
        if trace.status() == BacktraceStatus::Captured {
            error = Error::new(error.kind(), format!("{error}\n{trace}"));
        }
        reporter.abort(&error.on(rank))
    }));
    let outcome = settings.and_then(|settings| {
        let result = Pe::run(Box::new(fabric::join(&launcher, &settings)?), &settings, program)?;
        launcher.finalize().map(|()| result)
    });
    let result = outcome.unwrap_or_else(|error| launcher.abort(&error.on(rank)));
    panic::set_hook(usual_hook);
    Ok(result)
}
