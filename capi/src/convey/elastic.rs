//! bale's rules for pulling elastic items: a pulled item can be put back, and an item of the wrong
//! size stays in place. The engine moves the items, whatever their size.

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
    /// Holds the item `last` until the program first pulls it. A pull that fails must leave the
    /// previous item where the program's pointer expects it.
    staged: AlignedBytes,
    is_staged: bool,
}

impl Elastic {
    pub fn new(bound: usize) -> Self {
        Self { bound, ..Self::default() }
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
        engine.advance(done) | self.is_pending
    }
}
