//! Puts, gets, signals and atomics: checks C's arguments, and turns addresses into spans.

use std::ffi::c_int;

use windrow::raw::{Atomic, Blocks, LocalBuffer, SignalOp};

use crate::fault::Name;
use crate::job::{ContextHandle, Job, SymmetricMemory};

/// Symmetric memory through the context that a handle stands for, and `pe` as a checked rank of that
/// context's team.
#[inline(always)]
fn resolve(name: Name, context: ContextHandle, pe: c_int) -> (SymmetricMemory<'static>, usize) {
    let job = Job::get(name);
    let context = context.get(name, job);
    let pe = name.rank(pe, context.size);
    (SymmetricMemory { name, job, context: context.raw, pe }, pe)
}

/// Whether a transfer overlaps itself. OpenSHMEM does not define such a transfer, but programs use one to
/// shift an array. Only this layer can see the overlap, because the Rust library reaches globals at other addresses.
#[inline(always)]
fn overlaps(dest: *mut u8, source: *const u8, bytes: usize, is_own_pe: impl Fn() -> bool) -> bool {
    (1..bytes).contains(&dest.addr().abs_diff(source.addr())) && is_own_pe()
}

/// Does a transfer that [`overlaps`] through a private copy.
///
/// # Safety
///
/// `source` may be read, and `dest` written, for `bytes`.
#[cold]
unsafe fn shift(
    memory: SymmetricMemory,
    pe: usize,
    dest: *mut u8,
    source: *const u8,
    bytes: usize,
    is_put: bool,
) {
    let span = memory.span(if is_put { dest } else { source }, bytes, bytes);
    let mut copy = vec![0_u8; bytes];
    // SAFETY: the caller's ranges are valid, and `copy` is new memory of the same length that outlives the
    // blocking transfer.
    unsafe {
        if is_put {
            copy.as_mut_ptr().copy_from_nonoverlapping(source, bytes);
        }
        span.transfer(pe, LocalBuffer::from_raw(copy.as_mut_ptr(), bytes, is_put, true));
        if !is_put {
            dest.copy_from_nonoverlapping(copy.as_ptr(), bytes);
        }
    }
}

macro_rules! transfers {
    ($($put:ident, $get:ident: $is_blocking:literal;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $put(
            name: Name, context: ContextHandle, dest: *mut u8, source: *const u8, bytes: usize, pe: c_int,
        ) {
            let (memory, pe) = resolve(name, context, pe);
            if overlaps(dest, source, bytes, || pe == context.get(name, memory.job).rank) {
                // SAFETY: OpenSHMEM requires a `dest` and a `source` of `bytes`.
                unsafe { shift(memory, pe, dest, source, bytes, true) };
            } else if bytes > 0 {
                // SAFETY: OpenSHMEM requires a `source` of `bytes` that stays valid for the call, or
                // for a non-blocking put until the next quiet.
                let source = unsafe { LocalBuffer::from_raw(source, bytes, true, $is_blocking) };
                memory.span(dest, bytes, bytes).transfer(pe, source);
            }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $get(
            name: Name, context: ContextHandle, dest: *mut u8, source: *const u8, bytes: usize, pe: c_int,
        ) {
            let (memory, pe) = resolve(name, context, pe);
            if $is_blocking {
                memory.job.note_read();
            }
            // SAFETY: OpenSHMEM requires a `dest` with room for `bytes` that stays valid for the call,
            // or for a non-blocking get until the next quiet.
            unsafe {
                if overlaps(dest, source, bytes, || pe == context.get(name, memory.job).rank) {
                    shift(memory, pe, dest, source, bytes, false);
                } else if let Some(span) = memory.source(dest, source, bytes) {
                    span.transfer(pe, LocalBuffer::from_raw(dest, bytes, false, $is_blocking));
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
    let (memory, pe) = resolve(name, context, pe);
    let op = match op {
        0 => SignalOp::Set(value),
        1 => SignalOp::Add(value),
        _ => name.misuse(format_args!("{op} is neither SHMEM_SIGNAL_SET nor SHMEM_SIGNAL_ADD")),
    };
    let word = memory.word(word, 8);
    // With no data, both pointers may be null.
    if bytes == 0 {
        return word.put_with_signal(pe, LocalBuffer::source::<u64>(&[]), &word, op);
    }
    // SAFETY: OpenSHMEM requires a `source` of `bytes` that stays valid for the call, or for a
    // non-blocking put until the next quiet.
    let source = unsafe { LocalBuffer::from_raw(source, bytes, true, is_blocking) };
    memory.span(dest, bytes, bytes).put_with_signal(pe, source, &word, op);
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
    let ((memory, pe), bytes) = (resolve(name, context, pe), block.saturating_mul(element_bytes));
    if bytes == 0 || count == 0 {
        return;
    }
    let [dest_stride, source_stride] = [dest_stride, source_stride]
        .map(|it| if count > 1 { stride(name, it, element_bytes) } else { 0 });
    let (symmetric, remote_stride, local, local_stride) = match is_put {
        true => (dest.cast_const(), dest_stride, source, source_stride),
        false => (source, source_stride, dest.cast_const(), dest_stride),
    };
    let blocks = Blocks { count, bytes, local_stride, remote_stride };
    let extent = blocks.extent(remote_stride);
    if !is_put && memory.is_constant(source, extent) {
        // SAFETY: the source's blocks are in the executable's constants, and OpenSHMEM requires that
        // `dest` has room for `count` blocks at its stride.
        return (0..count).for_each(|at| unsafe {
            dest.add(at * local_stride).copy_from(source.add(at * remote_stride), bytes);
        });
    }
    // SAFETY: OpenSHMEM requires that the local array spans `count` blocks at its stride.
    let local = unsafe { LocalBuffer::from_raw(local, blocks.extent(local_stride), is_put, true) };
    memory.span(symmetric, extent, bytes | remote_stride).transfer_blocks(pe, local, blocks);
}

/// A stride in bytes. Ends the job if the stride is not positive.
pub fn stride(name: Name, elements: isize, element_bytes: usize) -> usize {
    if elements < 1 {
        name.misuse(format_args!("a stride must be at least 1, not {elements}"));
    }
    elements.unsigned_abs().saturating_mul(element_bytes)
}

/// The part of an atomic that routines.c knows at compile time. It fits one register.
#[derive(Clone, Copy)]
#[repr(C)]
struct Update {
    op: u8,
    /// The size of the word: 4 or 8.
    bytes: u8,
    is_blocking: bool,
}

/// `old` gets the word's old value, unless `old` is null.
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
    let ((memory, pe), bytes) = (resolve(name, context, pe), if bytes == 4 { 4 } else { 8 });
    let word = memory.word(dest, bytes);
    if is_blocking {
        memory.job.note_read();
    }
    let op = move || match op {
        0 => Atomic::Add(value),
        1 => Atomic::And(value),
        2 => Atomic::Or(value),
        3 => Atomic::Xor(value),
        4 => Atomic::Swap(value),
        _ => Atomic::CompareSwap { expected, new: value },
    };
    // SAFETY: `old` is a local variable in routines.c if the call blocks. Otherwise OpenSHMEM requires
    // that `old` has room for the word until the next quiet.
    let fetch = || unsafe { LocalBuffer::from_raw(old, bytes, false, is_blocking) };
    word.atomic(pe, op, (!old.is_null()).then(fetch));
}
