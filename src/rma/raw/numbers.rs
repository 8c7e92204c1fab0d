//! Reductions and scans of the C library's numbers, which Rust sees only as bytes of a given size.

use crate::Result;
use crate::rma::Team;

/// Combines each value of the second slice into the value at the same index of the first.
type Merge<'a> = &'a dyn Fn(&mut [u8], &[u8]);

/// Runs `$body` with `$values` and `$merge` rebound to work on elements of type `[u8; $size]`.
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

/// As [`Team::reduce`], for values of `size` bytes: 1, 2, 4, 8 or 16. `op` names the operation.
pub fn reduce(team: &Team, op: &str, size: usize, values: &mut [u8], merge: Merge) -> Result<()> {
    let _caller = team.enter();
    with_elements!(size, values, merge => team.reduce_by(op, values, merge, true))
}

/// As [`Team::inclusive_scan`] or [`Team::exclusive_scan`], for values of `size` bytes: 1, 2, 4, 8
/// or 16.
pub fn scan(
    team: &Team,
    is_inclusive: bool,
    size: usize,
    values: &mut [u8],
    add: Merge,
) -> Result<()> {
    let _caller = team.enter();
    with_elements!(size, values, add => team.scan(is_inclusive, values, add))
}
