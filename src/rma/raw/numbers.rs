//! Reductions and scans of numbers that Rust has no type for.

use crate::Result;
use crate::rma::Team;

/// Merges the values of the second slice into those of the first.
type Merge<'a> = &'a dyn Fn(&mut [u8], &[u8]);

/// Runs `$body` with `$values` and `$merge` as those of arrays of `$size` bytes.
macro_rules! with_elements {
    ($size:expr, $values:ident, $merge:ident => $body:expr) => {
        with_elements!(@ $size, $values, $merge, $body, 1, 2, 4, 8, 16)
    };
    (@ $size:expr, $values:ident, $merge:ident, $body:expr, $($bytes:literal),*) => {
        match $size {
            $($bytes => {
                let $values: &mut [[u8; $bytes]] = bytemuck::cast_slice_mut($values);
                let $merge = &|own: &mut [[u8; $bytes]], other: &[[u8; $bytes]]| {
                    $merge(own.as_flattened_mut(), other.as_flattened())
                };
                $body
            })*
            _ => unreachable!("no number has this size"),
        }
    };
}

/// As [`Team::reduce`], for values of a size that is a power of two up to 16.
pub fn reduce(team: &Team, op: &str, size: usize, values: &mut [u8], merge: Merge) -> Result<()> {
    with_elements!(size, values, merge => team.reduce_by(op, values, merge, true))
}

/// As [`Team::inclusive_scan`] or [`Team::exclusive_scan`], for such values.
pub fn scan(
    team: &Team,
    is_inclusive: bool,
    size: usize,
    values: &mut [u8],
    add: Merge,
) -> Result<()> {
    with_elements!(size, values, add => team.scan(is_inclusive, values, add))
}
