//! The typed front for requests, each of which gets a reply.

use std::marker::PhantomData;

use super::engine::{Engine, ItemSource};
use super::hop::ReceiveBuffer;
use super::{Item, ItemType, Options, PerfCounters, Shape, State, Statistics};
use crate::Result;
use crate::fabric::WaitKind;
use crate::rma::Team;
use crate::tools::Monitor;

/// `exchange` hands over replies in batches of this size, which fit well in the first-level cache.
const MERGE_BYTES: usize = 8 << 10;

/// A conveyor of requests `Q`, each of which gets one reply `R` from its destination.
///
/// A PE gets its replies in the order of its requests, whatever their destinations. The conveyor
/// is always [steady](Options::steady), and its sessions follow the same rules as a
/// [`Conveyor`](super::Conveyor)'s.
///
/// ```
/// windrow::run_threads(3, |pe| {
///     let table: Vec<u64> = (0..10).map(|cell| 100 * pe.rank() as u64 + cell).collect();
///     let mut values = Vec::new();
///     windrow::RequestReply::<u32, u64>::new(pe.world())?.exchange(
///         [(2, 7), (0, 1), (1, 9)],
///         |cell| table[cell as usize],
///         |replies| values.extend_from_slice(replies),
///     )?;
///     assert_eq!(values, [207, 1, 109]);
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
pub struct RequestReply<'team, Q, R> {
    team: &'team Team,
    engine: Engine,
    items: PhantomData<(Q, R)>,
}

impl<'team, Q: Item, R: Item> RequestReply<'team, Q, R> {
    /// Collective: makes a conveyor with the default options.
    #[track_caller]
    pub fn new(team: &'team Team) -> Result<Self> {
        Self::with_options(team, Options::new())
    }

    /// Collective: makes a conveyor, and reserves all the memory that it will ever use.
    #[track_caller]
    pub fn with_options(team: &'team Team, options: Options) -> Result<Self> {
        let options = Options { steady: true, origin: false, ..options };
        Ok(Self {
            team,
            engine: Engine::new(
                team,
                options,
                ItemType::two_way::<Q, R>(),
                PerfCounters::new(team),
            )?,
            items: PhantomData,
        })
    }

    /// Collective: runs a whole session. Sends each `(destination, request)`, calls `serve` to answer
    /// each request that arrives at this PE, and gives `receive` this PE's replies in order. Neither
    /// closure may make a collective call.
    #[track_caller]
    pub fn exchange(
        &mut self,
        requests: impl IntoIterator<Item = (usize, Q)>,
        serve: impl FnMut(Q) -> R,
        mut receive: impl FnMut(&[R]),
    ) -> Result<()> {
        let mut replies = vec![R::zeroed(); MERGE_BYTES.div_ceil(size_of::<R>())];
        self.session(requests.into_iter(), serve, |this| {
            while let count @ 1.. = this.pull_into(&mut replies) {
                let _handlers = this.team.runtime.enter_handlers();
                receive(&replies[..count]);
            }
        })
    }

