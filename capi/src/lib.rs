//! OpenSHMEM and conveyors for C programs, as a thin layer over the Rust library.
//!
//! `routines.c` turns the typed routines of shmem.h into the `windrow_` calls of `shmem`. The routines of
//! shmemx.h and convey.h are defined here under their own names.
//!
//! An exported function trusts its pointers as far as OpenSHMEM or the C header requires them to be
//! valid, and checks its other arguments. A misuse ends the job. So does a panic, before the
//! panic can unwind into C.

mod convey;
mod fault;
mod global_lock;
mod job;
mod shmem;
mod shmemx;

/// The `len` elements at `start`, which may be null if `len` is 0.
///
/// # Safety
///
/// Unless `len` is 0, `start` is aligned and valid for reads of `len` elements, which nothing changes
/// during `'a`.
#[inline(always)]
unsafe fn slice<'a, T>(start: *const T, len: usize) -> &'a [T] {
    // SAFETY: `len` is not 0, so the caller has promised `len` readable elements.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, len) } }
}

/// As [`slice()`], for writing.
///
/// # Safety
///
/// Unless `len` is 0, `start` is aligned and valid for writes of `len` elements, which nothing else uses
/// during `'a`.
#[inline(always)]
unsafe fn slice_mut<'a, T>(start: *mut T, len: usize) -> &'a mut [T] {
    // SAFETY: `len` is not 0, so the caller has promised `len` elements for this slice alone.
    if len == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(start, len) } }
}
