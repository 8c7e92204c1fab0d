//! Typed pushes, inlined into the user's loop. `REPLIES` says whether the items are requests.

use bytemuck::Pod;

use super::engine::Engine;
use super::lanes::Format;

impl Engine<'_> {
    /// False if there is no room now.
    #[inline(always)]
    #[track_caller]
    pub(super) fn push<T: Pod, const REPLIES: bool>(
        &mut self,
        destination: usize,
        item: T,
    ) -> bool {
        self.sort::<T, REPLIES>(&mut Some((destination, item)).into_iter()).is_none()
            || self.push_into_next::<T, REPLIES>(destination, item)
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn push_into_next<T: Pod, const REPLIES: bool>(&mut self, destination: usize, item: T) -> bool {
        self.make_room(destination)
            && self.sort::<T, REPLIES>(&mut Some((destination, item)).into_iter()).is_none()
    }

    /// Pushes until `items` ends or one finds no room, which it returns.
    #[track_caller]
    pub(super) fn push_all<T: Pod, const REPLIES: bool>(
        &mut self,
        items: &mut impl Iterator<Item = (usize, T)>,
    ) -> Option<(usize, T)> {
        loop {
            let (destination, item) = self.fill::<T, REPLIES>(items)?;
            if !self.push_into_next::<T, REPLIES>(destination, item) {
                return Some((destination, item));
            }
        }
    }

    /// Pushes until one buffer has gone, so that the caller can turn to what has come. `waiting`
    /// holds an item that is taken but not pushed. Returns whether all are pushed.
    #[track_caller]
    pub(super) fn feed<T: Pod, const REPLIES: bool>(
        &mut self,
        items: &mut impl Iterator<Item = (usize, T)>,
        waiting: &mut Option<(usize, T)>,
    ) -> bool {
        if waiting.is_none() {
            *waiting = self.fill::<T, REPLIES>(items);
        }
        let Some((destination, item)) = *waiting else { return true };
        if self.push::<T, REPLIES>(destination, item) {
            *waiting = None;
        }
        false
    }

    /// Out of line, so that the compiler knows that buffers alias neither `items` nor `self`, and
    /// keeps the loop's state in registers.
    #[inline(never)]
    fn fill<T: Pod, const REPLIES: bool>(
        &mut self,
        items: &mut impl Iterator<Item = (usize, T)>,
    ) -> Option<(usize, T)> {
        self.sort::<T, REPLIES>(items)
    }

    /// Writes items to open buffers, and returns the first that has none with room.
    ///
    /// Outside a session no buffer is open, and a wrong destination has none, so neither needs a
    /// check here.
    #[inline(always)]
    fn sort<T: Pod, const REPLIES: bool>(
        &mut self,
        items: &mut impl Iterator<Item = (usize, T)>,
    ) -> Option<(usize, T)> {
        let (lanes, router) = (&mut self.outlet.lanes, &self.router);
        let mut pen = REPLIES.then(|| self.outlet.trail.pen());
        let mut note = |link| pen.iter_mut().for_each(|pen| pen.note(link));
        if let Some(mut cursors) = lanes.cursors(Format::new(size_of::<T>(), false)) {
            for (link, item) in items {
                if !cursors.write(link, bytemuck::bytes_of(&item), 0) {
                    return Some((link, item));
                }
                note(link);
            }
        } else if let Some(mut cursors) = lanes.cursors(Format::new(size_of::<T>(), true)) {
            let router = *router;
            for (destination, item) in items {
                match router.route(destination) {
                    Some((link, tag)) if cursors.write(link, bytemuck::bytes_of(&item), tag) => {
                        note(link)
                    }
                    _ => return Some((destination, item)),
                }
            }
        } else {
            return items.next();
        }
        None
    }
}
