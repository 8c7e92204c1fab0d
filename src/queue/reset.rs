//! Giving up a queue's ops: on request, or because a query has failed.
//!
//! From when its PE learns that a query has failed, a queue is *cut off*: it drops what is pushed, runs
//! no handler and waits for nothing. `reset` gives the queue new links, in the memory of the old links.

use super::{Ops, Queue};
use crate::Result;
use crate::rma::{Call, Limiter};

impl<L: Ops> Queue<'_, L> {
    /// Collective: discards every op that has not been handled, on all PEs. The queue can then be used
    /// again, or dropped. Handlers may still run until all PEs have made this call, because another
    /// PE may be waiting in a push for this PE to take its ops.
    ///
    /// After a [query](crate::Pe::query) has failed, reset each queue that is to be used again. If there
    /// is nothing to discard, the call costs two barriers. Otherwise the call also zeroes the
    /// queue's statistics. The queue keeps its buffers, and allocates no new ones.
    ///
    /// ```
    /// let popped = windrow::run_threads(2, |pe| {
    ///     let mut queue = windrow::queue::ItemQueue::<u32>::new(pe.world())?;
    ///     queue.push(0, 1);
    ///     queue.reset()?;
    ///     queue.push(1 - pe.rank(), 2);
    ///     queue.finish()?;
    ///     Ok(Vec::from_iter(std::iter::from_fn(|| queue.pop())))
    /// })?;
    /// assert_eq!(popped, [[2], [2]]);
    /// # windrow::Result::Ok(())
    /// ```
    #[allow(unsafe_code)]
    #[track_caller]
    pub fn reset(&mut self, state: &mut L::State<'_>) -> Result<()> {
        let (team, name) = (self.team, self.channels.spill.queue.clone());
        let (_caller, engine) = (team.enter(), &self.channels.all[0].engine);
        let (offset, origin) = (engine.offset() as u64, engine.origin());
        let text = format_args!(" `{name}` {origin}");
        let call = Call { what: "resets the queue", arguments: &[offset], text };
        // After a failed query nothing is in flight, and that is so on all PEs alike.
        if self.is_current() {
            let unfinished = [self.is_unfinished().into()];
            if team.sum_while(&call, unfinished, &mut || _ = self.drive_to_idle(state))? == [0] {
                // A PE that is still in the sum must not handle an op that a faster PE pushes next.
                return team.sync_on(&call);
            }
            self.channels.all.iter_mut().for_each(|channel| channel.engine.close());
            let mut in_flight = || {
                team.runtime.progress.poll_fabric();
                let counts = self.channels.all.iter_mut().map(|it| it.engine.in_flight());
                [counts.fold(0, u64::wrapping_add)]
            };
            while team.sum_while(&call, in_flight(), &mut || {})? != [0] {}
            // Fragments of large ops, and signals of congestion, are not in that count.
            team.runtime.context().complete_all();
        }
        team.sync_on(&call)?;
        // SAFETY: every member has stopped using this queue, and its sends have landed. A failed query
        // can cut the next barrier short, but then the queue is cut off until its next reset.
        unsafe { self.channels.restart(team) };
        self.limiter = self.limiter.take().map(|_| Limiter::new(self.limits));
        (self.refused, self.serving, self.sent_at_finish, self.stalled_since) = Default::default();
        team.sync_on(&call)?;
        self.channels.all.iter_mut().for_each(|channel| channel.engine.open());
        Ok(())
    }

    /// Whether no failed query has made the queue's links useless.
    #[inline]
    pub(super) fn is_current(&self) -> bool {
        self.channels.all[0].engine.is_current()
    }

    /// Whether this PE has pushed an op since the last `finish`.
    pub(super) fn is_unfinished(&self) -> bool {
        self.channels.counts()[0] != self.sent_at_finish
            || !self.channels.all.iter().all(|channel| channel.is_idle())
    }

    /// Whether the running query has failed. It is a misuse to call this on a queue that needs a reset.
    #[inline]
    #[track_caller]
    pub(super) fn is_cut_off(&self) -> bool {
        !self.is_current() && {
            self.expect_cancelled();
            true
        }
    }

    #[cold]
    #[track_caller]
    fn expect_cancelled(&self) {
        let (runtime, name) = (&self.team.runtime, &self.channels.spill.queue);
        if !runtime.pe_state.is_cancelled() {
            runtime.misuse(format_args!("used queue `{name}` after a failure; call reset first"));
        }
    }
}
