//! The inner loop of forwarding, compiled for each common size of item.

use std::array::from_fn;

use super::buffer::{TAG_BYTES, read_record, with_size, write_record};
use super::lanes::{Cursors, ROUTED_GROUP};
use super::reply_order::OrderWriter;
use super::route::Step;
use super::sender::HopSender;

/// Writes tagged records to the lanes of their next hop until one is spent, and returns the rest.
pub(super) fn sort<'a>(sender: &mut HopSender, records: &'a [u8], step: impl Step) -> &'a [u8] {
    let frame = sender.frame;
    with_size!(frame.item_bytes, SIZE => match (frame.is_tagged(), frame.reply_bytes > 0) {
        (false, false) => sort_as::<SIZE, 0, false>(sender, records, step),
        (false, true) => sort_as::<SIZE, 0, true>(sender, records, step),
        (true, false) => sort_as::<SIZE, TAG_BYTES, false>(sender, records, step),
        (true, true) => sort_as::<SIZE, TAG_BYTES, true>(sender, records, step),
    })
}

#[inline(never)]
fn sort_as<'a, const SIZE: usize, const TAG: usize, const REPLIES: bool>(
    sender: &mut HopSender,
    records: &'a [u8],
    step: impl Step,
) -> &'a [u8] {
    let size = if SIZE > 0 { SIZE } else { sender.frame.item_bytes };
    let mut cursors = sender.lanes.cursors(size + TAG).expect("set by begin");
    let mut pen = sender.trail.pen::<REPLIES>();
    let rest =
        sort_groups::<ROUTED_GROUP, _>(&mut cursors, &mut pen, records, size + TAG_BYTES, step);
    sort_groups::<1, _>(&mut cursors, &mut pen, rest, size + TAG_BYTES, step)
}

#[inline(always)]
fn sort_groups<'a, const N: usize, const REPLIES: bool>(
    cursors: &mut Cursors<'_>,
    pen: &mut OrderWriter<'_, REPLIES>,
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
        pen.note(links);
        records = rest;
    }
    records
}
