//! The memory that the PEs of one machine share.
//!
//! It is one anonymous file (`memfd_create`). That has no name for another user to open, takes no
//! room in /dev/shm, and goes when the last process that maps it does. Pages cost nothing until
//! they are touched.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::ptr::NonNull;

use rustix::fs::{MemfdFlags, Mode};
use rustix::mm::{self, MapFlags, ProtFlags};

use super::Region;
use super::control::Control;
use crate::error::size;
use crate::{Error, ErrorKind, Result};

/// Regions start on multiples of this, which is a huge page and a multiple of any small one.
pub(crate) const REGION_ALIGN: usize = 2 << 20;

/// What a process's own heap starts on a multiple of: enough for any block that fits, up to 1 GiB.
pub(crate) fn heap_align(heap_bytes: usize) -> usize {
    heap_bytes.next_power_of_two().clamp(REGION_ALIGN, 1 << 30)
}

/// The sizes that fix a segment's layout: all the controls, then each PE's arena and heap.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sizes {
    pub pes: usize,
    pub heap: usize,
    pub arena: usize,
}

impl Sizes {
    fn controls(&self) -> usize {
        (self.pes * size_of::<Control>()).next_multiple_of(REGION_ALIGN)
    }

    fn stride(&self) -> usize {
        self.arena.next_multiple_of(REGION_ALIGN) + self.heap.next_multiple_of(REGION_ALIGN)
    }

    fn total(&self) -> usize {
        self.stride().saturating_mul(self.pes).saturating_add(self.controls())
    }

    /// The address space that a mapping takes.
    fn room(&self) -> usize {
        self.total().saturating_add(heap_align(self.heap))
    }

    fn offset(&self, pe: usize, region: Region) -> usize {
        assert!(pe < self.pes);
        let start = self.controls() + pe * self.stride();
        match region {
            Region::Arena => start,
            Region::Heap => start + self.arena.next_multiple_of(REGION_ALIGN),
        }
    }

    fn refusal(&self, cause: io::Error) -> Error {
        let message = format!(
            "cannot map {} of shared memory for {} PEs: {cause}; \
             lower SHMEM_SYMMETRIC_SIZE ({}) or WINDROW_ARENA_SIZE ({})",
            size(self.total()),
            self.pes,
            size(self.heap),
            size(self.arena),
        );
        Error::new(ErrorKind::Memory, message)
    }
}

pub(crate) struct Segment {
    /// The address space that is held, of `sizes.room()`.
    reserved: *mut u8,
    /// The file's bytes, on a multiple of `REGION_ALIGN` inside that, as huge pages need.
    memory: *mut u8,
    file: File,
    pub(super) sizes: Sizes,
}

// SAFETY: the mapping belongs to the process, and a segment gives out only atomics and raw
// pointers.
unsafe impl Send for Segment {}
// SAFETY: as above.
unsafe impl Sync for Segment {}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: `map` reserved exactly this, and all that points into it holds the segment.
        let _ = unsafe { mm::munmap(self.reserved.cast(), self.sizes.room()) };
    }
}

impl Segment {
    /// Makes the file behind a segment.
    pub(super) fn create(sizes: Sizes) -> Result<File> {
        let create = || -> io::Result<File> {
            // Growing a file past this limit would kill the process with a signal.
            let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
            if limit.is_some_and(|limit| limit < sizes.total() as u64) {
                return Err(io::Error::other("that is over the limit on file size (ulimit -f)"));
            }
            let file = File::from(rustix::fs::memfd_create("windrow", MemfdFlags::CLOEXEC)?);
            rustix::fs::fchmod(&file, Mode::RUSR | Mode::WUSR)?;
            file.set_len(sizes.total() as u64)?;
            Ok(file)
        };
        create().map_err(|cause| sizes.refusal(cause))
    }

