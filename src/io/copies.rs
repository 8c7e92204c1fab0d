//! Decides whether the PEs may each read a part of a file. On a cluster, one path can name a different
//! file on each node, and the parts together must be PE 0's file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::files::{Listed, identity};
use crate::Result;
use crate::error::print_diagnostic;
use crate::rma::Team;

const BLOCK_BYTES: u64 = 256 << 10;

/// What a PE has under a file's path. Any other number is the identity of a copy of the same size.
const ORIGINAL: u64 = 0;
const NOTHING: u64 = 1;
const OTHER_SIZE: u64 = 2;

fn look_at(file: &Listed, rank: usize) -> u64 {
    // Opening a named pipe would wait for a writer.
    let own = file.path().is_file().then(|| File::open(file.path()).ok()).flatten();
    match own {
        None => NOTHING,
        Some(own) if !own.metadata().is_ok_and(|it| it.len() == file.size) => OTHER_SIZE,
        Some(own) => match identity(&own).ok() {
            known @ Some(_) if known == file.identity => ORIGINAL,
            other => other.unwrap_or(rank as u64) | 1 << 63,
        },
    }
}

/// Collective: the positions in `files`, ascending, of those that PE 0 must read alone. `own` has the positions
/// of the files that this PE would read a part of.
///
/// If all PEs see PE 0's very files, nothing is read. Otherwise the PEs that see one copy, or the original,
/// share the work of hashing that file.
pub(super) fn unshared(team: &Team, files: &[Listed], own: &[usize]) -> Result<Vec<usize>> {
    let rank = team.rank();
    let views = own.iter().filter(|_| rank > 0);
    let views = views.map(|&file| [file as u64, look_at(&files[file], rank), rank as u64]);
    let views = Vec::from_iter(views);
    if team.sum(views.iter().filter(|view| view[1] != ORIGINAL).count())? == 0 {
        return Ok(Vec::new());
    }
    // For each file that some PE does not see as the original: the ranks with each view of that file.
    let mut readers = BTreeMap::<(usize, u64), Vec<usize>>::new();
    let mut views = team.collect(&views)?;
    views.sort_unstable();
    for views in views.chunk_by(|one, other| one[0] == other[0]) {
        if views.iter().any(|view| view[1] != ORIGINAL) {
            for &[file, view, rank] in [[views[0][0], ORIGINAL, 0]].iter().chain(views) {
                readers.entry((file as usize, view)).or_default().push(rank as usize);
            }
        }
    }
    let is_refused =
        |file: usize| readers.range((file, NOTHING)..=(file, OTHER_SIZE)).next().is_some();
    let mut hashes = Vec::from_iter(readers.iter().map(|(&(file, view), ranks)| {
        let Some(first) = ranks.iter().position(|&it| it == rank).filter(|_| !is_refused(file))
        else {
            return 0;
        };
        // A file that cannot be read must match no other.
        hash_blocks(&files[file], first, ranks.len()).unwrap_or(view ^ (rank as u64 + 1) << 32)
    }));
    team.reduce_with(&mut hashes, u64::wrapping_add)?;

    let (mut unshared, mut original, mut different) = (Vec::new(), 0, None);
    for ((&(file, view), ranks), hash) in readers.iter().zip(hashes) {
        if view == ORIGINAL {
            original = hash;
        } else if view <= OTHER_SIZE || hash != original {
            unshared.push(file);
            different = different.or((view != NOTHING).then_some((file, ranks[0])));
        }
    }
    if let (Some((file, other)), 0) = (different, rank) {
        let (path, cure) = (files[file].path().display(), "so only PE 0's is read");
        print_diagnostic(
            "warning",
            format!("{path}: PE 0 and PE {other} have different files, {cure}"),
        );
    }
    unshared.dedup();
    Ok(unshared)
}

/// The sum of the hashes of every `step`th block, from block `first` on.
fn hash_blocks(file: &Listed, first: usize, step: usize) -> io::Result<u64> {
    let (own, mut block, mut sum) = (File::open(file.path())?, Vec::new(), 0_u64);
    for start in (0..file.size).step_by(BLOCK_BYTES as usize).skip(first).step_by(step) {
        block.resize(BLOCK_BYTES.min(file.size - start) as usize, 0);
        own.read_exact_at(&mut block, start)?;
        sum = sum.wrapping_add(xxh3_64_with_seed(&block, start));
    }
    Ok(sum)
}
