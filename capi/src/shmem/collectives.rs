//! The collectives, over a team or an active set.

use std::ffi::{CStr, c_char, c_int};

use windrow::raw;
use windrow::rma::Team;

use super::active_set::ActiveSet;
use super::rma::stride;
use crate::fault::Name;
use crate::job::{Job, LockedJob, TeamHandle};

/// `struct group` of entries.h: a team, or if `is_set` an active set and its `pSync` array.
#[repr(C)]
struct Group {
    team: TeamHandle,
    sync: *const u64,
    /// `PE_start`, `logPE_stride` and `PE_size`.
    set: [c_int; 3],
    is_set: bool,
}

/// A [`Group`] that has been checked.
enum Participants {
    Team(&'static Team, LockedJob),
    Set(ActiveSet),
}

impl Group {
    /// An active set of all PEs uses the world team, unless two threads might be in such calls at once.
    fn participants(&self, name: Name) -> Participants {
        if self.is_set {
            let (set, job) = (ActiveSet::new(name, self.set, self.sync), Job::get(name));
            if set.size < job.size || job.is_threaded() {
                return Participants::Set(set);
            }
        }
        let locked = Job::lock(name);
        Participants::Team(locked.team(name, self.team), locked)
    }
}

impl Participants {
    fn rank_and_size(&self) -> (usize, usize) {
        match self {
            Self::Team(team, _) => (team.rank(), team.size()),
            Self::Set(set) => (set.rank, set.size),
        }
    }
}

/// `struct arrays` of entries.h. OpenSHMEM requires that `source` and `dest` have room for all that
/// the collective reads and writes, and that no other thread uses that memory during the call. The
/// two pointers may be equal, so no caller holds slices of both at once.
#[repr(C)]
struct Arrays {
    dest: *mut u8,
    source: *const u8,
    count: usize,
    element_bytes: usize,
}

impl Arrays {
    /// The size of `count` elements. Ends the job unless `dest` is symmetric. `source` need not be
    /// symmetric: programs pass private sources, and most OpenSHMEM libraries accept them.
    fn bytes(&self, name: Name) -> usize {
        if self.count > 0 {
            Job::get(name).symmetric(name).words(self.dest, 1, self.element_bytes);
            if self.source.is_null() {
                name.misuse("the source is NULL");
            }
        }
        let bytes = self.count.checked_mul(self.element_bytes).filter(|&bytes| bytes < 1 << 48);
        bytes.unwrap_or_else(|| {
            name.misuse(format_args!(
                "the count of {} elements is negative or too large",
                self.count as isize
            ))
        })
    }

    fn source(&self, bytes: usize) -> &[u8] {
        // SAFETY: the program's source is readable for the `bytes` that the collective reads, and callers
        // stop using the slice before they write to `dest`.
        unsafe { crate::slice(self.source, bytes) }
    }

    fn dest<'a>(&self, bytes: usize) -> &'a mut [u8] {
        // SAFETY: the program's `dest` is writable for the `bytes` that the collective writes, and callers
        // hold no slice of `source` meanwhile.
        unsafe { crate::slice_mut(self.dest, bytes) }
    }