    /// As [`RequestReply::exchange`], but puts the reply to each request at its index in `replies`,
    /// which saves a copy. `replies` must have exactly one element for each request. Any other length
    /// ends the job, or the [query](crate::Pe::query) if there is one.
    ///
    /// ```
    /// let squares = windrow::run(|pe| {
    ///     let mut squares = [0_u64; 3];
    ///     let requests = [(0, 2_u64), (0, 3), (0, 4)];
    ///     windrow::RequestReply::new(pe.world())?.gather(requests, |n| n * n, &mut squares)?;
    ///     Ok(squares)
    /// })?;
    /// assert_eq!(squares, [4, 9, 16]);
    /// # windrow::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn gather(
        &mut self,
        requests: impl IntoIterator<Item = (usize, Q)>,
        serve: impl FnMut(Q) -> R,
        replies: &mut [R],
    ) -> Result<()> {
        let (mut filled, mut surplus, places) = (0, false, replies.len());
        self.session(requests.into_iter(), serve, |this| {
            filled += this.pull_into(&mut replies[filled..]);
            while filled == places && this.pull().is_some() {
                surplus = true;
            }
        })?;
        if filled < places || surplus {
            let how = if surplus { "more" } else { "fewer" };
            let what = format_args!(
                "gather was given {how} requests than its {places} places for replies"
            );
            self.engine.runtime().misuse(what);
        }
        Ok(())
    }

    #[track_caller]
    fn session(
        &mut self,
        requests: impl Iterator<Item = (usize, Q)>,
        mut serve: impl FnMut(Q) -> R,
        mut pull_all: impl FnMut(&mut Self),
    ) -> Result<()> {
        self.begin()?;
        let mut source = ItemSource::new(requests);
        loop {
            let done = self.engine.push_from::<Q, true>(&mut source);
            self.engine.advance(done, WaitKind::Blocked);
            self.serve(&mut serve);
            pull_all(self);
            if self.engine.try_complete() {
                return self.team.runtime.progress.check_query();
            }
        }
    }

    /// Collective: begins a session.
    #[track_caller]
    pub fn begin(&mut self) -> Result<()> {
        self.engine.begin(self.team, ItemType::two_way::<Q, R>())
    }

    /// Queues a request for the PE with this rank. Returns false if there is no room: then
    /// advance, pull, and push the request again.
    #[inline(always)]
    #[must_use = "the request was not pushed if this is false"]
    #[track_caller]
    pub fn push(&mut self, destination: usize, request: Q) -> bool {
        self.engine.push::<Q, true>(destination, request)
    }

    /// Takes the reply to the oldest request, if that reply has arrived.
    #[track_caller]
    pub fn pull(&mut self) -> Option<R> {
        let mut reply = [R::zeroed()];
        (self.pull_into(&mut reply) == 1).then_some(reply[0])
    }

    /// Copies the replies to the oldest requests into `replies`, until one has not arrived or the
    /// slice is full. Returns how many were copied.
    #[track_caller]
    pub fn pull_into(&mut self, replies: &mut [R]) -> usize {
        self.engine.pull_replies(bytemuck::cast_slice_mut(replies))
    }

    /// As [`Conveyor::advance`](super::Conveyor::advance), and also calls `serve` to answer each
    /// request that has arrived.
    #[track_caller]
    pub fn advance(&mut self, done: bool, mut serve: impl FnMut(Q) -> R) -> bool {
        self.engine.advance(done, WaitKind::Polling);
        self.serve(&mut serve);
        !self.engine.try_complete()
    }

    /// Where this PE is in the session.
    pub fn state(&self) -> State {
        self.engine.state()
    }

    /// The hops, links and memory that the conveyor was given.
    pub fn shape(&self) -> Shape {
        self.engine.shape()
    }

    /// The requests that this PE has sent and received.
    pub fn statistics(&self) -> Statistics {
        self.engine.statistics()
    }

    /// The conveyor's performance variables, on this PE.
    pub fn monitor(&self) -> &Monitor {
        &self.engine.counters().monitor
    }

    fn serve(&mut self, serve: &mut impl FnMut(Q) -> R) {
        while self.engine.is_current()
            && let Some(mut buffer) = self.engine.receive()
        {
            let _handlers = self.team.runtime.enter_handlers();
            answer(&mut buffer, serve);
            self.engine.release(buffer);
        }
    }
}

/// Out of line, so that the compiler knows that the buffer does not alias what `serve` captures.
#[inline(never)]
fn answer<Q: Item, R: Item>(buffer: &mut ReceiveBuffer, serve: &mut impl FnMut(Q) -> R) {
    buffer.serve(0..buffer.len(), serve);
}

opaque_debug!([Q: Item, R: Item] RequestReply<'_, Q, R>, |this| state: this.state(), shape: this.shape());
