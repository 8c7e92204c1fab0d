//! The ops of a channel that wait to be combined, and whether trying that pays.

use std::any::Any;

use super::Combine;
use super::places::{Inserted, Places};

/// Ops that are pushed one by one go into the table so many at a time.
pub(super) const MOST_PENDING: usize = 256;
/// After so many ops, the table is judged: it pays if at most one in three has had to leave.
const WINDOW: usize = 8192;
/// A table that does not pay rests for twice as many windows each time, up to this.
const LONGEST_REST: u64 = 128;
/// A table that keeps being pushed to counts as at rest after so many looks.
const MOST_LOOKS: u32 = 1024;

#[derive(Default)]
pub(super) struct Table {
    /// `Places`, once an op has come and unless they are lent; and the ops in them.
    places: Option<Box<dyn Any>>,
    held: usize,
    /// Records like the backlog's of ops that were pushed one by one.
    pub pending: Vec<u8>,
    pub pending_ops: usize,
    /// Ops of this window, and those that have left in it.
    tried: usize,
    evicted: usize,
    /// While ops go past the table: the count of sent ops at which that ends.
    rests_until: Option<u64>,
    /// The windows of the last rest, halved for each that has paid since.
    rest: u64,
    /// The ops that had come at the last look, and the looks since the table was empty.
    looks: (usize, u32),
}

impl Table {
    pub fn len(&self) -> usize {
        self.held + self.pending_ops
    }

    pub fn lend<O: Combine>(&mut self, ranks: usize) -> Box<Places<O>> {
        let places = self.places.take().map(|it| it.downcast().expect("a table has one type"));
        places.unwrap_or_else(|| Box::new(Places::new(ranks)))
    }

    pub fn take_back<O: Combine>(&mut self, places: Box<Places<O>>) {
        self.held = places.len();
        self.places = Some(places);
    }

    #[inline(always)]
    pub fn is_resting(&self) -> bool {
        self.rests_until.is_some()
    }

    /// Ends a rest if it is time. `sent` counts the ops that the channel has sent.
    pub fn wake(&mut self, sent: u64) {
        self.rests_until.take_if(|until| sent >= *until);
    }

    /// Starts a rest, if this insertion ends a window in which the table did not pay.
    pub fn judge(&mut self, inserted: &Inserted, sent: u64) {
        (self.tried, self.evicted) = (self.tried + inserted.ops, self.evicted + inserted.leaving);
        if self.tried >= WINDOW {
            let pays = 3 * self.evicted <= self.tried;
            self.rest = if pays { self.rest / 2 } else { (2 * self.rest).clamp(1, LONGEST_REST) };
            self.rests_until = (!pays).then_some(sent + self.rest * WINDOW as u64);
            (self.tried, self.evicted) = (0, 0);
        }
    }

    /// Whether to evict every op now: if `all` are to go, or no more have come for a while.
    pub fn is_due(&mut self, all: bool) -> bool {
        let ((before, looks), now) = (self.looks, self.tried + self.pending_ops);
        let is_due = all || before == now || looks >= MOST_LOOKS;
        self.looks = (now, if is_due { 0 } else { looks + 1 });
        is_due && self.len() > 0
    }
}
