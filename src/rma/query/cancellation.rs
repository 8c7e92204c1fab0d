//! One PE's view of one query: its own error, and the error that all PEs agree on.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use super::Control;
use crate::rma::progress::ActiveQuery;
use crate::{Error, Result};

pub(in crate::rma) struct Query {
    control: Rc<Control>,
    /// The error with which this PE cancelled the query. An error that comes after the PE has seen a
    /// notice does not count, because a wait that was cut short may have caused it.
    own: RefCell<Option<Error>>,
    /// Whether `own` is the drop of unfinished work, which the program's real error is likely to follow.
    is_provisional: Cell<bool>,
    has_forwarded: Cell<bool>,
    /// Once the query has settled: the error that all PEs have agreed on.
    agreed: OnceCell<Error>,
}

impl Query {
    pub fn begin(control: &Rc<Control>) -> Rc<Self> {
        let (own, is_provisional, has_forwarded, agreed) = Default::default();
        let query =
            Rc::new(Self { control: control.clone(), own, is_provisional, has_forwarded, agreed });
        control.runtime().progress.begin_query(query.clone(), control.notice());
        query
    }

    /// Collective: ends a cancelled query. Returns the error that all PEs have agreed on.
    pub fn recover(&self) -> Error {
        let error = self.settle(&|| false).expect_err("no round is under way");
        self.control.recover();
        error
    }
}

impl ActiveQuery for Query {
    fn cancel(&self, error: Error, is_provisional: bool) {
        let is_first = !self.control.runtime().pe_state.mark_cancelled();
        if is_first || !is_provisional && self.is_provisional.get() {
            self.own.replace(Some(error));
            self.is_provisional.set(is_provisional);
        }
        self.forward_notice();
    }

    fn forward_notice(&self) {
        if !self.has_forwarded.replace(true) {
            self.control.notify_neighbours();
            self.control.runtime().progress.note_progress();
        }
    }

    fn settle(&self, has_message: &dyn Fn() -> bool) -> Result<()> {
        if self.agreed.get().is_none() {
            self.forward_notice();
            while self.control.any_message(has_message) {
                if has_message() {
                    return Ok(());
                }
            }
            self.is_provisional.set(false);
        }
        Err(self.agreed.get_or_init(|| self.control.first_error(self.own.take())).clone())
    }

    fn barrier(&self, what: &str) {
        self.control.barrier(what);
    }
}
