//! A channel's combining state: its type-erased combining table, and the policy that bypasses the
//! table while too few ops merge.

use std::any::Any;

/// Ops that are pushed one at a time enter the table in batches of this many.
pub(crate) const MAX_PENDING: usize = 256;
/// The merge rate is measured over windows of this many ops. Combining pays if at most one op in
/// three had to be sent.
const WINDOW: usize = 8192;
/// Each window that does not pay doubles the length of the bypass, up to this many windows.
const MAX_BYPASS_WINDOWS: u64 = 128;
/// A table that keeps getting ops is emptied anyway after this many polls.
const MAX_POLLS: u32 = 1024;

#[derive(Default)]
pub(crate) struct Combiner {
    /// The channel's `CombiningTable`. `None` before its first use, and while it is taken out.
    table: Option<Box<dyn Any>>,
    /// The number of ops in that table.
    held: usize,
    /// Ops that were pushed one at a time and are not yet in the table, in the backlog's format.
    pub pending: Vec<u8>,
    /// The number of ops in `pending`; at most `MAX_PENDING`.
    pub pending_ops: usize,
    /// The number of ops inserted in the current window.
    tried: usize,
    /// The number of ops that those insertions passed on to be sent.
    evicted: usize,
    /// While ops bypass the table: the channel's count of sent ops at which the bypass ends.
    bypass_until: Option<u64>,
    /// The length of the last bypass in windows, halved for each window that has paid since.
    bypass_windows: u64,
    /// `tried + pending_ops` at the last poll, and the number of polls since eviction was last due.
    polls: (usize, u32),
}

impl Combiner {
    /// The number of ops that wait to be merged.
    pub fn len(&self) -> usize {
        self.held + self.pending_ops
    }

    /// Takes the table out, so that the caller can use the table and the channel together. `new`
    /// makes the table on first use.
    pub fn take_table<T: Any>(&mut self, new: impl FnOnce() -> T) -> Box<T> {
        let table = self.table.take().map(|it| it.downcast().expect("a table has one type"));
        table.unwrap_or_else(|| Box::new(new()))
    }

    /// Puts the table back, with the number of ops that it now holds.
    pub fn put_table(&mut self, table: Box<dyn Any>, held: usize) {
        (self.table, self.held) = (Some(table), held);
    }

    #[inline(always)]
    pub fn is_bypassed(&self) -> bool {
        self.bypass_until.is_some()
    }

    /// Ends a bypass that has run its length. `sent` is the number of ops that the channel has
    /// sent.
    pub fn end_bypass_if_due(&mut self, sent: u64) {
        self.bypass_until.take_if(|until| sent >= *until);
    }

    /// Counts an insertion that took `ops` ops and passed on `outgoing`. Starts a bypass if that
    /// ends a window in which combining did not pay.
    pub fn record_insertion(&mut self, ops: usize, outgoing: usize, sent: u64) {
        (self.tried, self.evicted) = (self.tried + ops, self.evicted + outgoing);
        if self.tried >= WINDOW {
            let pays = 3 * self.evicted <= self.tried;
            let doubled = (2 * self.bypass_windows).clamp(1, MAX_BYPASS_WINDOWS);
            self.bypass_windows = if pays { self.bypass_windows / 2 } else { doubled };
            self.bypass_until = (!pays).then_some(sent + self.bypass_windows * WINDOW as u64);
            (self.tried, self.evicted) = (0, 0);
        }
    }

    /// Whether to empty the table now: if `all` is set, if no op has been pushed since the last
    /// poll, or after `MAX_POLLS` polls.
    pub fn is_due(&mut self, all: bool) -> bool {
        let ((before, polls), now) = (self.polls, self.tried + self.pending_ops);
        let is_due = all || before == now || polls >= MAX_POLLS;
        self.polls = (now, if is_due { 0 } else { polls + 1 });
        is_due && self.len() > 0
    }
}
