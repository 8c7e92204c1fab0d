//! Pushes items of a fixed size, typed or not. `REPLIES` says whether the items are requests.

use std::collections::VecDeque;

use bytemuck::Pod;

use super::{Engine, State};
use crate::conveyor::sort::{self, ItemBytes};

/// With many links, `exchange` sends about this much between two advances. An advance scans every
/// link's flags, which costs as much as sorting a small buffer.
const BURST_BYTES: usize = 128 << 10;

/// The `(destination, item)` pairs of an `exchange` that have not been pushed.
pub(crate) struct ItemSource<I, T> {
    items: I,
    /// Pairs that were taken from `items`, and must be pushed before any other.
    taken: VecDeque<(usize, T)>,
    /// Whether `items` has returned `None`.
    ended: bool,
}

impl<I: Iterator<Item = (usize, T)>, T> ItemSource<I, T> {
    pub fn new(items: I) -> Self {
        Self { items, taken: VecDeque::new(), ended: false }
    }
}

impl Engine {
    /// Writes an item if its link has an open buffer with room.
    ///
    /// No buffer is open outside a session, and a wrong destination has no lane. Both cases return
    /// false here, so the fast path needs no check for them.
    #[inline(always)]
    pub fn write<T: ItemBytes, const REPLIES: bool>(
        &mut self,
        destination: usize,
        item: T,
    ) -> bool {
        sort::write_one::<T, REPLIES>(&mut self.sender.lanes, &self.first_step, (destination, item))
    }

    /// Writes an item, in the link's next buffer if need be. Returns false if the link has no
    /// credit. In a query that has failed, drops the item and returns true.
    #[inline(always)]
    #[track_caller]
    pub fn push<T: ItemBytes, const REPLIES: bool>(&mut self, destination: usize, item: T) -> bool {
        self.write::<T, REPLIES>(destination, item)
            || self.push_cold::<T, REPLIES>(destination, item)
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn push_cold<T: ItemBytes, const REPLIES: bool>(
        &mut self,
        destination: usize,
        item: T,
    ) -> bool {
        match self.make_room(destination) {
            true => self.write::<T, REPLIES>(destination, item),
            false if self.state == State::Complete => {
                self.runtime.progress.note_futile_poll();
                true
            }
            false => false,
        }
    }

    /// Writes `(destination, item)` pairs to open buffers until a buffer is nearly full or `items`
    /// ends, and returns whether `items` has ended. Pairs that were taken from `items` but not
    /// written are appended to `rest`, and must be pushed next.
    #[inline(always)]
    pub fn fill_groups<T: Pod, const REPLIES: bool>(
        &mut self,
        items: &mut impl Iterator<Item = (usize, T)>,
        rest: &mut VecDeque<(usize, T)>,
    ) -> bool {
        sort::scatter::<T, REPLIES>(&mut self.sender.lanes, self.first_step, items, rest)
    }

    /// Pushes from `source` until a few buffers have been sent, so that the caller can receive in
    /// between. Returns whether every item has been pushed.
    #[track_caller]
    pub fn push_from<T: Pod, const REPLIES: bool>(
        &mut self,
        source: &mut ItemSource<impl Iterator<Item = (usize, T)>, T>,
    ) -> bool {
        // The loop must not stop when a buffer is merely opened. A steady conveyor would then find
        // its other buffers idle, and send them nearly empty.
        let burst = (BURST_BYTES / self.plan.buffer_bytes).min(self.sender.links.len() / 4).max(1);
        let enough = self.buffers_sent() + burst as u64;
        loop {
            while let Some(&(destination, item)) = source.taken.front() {
                if !self.push::<T, REPLIES>(destination, item) {
                    return false;
                }
                source.taken.pop_front();
            }
            if source.ended || self.buffers_sent() >= enough || self.state == State::Complete {
                return source.ended;
            }
            source.ended = self.fill_groups::<T, REPLIES>(&mut source.items, &mut source.taken);
        }
    }

    /// The cursor of each destination's lane, for pushes that C inlines. `None` if records have
    /// tags.
    pub fn raw_lanes(&mut self) -> Option<*mut [[*mut u8; 2]]> {
        (!self.sender.layout.is_tagged()).then(|| self.sender.lanes.as_raw())
    }

    /// Reports a misuse unless `destination` is a rank of the team.
    #[inline]
    #[track_caller]
    pub fn check_destination(&self, destination: usize) {
        self.link_to(destination);
    }

    /// The first link on the route to a rank. A rank out of range is a misuse.
    #[inline]
    #[track_caller]
    pub(super) fn link_to(&self, destination: usize) -> usize {
        let Some(first_link) = self.first_step.link(destination) else {
            let ranks = self.ranks();
            let what = format_args!("destination {destination} is out of range for {ranks} PEs");
            self.runtime.misuse(what)
        };
        if self.plan.routes.hops == 1 { destination } else { first_link }
    }

    /// Opens an empty buffer for an item that did not fit. Returns false if the link has no credit, or
    /// if a failed query has ended the session.
    #[cold]
    #[track_caller]
    pub(super) fn make_room(&mut self, destination: usize) -> bool {
        if self.is_cut_off() {
            return false;
        } else if self.state != State::Working {
            self.wrong_state("push");
        }
        let has_room = self.sender.next_buffer(self.link_to(destination));
        self.refused |= !has_room;
        has_room
    }
}
