//! The collectives, over a team or an active set.

use std::ffi::{CStr, c_char, c_int};

use windrow::raw;
use windrow::rma::Team;

use super::active_set::ActiveSet;
use super::rma::stride;
use crate::fault::Name;
use crate::job::{Inside, Job, TeamHandle};

#[repr(C)]
struct Group {
    team: TeamHandle,
    sync: *const u64,
    /// Its start, the logarithm of its stride, and its size.
    set: [c_int; 3],
    is_set: bool,
}

enum Members {
    Team(&'static Team, Inside),
    Set(ActiveSet),
}

impl Group {
    /// A set of all PEs is the world, unless threads might be in two such calls at once.
    fn members(&self, name: Name) -> Members {
        if self.is_set {
            let (set, job) = (ActiveSet::new(name, self.set, self.sync), Job::get(name));
            if set.size < job.size || job.is_threaded() {
                return Members::Set(set);
            }
        }
        let inside = Job::enter(name);
        Members::Team(inside.team(name, self.team), inside)
    }
}

impl Members {
    fn rank_and_size(&self) -> (usize, usize) {
        match self {
            Self::Team(team, _) => (team.rank(), team.size()),
            Self::Set(set) => (set.rank, set.size),
        }
    }
}

/// Its pointers meet the terms of the call. They may be the same.
#[repr(C)]
struct Arrays {
    dest: *mut u8,
    source: *const u8,
    count: usize,
    element_bytes: usize,
}

impl Arrays {
    /// The size of `count` elements. Ends the job unless `dest` is symmetric. Programs give sources
    /// that are not, which most libraries take.
    fn bytes(&self, name: Name) -> usize {
        if self.count > 0 {
            Job::get(name).words(name, self.dest, 1, self.element_bytes);
            if self.source.is_null() {
                name.misuse("the source is NULL");
            }
        }
        let bytes = self.count.checked_mul(self.element_bytes).filter(|&bytes| bytes < 1 << 48);
        bytes.unwrap_or_else(|| {
            name.misuse(format_args!("no array has {} elements", self.count as isize))
        })
    }

    fn source(&self, bytes: usize) -> &[u8] {
        // SAFETY: the type's promise. It is not in use beside `dest`.
        unsafe { crate::slice(self.source, bytes) }
    }

    fn dest<'a>(&self, bytes: usize) -> &'a mut [u8] {
        // SAFETY: the type's promise.
        unsafe { crate::slice_mut(self.dest, bytes) }
    }

    /// `dest`, as a copy of `source`.
    fn copied<'a>(&self, bytes: usize) -> &'a mut [u8] {
        if bytes > 0 && self.dest.cast_const() != self.source {
            // SAFETY: the type's promise.
            unsafe { self.dest.copy_from(self.source, bytes) };
        }
        self.dest(bytes)
    }
}

type Merge = unsafe extern "C" fn(own: *mut u8, other: *const u8, count: usize);

fn merger(merge: Merge, element_bytes: usize) -> impl Fn(&mut [u8], &[u8]) {
    // SAFETY: both have that many numbers of the function's type.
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
    match group.members(name) {
        Members::Team(team, _turn) => name.check(if quiets { team.barrier() } else { team.sync() }),
        Members::Set(set) => set.barrier(),
    }
}

/// The root of an active set keeps what its `dest` has.
#[unsafe(no_mangle)]
extern "C" fn windrow_broadcast(name: Name, group: &Group, arrays: &Arrays, root: c_int) {
    let (members, bytes) = (group.members(name), arrays.bytes(name));
    let (rank, size) = members.rank_and_size();
    let root = name.rank(root, size);
    match &members {
        Members::Team(team, _) => name.check(match rank == root {
            true if group.is_set => team.broadcast(root, &mut arrays.source(bytes).to_vec()),
            true => team.broadcast(root, arrays.copied(bytes)),
            false => team.broadcast(root, arrays.dest(bytes)),
        }),
        Members::Set(set) => set.together(|| {
            set.get(root, arrays.source, arrays.dest(if rank == root { 0 } else { bytes }));
        }),
    }
}

#[unsafe(no_mangle)]
extern "C" fn windrow_collect(name: Name, group: &Group, arrays: &Arrays, is_fixed: bool) {
    let own = arrays.source(arrays.bytes(name));
    let all = match &group.members(name) {
        Members::Team(team, _) => {
            name.check(if is_fixed { team.fcollect(own) } else { team.collect(own) })
        }
        Members::Set(set) => set.collect(arrays.source, own.len()),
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
    let (members, element) = (group.members(name), arrays.element_bytes);
    let ((rank, size), part) = (members.rank_and_size(), arrays.bytes(name));
    let [dest_stride, source_stride] =
        [dest_stride, source_stride].map(|it| stride(name, it, element));
    let extent = |count: usize, stride: usize| {
        count.checked_sub(1).map_or(0, |last| last * stride + element)
    };
    let packed = |spread: &[u8], into: &mut Vec<u8>| {
        spread.chunks(source_stride).for_each(|it| into.extend_from_slice(&it[..element]));
    };
    let (count, mut values) = (arrays.count * size, Vec::new());
    match &members {
        Members::Team(team, _) if [dest_stride, source_stride] == [element; 2] => {
            return name.check(team.all_to_all(arrays.copied(part * size)));
        }
        Members::Team(team, _) => {
            packed(arrays.source(extent(count, source_stride)), &mut values);
            name.check(team.all_to_all(&mut values));
        }
        Members::Set(set) => set.together(|| {
            let own = arrays.source.wrapping_add(rank * arrays.count * source_stride);
            let mut spread = vec![0; extent(arrays.count, source_stride)];
            for from in 0..size {
                set.get(from, own, &mut spread);
                packed(&spread, &mut values);
            }
        }),
    }
    for (index, value) in values.chunks(element).enumerate() {
        // SAFETY: the terms of the call. What lies between the elements may be in use.
        unsafe { arrays.dest.add(index * dest_stride).copy_from(value.as_ptr(), element) };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn windrow_reduce(
    name: Name,
    group: &Group,
    arrays: &Arrays,
    merge: Merge,
    op: *const c_char,
) {
    let (bytes, merge) = (arrays.bytes(name), merger(merge, arrays.element_bytes));
    // SAFETY: it is a literal.
    let op = unsafe { CStr::from_ptr(op) }.to_string_lossy();
    match &group.members(name) {
        Members::Team(team, _) => {
            name.check(raw::reduce(team, &op, arrays.element_bytes, arrays.copied(bytes), &merge));
        }
        Members::Set(set) => {
            let (mut total, mut other) = (vec![0; bytes], vec![0; bytes]);
            // All merge in the same order, and so get the same bits.
            set.together(|| {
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
    let (inside, size) = (Job::enter(name), arrays.element_bytes);
    let (team, values) = (inside.team(name, group.team), arrays.copied(arrays.bytes(name)));
    name.check(raw::scan(team, is_inclusive, size, values, &merger(add, size)));
}
