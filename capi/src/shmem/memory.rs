//! The symmetric heap, and pointers into other PEs' memory.

use std::ffi::c_int;
use std::ops::RangeInclusive;
use std::ptr::null_mut;

use windrow::rma::Symmetric;
use windrow::{ErrorKind, Result, raw};

use crate::fault::Name;
use crate::job::{self, Job, LockedJob, NO_TEAM, TeamHandle, WORLD};

/// Blocks of these sizes get huge pages, which commits all of their memory at once. Larger blocks do
/// not, as a program may use only a small part of such a block.
const HUGE: RangeInclusive<usize> = 4 << 20..=1 << 30;

/// The result of an allocation, or `None` after a warning if there was no room or the alignment was
/// invalid. Any other error ends the job.
fn or_warn<T>(name: Name, locked: &LockedJob, outcome: Result<T>) -> Option<T> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::Memory | ErrorKind::Misuse) => {
            if locked.rank == 0 {
                raw::print_diagnostic("warning", format_args!("{name} returns NULL: {error}"));
            }
            None
        }
        outcome => Some(name.check(outcome)),
    }
}

/// Keeps a block allocated until the program frees it, and returns the block's address.
fn register(locked: &LockedJob, block: Symmetric<'static, u8>) -> *mut u8 {
    if HUGE.contains(&block.len()) {
        block.prefer_huge_pages();
    }
    let start = block.as_ptr(locked.rank).expect("a PE maps its own memory").as_ptr().cast::<u8>();
    locked.owned().blocks.insert(start.addr(), block);
    start
}

/// Takes back the block at an address that [`register`] returned. Any other address ends the job.
fn unregister(name: Name, locked: &LockedJob, start: *mut u8) -> Symmetric<'static, u8> {
    let block = locked.owned().blocks.remove(&start.addr());
    block.unwrap_or_else(|| {
        name.misuse(format_args!("{start:p} is not from shmem_malloc, or was freed"))
    })
}

#[unsafe(no_mangle)]
extern "C" fn windrow_alloc(name: Name, bytes: usize, align: usize) -> *mut u8 {
    let locked = Job::lock(name);
    if bytes == 0 {
        return null_mut();
    }
    locked.context().quiet();
    let block = or_warn(name, &locked, raw::alloc(locked.pe(), bytes, align));
    block.map_or(null_mut(), |block| register(&locked, block))
}

#[unsafe(no_mangle)]
extern "C" fn windrow_free(name: Name, start: *mut u8) {
    if !start.is_null() && !job::is_exiting() {
        let locked = Job::lock(name);
        locked.context().quiet();
        name.check(unregister(name, &locked, start).free());
    }
}

#[unsafe(no_mangle)]
extern "C" fn windrow_realloc(name: Name, start: *mut u8, bytes: usize) -> *mut u8 {
    if start.is_null() {
        return windrow_alloc(name, bytes, 1);
    } else if bytes == 0 {
        windrow_free(name, start);
        return null_mut();
    }
    let locked = Job::lock(name);
    let mut block = unregister(name, &locked, start);
    let resized = or_warn(name, &locked, block.resize(bytes));
    let start = register(&locked, block);
    resized.map_or(null_mut(), |()| start)
}

#[unsafe(no_mangle)]
extern "C" fn windrow_ptr(name: Name, team: TeamHandle, start: *mut u8, pe: c_int) -> *mut u8 {
    let job = Job::get(name);
    let pe = usize::try_from(pe).ok().and_then(|pe| match team {
        NO_TEAM => None,
        WORLD => Some(pe).filter(|&pe| pe < job.size),
        _ => {
            let locked = Job::lock(name);
            locked.team(name, team).translate(pe, locked.pe().world())
        }
    });
    let Some(memory) = pe.map(|pe| job.symmetric_on(name, pe)) else { return null_mut() };
    match memory.find(start, 1) {
        Some(offset) if memory.pe != job.rank => raw::heap(job.context(), memory.pe)
            .map_or(null_mut(), |heap| heap.as_ptr().cast::<u8>().wrapping_add(offset)),
        Some(_) => start,
        None if memory.is_constant(start, 1) => start,
        None => null_mut(),
    }
}

#[unsafe(no_mangle)]
extern "C" fn windrow_is_accessible(name: Name, start: *const u8, pe: c_int) -> bool {
    let job = Job::get(name);
    let memory = ((pe as usize) < job.size).then(|| job.symmetric_on(name, pe as usize));
    memory.is_some_and(|memory| memory.find(start, 1).is_some() || memory.is_constant(start, 1))
}
