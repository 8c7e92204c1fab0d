//! Waits and tests on a PE's own words.

use std::cmp::Ordering;
use std::ffi::c_int;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};

use windrow::raw::{self, Conditions, Goal, TESTS_WORDS};

use crate::fault::Name;
use crate::job::Job;

/// The arguments of a wait or a test, as routines.c packs them.
#[repr(C)]
struct Watch {
    /// `count` aligned words of `bytes` each.
    words: *mut u8,
    count: usize,
    /// Null, or a flag for each word, which is not zero if the word is to be ignored.
    excluded: *const c_int,
    /// A value for each word if `is_vector` is set, and else one value for all words.
    values: *const u8,
    /// For `Goal::Some`: room for an index of each word.
    indices: *mut usize,
    compare: c_int,
    bytes: u8,
    is_signed: bool,
    is_vector: bool,
    goal: Goal,
    is_blocking: bool,
}

fn comparison(name: Name, compare: c_int) -> fn(Ordering) -> bool {
    match compare {
        1 => Ordering::is_eq,
        2 => Ordering::is_ne,
        3 => Ordering::is_gt,
        4 => Ordering::is_ge,
        5 => Ordering::is_lt,
        6 => Ordering::is_le,
        _ => name.misuse(format_args!("{compare} is none of the SHMEM_CMP_ constants")),
    }
}

impl Watch {
    /// Loads an element of `words` or of `values`. The sign bit is flipped, so that signed words
    /// order as unsigned numbers.
    fn load(&self, first: *const u8, index: usize) -> u64 {
        let bytes = usize::from(self.bytes);
        // SAFETY: OpenSHMEM requires that both arrays are aligned and have an element at `index`.
        let word = unsafe {
            let place = first.add(index * bytes).cast_mut();
            match bytes {
                2 => AtomicU16::from_ptr(place.cast()).load(Acquire).into(),
                4 => AtomicU32::from_ptr(place.cast()).load(Acquire).into(),
                _ => AtomicU64::from_ptr(place.cast()).load(Acquire),
            }
        };
        word ^ u64::from(self.is_signed) << (8 * bytes - 1)
    }

    fn includes(&self, index: usize) -> bool {
        // SAFETY: OpenSHMEM requires a flag for each word, and `index` is below `count`.
        self.excluded.is_null() || unsafe { *self.excluded.add(index) } == 0
    }
}

/// Returns 1 if all conditions hold, the index of any condition that holds, or the number of
/// conditions that hold, as the goal asks.
#[unsafe(no_mangle)]
extern "C" fn windrow_watch(name: Name, watch: &Watch) -> usize {
    let (job, is_met, goal) = (Job::get(name), comparison(name, watch.compare), watch.goal);
    if (0..watch.count).any(|index| watch.includes(index)) {
        job.symmetric(name).words(watch.words, watch.bytes.into(), watch.count);
    }
    let holds = |index: usize| {
        watch.includes(index).then(|| {
            let value = watch.load(watch.values, if watch.is_vector { index } else { 0 });
            is_met(watch.load(watch.words, index).cmp(&value))
        })
    };
    let mut answer = if goal == Goal::Any { usize::MAX } else { 0 };
    let report = |index: usize| match goal {
        Goal::Some => {
            // SAFETY: `indices` has room for an index of each word, and none is reported twice.
            unsafe { watch.indices.add(answer).write(index) };
            answer += 1;
        }
        _ => answer = index,
    };
    let (context, mut is_met) = (job.context(), true);
    let mut conditions = Conditions::new(context, goal, watch.count, holds);
    match watch.is_blocking {
        true => conditions.wait("waits in shmem_wait_until", report),
        false => is_met = raw::finish_test(context, conditions.is_met(report)),
    }
    if goal == Goal::All { is_met.into() } else { answer }
}

#[unsafe(no_mangle)]
extern "C" fn windrow_signal_fetch(name: Name, word: *const u64) -> u64 {
    let job = Job::get(name);
    job.context().progress(TESTS_WORDS);
    job.symmetric(name).word(word, 8).load_own()
}

#[unsafe(no_mangle)]
extern "C" fn windrow_signal_wait(name: Name, word: *const u64, compare: c_int, value: u64) -> u64 {
    let (job, is_met) = (Job::get(name), comparison(name, compare));
    let word = job.symmetric(name).word(word, 8);
    let ready = || Some(word.load_own()).filter(|word| is_met(word.cmp(&value)));
    job.context().wait("waits in shmem_signal_wait_until", ready)
}
