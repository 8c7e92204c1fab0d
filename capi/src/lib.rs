//! OpenSHMEM and conveyors for C programs, as a thin layer over the Rust library.
//!
//! `routines.c` turns the typed routines of shmem.h into the `windrow_` calls of `shmem`. Those of
//! shmemx.h and convey.h are defined here under their own names.
//!
//! Every exported function trusts the pointers that it is given as far as the C header promises
//! them: those are *the terms of the call*. What can be checked is, and a misuse ends the job. So does
//! a panic, before it could unwind.

mod convey;
mod fault;
mod job;
mod shmem;
mod shmemx;
mod turn;

/// The bytes at a pointer, which may be null if there are none.
///
/// # Safety
///
/// Otherwise as for [`std::slice::from_raw_parts`].
#[inline(always)]
unsafe fn slice<'a, T>(start: *const T, len: usize) -> &'a [T] {
    // SAFETY: the caller's terms.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, len) } }
}

/// # Safety
///
/// As for `slice`.
#[inline(always)]
unsafe fn slice_mut<'a, T>(start: *mut T, len: usize) -> &'a mut [T] {
    // SAFETY: the caller's terms.
    if len == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(start, len) } }
}
