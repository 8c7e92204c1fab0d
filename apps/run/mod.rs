//! `windrow run`: starts the PEs of a job on this machine, and sees that none outlives a failure.

mod children;
mod server;
mod supervisor;

use std::ffi::OsString;
use std::process::Command;

use windrow::Settings;

use crate::Failure;
use crate::job_options::JobOptions;

#[derive(clap::Args)]
#[command(mut_arg("pes", |pes| pes.short('n')))]
pub struct Options {
    #[command(flatten)]
    job: JobOptions,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Options {
    pub fn start(&self) -> Result<(), Failure> {
        launch(&self.job.settings()?, || {
            let mut command = Command::new(&self.command[0]);
            command.args(&self.command[1..]).envs(self.job.variables());
            command
        })
    }
}

/// Runs `command` once for each PE, and fails with the status of the first that does.
pub fn launch(settings: &Settings, command: impl Fn() -> Command) -> Result<(), Failure> {
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    supervisor::supervise(settings.pes().unwrap_or_else(cores), settings.binds(), command)
}
