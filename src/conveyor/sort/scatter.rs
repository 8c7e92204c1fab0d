//! Writes a program's items to the lanes of the first hop. This code is compiled into the
//! program's own loop.
//!
//! On one hop, records have no tag and an item's link is its destination. On several hops, records
//! are tagged with the destination and a [`FirstStep`] finds the link. The size of the lanes'
//! records tells which case holds.

use std::collections::VecDeque;

use bytemuck::Pod;

#[cfg(target_arch = "x86_64")]
use super::avx512::Avx512;
use super::lanes::{Cursors, GROUP, Lanes, ROUTED_GROUP};
use crate::conveyor::layout::{TAG_BYTES, write_record};
use crate::conveyor::route::FirstStep;

/// Larger items are not grouped: copying them costs more than grouping saves.
const MOST_GROUPED_BYTES: usize = 32;

/// An item to push. It is passed by value, so that a typed item can stay in registers.
pub(crate) trait ItemBytes: Copy {
    fn bytes(&self) -> &[u8];
}

impl<T: Pod> ItemBytes for T {
    #[inline(always)]
    fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(self)
    }
}

/// An item whose size is known only at run time.
#[derive(Clone, Copy)]
pub(crate) struct UntypedItem<'a>(pub &'a [u8]);

impl ItemBytes for UntypedItem<'_> {
    #[inline(always)]
    fn bytes(&self) -> &[u8] {
        self.0
    }
}

/// Writes one item, and returns false if its lane does not exist or has no room.
#[inline(always)]
pub(crate) fn write_one<T: ItemBytes, const REPLIES: bool>(
    lanes: &mut Lanes,
    step: &FirstStep,
    entry: (usize, T),
) -> bool {
    let size = entry.1.bytes().len();
    match lanes.cursors(size) {
        Some(mut cursors) => write_group::<T, _, REPLIES>(&mut cursors, &[entry], Some),
        None => lanes.cursors(size + TAG_BYTES).is_some_and(|mut cursors| {
            write_group::<T, _, REPLIES>(&mut cursors, &[entry], |rank| step.link(rank))
        }),
    }
}

/// Writes `(destination, item)` pairs until a lane runs low or `items` ends, and returns whether
/// `items` has ended. Pairs that were taken from `items` but not written are appended to `rest`.
#[inline(always)]
pub(crate) fn scatter<T: Pod, const REPLIES: bool>(
    lanes: &mut Lanes,
    step: FirstStep,
    items: &mut impl Iterator<Item = (usize, T)>,
    rest: &mut VecDeque<(usize, T)>,
) -> bool {
    #[cfg(target_arch = "x86_64")]
    if Avx512::suits_items(items)
        && let Some(avx512) = Avx512::for_lanes(lanes)
    {
        return avx512.scatter::<T, REPLIES>(lanes, items, rest);
    }
    let (is_direct, route) = (lanes.cursors(size_of::<T>()).is_some(), move |rank| step.link(rank));
    // The outer test is a constant, so only two of the four loops are compiled for a type.
    if const { size_of::<T>() <= MOST_GROUPED_BYTES } {
        match is_direct {
            true => write_groups::<T, GROUP, 0, REPLIES>(lanes, items, rest, Some),
            false => write_groups::<T, ROUTED_GROUP, TAG_BYTES, REPLIES>(lanes, items, rest, route),
        }
    } else {
        match is_direct {
            true => write_groups::<T, 1, 0, REPLIES>(lanes, items, rest, Some),
            false => write_groups::<T, 1, TAG_BYTES, REPLIES>(lanes, items, rest, route),
        }
    }
}

/// Writes groups of `N` items with tags of `TAG` bytes. The first group that does not fit, or is
/// not whole, goes to `rest`. Returns whether `items` has ended.
///
/// The function is out of line so that the compiler knows that the buffers alias none of the
/// arguments, and keeps the loop's state in registers.
#[inline(never)]
fn write_groups<T: Pod, const N: usize, const TAG: usize, const REPLIES: bool>(
    lanes: &mut Lanes,
    items: &mut impl Iterator<Item = (usize, T)>,
    rest: &mut VecDeque<(usize, T)>,
    route: impl Fn(usize) -> Option<usize>,
) -> bool {
    let mut cursors = lanes.cursors(size_of::<T>() + TAG).expect("set by begin");
    // Borrowing a copy of the group lets the group itself stay in registers.
    let mut leave = |group: [(usize, T); N], count| rest.extend(&{ group }[..count]);
    loop {
        let mut group = [(0, T::zeroed()); N];
        for count in 0..N {
            let Some(next) = items.next() else {
                leave(group, count);
                return true;
            };
            group[count] = next;
        }
        if !write_group::<T, _, REPLIES>(&mut cursors, &group, &route) {
            leave(group, N);
            return false;
        }
    }
}

/// Writes all the items of a group and returns true, or writes none.
#[inline(always)]
fn write_group<T: ItemBytes, const N: usize, const REPLIES: bool>(
    cursors: &mut Cursors<'_>,
    group: &[(usize, T); N],
    route: impl Fn(usize) -> Option<usize>,
) -> bool {
    let mut links = [0; N];
    for index in 0..N {
        let Some(link) = route(group[index].0) else { return false };
        links[index] = link;
    }
    let Some(records) = cursors.claim(links) else { return false };
    for (record, (destination, item)) in records.into_iter().zip(group) {
        write_record(record, item.bytes(), *destination as u32);
    }
    if REPLIES {
        cursors.order.append(links);
    }
    true
}
