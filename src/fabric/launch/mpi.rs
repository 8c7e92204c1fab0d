//! Looks for an MPI library in this process, with which Windrow would share its launcher.
//!
//! Only a library that the dynamic linker has loaded can be found.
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

/// Any thread may call this, at any time.
pub(super) fn state() -> State {
    let ask = |name: &CStr| {
        let mut flag = 0;
        // SAFETY: the standard gives both functions this type, and lets any thread call them at any time.
        unsafe {
            let function: unsafe extern "C" fn(*mut c_int) -> c_int =
                Library::program().function(name, None).ok()?;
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
    unsafe { Library::program().function::<*mut c_void>(c"ompi_mpi_comm_world", None) }.is_ok()
}

/// Whether `MPI_Init` would give this process a world of one, though `windrow run` started several.
pub(super) fn would_be_alone() -> bool {
    let has_peers = || environment::number("PMI_SIZE").is_ok_and(|size: usize| size > 1);
    environment::is_windrow_run() && has_peers() && is_open_mpi()
}

/// For a process that [`would_be_alone`]: fails if the program has called `MPI_Init`. Any thread may call this.
pub(super) fn check_not_alone() -> Result<()> {
    if state() == State::Loaded {
        return Ok(());
    }
    Err(launch_error(
        "the program has started Open MPI, which sees only one process under oshrun and \
         windrow run; start the program with mpirun",
    ))
}
