//! Waits and tests on a PE's own words.

use std::cell::Cell;
use std::cmp::Ordering;
use std::ffi::c_int;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};

use crate::fault::Name;
use crate::job::Job;

const WAITS: &str = "waits in shmem_wait_until";
const POLLS: &str = "tests words of its own";

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
#[allow(dead_code, reason = "C makes them")]
enum Goal {
    All,
    Any,
    Some,
}

/// Its pointers meet the terms of the call.
#[repr(C)]
struct Watch {
    words: *mut u8,
    count: usize,
    /// Null, or a flag for each word.
    excluded: *const c_int,
    /// One for each word if it `is_vector`, and else one for all.
    values: *const u8,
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
    /// A word that orders as an unsigned number.
    fn load(&self, first: *const u8, index: usize) -> u64 {
        let bytes = usize::from(self.bytes);
        // SAFETY: the type's promise.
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
        // SAFETY: the type's promise.
        self.excluded.is_null() || unsafe { *self.excluded.add(index) } == 0
    }

    /// Where to start a search, so that no word that holds is passed over for good.
    fn start(&self) -> usize {
        thread_local!(static SEARCHES: Cell<u64> = const { Cell::new(0) });
        let search = SEARCHES.replace(SEARCHES.get() + 1);
        BuildHasherDefault::<DefaultHasher>::new().hash_one(search) as usize % self.count
    }
}

/// Returns whether all hold, the index of any that does, or how many do.
#[unsafe(no_mangle)]
extern "C" fn windrow_watch(name: Name, watch: &Watch) -> usize {
    let (job, is_met) = (Job::get(name), comparison(name, watch.compare));
    let none = if watch.goal == Goal::Any { usize::MAX } else { 0 };
    let Some(mut first) = (0..watch.count).find(|&index| watch.includes(index)) else {
        return if watch.goal == Goal::All { 1 } else { none };
    };
    job.words(name, watch.words, watch.bytes.into(), watch.count);
    let holds = |index: usize| {
        let value = watch.load(watch.values, if watch.is_vector { index } else { 0 });
        is_met(watch.load(watch.words, index).cmp(&value))
    };
    let counts = |&index: &usize| watch.includes(index) && holds(index);
    let start = if watch.goal == Goal::Any { watch.start() } else { 0 };
    let mut look = || match watch.goal {
        Goal::All => {
            while first < watch.count && (!watch.includes(first) || holds(first)) {
                first += 1;
            }
            (first == watch.count).then_some(1)
        }
        Goal::Any => (start..watch.count).chain(0..start).find(counts),
        Goal::Some => {
            let mut found = 0;
            for index in (0..watch.count).filter(counts) {
                // SAFETY: there is room for an index of each word.
                unsafe { watch.indices.add(found).write(index) };
                found += 1;
            }
            (found > 0).then_some(found)
        }
    };
    if watch.is_blocking {
        return job.wait(WAITS, look);
    }
    let found = look();
    if found.is_none() {
        job.poll(POLLS);
    }
    found.unwrap_or(none)
}

#[unsafe(no_mangle)]
extern "C" fn windrow_signal_fetch(name: Name, word: *const AtomicU64) -> u64 {
    let job = Job::get(name);
    job.poll(POLLS);
    job.own_word(name, word).load(Acquire)
}

#[unsafe(no_mangle)]
extern "C" fn windrow_signal_wait(
    name: Name,
    word: *const AtomicU64,
    compare: c_int,
    value: u64,
) -> u64 {
    let (job, is_met) = (Job::get(name), comparison(name, compare));
    let word = job.own_word(name, word);
    let look = || Some(word.load(Acquire)).filter(|word| is_met(word.cmp(&value)));
    job.wait("waits in shmem_signal_wait_until", look)
}