    /// Copies `source` to `dest`, and returns `dest` for a collective that works in place.
    fn copied<'a>(&self, bytes: usize) -> &'a mut [u8] {
        if bytes > 0 && self.dest.cast_const() != self.source {
            // SAFETY: the program's arrays both hold `bytes`, and `copy_from` allows them to overlap.
            unsafe { self.dest.copy_from(self.source, bytes) };
        }
        self.dest(bytes)
    }
}

/// A function of routines.c that combines `count` numbers into `own`. They need not be aligned.
type Merge = unsafe extern "C" fn(own: *mut u8, other: *const u8, count: usize);

fn merger(merge: Merge, element_bytes: usize) -> impl Fn(&mut [u8], &[u8]) {
    // SAFETY: both slices hold the given count of numbers, as `element_bytes` is the size of `merge`'s type.
    move |own, other| unsafe {
        merge(own.as_mut_ptr(), other.as_ptr(), own.len().min(other.len()) / element_bytes);
    }
}

#[unsafe(no_mangle)]
extern "C" fn windrow_sync(name: Name, group: &Group, quiets: bool) {
    let job = Job::get(name);
    if quiets && job.is_threaded() {
        job.context().quiet();
    }
    match group.participants(name) {
        Participants::Team(team, _lock) => {
            name.check(if quiets { team.barrier() } else { team.sync() })
        }
        Participants::Set(set) => set.barrier(),
    }
}

/// A broadcast on an active set leaves the root's `dest` unchanged, as OpenSHMEM specifies.
#[unsafe(no_mangle)]
extern "C" fn windrow_broadcast(name: Name, group: &Group, arrays: &Arrays, root: c_int) {
    let (participants, bytes) = (group.participants(name), arrays.bytes(name));
    let (rank, size) = participants.rank_and_size();
    let root = name.rank(root, size);
    match &participants {
        Participants::Team(team, _) => name.check(match rank == root {
            true if group.is_set => team.broadcast(root, &mut arrays.source(bytes).to_vec()),
            true => team.broadcast(root, arrays.copied(bytes)),
            false => team.broadcast(root, arrays.dest(bytes)),
        }),
        Participants::Set(set) => set.between_barriers(|| {
            set.get(root, arrays.source, arrays.dest(if rank == root { 0 } else { bytes }));
        }),
    }
}

#[unsafe(no_mangle)]
extern "C" fn windrow_collect(name: Name, group: &Group, arrays: &Arrays, is_fixed: bool) {
    let own = arrays.source(arrays.bytes(name));
    let all = match &group.participants(name) {
        Participants::Team(team, _) => {
            name.check(if is_fixed { team.fcollect(own) } else { team.collect(own) })
        }
        Participants::Set(set) => set.collect(arrays.source, own.len()),
    };
    arrays.dest(all.len()).copy_from_slice(&all);
}

#[unsafe(no_mangle)]
extern "C" fn windrow_alltoall(
    name: Name,
    group: &Group,
    arrays: &Arrays,
    dest_stride: isize,
    source_stride: isize,
) {
    let (participants, element) = (group.participants(name), arrays.element_bytes);
    let ((rank, size), part) = (participants.rank_and_size(), arrays.bytes(name));
    let [dest_stride, source_stride] =
        [dest_stride, source_stride].map(|it| stride(name, it, element));
    let extent = |count: usize, stride: usize| {
        count.checked_sub(1).map_or(0, |last| last * stride + element)
    };
    let packed = |spread: &[u8], into: &mut Vec<u8>| {
        spread.chunks(source_stride).for_each(|it| into.extend_from_slice(&it[..element]));
    };
    let (count, mut values) = (arrays.count * size, Vec::new());
    match &participants {
        Participants::Team(team, _) if [dest_stride, source_stride] == [element; 2] => {
            return name.check(team.all_to_all(arrays.copied(part * size)));
        }
        Participants::Team(team, _) => {
            packed(arrays.source(extent(count, source_stride)), &mut values);
            name.check(team.all_to_all(&mut values));
        }
        Participants::Set(set) => set.between_barriers(|| {
            let own = arrays.source.wrapping_add(rank * arrays.count * source_stride);
            let mut spread = vec![0; extent(arrays.count, source_stride)];
            for from in 0..size {
                set.get(from, own, &mut spread);
                packed(&spread, &mut values);
            }
        }),
    }
    for (index, value) in values.chunks(element).enumerate() {
        // SAFETY: the program's `dest` has an element at each multiple of the stride. No slice spans the
        // gaps between elements, which other threads or PEs may be using.
        unsafe { arrays.dest.add(index * dest_stride).copy_from(value.as_ptr(), element) };
    }
}

/// # Safety
///
/// `op` is a NUL-terminated string.
#[unsafe(no_mangle)]
unsafe extern "C" fn windrow_reduce(
    name: Name,
    group: &Group,
    arrays: &Arrays,
    merge: Merge,
    op: *const c_char,
) {
    let (bytes, merge) = (arrays.bytes(name), merger(merge, arrays.element_bytes));
    // SAFETY: routines.c passes a string literal.
    let op = unsafe { CStr::from_ptr(op) }.to_string_lossy();
    match &group.participants(name) {
        Participants::Team(team, _) => {
            name.check(raw::reduce(team, &op, arrays.element_bytes, arrays.copied(bytes), &merge));
        }
        Participants::Set(set) => {
            let (mut total, mut other) = (vec![0; bytes], vec![0; bytes]);
            // Every member merges in order of rank, so all get the same bits.
            set.between_barriers(|| {
                set.get(0, arrays.source, &mut total);
                for rank in 1..set.size {
                    set.get(rank, arrays.source, &mut other);
                    merge(&mut total, &other);
                }
            });
            arrays.dest(bytes).copy_from_slice(&total);
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn windrow_scan(
    name: Name,
    group: &Group,
    arrays: &Arrays,
    add: Merge,
    is_inclusive: bool,
) {
    let (locked, size) = (Job::lock(name), arrays.element_bytes);
    let (team, values) = (locked.team(name, group.team), arrays.copied(arrays.bytes(name)));
    name.check(raw::scan(team, is_inclusive, size, values, &merger(add, size)));
}
