//! Lists the files that a program's paths name. PE 0 makes the list, and every PE gets it.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::File;
use std::hash::BuildHasher;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::LazyLock;

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};
use xxhash_rust::xxh3::xxh3_64;

use crate::encoding::{decode, encode};
use crate::rma::{Call, Team};
use crate::{Error, ErrorKind, Result, ulimit};

/// The `f_type` of file systems that number their inodes alike for all their clients: NFS, Lustre, GPFS,
/// BeeGFS, Ceph and PanFS.
const SHARED_FILE_SYSTEMS: [u32; 6] =
    [0x6969, 0x0bd0_0bd0, 0x4750_4653, 0x1983_0326, 0x00c3_6400, 0xaad7_aaea];

/// Tells this machine's disks from another's. A folder may have thousands of files, so this is read once.
static BOOT_ID: LazyLock<io::Result<Vec<u8>>> =
    LazyLock::new(|| std::fs::read("/proc/sys/kernel/random/boot_id"));

/// The result of parsing a line. The error says what is wrong; the caller adds the path and line.
pub(crate) type Parsed<T> = std::result::Result<T, String>;

/// An error that names the file and the line. Pass 0 as `line` for an error in the file as a whole.
pub(crate) fn input_error(path: &Path, line: u64, cause: impl Display) -> Error {
    let line = if line == 0 { String::new() } else { format!(":{line}") };
    Error::new(ErrorKind::Input, format!("{}{line}: {cause}", path.display()))
}

pub(super) fn unreadable(path: &Path, cause: io::Error) -> Error {
    input_error(path, 0, ulimit::describe(&cause))
}

/// A file as PE 0 sees it.
#[derive(Serialize, Deserialize)]
pub(super) struct Listed {
    path: Vec<u8>,
    /// Zero for a pipe, which PE 0 reads alone.
    pub size: u64,
    pub identity: Option<u64>,
}

impl Listed {
    pub fn path(&self) -> &Path {
        OsStr::from_bytes(&self.path).as_ref()
    }

    fn new(path: &Path) -> io::Result<Self> {
        let mut listed = Self { path: path.as_os_str().as_bytes().into(), size: 0, identity: None };
        // Opening a pipe may wait for its writer, which may be waiting until an earlier pipe has been read.
        if path != "/dev/stdin" && path.metadata()?.is_file() {
            let file = File::open(path)?;
            (listed.size, listed.identity) = (file.metadata()?.len(), identity(&file).ok());
        }
        Ok(listed)
    }
}

/// A number that is equal on two PEs only if both have opened the very same file.
pub(super) fn identity(file: &File) -> io::Result<u64> {
    let facts = file.metadata()?;
    let times = [facts.mtime(), facts.mtime_nsec(), facts.ctime(), facts.ctime_nsec()];
    let is_shared = SHARED_FILE_SYSTEMS.contains(&(rustix::fs::fstatfs(file)?.f_type as u32));
    let disk = match is_shared {
        true => None,
        false => Some((BOOT_ID.as_ref().map_err(io::Error::kind)?, facts.dev())),
    };
    Ok(xxh3_64(format!("{:?}", (disk, facts.ino(), facts.len(), times)).as_bytes()))
}

/// Collective: each path that is a file, and the files in each folder in the order of their names. Fails unless
/// all members pass the same paths.
pub(super) fn list(team: &Team, paths: &[impl AsRef<Path>]) -> Result<Vec<Listed>> {
    let paths = Vec::from_iter(paths.iter().map(AsRef::as_ref));
    let (arguments, text) = ([FxBuildHasher.hash_one(&paths)], format_args!(" {paths:?}"));
    team.sync_on(&Call { what: "reads", arguments: &arguments, text })?;
    let mut bytes = Vec::new();
    let mut encode_list = || {
        let mut files = Vec::new();
        paths.iter().try_for_each(|path| add(path, &mut files))?;
        encode(&files, &mut bytes)
    };
    team.agree(if team.rank() == 0 { encode_list() } else { Ok(()) })?;
    decode(&team.collect(&bytes)?)
}

fn add(path: &Path, files: &mut Vec<Listed>) -> Result<()> {
    let mut add = |path: &Path| {
        Listed::new(path).map(|file| files.push(file)).map_err(|cause| unreadable(path, cause))
    };
    if !path.is_dir() {
        return add(path);
    }
    // Hadoop and Spark give such names to markers, checksums and unfinished parts.
    let is_data = |entry: &DirEntry| !matches!(entry.file_name().as_bytes(), [b'_' | b'.', ..]);
    let entries = WalkDir::new(path).min_depth(1).follow_links(true).sort_by_file_name();
    let mut is_empty = true;
    for entry in entries.into_iter().filter_entry(is_data) {
        let entry = entry.map_err(|cause| input_error(path, 0, cause))?;
        if entry.file_type().is_file() {
            add(entry.path())?;
            is_empty = false;
        }
    }
    match is_empty {
        true => Err(input_error(path, 0, "the folder has no files, or only those named _* or .*")),
        false => Ok(()),
    }
}
