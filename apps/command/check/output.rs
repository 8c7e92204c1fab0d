//! Prints the report as it grows, and ends the process after a failure or at the deadline.
//!
//! A launcher kills every PE when one dies. So PE 0 prints each part of the text as soon as that part is
//! known, and after a failure the other PEs give PE 0 time to print the rest.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::report::Report;
use super::{findings, text};
use crate::failure::Failure;
use crate::harness::unprinted;

/// How long a failing PE waits for PE 0 to report, and how long PE 0 waits for its report to be read.
const GRACE: Duration = Duration::from_secs(3);
/// How long a launcher may need to pass on output that it has read.
const FLUSH_DELAY: Duration = Duration::from_millis(100);

/// The variables in which launchers give a process its rank.
const RANK_VARIABLES: [&str; 6] =
    ["PMI_RANK", "PMI_ID", "PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE", "SLURM_PROCID"];

pub struct Output {
    json: bool,
    state: Mutex<State>,
}

struct State {
    /// Until the PE has joined the job, this comes from the launcher's variables.
    rank: usize,
    /// What the check is doing, such as "the start-up".
    step: String,
    report: Report,
    /// The bytes of the report's text that have been printed. The text only ever grows at its end.
    printed: usize,
    is_finished: bool,
}

impl Output {
    pub fn new(report: Report, json: bool) -> Self {
        let rank = RANK_VARIABLES.iter().find_map(|name| std::env::var(name).ok()?.parse().ok());
        let (rank, step) = (rank.unwrap_or(0), "the start-up".into());
        let state = State { rank, step, report, printed: 0, is_finished: false };
        Self { json, state: Mutex::new(state) }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set_rank(&self, rank: usize) {
        self.lock().rank = rank;
    }

    /// Names the next step, for the message if that step fails.
    pub fn begin(&self, step: &str) {
        self.lock().step = step.into();
    }

    /// On PE 0, adds to the report, and prints the new text. Other PEs keep no report.
    pub fn update(&self, change: impl FnOnce(&mut Report)) {
        let mut report = match self.lock() {
            state if state.rank == 0 => state.report.clone(),
            _ => return,
        };
        // The change may call libfabric, and must not keep the deadline's thread from the lock.
        change(&mut report);
        let mut state = self.lock();
        state.report = report;
        if !self.json {
            // If the output is broken, `finish` will say so.
            let _ = state.print_new_text();
        }
    }

    /// Starts a thread that fails the check once `timeout` has passed.
    pub fn end_after(self: &Arc<Self>, timeout: Duration) -> Result<(), Failure> {
        let output = self.clone();
        let watch = move || {
            thread::sleep(timeout);
            output.fail(format_args!(
                "the step was still not done at the deadline of {} s; a PE is stuck or absent, or traffic is lost. \
                 If the job is only slow, raise --timeout",
                timeout.as_secs_f64()
            ))
        };
        let thread = thread::Builder::new().name("deadline".into()).spawn(watch);
        thread.map(drop).map_err(|cause| Failure::new(1, windrow::ulimit::thread_error(cause)))
    }

    /// Ends the report with a fault in the current step, and exits. The launcher then ends the other PEs.
    pub fn fail(&self, cause: impl Display) -> ! {
        // The lock is kept until the exit, so that only one thread reports.
        let mut state = self.lock();
        let fault = format!("check failed in {}: {cause}", state.step);
        if state.is_finished {
            // The deadline has found a process that hangs in its exit handlers.
            signal_hook::low_level::exit((!state.report.ok && state.rank == 0).into());
        } else if state.rank == 0 {
            let _ = state.conclude(Some(format!("The {fault}.")), self.json);
        } else {
            thread::sleep(GRACE);
            Failure::new(1, format!("on PE {}, the {fault}", state.rank)).report();
        }
        await_reader();
        // Unlike `process::exit`, this runs no exit handler, which could wait for a stuck network.
        signal_hook::low_level::exit(1)
    }

    /// Ends the report of a check that has taken all its steps.
    pub fn finish(&self) -> Result<(), Failure> {
        let mut state = self.lock();
        state.is_finished = true;
        if state.rank > 0 {
            return Ok(());
        }
        state.conclude(None, self.json).map_err(|cause| Failure::new(1, unprinted(cause)))?;
        if state.report.ok {
            return Ok(());
        }
        await_reader();
        Err(Failure { message: None, status: 1 })
    }
}

impl State {
    fn print_new_text(&mut self) -> io::Result<()> {
        let text = text::render(&self.report);
        io::stdout().write_all(&text.as_bytes()[self.printed..])?;
        self.printed = text.len();
        Ok(())
    }

    /// Draws the findings, and prints the rest of the report.
    fn conclude(&mut self, failure: Option<String>, json: bool) -> io::Result<()> {
        self.report.conclude(findings::draw(&self.report, failure));
        match json {
            true => writeln!(io::stdout(), "{}", serde_json::to_string(&self.report)?),
            false => self.print_new_text(),
        }
    }
}

/// Waits while this process's output lies unread in a pipe. A launcher drops such output when it ends a
/// job that has failed.
fn await_reader() {
    let is_unread = |bytes: rustix::io::Result<u64>| bytes.is_ok_and(|bytes| bytes > 0);
    let start = Instant::now();
    while start.elapsed() < GRACE
        && (is_unread(rustix::io::ioctl_fionread(io::stdout()))
            || is_unread(rustix::io::ioctl_fionread(io::stderr())))
    {
        thread::sleep(Duration::from_millis(5));
    }
    thread::sleep(FLUSH_DELAY);
}
