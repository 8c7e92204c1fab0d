//! The inner loop that merges the replies of all links into the order of their requests.

use std::array::from_fn;

use super::lanes::{Cursors, GROUP, Lanes};
use crate::conveyor::layout::with_size;

/// Copies a reply of `size` bytes into `out` from the lane of each link in `order`, and returns how
/// many. It may stop early, but copies at least one reply if the first link has one and it fits.
pub(crate) fn merge(lanes: &mut Lanes, order: &[u16], out: &mut [u8], size: usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx512) = super::avx512::Avx512::for_lanes(lanes)
        && let count @ 1.. = avx512.merge(lanes, order, out)
    {
        return count;
    }
    with_size!(size, SIZE => merge_as::<SIZE>(lanes, order, out, size))
}

/// Replies have `SIZE` bytes, or `size` if `SIZE` is zero.
#[inline(never)]
fn merge_as<const SIZE: usize>(
    lanes: &mut Lanes,
    order: &[u16],
    out: &mut [u8],
    size: usize,
) -> usize {
    let size = if SIZE > 0 { SIZE } else { size };
    let mut cursors = lanes.cursors(size).expect("set by begin");
    let grouped = merge_groups::<GROUP>(&mut cursors, order, out, size);
    grouped + merge_groups::<1>(&mut cursors, &order[grouped..], &mut out[grouped * size..], size)
}

#[inline(always)]
fn merge_groups<const N: usize>(
    cursors: &mut Cursors<'_>,
    order: &[u16],
    out: &mut [u8],
    size: usize,
) -> usize {
    let mut count = 0;
    for (links, out) in order.as_chunks::<N>().0.iter().zip(out.chunks_exact_mut(N * size)) {
        let Some(replies) = cursors.claim::<N>(from_fn(|index| links[index].into())) else { break };
        for index in 0..N {
            out[index * size..][..size].copy_from_slice(replies[index]);
        }
        count += N;
    }
    count
}
