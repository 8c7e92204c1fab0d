//! Puts, gets, signals and atomics.

use std::ffi::c_int;

use windrow::raw::{Atomic, Blocks, Port, SignalOp, Transfer};

use crate::fault::Name;
use crate::job::{self, ContextHandle, Job};

/// The job, a context's port, and a rank of its team.
#[inline(always)]
fn route(name: Name, context: ContextHandle, pe: c_int) -> (&'static Job, Port<'static>, usize) {
    let job = Job::get(name);
    let context = context.get(name, job);
    (job, context.port, name.rank(pe, context.size))
}

macro_rules! transfers {
    ($($put:ident, $get:ident: $is_blocking:literal;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $put(
            name: Name, context: ContextHandle, dest: *mut u8, source: *const u8, bytes: usize, pe: c_int,
        ) {
            let (job, port, pe) = route(name, context, pe);
            if bytes > 0 {
                let offset = job.offset(name, dest, bytes);
                // SAFETY: the terms of the call; the place is checked.
                unsafe { port.transfer(pe, offset, Transfer::Put(source, bytes), $is_blocking) }
            }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $get(
            name: Name, context: ContextHandle, dest: *mut u8, source: *const u8, bytes: usize, pe: c_int,
        ) {
            let (job, port, pe) = route(name, context, pe);
            if $is_blocking {
                job.note_read();
            }
            // SAFETY: the terms of the call; the place is checked.
            unsafe {
                if let Some(offset) = job.source(name, dest, source, bytes) {
                    port.transfer(pe, offset, Transfer::Get(dest, bytes), $is_blocking);
                }
            }
        }
    )*};
}

transfers! {
    windrow_put, windrow_get: true;
    windrow_put_nbi, windrow_get_nbi: false;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn windrow_put_signal(
    name: Name,
    context: ContextHandle,
    dest: *mut u8,
    source: *const u8,
    bytes: usize,
    word: *mut u64,
    value: u64,
    op: c_int,
    pe: c_int,
    is_blocking: bool,
) {
    let (job, port, pe) = route(name, context, pe);
    let op = match op {
        0 => SignalOp::Set(value),
        1 => SignalOp::Add(value),
        _ => name.misuse(format_args!("{op} is neither SHMEM_SIGNAL_SET nor SHMEM_SIGNAL_ADD")),
    };
    let word = job.words(name, word, 8, 1);
    let (offset, source) = if bytes > 0 {
        (job.offset(name, dest, bytes), source)
    } else {
        (word, std::ptr::dangling())
    };
    // SAFETY: the terms of the call; the places are checked.
    unsafe { port.put_with_signal(pe, offset, (source, bytes), (word, op), is_blocking) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn windrow_strided(
    name: Name,
    context: ContextHandle,
    dest: *mut u8,
    source: *const u8,
    dest_stride: isize,
    source_stride: isize,
    element_bytes: usize,
    block: usize,
    count: usize,
    pe: c_int,
    is_put: bool,
) {
    let ((job, port, pe), bytes) = (route(name, context, pe), block.saturating_mul(element_bytes));
    if bytes == 0 || count == 0 {
        return;
    }
    let [dest_stride, source_stride] = [dest_stride, source_stride]
        .map(|it| if count > 1 { stride(name, it, element_bytes) } else { 0 });
    let (symmetric, each, local, remote) = match is_put {
        true => (dest.cast_const(), Transfer::Put(source, bytes), source_stride, dest_stride),
        false => (source, Transfer::Get(dest, bytes), dest_stride, source_stride),
    };
    let extent = (count - 1).saturating_mul(remote).saturating_add(bytes);
    // SAFETY: the terms of the call; the places are checked.
    unsafe {
        if !is_put && job::is_constant(source, extent) {
            let copy = |at| dest.add(at * local).copy_from(source.add(at * remote), bytes);
            return (0..count).for_each(copy);
        }
        let offset = job.offset(name, symmetric, extent);
        port.transfer_blocks(pe, offset, each, Blocks { count, local, remote });
    }
}

/// A stride in bytes, or the end of the job.
pub fn stride(name: Name, elements: isize, element_bytes: usize) -> usize {
    if elements < 1 {
        name.misuse(format_args!("a stride is at least 1, not {elements}"));
    }
    elements.unsigned_abs().saturating_mul(element_bytes)
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Update {
    op: u8,
    bytes: u8,
    is_blocking: bool,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn windrow_atomic(
    name: Name,
    context: ContextHandle,
    dest: *mut u8,
    pe: c_int,
    Update { op, bytes, is_blocking }: Update,
    value: u64,
    expected: u64,
    old: *mut u8,
) {
    let (job, port, pe) = route(name, context, pe);
    let word = (job.words(name, dest, bytes.into(), 1), bytes.into());
    if is_blocking {
        job.note_read();
    }
    let op = move || match op {
        0 => Atomic::Add(value),
        1 => Atomic::And(value),
        2 => Atomic::Or(value),
        3 => Atomic::Xor(value),
        4 => Atomic::Swap(value),
        _ => Atomic::CompareSwap { expected, new: value },
    };
    // SAFETY: the terms of the call; the word is checked.
    unsafe { port.atomic(pe, word, op, old, is_blocking) }
}
