//! Runs a command's program on every PE: under a launcher, in new processes, or on the simulator.

use std::process::Command;

use windrow::{CheckedAllocator, Error, ErrorKind, Pe, Result, Settings};

use crate::failure::Failure;

/// Runs as one PE if a launcher started this process, and else starts the PEs.
pub fn start(
    settings: &Settings,
    program: impl Fn(&Pe) -> Result<()> + Sync,
) -> std::result::Result<(), Failure> {
    if windrow::launched() {
        let program = |pe: &Pe| check_pes(settings, pe.size()).and_then(|()| program(pe));
        return windrow::run_with(settings, program).map_err(|cause| Failure::new(1, cause));
    }
    if settings.simulates() {
        let outcome = windrow::run_threads_with(crate::run::pes(settings)?, settings, program);
        return outcome.map(drop).map_err(|cause| Failure::new(1, cause));
    }
    start_processes(settings)
}

/// Fails if `--pes` differs from the number of PEs that the launcher has `started`.
pub fn check_pes(settings: &Settings, started: usize) -> Result<()> {
    let Some(pes) = settings.pes().filter(|&pes| pes != started) else { return Ok(()) };
    Err(Error::new(
        ErrorKind::Setting,
        format!("--pes is {pes}, but the launcher started {started}"),
    ))
}

/// Runs this command again as each PE of a job on this machine.
pub fn start_processes(settings: &Settings) -> std::result::Result<(), Failure> {
    let pes = crate::run::pes(settings)?;
    CheckedAllocator::check_launch(pes, settings).map_err(|cause| Failure::new(1, cause))?;
    let program = std::env::current_exe().map_err(|cause| Failure::new(1, cause))?;
    let again = || {
        let mut command = Command::new(&program);
        command.args(std::env::args_os().skip(1));
        command
    };
    crate::run::supervise(pes, settings.binds(), again)
        .map_err(|failure| Failure { status: 1, ..failure })
}
