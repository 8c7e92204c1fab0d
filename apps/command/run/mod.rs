//! `windrow run`: starts the PEs of a job on this machine, and sees that none outlives a failure.

mod children;
mod open_mpi;
mod server;
mod supervisor;

use std::ffi::OsString;
use std::process::Command;

use windrow::Settings;

pub use self::children::Children;
pub use self::supervisor::{describe_signal, supervise};
use crate::failure::Failure;
use crate::job_options::JobOptions;

const MOST_PES: usize = 4096;

#[derive(clap::Args)]
#[command(mut_arg("pes", |pes| pes.short('n')))]
pub struct Options {
    #[command(flatten)]
    job: JobOptions,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    open_mpi: open_mpi::OpenMpiOptions,
}

impl Options {
    pub fn start(&self) -> Result<(), Failure> {
        let job = self.open_mpi.translate(self.job.clone())?;
        let settings = job.settings()?;
        if settings.simulates() {
            return Err(Failure::usage(
                "--fabric sim runs all PEs in one process: start a kernel by itself, or call windrow::run_threads",
            ));
        }
        supervise(pes(&settings)?, settings.binds(), || {
            let mut command = Command::new(&self.command[0]);
            command.args(&self.command[1..]).envs(self.open_mpi.variables()).envs(job.variables());
            command
        })
    }
}

/// The number of cores that this process may use.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The PEs to start.
pub fn pes(settings: &Settings) -> Result<usize, Failure> {
    match settings.pes().unwrap_or_else(cores) {
        pes if pes <= MOST_PES || settings.simulates() => Ok(pes),
        pes => {
            Err(Failure::usage(format!("--pes takes up to {MOST_PES} on one machine, not {pes}")))
        }
    }
}
