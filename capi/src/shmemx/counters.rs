//! Sandia OpenSHMEM's counters and clock, read from the performance variables.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::sync::LazyLock;
use std::time::Instant;

use crate::fault::Name;
use crate::job::{ContextHandle, Job};

const ISSUED_WRITES: &[&str] = &["puts.issued", "atomics.issued"];
const ISSUED_READS: &[&str] = &["gets.issued"];
const COMPLETED_WRITES: &[&str] = &["puts.completed", "atomics.completed"];
const COMPLETED_READS: &[&str] = &["gets.completed"];

/// Adds up these performance variables of one context, for the routine `name`.
fn sum(name: &'static CStr, context: ContextHandle, variables: &[&str]) -> u64 {
    let name = Name::of(name);
    let monitor = &context.get(name, Job::get(name)).monitor;
    variables.iter().map(|variable| name.check(monitor.open(variable)).read()).sum()
}

macro_rules! counters {
    ($($routine:ident, $name:literal: $variables:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $routine(context: ContextHandle, value: &mut MaybeUninit<u64>) {
            value.write(sum($name, context, $variables));
        }
    )*};
}

counters! {
    shmemx_pcntr_get_issued_write, c"shmemx_pcntr_get_issued_write": ISSUED_WRITES;
    shmemx_pcntr_get_issued_read, c"shmemx_pcntr_get_issued_read": ISSUED_READS;
    shmemx_pcntr_get_completed_write, c"shmemx_pcntr_get_completed_write": COMPLETED_WRITES;
    shmemx_pcntr_get_completed_read, c"shmemx_pcntr_get_completed_read": COMPLETED_READS;
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_pcntr_get_completed_target(value: &mut MaybeUninit<u64>) {
    value.write(windrow::raw::served(
        Job::get(Name::of(c"shmemx_pcntr_get_completed_target")).context(),
    ));
}

/// Reads the completed counts first, so that they never exceed the issued counts.
#[unsafe(no_mangle)]
extern "C" fn shmemx_pcntr_get_all(context: ContextHandle, counters: &mut MaybeUninit<[u64; 5]>) {
    let name = c"shmemx_pcntr_get_all";
    let [written, read, writes, reads] =
        [COMPLETED_WRITES, COMPLETED_READS, ISSUED_WRITES, ISSUED_READS]
            .map(|it| sum(name, context, it));
    counters.write([
        writes,
        reads,
        written,
        read,
        windrow::raw::served(Job::get(Name::of(name)).context()),
    ]);
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_wtime() -> f64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_secs_f64()
}
