//! The inner loop of forwarding, compiled for each common size of item.

use std::array::from_fn;

use super::lanes::{Cursors, Lanes, ROUTED_GROUP};
use crate::conveyor::layout::{BufferLayout, TAG_BYTES, read_record, with_size, write_record};
use crate::conveyor::route::Step;

/// Copies tagged records to the lanes of their next hop, whose buffers have `layout`. Stops at the
/// first record whose lane has no room, and returns the records that were not copied.
pub(crate) fn forward<'a>(
    lanes: &mut Lanes,
    layout: &BufferLayout,
    records: &'a [u8],
    step: impl Step,
) -> &'a [u8] {
    let size = layout.item.item_bytes;
    with_size!(size, SIZE => match (layout.is_tagged(), layout.item.reply_bytes > 0) {
        (false, false) => forward_as::<SIZE, 0, false>(lanes, size, records, step),
        (false, true) => forward_as::<SIZE, 0, true>(lanes, size, records, step),
        (true, false) => forward_as::<SIZE, TAG_BYTES, false>(lanes, size, records, step),
        (true, true) => forward_as::<SIZE, TAG_BYTES, true>(lanes, size, records, step),
    })
}

/// Items have `SIZE` bytes, or `size` if `SIZE` is zero. On the next hop, tags have `TAG` bytes.
#[inline(never)]
fn forward_as<'a, const SIZE: usize, const TAG: usize, const REPLIES: bool>(
    lanes: &mut Lanes,
    size: usize,
    records: &'a [u8],
    step: impl Step,
) -> &'a [u8] {
    let size = if SIZE > 0 { SIZE } else { size };
    let cursors = &mut lanes.cursors(size + TAG).expect("set by begin");
    let rest = forward_groups::<ROUTED_GROUP, REPLIES>(cursors, records, size + TAG_BYTES, step);
    forward_groups::<1, REPLIES>(cursors, rest, size + TAG_BYTES, step)
}

#[inline(always)]
fn forward_groups<'a, const N: usize, const REPLIES: bool>(
    cursors: &mut Cursors<'_>,
    mut records: &'a [u8],
    record_bytes: usize,
    step: impl Step,
) -> &'a [u8] {
    while let Some((group, rest)) = records.split_at_checked(N * record_bytes) {
        let record = |index: usize| read_record(&group[index * record_bytes..][..record_bytes]);
        let links: [_; N] = from_fn(|index| step.forward(record(index).1).0);
        let Some(places) = cursors.claim(links) else { break };
        for (index, place) in places.into_iter().enumerate() {
            let (item, tag) = record(index);
            write_record(place, item, step.forward(tag).1);
        }
        if REPLIES {
            cursors.order.append(links);
        }
        records = rest;
    }
    records
}