    /// Maps a file that [`Segment::create`] made with the same sizes, for the PE at index `own`.
    pub(super) fn map(file: &File, sizes: Sizes, own: usize) -> Result<Self> {
        let (total, refusal) =
            (sizes.total(), |cause: rustix::io::Errno| sizes.refusal(cause.into()));
        if file.metadata()?.len() != total as u64 {
            return Err(Error::new(
                ErrorKind::Launch,
                "the PEs disagree on the size of their memory",
            ));
        }
        let kept = file.try_clone().map_err(|cause| sizes.refusal(cause))?;
        let (anywhere, room) = (std::ptr::null_mut(), sizes.room());
        // SAFETY: the kernel chooses an unused address.
        let reserved =
            unsafe { mm::mmap_anonymous(anywhere, room, ProtFlags::empty(), MapFlags::PRIVATE) };
        let reserved: *mut u8 = reserved.map_err(refusal)?.cast();
        let (heap, align) = (sizes.offset(own, Region::Heap), heap_align(sizes.heap));
        let memory = reserved.map_addr(|address| (address + heap).next_multiple_of(align) - heap);
        let segment = Self { reserved, memory, file: kept, sizes };
        let (access, fixed) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED);
        // SAFETY: it replaces only part of the reservation. The advice changes no contents.
        unsafe {
            mm::mmap(memory.cast(), total, access, fixed, file, 0).map_err(refusal)?;
            // A core dump would fault in every untouched page.
            segment.advise(0..total, libc::MADV_DONTDUMP);
        }
        Ok(segment)
    }

    pub(super) fn controls(&self) -> &[Control] {
        // SAFETY: the mapping starts on a page with room for these, and `Control` is all atomics.
        unsafe { std::slice::from_raw_parts(self.memory.cast(), self.sizes.pes) }
    }

    pub(super) fn base(&self, pe: usize, region: Region) -> NonNull<u8> {
        // SAFETY: `offset` lies inside the mapping, which is not at zero.
        unsafe { NonNull::new_unchecked(self.memory.add(self.sizes.offset(pe, region))) }
    }

    /// The file, and where a PE's heap starts in it.
    pub(super) fn heap_file(&self, pe: usize) -> (&File, usize) {
        (&self.file, self.sizes.offset(pe, Region::Heap))
    }

    /// Zeroes part of a region, and frees its whole pages.
    ///
    /// # Safety
    ///
    /// The range is inside the region, and no PE is using it.
    pub(super) unsafe fn release(&self, pe: usize, region: Region, bytes: Range<usize>) {
        let page = rustix::param::page_size();
        let first = bytes.start.next_multiple_of(page).min(bytes.end);
        let last = (bytes.end / page * page).max(first);
        // SAFETY: the caller's terms.
        unsafe {
            let zero = |part: Range<usize>| {
                self.base(pe, region).add(part.start).write_bytes(0, part.len());
            };
            zero(bytes.start..first);
            zero(last..bytes.end);
            let start = self.sizes.offset(pe, region);
            if !self.advise(start + first..start + last, libc::MADV_REMOVE) {
                zero(first..last);
            }
        }
    }

    /// Backs the huge pages that lie wholly in part of a heap, as far as the system allows.
    pub(super) fn prefer_huge_pages(&self, pe: usize, bytes: Range<usize>) {
        /// Since Linux 6.1. Unlike `MADV_HUGEPAGE`, it works on shared memory by default.
        const MADV_COLLAPSE: i32 = 25;
        assert!(bytes.end <= self.sizes.heap);
        let heap = self.sizes.offset(pe, Region::Heap);
        let pages = bytes.start.div_ceil(REGION_ALIGN)..bytes.end / REGION_ALIGN;
        for start in pages.map(|page| heap + page * REGION_ALIGN) {
            // SAFETY: neither advice changes any contents.
            unsafe {
                // A huge page is made only around a small one.
                self.advise(start..start + 1, libc::MADV_POPULATE_WRITE);
                self.advise(start..start + REGION_ALIGN, MADV_COLLAPSE);
            }
        }
    }

    /// Returns whether the kernel took the advice.
    ///
    /// # Safety
    ///
    /// The bytes are in the segment, and whatever the advice does to them is harmless.
    unsafe fn advise(&self, bytes: Range<usize>, advice: i32) -> bool {
        // SAFETY: the caller's terms.
        unsafe { libc::madvise(self.memory.add(bytes.start).cast(), bytes.len(), advice) == 0 }
    }
}
