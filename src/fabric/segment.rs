//! The memory that the PEs of one machine share.
//!
//! It is one anonymous file (`memfd_create`). That has no name for another user to open, takes no
//! room in /dev/shm, and goes when the last process that maps it does. Pages cost nothing until they
//! are touched.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::ptr::NonNull;

use memmap2::{MmapOptions, MmapRaw, UncheckedAdvice};
use rustix::fs::{MemfdFlags, Mode};

use super::Region;
use super::control::Control;
use crate::error::size;
use crate::{Error, ErrorKind, Result};

/// Regions start on multiples of this, which every size of small page divides.
const ALIGN: usize = 2 << 20;

/// The sizes that fix a segment's layout: all the controls, then each PE's arena and heap.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sizes {
    pub pes: usize,
    pub heap: usize,
    pub arena: usize,
}

impl Sizes {
    fn controls(&self) -> usize {
        (self.pes * size_of::<Control>()).next_multiple_of(ALIGN)
    }

    fn stride(&self) -> usize {
        self.arena.next_multiple_of(ALIGN) + self.heap.next_multiple_of(ALIGN)
    }

    fn total(&self) -> usize {
        self.stride().saturating_mul(self.pes).saturating_add(self.controls())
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

pub(super) struct Segment {
    /// `sizes.total()` bytes long.
    memory: MmapRaw,
    pub sizes: Sizes,
}

impl Segment {
    /// Makes the file behind a segment.
    pub fn create(sizes: Sizes) -> Result<File> {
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

    /// Maps a file that [`Segment::create`] made with the same sizes.
    pub fn map(file: &File, sizes: Sizes) -> Result<Self> {
        let memory = MmapOptions::new().len(sizes.total()).map_raw(file);
        let memory = memory.map_err(|cause| sizes.refusal(cause))?;
        // A core dump would fault in every untouched page. Without the advice it is only slow.
        let _ = memory.advise(memmap2::Advice::DontDump);
        Ok(Self { memory, sizes })
    }

    pub fn controls(&self) -> &[Control] {
        // SAFETY: the mapping starts on a page with room for these, and `Control` is all atomics.
        unsafe { std::slice::from_raw_parts(self.memory.as_ptr().cast(), self.sizes.pes) }
    }

    pub fn base(&self, pe: usize, region: Region) -> NonNull<u8> {
        // SAFETY: `offset` lies inside the mapping, which is not at zero.
        unsafe { NonNull::new_unchecked(self.memory.as_mut_ptr().add(self.offset(pe, region))) }
    }

    /// Zeroes part of a region, and frees its whole pages.
    ///
    /// # Safety
    ///
    /// The range is inside the region, and no PE is using it.
    pub unsafe fn release(&self, pe: usize, region: Region, bytes: Range<usize>) {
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
            let (advice, start) = (UncheckedAdvice::Remove, self.offset(pe, region) + first);
            if self.memory.unchecked_advise_range(advice, start, last - first).is_err() {
                zero(first..last);
            }
        }
    }

    fn offset(&self, pe: usize, region: Region) -> usize {
        assert!(pe < self.sizes.pes);
        let start = self.sizes.controls() + pe * self.sizes.stride();
        match region {
            Region::Arena => start,
            Region::Heap => start + self.sizes.arena.next_multiple_of(ALIGN),
        }
    }
}
