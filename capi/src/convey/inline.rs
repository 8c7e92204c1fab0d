//! The state through which convey.h pushes and pulls without calling the library.

use std::ptr::{null, null_mut};

use super::{Conveyor, PULLS};

/// `struct windrow_hand` of convey.h. The layout of every field before `synced` is ABI.
#[repr(C)]
pub struct InlineState {
    item_bytes: usize,
    /// The length of `lanes`; zero if every push must call the library.
    destinations: usize,
    /// For each destination, the start and the end of the room in the engine's open buffer.
    lanes: *mut [*mut u8; 2],
    /// `next..end` is the items that the header may pull. The last item of a buffer is never among
    /// them: the library must copy that item, since the buffer then goes back to its sender.
    next: *const u8,
    end: *const u8,
    /// The origins of the items from `next` on; null if the origin of every item is `from`.
    origins: *const u32,
    from: i64,
    /// The value of `next` when the engine was last told of the header's pulls.
    synced: *const u8,
}

impl InlineState {
    pub const EMPTY: Self = Self {
        item_bytes: 0,
        destinations: 0,
        lanes: null_mut(),
        next: null(),
        end: null(),
        origins: null(),
        from: 0,
        synced: null(),
    };

    /// The state for a session whose items have one size and get no reply.
    pub fn new(item_bytes: usize, lanes: Option<*mut [[*mut u8; 2]]>) -> Self {
        let (destinations, lanes) =
            lanes.map_or((0, null_mut()), |lanes| (lanes.len(), lanes.cast()));
        Self { item_bytes, destinations, lanes, ..Self::EMPTY }
    }

    /// The size of an item; zero if the conveyor is dormant, elastic or a biconveyor.
    pub fn item_bytes(&self) -> usize {
        self.item_bytes
    }

    /// Lets the header pull `items`, except for the first and the last. Returns the origin of the
    /// first item, which the library pulls itself.
    pub fn expose(&mut self, items: &[u8], origins: &[u32], from: usize) -> usize {
        let size = self.item_bytes;
        let others = items.get(size..items.len() - size).unwrap_or_default().as_ptr_range();
        (self.synced, self.next, self.end, self.from) =
            (others.start, others.start, others.end, from as i64);
        self.origins = origins.get(1..).map_or(null(), <[u32]>::as_ptr);
        origins.first().map_or(from, |&origin| origin as usize)
    }
}

impl Conveyor {
    /// Tells the engine how many items the header has pulled, and withdraws the remaining items
    /// from the header.
    pub(super) fn sync_inline_pulls(&mut self) {
        let InlineState { item_bytes, next, end, synced, .. } = &mut self.inline;
        let count = (next.addr() - synced.addr()).checked_div(*item_bytes).unwrap_or(0);
        (*synced, *end) = (*next, *next);
        self.engine.iter_mut().for_each(|engine| engine.skip(count));
        self.counts[PULLS] += count as i64;
    }
}
