//! Finds which PEs run the same executable. Only such PEs have their variables at the same offsets.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use windrow::{Pe, Result, raw};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::globals;

/// Collective: for each PE, whether it runs this PE's program. `None` if all do. Otherwise PE 0 prints a
/// warning.
///
/// PEs with equal build IDs run the same program. Builds that differ only in debugging information have different
/// IDs, and some linkers write none, so in other cases the PEs compare what their files load.
pub fn compare(pe: &Pe) -> Result<Option<Box<[bool]>>> {
    let id = build_id().map_or(0, xxh3_64);
    let mut extremes = [id, !id];
    pe.world().reduce_with(&mut extremes, u64::min)?;
    if extremes == [id, !id] && id != 0 {
        return Ok(None);
    }
    let own = hash_of_file().unwrap_or_else(|_| id ^ xxh3_64(header_bytes()));
    let all = pe.world().fcollect(&[own])?;
    let Some(other) = all.iter().position(|&hash| hash != own) else { return Ok(None) };
    if pe.rank() == 0 {
        let message = format!(
            "PE 0 and PE {other} run different programs, or different builds of one, so their global \
             and static variables are not symmetric; only the heap is"
        );
        raw::print_diagnostic("warning", message);
    }
    Ok(Some(all.iter().map(|&hash| hash == own).collect()))
}

fn header_bytes() -> &'static [u8] {
    let (_, headers) = globals::program_headers();
    // SAFETY: a program header is all integers, with no padding, and the loader keeps the headers mapped.
    unsafe { crate::slice(headers.as_ptr().cast(), size_of_val(headers)) }
}

/// The description in the executable's note of type `NT_GNU_BUILD_ID`.
fn build_id() -> Option<&'static [u8]> {
    let (base, headers) = globals::program_headers();
    headers.iter().filter(|header| header.p_type == libc::PT_NOTE).find_map(|header| {
        let start = std::ptr::with_exposed_provenance((base + header.p_vaddr) as usize);
        // SAFETY: a segment of notes lies within a loaded, read-only segment of the executable.
        let mut notes: &[u8] = unsafe { crate::slice(start, header.p_memsz as usize) };
        let align = header.p_align.max(4) as usize;
        loop {
            let word = |at| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
            let (name_end, length, kind) = (12 + word(0)?, word(4)?, word(8)?);
            let description = name_end.next_multiple_of(align);
            if kind == 3 && notes.get(12..name_end)? == b"GNU\0" {
                return notes.get(description..description + length);
            }
            notes = notes.get((description + length).next_multiple_of(align)..)?;
        }
    })
}

/// A hash of the executable's code, constants and initial values. This reads the file, because memory
/// also has relocations and a debugger's breakpoints.
fn hash_of_file() -> io::Result<u64> {
    let (mut file, (_, headers)) = (File::open("/proc/self/exe")?, globals::program_headers());
    let mut start = vec![0; size_of::<libc::Elf64_Ehdr>() + size_of_val(headers)];
    file.read_exact(&mut start)?;
    if !start.ends_with(header_bytes()) {
        return Err(io::Error::other("the file is the loader, which was run as a command"));
    }
    let of_kind = |kind| headers.iter().filter(move |header| header.p_type == kind);
    let (mut hasher, mut buffer) = (Xxh3Default::new(), vec![0; 1 << 16]);
    for segment in of_kind(libc::PT_LOAD) {
        hasher.update(&[segment.p_vaddr, segment.p_memsz].map(u64::to_ne_bytes).concat());
        // `strip` changes the file's header, and the notes have the build ID.
        let mut at = file.seek(SeekFrom::Start(segment.p_offset.max(start.len() as u64)))?;
        while let left @ 1.. = (segment.p_offset + segment.p_filesz).saturating_sub(at) {
            let piece = &mut buffer[..left.min(1 << 16) as usize];
            file.read_exact(piece)?;
            for note in of_kind(libc::PT_NOTE) {
                let [from, to] = [note.p_offset, note.p_offset + note.p_filesz]
                    .map(|offset| piece.len().min(offset.saturating_sub(at) as usize));
                piece[from..to].fill(0);
            }
            hasher.update(piece);
            at += piece.len() as u64;
        }
    }
    Ok(hasher.digest())
}
