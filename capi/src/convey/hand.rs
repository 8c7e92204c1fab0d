//! The buffers that the program has in hand, for the inline pushes and pulls of convey.h.

use std::ptr::{null, null_mut};

use super::{Conveyor, PULLS};

/// `struct windrow_hand`, with which a conveyor starts.
#[repr(C)]
pub struct Hand {
    item_bytes: usize,
    /// Zero if pushes need the library.
    destinations: usize,
    lanes: *mut [*mut u8; 2],
    /// Items that can be pulled. A buffer's last is never among them, as the buffer then goes back.
    next: *const u8,
    end: *const u8,
    /// That of `next` and those behind it; or null, if all are `from`.
    origins: *const u32,
    from: i64,
    /// Where `next` was when the engine last knew.
    known: *const u8,
}

impl Hand {
    pub const EMPTY: Self = Self {
        item_bytes: 0,
        destinations: 0,
        lanes: null_mut(),
        next: null(),
        end: null(),
        origins: null(),
        from: 0,
        known: null(),
    };

    /// For a session of plain items.
    pub fn new(item_bytes: usize, lanes: Option<*mut [[*mut u8; 2]]>) -> Self {
        let (destinations, lanes) =
            lanes.map_or((0, null_mut()), |lanes| (lanes.len(), lanes.cast()));
        Self { item_bytes, destinations, lanes, ..Self::EMPTY }
    }

    /// Zero unless items are plain.
    pub fn item_bytes(&self) -> usize {
        self.item_bytes
    }

    /// Takes the first of some items, and keeps the others but for the last.
    pub fn hold(&mut self, items: &[u8], origins: &[u32], from: usize) -> usize {
        let size = self.item_bytes;
        let others = items.get(size..items.len() - size).unwrap_or_default().as_ptr_range();
        (self.known, self.next, self.end, self.from) =
            (others.start, others.start, others.end, from as i64);
        self.origins = origins.get(1..).map_or(null(), <[u32]>::as_ptr);
        origins.first().map_or(from, |&origin| origin as usize)
    }
}

impl Conveyor {
    /// Tells the engine what has been pulled from the hand, and takes the rest back.
    pub(super) fn take_back(&mut self) {
        let Hand { item_bytes, next, end, known, .. } = &mut self.hand;
        let count = (next.addr() - known.addr()).checked_div(*item_bytes).unwrap_or(0);
        (*known, *end) = (*next, *next);
        self.engine.iter_mut().for_each(|engine| engine.skip(count));
        self.counts[PULLS] += count as i64;
    }
}
