//! Rust programs that use MPI beside Windrow. tests/c.rs has the same for C.
//!
//! The PEs are this test binary, which loads MPI at run time, so that building needs no MPI.

use std::ffi::{CStr, CString, c_int};
use std::path::PathBuf;
use std::process::Command;

use windrow::{Job, Settings};

use crate::command::{Outcome, Running, WINDROW, has_libfabric};
use crate::launchers::{HYDRA, Launcher, OPEN_MPI};
use crate::sandbox::Sandbox;

/// Calls a function of mpi_calls.c.
#[allow(unsafe_code)]
fn call(name: &CStr) -> c_int {
    let path = CString::new(std::env::var("MPI_CALLS").unwrap()).unwrap();
    // SAFETY: the library is built from mpi_calls.c, in which every function has this type.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        let function = libc::dlsym(library, name.as_ptr());
        std::mem::transmute::<*mut libc::c_void, Option<extern "C" fn() -> c_int>>(function)
            .unwrap()()
    }
}

/// The steps are those of with_mpi.c. `H` joins a hosted job of one PE, and `E` has an exit handler end
/// MPI. At `!`, PE 1 makes the file `EXIT_NOTE` and exits with status 3.
fn take_steps(steps: &str) -> windrow::Result<()> {
    let (mut has_mpi, mut job, settings) = (false, None, Settings::from_env()?);
    let rank = std::env::var("PMI_RANK").unwrap_or_default();
    for step in steps.chars() {
        match step {
            'M' => has_mpi = call(c"start") == 0,
            'm' => has_mpi = call(c"end") != 0,
            'S' => job = Some(Job::join(&settings)?),
            's' => job.take().unwrap().finish()?,
            'H' => {
                let alone = |own: &[u8], all: &mut [u8]| {
                    all.copy_from_slice(own);
                    Ok(())
                };
                Job::join_hosted(0, 1, alone, &settings)?.finish()?
            }
            'E' => assert_eq!(call(c"end_at_exit"), 0),
            '!' if rank == "1" => {
                std::fs::write(std::env::var("EXIT_NOTE").unwrap(), "")?;
                std::process::exit(3)
            }
            _ => {}
        }
        if has_mpi && std::env::var_os("IS_REFUSED").is_none() {
            assert_eq!(call(c"count_ranks"), 3);
        }
        if let Some(job) = &job {
            assert_eq!(job.query(|pe| pe.world().sum(1))?, 3);
        }
    }
    Ok(())
}

/// In a PE, takes the steps and returns true.
fn is_pe() -> bool {
    let Ok(steps) = std::env::var("STEPS") else { return false };
    if let Err(error) = take_steps(&steps) {
        eprintln!("{error}");
        std::process::exit(1);
    }
    true
}

struct Program {
    sandbox: Sandbox,
    calls: PathBuf,
    _folder: tempfile::TempDir,
}

impl Program {
    fn new(compiler: &str) -> Option<Self> {
        let sandbox = Sandbox::new(&[compiler, HYDRA[0], OPEN_MPI[0]])?;
        let folder = tempfile::tempdir().unwrap();
        let (mut compile, calls) = (Command::new(compiler), folder.path().join("calls.so"));
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/mpi_calls.c");
        compile.args(["-shared", "-fPIC", source, "-o"]).arg(&calls);
        assert!(compile.status().unwrap().success());
        Some(Self { sandbox, calls, _folder: folder })
    }

    fn run(&self, launcher: Launcher, steps: &str, variables: &[&str]) -> Outcome {
        let mut command = self.sandbox.command(launcher[0]);
        // As if the program were linked with MPI. `variables` may undo that.
        let preload = format!("LD_PRELOAD={}", self.calls.display());
        command.args(&launcher[1..]).args(["-n", "3", "env", &preload]).args(variables);
        command.arg(std::env::current_exe().unwrap());
        command.args(["--nocapture", "--exact", std::thread::current().name().unwrap()]);
        Running::start(command.env("STEPS", steps).env("MPI_CALLS", &self.calls)).finish()
    }

    /// A job on libfabric needs the launcher at its end too.
    fn passes(&self, launcher: Launcher, orders: &[&str]) {
        let fabric = if has_libfabric() { "WINDROW_FABRIC=ofi" } else { "WINDROW_FABRIC=shm" };
        for steps in orders {
            let outcome = self.run(launcher, steps, &[fabric]);
            let passed = outcome.out.matches("1 passed").count();
            assert_eq!((outcome.status, passed), (Some(0), 3), "{steps}: {outcome:?}");
        }
    }
}

const ORDERS: [&str; 7] = ["MSsm", "MSms", "SMsm", "SMms", "SsMm", "Ss", "MESs"];
const WINDROW_RUN: Launcher = &[WINDROW, "run"];

#[test]
fn mpich_starts_and_ends_in_any_order() {
    if !is_pe()
        && let Some(program) = Program::new("mpicc.mpich")
    {
        program.passes(HYDRA, &ORDERS);
        program.passes(WINDROW_RUN, &["MSms", "SMsm", "MESs"]);
    }
}

#[test]
fn open_mpi_starts_and_ends_in_any_order() {
    if !is_pe()
        && let Some(program) = Program::new("mpicc.openmpi")
    {
        program.passes(OPEN_MPI, &ORDERS);
        program.passes(OPEN_MPI, &["MmSs"]);
    }
}

#[test]
fn an_exit_without_mpi_finalize_still_ends_the_job() {
    if !is_pe()
        && let Some(program) = Program::new("mpicc.mpich")
    {
        // The launcher may drop what a PE prints as the job ends.
        let note = program.calls.with_file_name("exited");
        let outcome = program.run(HYDRA, "MSs!m", &[&format!("EXIT_NOTE={}", note.display())]);
        assert!(note.exists(), "PE 1 did not get as far as its exit: {outcome:?}");
        assert!(outcome.status != Some(0) && !outcome.out.contains("1 passed"), "{outcome:?}");
    }
}

#[test]
fn a_launcher_that_mpich_cannot_share_is_refused() {
    if !is_pe()
        && let Some(program) = Program::new("mpicc.mpich")
    {
        let port: Launcher = &["mpiexec.hydra", "-pmi-port"];
        for (launcher, steps, words) in [(HYDRA, "MmS", "MPI_Finalize"), (port, "S", "-pmi-port")] {
            let outcome = program.run(launcher, steps, &[]);
            assert!(outcome.status != Some(0) && outcome.err.contains(words), "{outcome:?}");
        }
    }
}

#[test]
fn open_mpi_is_refused_under_windrow_run_only_if_it_is_started() {
    if !is_pe()
        && let Some(program) = Program::new("mpicc.openmpi")
    {
        program.passes(WINDROW_RUN, &["Ss"]);
        // Without the preload, the program loads MPI as it calls `MPI_Init`, as Python would.
        let (linked, late) = (&["IS_REFUSED=1"][..], &["IS_REFUSED=1", "LD_PRELOAD="][..]);
        for (steps, variables) in
            [("SMsm", linked), ("MHm", linked), ("SsMm", linked), ("SMms", late), ("SsMm", late)]
        {
            let outcome = program.run(WINDROW_RUN, steps, variables);
            let is_refused = outcome.err.contains("start the program with mpirun");
            assert!(outcome.status == Some(1) && is_refused, "{steps}: {outcome:?}");
        }
    }
}
