//! The segment: one mapping that holds the memory of all PEs of a machine.
//!
//! A segment is an anonymous file (`memfd_create`). The file has no name for another user to open,
//! takes no room in /dev/shm, and is freed with the last process that has it. Its pages cost
//! nothing until they are touched.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::ptr::NonNull;
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use rustix::fs::{MemfdFlags, Mode, SealFlags};
use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

use super::control::Control;
use crate::error::size;
use crate::fabric::Region;
use crate::{Error, ErrorKind, Result};

/// Regions start on multiples of this, which is a huge page and a multiple of every base page size.
pub(crate) const REGION_ALIGN: usize = 2 << 20;

/// The addresses that a process tries for its own heap, in order. C programs send each other
/// pointers into the heap, which works only if the heap has the same address on every PE.
///
/// Linux and AddressSanitizer leave terabytes free around 64 TiB. ThreadSanitizer and kernels with
/// 39-bit addresses allow 256 GiB, and valgrind allows 32 GiB.
const HEAP_ADDRESSES: [usize; 3] = [64 << 40, 256 << 30, 32 << 30];

/// Once a file has these seals its size is fixed, so no process can truncate it under a mapping.
const SEALS: SealFlags = SealFlags::SHRINK.union(SealFlags::GROW).union(SealFlags::SEAL);

/// The alignment of a process's own heap: enough for any block that fits in the heap, up to 1 GiB.
pub(crate) fn heap_align(heap_bytes: usize) -> usize {
    heap_bytes.next_power_of_two().clamp(REGION_ALIGN, 1 << 30)
}

/// Whether valgrind runs this process. Valgrind preloads a library of its own into its client.
pub(crate) fn is_under_valgrind() -> bool {
    static IS_PRELOADED: LazyLock<bool> = LazyLock::new(|| {
        std::env::var("LD_PRELOAD").is_ok_and(|libraries| libraries.contains("vgpreload_core"))
    });
    *IS_PRELOADED
}

/// The sizes that fix a segment's layout: all control blocks, then each PE's arena and heap.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub pes: usize,
    pub heap: usize,
    pub arena: usize,
    /// A hash of these sizes and of all else that the PEs of a machine must agree on.
    pub hash: u64,
}

impl Layout {
    fn controls(&self) -> usize {
        (self.pes * size_of::<Control>()).next_multiple_of(REGION_ALIGN)
    }

    fn stride(&self) -> usize {
        self.arena.next_multiple_of(REGION_ALIGN) + self.heap.next_multiple_of(REGION_ALIGN)
    }

    /// The size of the file.
    pub fn total(&self) -> usize {
        self.stride().saturating_mul(self.pes).saturating_add(self.controls())
    }

    /// The address space to reserve, so that the file fits at any alignment of a heap.
    pub fn room(&self) -> usize {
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
        let (pes, [total, heap, arena]) =
            (self.pes, [self.total(), self.heap, self.arena].map(size));
        let limit = getrlimit(Resource::As).current.map_or(String::new(), |bytes| {
            format!(", under the limit of {} on address space (ulimit -v)", size(bytes as usize))
        });
        let message = format!(
            "cannot map {total} of shared memory for {pes} PEs: {cause}{limit}; \
             lower SHMEM_SYMMETRIC_SIZE ({heap}) or WINDROW_ARENA_SIZE ({arena})"
        );
        Error::new(ErrorKind::Memory, message)
    }
}

pub(crate) struct Segment {
    /// The start of the reserved address space, which is `layout.room()` bytes long.
    reserved: *mut u8,
    /// Where the file is mapped inside the reservation: on a multiple of `REGION_ALIGN`, as huge
    /// pages need.
    memory: *mut u8,
    file: File,
    layout: Layout,
    /// What the memory meter has counted for the blocks of the PEs in this process.
    pub block_bytes: AtomicUsize,
}

// SAFETY: the mapping belongs to the process, and a segment gives out only atomics and raw
// pointers.
unsafe impl Send for Segment {}
// SAFETY: a shared segment gives out only atomics and raw pointers.
unsafe impl Sync for Segment {}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: `map` reserved exactly this range, and whatever points into it keeps the segment
        // alive.
        let _ = unsafe { mm::munmap(self.reserved.cast(), self.layout.room()) };
    }
}

impl Segment {
    /// Makes a new segment, and maps it for the first PE of the machine.
    pub fn create(layout: Layout) -> Result<Self> {
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let file = rustix::fs::memfd_create("windrow", flags).map_err(|cause| {
            let cause = crate::ulimit::describe(&cause.into());
            Error::new(ErrorKind::Memory, format!("cannot make shared memory: {cause}"))
        })?;
        let file = File::from(file);
        let create = || -> io::Result<File> {
            // Growing a file past this limit would kill the process with a signal.
            let limit = getrlimit(Resource::Fsize).current;
            if limit.is_some_and(|limit| limit < layout.total() as u64) {
                return Err(io::Error::other("that is over the limit on file size (ulimit -f)"));
            }
            rustix::fs::fchmod(&file, Mode::RUSR | Mode::WUSR)?;
            file.set_len(layout.total() as u64)?;
            rustix::fs::fcntl_add_seals(&file, SEALS)?;
            Ok(file)
        };
        let segment = Self::map(create().map_err(|cause| layout.refusal(cause))?, layout, 0)?;
        segment.controls()[0].layout_hash.store(layout.hash, Release);
        Ok(segment)
    }

