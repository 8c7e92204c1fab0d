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

use super::control::Control;
use crate::error::size;
use crate::fabric::Region;
use crate::{Error, ErrorKind, Result};

/// Regions start on multiples of this, which is a huge page and a multiple of any small one.
pub(crate) const REGION_ALIGN: usize = 2 << 20;

/// What a process's own heap starts on a multiple of: enough for any block that fits, up to 1 GiB.
pub(crate) fn heap_align(heap_bytes: usize) -> usize {
    heap_bytes.next_power_of_two().clamp(REGION_ALIGN, 1 << 30)
}

/// The sizes that fix a segment's layout: all the controls, then each PE's arena and heap.
#[derive(Clone, Copy, Debug)]
pub(in crate::fabric) struct Layout {
    pub pes: usize,
    pub heap: usize,
    pub arena: usize,
}

impl Layout {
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
    layout: Layout,
}

// SAFETY: the mapping belongs to the process, and a segment gives out only atomics and raw
// pointers.
unsafe impl Send for Segment {}
// SAFETY: as above.
unsafe impl Sync for Segment {}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: `map` reserved exactly this, and all that points into it holds the segment.
        let _ = unsafe { mm::munmap(self.reserved.cast(), self.layout.room()) };
    }
}

impl Segment {
    /// Makes the file behind a segment.
    pub(in crate::fabric) fn create(layout: Layout) -> Result<File> {
        let create = || -> io::Result<File> {
            // Growing a file past this limit would kill the process with a signal.
            let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
            if limit.is_some_and(|limit| limit < layout.total() as u64) {
                return Err(io::Error::other("that is over the limit on file size (ulimit -f)"));
            }
            let file = File::from(rustix::fs::memfd_create("windrow", MemfdFlags::CLOEXEC)?);
            rustix::fs::fchmod(&file, Mode::RUSR | Mode::WUSR)?;
            file.set_len(layout.total() as u64)?;
            Ok(file)
        };
        create().map_err(|cause| layout.refusal(cause))
    }

    /// Maps a file that [`Segment::create`] made with the same sizes, for the PE at index `own`.
    pub(in crate::fabric) fn map(file: &File, layout: Layout, own: usize) -> Result<Self> {
        let (total, refusal) =
            (layout.total(), |cause: rustix::io::Errno| layout.refusal(cause.into()));
        if file.metadata()?.len() != total as u64 {
            return Err(Error::new(
                ErrorKind::Launch,
                "the PEs disagree on the size of their memory",
            ));
        }
        let kept = file.try_clone().map_err(|cause| layout.refusal(cause))?;
        let (anywhere, room) = (std::ptr::null_mut(), layout.room());
        // SAFETY: the kernel chooses an unused address.
        let reserved =
            unsafe { mm::mmap_anonymous(anywhere, room, ProtFlags::empty(), MapFlags::PRIVATE) };
        let reserved: *mut u8 = reserved.map_err(refusal)?.cast();
        let (heap, align) = (layout.offset(own, Region::Heap), heap_align(layout.heap));
        let memory = reserved.map_addr(|address| (address + heap).next_multiple_of(align) - heap);
        let segment = Self { reserved, memory, file: kept, layout };
        let (access, fixed) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED);
        // SAFETY: the mapping replaces only part of the reservation, which nothing points into yet.
        unsafe { mm::mmap(memory.cast(), total, access, fixed, file, 0) }.map_err(refusal)?;
        segment.advise(0..total, Advice::DontDump);
        Ok(segment)
    }

    /// The control blocks of the machine's PEs, in order of rank.
    pub(in crate::fabric) fn controls(&self) -> &[Control] {
        // SAFETY: the mapping starts on a page boundary with room for these blocks, and any bytes
        // are a valid `Control`, which consists of atomics and padding.
        unsafe { std::slice::from_raw_parts(self.memory.cast(), self.layout.pes) }
    }

    /// The memory of the PE at `index` among the machine's PEs.
    pub(in crate::fabric) fn partition(&self, index: usize) -> Partition<'_> {
        Partition { segment: self, index }
    }

    /// Gives the kernel advice about some of the file's bytes. The kernel is free to refuse.
    fn advise(&self, bytes: Range<usize>, advice: Advice) {
        assert!(bytes.end <= self.layout.total());
        let start = self.memory.wrapping_add(bytes.start);
        // SAFETY: the range lies in the mapping, and no `Advice` changes its contents.
        unsafe { libc::madvise(start.cast(), bytes.len(), advice as i32) };
    }
}

/// Arguments of `madvise` that leave the memory's contents as they are.
#[repr(i32)]
enum Advice {
    /// A core dump would fault in every untouched page.
    DontDump = libc::MADV_DONTDUMP,
    Populate = libc::MADV_POPULATE_WRITE,
    /// Since Linux 6.1. Unlike `MADV_HUGEPAGE`, it works on shared memory by default.
    Collapse = 25,
}

/// One PE's part of a segment: its regions and its control block. The methods panic if the segment
/// has no PE at the index.
#[derive(Clone, Copy)]
pub(in crate::fabric) struct Partition<'a> {
    segment: &'a Segment,
    index: usize,
}

impl<'a> Partition<'a> {
    /// The address of a region, which is valid as long as the segment lives.
    pub fn base(self, region: Region) -> NonNull<u8> {
        let start = self.segment.memory.wrapping_add(self.file(region).1);
        NonNull::new(start).expect("nothing is mapped at address zero")
    }

    /// The size of a region in bytes.
    pub fn len(self, region: Region) -> usize {
        match region {
            Region::Heap => self.segment.layout.heap,
            Region::Arena => self.segment.layout.arena,
        }
    }

    pub fn control(self) -> &'a Control {
        &self.segment.controls()[self.index]
    }

    /// The segment's file, and the offset of a region in the file.
    pub fn file(self, region: Region) -> (&'a File, usize) {
        (&self.segment.file, self.segment.layout.offset(self.index, region))
    }

    /// Backs the huge pages that lie wholly in part of the heap, as far as the system allows.
    pub fn prefer_huge_pages(self, bytes: Range<usize>) {
        assert!(bytes.end <= self.len(Region::Heap));
        let (_, heap) = self.file(Region::Heap);
        let pages = bytes.start.div_ceil(REGION_ALIGN)..bytes.end / REGION_ALIGN;
        for start in pages.map(|page| heap + page * REGION_ALIGN) {
            // The kernel makes a huge page only where a small page exists already.
            self.segment.advise(start..start + 1, Advice::Populate);
            self.segment.advise(start..start + REGION_ALIGN, Advice::Collapse);
        }
    }
}
