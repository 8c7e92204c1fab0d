//! Long copies to and from shared memory on x86-64, as fast as `memcpy` but defined in a race.
//!
//! A `memcpy` that races with another access is undefined behaviour in both C and Rust, and a loop
//! of relaxed atomics is never vectorised. Assembly has neither drawback: the compiler must treat a
//! routine here as any sequence of accesses that has the same effect. Each move covers whole words
//! of the access width, so relaxed atomic loads and stores of that width are such a sequence. The
//! words are copied in no fixed order, and some twice.
#![allow(unsafe_code)]

use std::arch::{is_x86_feature_detected, naked_asm};
use std::sync::LazyLock;

/// Copies `bytes`, which is at least 8 and a multiple of `width`, a power of two up to 8. The
/// caller makes sure that both ranges are valid, and that they are equal or do not overlap.
pub(super) type Routine =
    unsafe extern "sysv64" fn(to: *mut u8, from: *const u8, bytes: usize, width: usize);

/// The fastest routine that this processor can run.
pub(super) static FASTEST: LazyLock<Routine> = LazyLock::new(|| {
    // Processors older than VBMI2 lower their clock when they use 64-byte registers.
    if is_x86_feature_detected!("avx512vbmi2") {
        copy_by_64
    } else if is_x86_feature_detected!("avx") {
        copy_by_32
    } else {
        copy_by_16
    }
});

/// From this length on, the processor's string move is faster than a loop of vectors.
const STRING_MOVE_BYTES: usize = 16 << 10;

/// Defines a [`Routine`] that moves `$size` bytes at a time with the instruction `$move`, through
/// the registers `$v`0 to `$v`4. It leaves shorter copies to `$shorter`, and ends with `$cleanup`.
macro_rules! routine {
    ($name:ident, $size:literal, $move:literal, $v:literal, $shorter:ident, $cleanup:literal) => {
        #[unsafe(naked)]
        unsafe extern "sysv64" fn $name(to: *mut u8, from: *const u8, bytes: usize, width: usize) {
            // rdi is `to`, rsi is `from`, rdx is `bytes` and rcx is `width`.
            naked_asm!(
                "cmp rdx, {size}",
                "jb {shorter}",
                // Copy the first vector, and load the last. rdx becomes the offset of the last.
                "sub rdx, {size}",
                concat!($move, " ", $v, "0, [rsi]"),
                concat!($move, " ", $v, "4, [rsi + rdx]"),
                concat!($move, " [rdi], ", $v, "0"),
                "cmp rdx, {size}",
                "jbe 5f",
                // rax is the offset to go on from: the next aligned vector of `to`, rounded down
                // to a whole word.
                "lea rax, [rdi + {size}]",
                "and rax, -{size}",
                "sub rax, rdi",
                "neg rcx",
                "and rax, rcx",
                "cmp rdx, {string_move}",
                "jae 6f",
                // Four vectors at a time, while they fit.
                "lea rcx, [rdx - 3 * {size}]",
                "cmp rax, rcx",
                "jg 3f",
                "2:",
                ".irp n, 0, 1, 2, 3",
                concat!($move, " ", $v, r"\n, [rsi + rax + \n * {size}]"),
                ".endr",
                ".irp n, 0, 1, 2, 3",
                concat!($move, r" [rdi + rax + \n * {size}], ", $v, r"\n"),
                ".endr",
                "add rax, 4 * {size}",
                "cmp rax, rcx",
                "jle 2b",
                "cmp rax, rdx",
                "jae 5f",
                // One vector at a time, up to the last.
                "3:",
                concat!($move, " ", $v, "0, [rsi + rax]"),
                concat!($move, " [rdi + rax], ", $v, "0"),
                "add rax, {size}",
                "cmp rax, rdx",
                "jb 3b",
                "5:",
                concat!($move, " [rdi + rdx], ", $v, "4"),
                $cleanup,
                "ret",
                // A string move of 8-byte words, up to the last vector.
                "6:",
                "sub rdx, rax",
                "lea rcx, [rdx + 7]",
                "shr rcx, 3",
                "add rsi, rax",
                "add rdi, rax",
                "mov rax, rdi",
                "rep movsq",
                "mov rdi, rax",
                "jmp 5b",
                size = const $size,
                string_move = const STRING_MOVE_BYTES,
                shorter = sym $shorter,
            )
        }
    };
}

// zmm20 to zmm24 are beyond the reach of SSE code, so they need no `vzeroupper`.
routine!(copy_by_64, 64, "vmovdqu64", "zmm2", copy_by_32, "");
routine!(copy_by_32, 32, "vmovdqu", "ymm", copy_by_16, "vzeroupper");
routine!(copy_by_16, 16, "movups", "xmm", copy_two_words, "");

/// Copies 8 to 16 bytes, as two words that may overlap.
#[unsafe(naked)]
unsafe extern "sysv64" fn copy_two_words(to: *mut u8, from: *const u8, bytes: usize, _: usize) {
    naked_asm!(
        "mov rax, [rsi]",
        "mov rcx, [rsi + rdx - 8]",
        "mov [rdi], rax",
        "mov [rdi + rdx - 8], rcx",
        "ret",
    )
}

#[test]
fn every_routine_copies_exactly_its_range() {
    let routines: [(Routine, bool); 3] = [
        (copy_by_16, true),
        (copy_by_32, is_x86_feature_detected!("avx")),
        (copy_by_64, is_x86_feature_detected!("avx512f")),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let source = Vec::from_iter((0..20_000).map(|_| random.u8(1..)));
    for (routine, _) in routines.into_iter().filter(|&(_, is_usable)| is_usable) {
        for bytes in (8..1200).chain(STRING_MOVE_BYTES - 100..STRING_MOVE_BYTES + 300) {
            let (to, from) = (random.usize(..128), &source[random.usize(..128)..][..bytes]);
            let (mut copy, width) = (vec![0; bytes + 256], 1 << (bytes | 8).trailing_zeros());
            // SAFETY: the processor has the instructions, and both buffers hold `bytes`.
            unsafe { routine(copy[to..].as_mut_ptr(), from.as_ptr(), bytes, width) };
            assert!(copy == [&[0; 256][..to], from, &[0; 256][to..]].concat(), "{bytes} bytes");
        }
    }
}
