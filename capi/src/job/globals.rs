//! Makes the program's global and static variables symmetric.
//!
//! The variables' pages are copied to a block of the heap, which is then mapped in their place. So
//! every fabric sees the variables as part of the heap, wherever the loader has put them on each PE.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use rustix::fs::SeekFrom;
use rustix::mm::{self, MapFlags, MremapFlags, ProtFlags};
use rustix::param::page_size;

use super::Segment;

const ACCESS: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// The executable's memory, in whole pages. The memory of shared libraries is not symmetric.
#[derive(Default)]
struct Image {
    /// Where the executable is loaded, and its program headers.
    base: u64,
    headers: &'static [libc::Elf64_Phdr],
    variables: Vec<Range<usize>>,
    constants: Vec<Range<usize>>,
}

static IMAGE: LazyLock<Image> = LazyLock::new(|| {
    let mut image = Image::default();
    // SAFETY: `read_image` expects a pointer to an `Image`, and `image` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(read_image), (&raw mut image).cast()) };
    image
});

/// Reads the first object that the loader lists, which is the executable, and stops the iteration.
unsafe extern "C" fn read_image(
    info: *mut libc::dl_phdr_info,
    _: usize,
    image: *mut c_void,
) -> c_int {
    // SAFETY: the loader passes a valid `info` with `dlpi_phnum` headers, and `image` is the
    // pointer to a live `Image` that was given to `dl_iterate_phdr`.
    let (image, base, headers) = unsafe {
        let headers = crate::slice((*info).dlpi_phdr, (*info).dlpi_phnum.into());
        (&mut *image.cast::<Image>(), (*info).dlpi_addr, headers)
    };
    (image.base, image.headers) = (base, headers);
    let of_kind = |kind: u32| {
        headers.iter().filter(move |header| header.p_type == kind).map(move |header| {
            let start = (base + header.p_vaddr) as usize;
            (start..start + header.p_memsz as usize, header.p_flags & libc::PF_W != 0)
        })
    };
    // The loader has made the whole pages of this range read-only.
    let sealed = of_kind(libc::PT_GNU_RELRO).next().map_or(0..0, |it| it.0);
    for (bytes, is_writable) in of_kind(libc::PT_LOAD) {
        let start = if bytes.contains(&sealed.start) { sealed.end } else { bytes.start };
        if is_writable && start < bytes.end {
            image
                .variables
                .push(start / page_size() * page_size()..bytes.end.next_multiple_of(page_size()));
        } else if !is_writable {
            image.constants.push(bytes);
        }
    }
    image.constants.push(sealed);
    1
}

/// The address that the executable's own addresses are relative to, and its program headers.
pub fn program_headers() -> (u64, &'static [libc::Elf64_Phdr]) {
    (IMAGE.base, IMAGE.headers)
}

/// The size of the block that the variables need.
pub fn bytes() -> usize {
    IMAGE.variables.iter().map(Range::len).sum()
}

/// Whether these bytes are constants of the program, which are the same on every PE that runs it.
pub fn is_constant(start: *const u8, bytes: usize) -> bool {
    let holds = |it: &Range<usize>| it.contains(&start.addr()) && bytes <= it.end - start.addr();
    IMAGE.constants.iter().any(holds)
}

/// The heap's file, and the offset in that file of each range of variables.
type Backing = (File, Vec<u64>);

/// Where the variables lie once they are shared.
static BACKING: Mutex<Option<Arc<Backing>>> = Mutex::new(None);

/// The pages of a range of variables that are not all zero, with their offsets. Zero pages need no
/// memory, and even reading a hole in a shared file would allocate a page.
fn used_pages(range: usize) -> impl Iterator<Item = (usize, &'static [u8])> {
    let (pages, backing) = (&IMAGE.variables[range], BACKING.lock().clone());
    let next_data = move |at: usize| match backing.as_deref() {
        Some((file, offsets)) => {
            let found = rustix::fs::seek(file, SeekFrom::Data(offsets[range] + at as u64));
            Some((found.ok()? - offsets[range]) as usize)
        }
        None => Some(at),
    };
    let starts = std::iter::successors(next_data(0), move |at| next_data(at + page_size()));
    starts.take_while(|&at| at < pages.len()).filter_map(|at| {
        // SAFETY: the executable's pages stay mapped until the process ends.
        let page: &[u64] =
            unsafe { crate::slice(with_exposed_provenance_mut(pages.start + at), page_size() / 8) };
        let is_used = page.iter().fold(0, |any, word| any | word) != 0;
        is_used.then(|| (at, windrow::bytemuck::cast_slice(page)))
    })
}

