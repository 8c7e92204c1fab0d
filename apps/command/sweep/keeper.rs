//! The *keeper*: a process between a sweep and each job, which makes sure that no part of the job
//! outlives the sweep.
//!
//! The keeper's standard input is a pipe from the sweep. The pipe closes when the sweep wants the
//! job ended, and also when the sweep gets SIGKILL, which no handler in the sweep could catch.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, setsid};
use signal_hook::consts::{SIGINT, SIGTERM};
use windrow::ulimit;

use crate::failure::Failure;
use crate::run::{Children, describe_signal};

/// The time that a launcher gets to end its tasks on other machines.
const GRACE: Duration = Duration::from_secs(3);
const GLANCE: Duration = Duration::from_millis(15);
/// A longer gap between two polls means that this process was suspended.
const SUSPENSION: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Keeper {
    #[arg(required = true, last = true)]
    command: Vec<OsString>,
}

/// A flag that is raised, instead of this process ending, when it is asked to stop.
pub fn stop_flag() -> io::Result<Arc<AtomicBool>> {
    let flag = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, flag.clone())?;
    }
    Ok(flag)
}

/// Measures the time for which this process has not been suspended, as by Ctrl-Z or a batch system.
pub struct Stopwatch {
    last_glance: Instant,
    elapsed: Duration,
    pub was_suspended: bool,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { last_glance: Instant::now(), elapsed: Duration::ZERO, was_suspended: false }
    }

    /// Returns the running time so far. Call this at each poll of [`wait`]: a long gap between
    /// calls counts as only a few polls.
    pub fn read(&mut self) -> Duration {
        let gap = std::mem::replace(&mut self.last_glance, Instant::now()).elapsed();
        self.was_suspended |= gap > SUSPENSION;
        self.elapsed += gap.min(4 * GLANCE);
        self.elapsed
    }
}

/// The child's status, or `None` if the child is still running when `is_patient` returns false.
pub fn wait(
    child: &mut Child,
    mut is_patient: impl FnMut() -> bool,
) -> io::Result<Option<ExitStatus>> {
    loop {
        // Call this before checking the child, so that a stopwatch also sees a suspension during
        // which the child ended.
        let is_patient = is_patient();
        match child.try_wait()? {
            None if is_patient => thread::sleep(GLANCE),
            status => return Ok(status),
        }
    }
}

impl Keeper {
    pub fn start(&self) -> Result<(), Failure> {
        let program = self.command[0].display();
        let status = self.keep().map_err(|cause| {
            Failure::new(1, format!("cannot run {program}: {}", ulimit::describe(&cause)))
        })?;
        match status.map(|status| (status.code(), status.signal())) {
            Some((Some(0), _)) => Ok(()),
            Some((Some(code), _)) => Err(Failure { message: None, status: code as u8 }),
            Some((_, Some(signal))) => {
                Err(Failure::new(1, format!("{program} was killed by {}", describe_signal(signal))))
            }
            _ => Err(Failure::new(1, "the job was stopped")),
        }
    }

    /// `None` if the job had to be stopped.
    fn keep(&self) -> io::Result<Option<ExitStatus>> {
        // In a session of its own, the keeper survives signals to the sweep's process group. Also,
        // a launcher that wants to prompt finds no terminal, and fails instead of being stopped.
        setsid()?;
        let (stop, _descendants) = (stop_flag()?, Children::new(1, false)?);
        let sweep = thread::Builder::new().spawn(|| io::copy(&mut io::stdin(), &mut io::sink()));
        let sweep = sweep.map_err(ulimit::thread_error)?;
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).stdin(Stdio::null());
        let mut child = command.spawn().map_err(ulimit::spawn_error)?;
        let status = wait(&mut child, || !stop.load(Relaxed) && !sweep.is_finished())?;
        if status.is_none() {
            kill_process(Pid::from_child(&child), Signal::TERM)?;
            let mut stopwatch = Stopwatch::start();
            wait(&mut child, || stopwatch.read() < GRACE)?;
        }
        Ok(status)
    }
}
