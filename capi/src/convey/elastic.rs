//! bale's rules for elastic items: a pulled item can be put back, an item of the wrong size stays in
//! place, and a push is refused only for lack of buffer space. The engine moves the items.

use std::collections::{BTreeMap, VecDeque};

use windrow::raw::Untyped;

use super::AlignedBytes;

#[derive(Default)]
pub struct Elastic {
    /// The longest item that the program may push.
    pub bound: usize,
    /// The origin and the size of the item last taken from the engine, while the program can pull
    /// or unpull that item.
    last: Option<(usize, usize)>,
    /// Whether the program's next pull gives the item `last`.
    pub is_pending: bool,
    /// Holds the bytes of the item `last` until the program first pulls that item. A failed pull must leave the
    /// previous item where the program's pointer expects it.
    staged: AlignedBytes,
    is_staged: bool,
    /// For each destination, the items that the engine has not taken yet, as it moves one large item at a time. Small
    /// items wait here only to stay behind a large item. A destination with no such item has no entry.
    backlog: BTreeMap<usize, VecDeque<Vec<u8>>>,
    backlog_bytes: usize,
    /// Whether the program has said that it is done. The engine is told once the backlog is empty.
    pub is_done: bool,
}

impl Elastic {
    pub fn new(bound: usize) -> Self {
        Self { bound, ..Self::default() }
    }

    /// Returns false if there is no room. The backlog holds about as much as the conveyor's buffers.
    pub fn push(&mut self, engine: &mut Untyped, pe: usize, item: &[u8]) -> bool {
        if !self.backlog.contains_key(&pe) {
            let is_pushed = engine.push_elastic(pe, item);
            if is_pushed || !engine.is_large(item.len()) {
                return is_pushed;
            }
        }
        let has_room = self.backlog_bytes < engine.memory_bytes();
        if has_room {
            self.backlog_bytes += size_of::<Vec<u8>>() + item.len();
            self.backlog.entry(pe).or_default().push_back(item.to_vec());
        }
        has_room
    }

    /// The origin and the size of the next item, if all of the item has arrived.
    pub fn peek(&mut self, engine: &mut Untyped) -> Option<(usize, usize)> {
        if !self.is_pending {
            self.last = None;
            let (from, item) = engine.pull_elastic()?;
            self.staged.copy_from(&item);
            (self.last, self.is_staged, self.is_pending) = (Some((from, item.len())), true, true);
        }
        self.last
    }

    /// Pulls the item that [`Elastic::peek`] found, so that `held` has its bytes.
    pub fn take(&mut self, held: &mut AlignedBytes) {
        self.is_pending = false;
        if std::mem::take(&mut self.is_staged) {
            std::mem::swap(held, &mut self.staged);
        }
    }

    /// Puts back the item that was pulled last. Returns false if there is no such item.
    pub fn unpull(&mut self) -> bool {
        self.last.is_some() && !std::mem::replace(&mut self.is_pending, true)
    }

    /// Advances the engine, and returns whether the session goes on.
    pub fn advance(&mut self, engine: &mut Untyped, done: bool) -> bool {
        self.last.take_if(|_| !self.is_pending);
        self.backlog.retain(|&pe, items| {
            while let Some(item) = items.pop_front_if(|item| engine.push_elastic(pe, item)) {
                self.backlog_bytes -= size_of::<Vec<u8>>() + item.len();
            }
            !items.is_empty()
        });
        self.is_done = done;
        engine.advance(done && self.backlog.is_empty()) | self.is_pending
    }
}