    /// Maps another process's segment for the PE at index `own`. Fails unless `file` is a segment,
    /// and was created with the same layout.
    pub fn open(file: File, layout: Layout, own: usize) -> Result<Self> {
        let refuse = |message: &str| Err(Error::new(ErrorKind::Launch, message));
        if !rustix::fs::fcntl_get_seals(&file).is_ok_and(|seals| seals.contains(SEALS)) {
            return refuse("the machine's first PE named a file that is not its shared memory");
        } else if file.metadata()?.len() != layout.total() as u64 {
            return refuse("the PEs disagree on the size of their memory");
        }
        let segment = Self::map(file, layout, own)?;
        if segment.controls()[0].layout_hash.load(Acquire) != layout.hash {
            return refuse("the PEs disagree on the layout of their job");
        }
        Ok(segment)
    }

    /// `file` is sealed at the layout's total size. The heap at index `own` gets [`heap_align`].
    fn map(file: File, layout: Layout, own: usize) -> Result<Self> {
        let (total, refusal) =
            (layout.total(), |cause: rustix::io::Errno| layout.refusal(cause.into()));
        let (heap, align) = (layout.offset(own, Region::Heap), heap_align(layout.heap));
        let starts = HEAP_ADDRESSES.into_iter().filter_map(|address| address.checked_sub(heap));
        let reserved = reserve(layout.room(), starts).map_err(refusal)?;
        let memory = reserved.map_addr(|address| (address + heap).next_multiple_of(align) - heap);
        let segment = Self { reserved, memory, file, layout, block_bytes: AtomicUsize::new(0) };
        // Valgrind's leak check reads every mapping that is both readable and writable, and reading a
        // hole in the file allocates a page. The processor lets a program read what it may write.
        let read = if is_under_valgrind() { ProtFlags::empty() } else { ProtFlags::READ };
        let (access, fixed) = (read | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED);
        // SAFETY: the mapping replaces only part of the reservation, which nothing points into yet.
        unsafe { mm::mmap(memory.cast(), total, access, fixed, &segment.file, 0) }
            .map_err(refusal)?;
        segment.advise(0..total, Advice::DontDump);
        Ok(segment)
    }

    /// The file, for other processes to [open](Self::open).
    pub fn file(&self) -> &File {
        &self.file
    }

    /// The bytes of the file that have been touched, by any process.
    pub fn resident_bytes(&self) -> usize {
        self.file.metadata().map_or(self.layout.total(), |file| file.blocks() as usize * 512)
    }

    /// The control blocks of the machine's PEs, in order of rank.
    pub fn controls(&self) -> &[Control] {
        // SAFETY: the mapping starts on a page boundary with room for these blocks, and any bytes
        // are a valid `Control`, which consists of atomics and padding.
        unsafe { std::slice::from_raw_parts(self.memory.cast(), self.layout.pes) }
    }

    /// The memory of the PE at `index` among the machine's PEs.
    pub fn partition(&self, index: usize) -> Partition<'_> {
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

/// Reserves `bytes` of address space at the first of `starts` that is free, or else anywhere.
fn reserve(bytes: usize, starts: impl Iterator<Item = usize>) -> rustix::io::Result<*mut u8> {
    let near = |start: usize| {
        let hint = std::ptr::without_provenance_mut(start);
        // SAFETY: without `MAP_FIXED` the address is only a hint, so no mapping is replaced.
        unsafe { mm::mmap_anonymous(hint, bytes, ProtFlags::empty(), MapFlags::PRIVATE) }
    };
    for start in starts {
        match near(start) {
            Ok(reserved) if reserved.addr() == start => return Ok(reserved.cast()),
            // SAFETY: this range has just been mapped, and nothing points into it.
            Ok(elsewhere) => unsafe { mm::munmap(elsewhere, bytes) }?,
            Err(_) => {}
        }
    }
    Ok(near(0)?.cast())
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
pub(crate) struct Partition<'a> {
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
        let Layout { heap, arena, .. } = self.segment.layout;
        if region == Region::Heap { heap } else { arena }
    }

    pub fn control(self) -> &'a Control {
        &self.segment.controls()[self.index]
    }

    /// The segment's file, and the offset of a region in the file.
    pub fn file(self, region: Region) -> (&'a File, usize) {
        (&self.segment.file, self.segment.layout.offset(self.index, region))
    }

    /// Backs the huge pages that lie wholly in part of a region, as far as the system allows.
    pub fn prefer_huge_pages(self, region: Region, bytes: Range<usize>) {
        assert!(bytes.end <= self.len(region));
        let (_, offset) = self.file(region);
        let pages = bytes.start.div_ceil(REGION_ALIGN)..bytes.end / REGION_ALIGN;
        for start in pages.map(|page| offset + page * REGION_ALIGN) {
            // The kernel makes a huge page only where a small page exists already.
            self.segment.advise(start..start + 1, Advice::Populate);
            self.segment.advise(start..start + REGION_ALIGN, Advice::Collapse);
        }
    }
}

#[test]
fn only_a_segment_of_the_same_layout_is_opened() {
    let layout = Layout { pes: 2, heap: 4 << 20, arena: 2 << 20, hash: 1 };
    let (segment, plain) = (Segment::create(layout).unwrap(), tempfile::tempfile().unwrap());
    let open = |file: &File, layout| Segment::open(file.try_clone().unwrap(), layout, 1).is_ok();
    plain.set_len(layout.total() as u64).unwrap();
    assert!(open(&segment.file, layout) && segment.file.set_len(0).is_err());
    assert!(!open(&plain, Layout { hash: 0, ..layout }));
    assert!(!open(&segment.file, Layout { pes: 3, ..layout }));
    assert!(!open(&segment.file, Layout { heap: 2 << 20, arena: 4 << 20, hash: 2, ..layout }));
}
