//! Looks for an MPI library in this process, with which Windrow would share its launcher.
//!
//! Only a library that the dynamic linker has loaded can be found. A program may load one at any time.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};

use super::{environment, launch_error};
use crate::Result;
use crate::fabric::foreign::Library;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Absent,
    /// The program has not called `MPI_Init`, and may never do so.
    Loaded,
    Initialized,
    Finalized,
}

/// Where MPI's functions are, if the process has any. Python loads libraries outside the program's scope,
/// so Open MPI, whose versions 3 to 5 have one name, is looked for by that name too.
fn library() -> Library {
    // SAFETY: with `RTLD_NOLOAD`, no initialiser runs.
    let open_mpi = unsafe { Library::open(c"libmpi.so.40", libc::RTLD_NOLOAD) };
    open_mpi.unwrap_or_else(|_| Library::program())
}

/// Any thread may call this, at any time.
pub(super) fn state() -> State {
    let library = library();
    let ask = |name: &CStr| {
        let mut flag = 0;
        // SAFETY: the standard gives both functions this type, and lets any thread call them at any time.
        unsafe {
            let function: unsafe extern "C" fn(*mut c_int) -> c_int =
                library.function(name, None).ok()?;
            function(&mut flag);
        }
        Some(flag != 0)
    };
    match ask(c"MPI_Initialized").zip(ask(c"MPI_Finalized")) {
        None => State::Absent,
        Some((_, true)) => State::Finalized,
        Some((true, _)) => State::Initialized,
        Some(_) => State::Loaded,
    }
}

/// Open MPI does not speak PMI-1. Under `windrow run` it makes each process a world of its own,
/// without a word.
pub(super) fn is_open_mpi() -> bool {
    // SAFETY: the symbol's address is taken as a raw pointer, which any address is.
    unsafe { library().function::<*mut c_void>(c"ompi_mpi_comm_world", None) }.is_ok()
}

/// Whether `windrow run` has started this process as one of several.
pub(super) fn has_peers_under_windrow_run() -> bool {
    environment::is_windrow_run() && environment::has_peers()
}

/// For one of several processes under `windrow run`: fails if the program has started Open MPI. Any
/// thread may call this.
pub(super) fn check_not_alone() -> Result<()> {
    if !is_open_mpi() || state() == State::Loaded {
        return Ok(());
    }
    Err(launch_error(
        "the program has started Open MPI, which sees only one process under oshrun and \
         windrow run; start the program with mpirun",
    ))
}