/// Moves the variables to the zeroed block at `offset` in a heap, which is at `heap` in `file`.
///
/// # Safety
///
/// The block starts on a page, and has [`bytes`] that nothing else uses. No thread writes a variable
/// meanwhile.
pub unsafe fn share((file, heap): (&File, usize), mut offset: usize) -> io::Result<Vec<Segment>> {
    let (mut segments, mut offsets) = (Vec::new(), Vec::new());
    for (range, pages) in IMAGE.variables.iter().enumerate() {
        let place = (heap + offset) as u64;
        for (at, page) in used_pages(range) {
            // rustix makes the system call directly. A sanitizer would intercept libc's `pwrite`, and
            // object to the reads between variables.
            if rustix::io::pwrite(file, page, place + at as u64)? < page.len() {
                return Err(io::ErrorKind::WriteZero.into());
            }
        }
        let (start, fixed) =
            (with_exposed_provenance_mut(pages.start), MapFlags::SHARED | MapFlags::FIXED);
        // SAFETY: the new pages hold the same bytes as the pages that they replace.
        unsafe { mm::mmap(start, pages.len(), ACCESS, fixed, file, place) }?;
        segments.push(Segment { start: pages.start, len: pages.len(), offset });
        offsets.push(place);
        offset += pages.len();
    }
    *BACKING.lock() = Some(Arc::new((file.try_clone()?, offsets)));
    Ok(segments)
}

thread_local! {
    /// During a fork: private copies of the variables, which the child would otherwise share.
    static COPIES: RefCell<Vec<*mut c_void>> = const { RefCell::new(Vec::new()) };
}

/// Registers the fork handlers. This runs before the program registers any, so these handlers are the
/// last to run before a fork and the first to run after a fork.
pub extern "C" fn guard_forks() {
    // SAFETY: the three handlers have no preconditions, and do nothing until the variables are shared.
    unsafe { libc::pthread_atfork(Some(copy), Some(discard), Some(adopt)) };
}

extern "C" fn copy() {
    let copy_of = |(range, pages): (usize, &Range<usize>)| {
        // SAFETY: the kernel chooses an unused address, and the mapping has room for each page.
        unsafe {
            let copy = mm::mmap_anonymous(null_mut(), pages.len(), ACCESS, MapFlags::PRIVATE);
            let copy = copy.expect("no memory for a fork's copy of the global variables");
            for (at, page) in used_pages(range) {
                let (from, to) = (page.as_ptr().cast::<u64>(), copy.byte_add(at).cast::<u64>());
                // Not `memcpy`, which a sanitizer watches.
                (0..page.len() / 8).for_each(|word| to.add(word).write_volatile(*from.add(word)));
            }
            copy
        }
    };
    if BACKING.lock().is_some() {
        COPIES.set(IMAGE.variables.iter().enumerate().map(copy_of).collect());
    }
}

extern "C" fn discard() {
    for (copy, pages) in COPIES.take().into_iter().zip(&IMAGE.variables) {
        // SAFETY: the function `copy` mapped exactly this range, and nothing refers to the range.
        let _ = unsafe { mm::munmap(copy, pages.len()) };
    }
}

extern "C" fn adopt() {
    for (copy, pages) in COPIES.take().into_iter().zip(&IMAGE.variables) {
        let (len, start) = (pages.len(), with_exposed_provenance_mut(pages.start));
        // SAFETY: the copy holds what the variables did at the fork, and the child has one thread.
        if unsafe { mm::mremap_fixed(copy, len, len, MremapFlags::MAYMOVE, start) }.is_err() {
            std::process::abort();
        }
    }
    BACKING.try_lock().map(|mut backing| backing.take());
}
