//! Typed pushes, inlined into the user's loop. `REPLIES` says whether the items are requests.

use std::collections::VecDeque;

use bytemuck::Pod;

use super::buffer::{TAG_BYTES, write_record};
use super::engine::Engine;
use super::lanes::{Cursors, GROUP, Lanes, ROUTED_GROUP};
use super::reply_order::{OrderWriter, ReplyOrder};
use super::sender::HopSender;
#[cfg(target_arch = "x86_64")]
use super::wide::Wide;

/// Larger items are not grouped: copying them costs more than grouping saves.
const MOST_GROUPED_BYTES: usize = 32;

/// The items of an `exchange` that are still to be pushed.
pub(super) struct Feed<I, T> {
    items: I,
    /// Taken from `items`, and next in turn.
    taken: VecDeque<(usize, T)>,
    ended: bool,
}

impl<I: Iterator<Item = (usize, T)>, T> Feed<I, T> {
    pub fn new(items: I) -> Self {
        Self { items, taken: VecDeque::new(), ended: false }
    }
}

impl Engine {
    /// False if there is no room now.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn push<T: Pod, const REPLIES: bool>(
        &mut self,
        destination: usize,
        item: T,
    ) -> bool {
        self.write::<T, REPLIES>(destination, item)
            || self.push_into_next::<T, REPLIES>(destination, item)
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn push_into_next<T: Pod, const REPLIES: bool>(&mut self, destination: usize, item: T) -> bool {
        self.make_room(destination) && self.write::<T, REPLIES>(destination, item)
    }

    /// Writes an item to its open buffer, if it has one with room.
    ///
    /// Outside a session no buffer is open, and a wrong destination has none, so neither needs a
    /// check here.
    #[inline(always)]
    pub(crate) fn write<T: Pod, const REPLIES: bool>(
        &mut self,
        destination: usize,
        item: T,
    ) -> bool {
        let (lanes, mut pen) = (&mut self.sender.lanes, self.sender.trail.pen::<REPLIES>());
        let group = [(destination, item)];
        match lanes.cursors(size_of::<T>()) {
            Some(mut cursors) => write_group(&mut cursors, &mut pen, &group, Some),
            None => lanes.cursors(size_of::<T>() + TAG_BYTES).is_some_and(|mut cursors| {
                write_group(&mut cursors, &mut pen, &group, |rank| self.first_step.link(rank))
            }),
        }
    }

    /// Pushes until about one buffer has gone, so that the caller can turn to what has come.
    /// Returns whether all are pushed.
    #[track_caller]
    pub(super) fn feed<T: Pod, const REPLIES: bool>(
        &mut self,
        feed: &mut Feed<impl Iterator<Item = (usize, T)>, T>,
    ) -> bool {
        // Opening a buffer is no reason to stop: a steady conveyor would send each as soon as it rested.
        let sent = self.sender.buffers;
        loop {
            while let Some(&(destination, item)) = feed.taken.front() {
                if !self.push::<T, REPLIES>(destination, item) {
                    return false;
                }
                feed.taken.pop_front();
            }
            if feed.ended || self.sender.buffers != sent {
                return feed.ended;
            }
            feed.ended = self.fill_groups::<T, REPLIES>(&mut feed.items, &mut feed.taken);
        }
    }

    /// As [`Engine::fill`], in the groups that suit the items.
    #[inline(always)]
    pub(crate) fn fill_groups<T: Pod, const REPLIES: bool>(
        &mut self,
        items: &mut impl Iterator<Item = (usize, T)>,
        rest: &mut VecDeque<(usize, T)>,
    ) -> bool {
        #[cfg(target_arch = "x86_64")]
        if Wide::takes(items)
            && let Some(wide) = Wide::suiting(&self.sender.lanes)
        {
            let HopSender { lanes, trail, .. } = &mut self.sender;
            return wide.sort::<T, REPLIES>(lanes, trail, items, rest);
        }
        match size_of::<T>() <= MOST_GROUPED_BYTES {
            true => self.fill::<T, REPLIES, GROUP, ROUTED_GROUP>(items, rest),
            false => self.fill::<T, REPLIES, 1, 1>(items, rest),
        }
    }

    /// Writes groups of `N` or `ROUTED` items to open buffers, and leaves the first that does not
    /// fit, or is not whole, in `rest`. Returns whether `items` has ended.
    #[inline(always)]
    fn fill<T: Pod, const REPLIES: bool, const N: usize, const ROUTED: usize>(
        &mut self,
        items: &mut impl Iterator<Item = (usize, T)>,
        rest: &mut VecDeque<(usize, T)>,
    ) -> bool {
        let (HopSender { lanes, trail, .. }, step) = (&mut self.sender, self.first_step);
        match lanes.cursors(size_of::<T>()) {
            Some(_) => write_groups::<T, N, 0, REPLIES>(lanes, trail, items, rest, Some),
            None => write_groups::<T, ROUTED, TAG_BYTES, REPLIES>(
                lanes,
                trail,
                items,
                rest,
                move |rank| step.link(rank),
            ),
        }
    }
}

/// It is out of line so that the compiler knows that buffers alias none of its arguments, and keeps
/// the loop's state in registers.
#[inline(never)]
fn write_groups<T: Pod, const N: usize, const TAG: usize, const REPLIES: bool>(
    lanes: &mut Lanes,
    trail: &mut ReplyOrder,
    items: &mut impl Iterator<Item = (usize, T)>,
    rest: &mut VecDeque<(usize, T)>,
    route: impl Fn(usize) -> Option<usize>,
) -> bool {
    let mut cursors = lanes.cursors(size_of::<T>() + TAG).expect("set by begin");
    let pen = &mut trail.pen::<REPLIES>();
    // The copy keeps the group itself in registers.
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
        if !write_group(&mut cursors, pen, &group, &route) {
            leave(group, N);
            return false;
        }
    }
}

/// Writes all of a group, or none of it.
#[inline(always)]
fn write_group<T: Pod, const N: usize, const REPLIES: bool>(
    cursors: &mut Cursors<'_>,
    pen: &mut OrderWriter<'_, REPLIES>,
    group: &[(usize, T); N],
    route: impl Fn(usize) -> Option<usize>,
) -> bool {
    let mut links = [0; N];
    for index in 0..N {
        let Some(link) = route(group[index].0) else { return false };
        links[index] = link;
    }
    let Some(places) = cursors.claim(links) else { return false };
    for (place, (destination, item)) in places.into_iter().zip(group) {
        write_record(place, bytemuck::bytes_of(item), *destination as u32);
    }
    pen.note(links);
    true
}
