//! Decides whether the PEs may each read a part of a file. On a cluster, one path can name a different
//! file on each node, and the parts together must be the lines of PE 0's file.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::Result;
use crate::error::print_diagnostic;
use crate::rma::Team;

/// The `f_type` of file systems that number their inodes alike for all their clients: NFS, Lustre, GPFS,
/// BeeGFS, Ceph and PanFS.
const SHARED_FILE_SYSTEMS: [u32; 6] =
    [0x6969, 0x0bd0_0bd0, 0x4750_4653, 0x1983_0326, 0x00c3_6400, 0xaad7_aaea];

/// A number that is equal on two PEs only if both have opened the very same file.
pub(super) fn identity(file: &File) -> io::Result<u64> {
    let facts = file.metadata()?;
    let times = [facts.mtime(), facts.mtime_nsec(), facts.ctime(), facts.ctime_nsec()];
    let is_shared = SHARED_FILE_SYSTEMS.contains(&(rustix::fs::fstatfs(file)?.f_type as u32));
    let disk = match is_shared {
        true => None,
        false => Some((std::fs::read("/proc/sys/kernel/random/boot_id")?, facts.dev())),
    };
    Ok(xxh3_64(format!("{:?}", (disk, facts.ino(), facts.len(), times)).as_bytes()))
}

/// PE 0's file, as every PE knows it.
pub(super) struct Original<'a> {
    pub path: &'a Path,
    pub size: u64,
    /// `None` if the file has no known [`identity`].
    pub identity: Option<u64>,
    /// The bytes in which the lines of a rank start.
    pub range_of: &'a dyn Fn(usize) -> Range<u64>,
    pub most_line_bytes: u64,
}

/// What a PE has under the path, in ascending order of usefulness.
const OTHER_SIZE: u64 = 0;
const NOTHING: u64 = 1;
const COPY: u64 = 2;
const ORIGINAL: u64 = 3;

impl Original<'_> {
    /// Collective: whether each PE's `own` file has the same lines in its range as the original.
    ///
    /// If all PEs have opened the original, nothing is read. Otherwise each PE with a copy hashes its
    /// range, and the PEs with the original share the work of hashing the same ranges there.
    pub fn matches(&self, team: &Team, own: Option<&File>) -> Result<bool> {
        let has = match own {
            _ if team.rank() == 0 => ORIGINAL,
            None => NOTHING,
            Some(file) if !file.metadata().is_ok_and(|it| it.len() == self.size) => OTHER_SIZE,
            Some(file) if identity(file).is_ok_and(|it| Some(it) == self.identity) => ORIGINAL,
            Some(_) => COPY,
        };
        let worst = team.min(has << 32 | team.rank() as u64)?;
        let different = match (worst >> 32, own) {
            (ORIGINAL, _) => None,
            (COPY, Some(own)) => self.first_different_copy(team, own, has == COPY)?,
            (OTHER_SIZE, _) => Some(worst & 0xffff_ffff),
            _ => return Ok(false),
        };
        if let (Some(rank), 0) = (different, team.rank()) {
            let (path, cure) = (self.path.display(), "so only PE 0's is read");
            let message = format!("{path}: PE 0 and PE {rank} have different files, {cure}");
            print_diagnostic("warning", message);
        }
        Ok(different.is_none())
    }

    /// Collective: the lowest rank whose range differs from the original's, or cannot be read.
    fn first_different_copy(&self, team: &Team, own: &File, is_copy: bool) -> Result<Option<u64>> {
        let copies = team.collect(is_copy.then_some(team.rank()).as_slice())?;
        let copies_before = copies.partition_point(|&rank| rank < team.rank());
        // A copy is hashed by its PE and by one PE with the original, so equal hashes cancel.
        let (first, step) = match is_copy {
            true => (copies_before, copies.len()),
            false => (team.rank() - copies_before, team.size() - copies.len()),
        };
        let mut hashes = vec![0; copies.len()];
        for index in (first..copies.len()).step_by(step) {
            let hash = self.hash(own, (self.range_of)(copies[index]));
            hashes[index] = hash.unwrap_or(is_copy.into());
        }
        team.reduce_with(&mut hashes, |one: u64, other| one ^ other)?;
        Ok(hashes.iter().position(|&rest| rest != 0).map(|index| copies[index] as u64))
    }

    /// Hashes all that decides the lines of a range: the byte before it, the range itself, and the rest
    /// of its last line.
    fn hash(&self, file: &File, range: Range<u64>) -> io::Result<u64> {
        const PIECE_BYTES: u64 = 256 << 10;
        let (mut hasher, mut buffer) = (Xxh3Default::new(), Vec::new());
        let last = range.end.saturating_sub(1);
        let limit = self.size.min(range.end + self.most_line_bytes + 1);
        let mut at = range.start.saturating_sub(1);
        while at < limit {
            buffer.resize(PIECE_BYTES.min(limit - at) as usize, 0);
            file.read_exact_at(&mut buffer, at)?;
            let inside = buffer.len().min(last.saturating_sub(at) as usize);
            if let Some(rest) = memchr::memchr2(b'\n', b'\r', &buffer[inside..]) {
                hasher.update(&buffer[..=inside + rest]);
                break;
            }
            hasher.update(&buffer);
            at += buffer.len() as u64;
        }
        Ok(hasher.digest())
    }
}
