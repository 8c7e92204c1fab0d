//! Runs a part of the program as a query. `rma/query` says how a query is cancelled.

use std::any::Any;
use std::error::Error as StdError;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe, Location};
use std::rc::Rc;

use super::Pe;
use crate::fabric::panic_error;
use crate::rma::Call;
use crate::rma::progress::ActiveQuery;
use crate::rma::query::{Control, Query};
use crate::{Error, ErrorKind, Result};

impl Pe {
    /// Collective: runs `body` as a query, which succeeds on all PEs or fails on all. If `body`
    /// returns an error, panics or misuses the library on any PE, the others stop waiting, whatever
    /// they are waiting for. What was in flight is discarded, and the job goes on.
    ///
    /// ```
    /// use windrow::{Conveyor, Error, ErrorKind};
    ///
    /// windrow::run_threads(3, |pe| {
    ///     let failed = pe.query(|pe| match pe.rank() {
    ///         1 => Err(Error::new(ErrorKind::Other, "out of coffee")),
    ///         _ => Conveyor::<u64>::new(pe.world())?.exchange([(1, 7)], |_| {}),
    ///     });
    ///     assert_eq!(failed.unwrap_err().to_string(), "PE 1: out of coffee");
    ///     assert_eq!(pe.query(|pe| pe.world().sum(1))?, 3);
    ///     Ok(())
    /// })?;
    /// # windrow::Result::Ok(())
    /// ```
    ///
    /// The PE that failed gets its own error back. The others get an [`Error`] with that error's text,
    /// converted to `E`. If several PEs fail, all get the error of one of those.
    ///
    /// PEs wait for each other before `body` runs, and that wait is never reported as a stall. A query
    /// inside another is an error. docs/embedding.md says what each call does once its query has failed.
    ///
    /// Under a launcher, [`run`](crate::run) ends the job at any panic, even in a query. A
    /// [`Job`](crate::Job) does not.
    #[track_caller]
    pub fn query<'pe, R, E: From<Error> + Display + 'static>(
        &'pe self,
        body: impl FnOnce(&'pe Pe) -> std::result::Result<R, E>,
    ) -> std::result::Result<R, E> {
        self.query_at(Location::caller(), body)
    }

    /// As [`Pe::query`], which the program has called at `site`.
    pub(crate) fn query_at<'pe, R, E: From<Error> + Display + 'static>(
        &'pe self,
        site: &'static Location<'static>,
        body: impl FnOnce(&'pe Pe) -> std::result::Result<R, E>,
    ) -> std::result::Result<R, E> {
        let query = self.begin_query(site)?;
        let (error, own) = match panic::catch_unwind(AssertUnwindSafe(|| body(self))) {
            Ok(Ok(value)) => match self.end_query(site) {
                Ok(()) => return Ok(value),
                Err(error) => (error, None),
            },
            Ok(Err(own)) => {
                // An `Error` is returned as all PEs get it, with the PE's number.
                (to_error(&own), Some(own).filter(|own| !(own as &dyn Any).is::<Error>()))
            }
            Err(payload) => (panic_error(&*payload, ""), None),
        };
        let agreed = self.recover(&query, error.clone());
        Err(own.filter(|_| agreed.message() == error.message()).unwrap_or_else(|| agreed.into()))
    }

    /// Returns the error of the running query, if that query has failed on any PE. Call this in a long
    /// computation, or in a loop of the program's own that waits for other PEs. The call is not
    /// collective, and waits for the other PEs only if the query has failed. Other threads use
    /// [`Pe::query_checker`].
    pub fn check_query(&self) -> Result<()> {
        let progress = &self.world().runtime.progress;
        progress.poll_fabric();
        progress.check_query()
    }

    /// A function that says whether the running query has failed, for the PE's other threads. Call that
    /// function in each loop that a failure must end. The function never waits, and gives false outside a
    /// query.
    ///
    /// ```
    /// use windrow::queue::ItemQueue;
    ///
    /// windrow::run_threads(2, |pe| {
    ///     let has_failed = pe.query_checker();
    ///     let failed = pe.query(|pe| {
    ///         let mut queue = ItemQueue::<u8>::new(pe.world())?;
    ///         if pe.rank() == 1 {
    ///             pe.fail_query(&"enough");
    ///         }
    ///         queue.share(|_| {}, |mut pusher| {
    ///             while !has_failed() {
    ///                 pusher.push(0, 7);
    ///             }
    ///         });
    ///         queue.finish()
    ///     });
    ///     assert_eq!(failed.unwrap_err().to_string(), "PE 1: enough");
    ///     Ok(())
    /// })?;
    /// # windrow::Result::Ok(())
    /// ```
    pub fn query_checker(&self) -> impl Fn() -> bool + Copy + Send + Sync {
        let pe_state = &*self.world().runtime.pe_state;
        move || {
            pe_state.is_in_query() && {
                // The PE's own thread may be waiting for this thread, and so not be polling.
                pe_state.fabric.serve();
                pe_state.poll_cancelled()
            }
        }
    }

    /// Fails the running query with this error, from code that cannot return the error to the query: a
    /// handler, a conveyor's closure, or the body of [`with_local`](crate::rma::Symmetric::with_local).
    /// The call returns at once, and the next call that returns a `Result` gives the query's error.
    /// Outside a query, the call ends the job.
    ///
    /// ```
    /// windrow::run_threads(2, |pe| {
    ///     let failed = pe.query(|pe| {
    ///         windrow::Conveyor::new(pe.world())?.exchange([(1, 7_u8)], |items| {
    ///             if items.contains(&7) {
    ///                 pe.fail_query(&"no sevens");
    ///             }
    ///         })
    ///     });
    ///     assert_eq!(failed.unwrap_err().to_string(), "PE 1: no sevens");
    ///     Ok(())
    /// })?;
    /// # windrow::Result::Ok(())
    /// ```
    pub fn fail_query(&self, error: &(impl Display + 'static)) {
        let (runtime, error) = (&self.world().runtime, to_error(error));
        match runtime.progress.query() {
            Some(query) => query.cancel(error, false),
            None => runtime.abort(error),
        }
    }

    fn begin_query(&self, site: &'static Location<'static>) -> Result<Rc<Query>> {
        let (world, _caller) = (self.world(), self.world().enter_at("", site));
        if world.runtime.pe_state.is_in_query() {
            return Err(Error::new(ErrorKind::Misuse, "began a query inside another query"));
        }
        world.runtime.progress.report_fault();
        world.idle_until(&Call::plain("waits for its next query"))?;
        let control = match self.control.get() {
            Some(control) => control,
            None => Control::new(world).map(|new| self.control.get_or_init(|| Rc::new(new)))?,
        };
        Ok(Query::begin(control))
    }

    /// Collective: ends a query whose body has succeeded on this PE.
    fn end_query(&self, site: &'static Location<'static>) -> Result<()> {
        let (world, _caller) = (self.world(), self.world().enter_at("", site));
        self.context().complete_all();
        world.sync_on(&Call::plain("has reached the end of its query"))?;
        world.runtime.progress.end_query(false);
        Ok(())
    }

    /// Collective: ends a query that has failed on this PE. Returns the error that all PEs get.
    #[cold]
    fn recover(&self, query: &Query, error: Error) -> Error {
        // The body may have unwound because the whole job has failed.
        self.world().runtime.pe_state.fabric.abort_if_failed();
        query.cancel(error, false);
        // A peer may have sent to this team's mailboxes, and only a team that exists is reset.
        self.shared();
        query.recover()
    }
}

/// The program's error, as other PEs are to get it. An [`Error`] keeps its kind, also in a box.
fn to_error(error: &(impl Display + 'static)) -> Error {
    let any = error as &dyn Any;
    let boxed = any.downcast_ref::<Box<dyn StdError>>().map(|it| &**it);
    let sendable = any.downcast_ref::<Box<dyn StdError + Send + Sync>>().map(|it| &**it as _);
    let ours = any.downcast_ref::<Error>().or_else(|| boxed.or(sendable)?.downcast_ref());
    ours.cloned().unwrap_or_else(|| Error::new(ErrorKind::Other, error))
}
