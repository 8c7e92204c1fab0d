//! The typed front for items that get no reply.

use std::marker::PhantomData;

use super::engine::{Engine, ItemSource};
use super::pull::PullCursor;
use super::route::{Plan, Topology};
use super::{Batch, Item, ItemType, Options, PerfCounters, Shape, State, Statistics};
use crate::fabric::WaitKind;
use crate::rma::Team;
use crate::tools::Monitor;
use crate::{Error, ErrorKind, Result, Settings};

/// Carries items of type `T` from any PE of a team to any other, in large buffers.
///
/// Every pushed item is pulled exactly once, in order for each pair of source and destination.
/// [`Conveyor::exchange`] runs a whole session. A program can also write the loop itself:
///
/// ```
/// windrow::run_threads(3, |pe| {
///     let mut conveyor = windrow::Conveyor::<u64>::new(pe.world())?;
///     let (mut next, mut sum) = (0, 0);
///     conveyor.begin()?;
///     while conveyor.advance(next == 3000) {
///         while next < 3000 && conveyor.push(next as usize % 3, 1) {
///             next += 1;
///         }
///         while let Some(item) = conveyor.pull() {
///             sum += item;
///         }
///     }
///     assert_eq!(sum, 3000);
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
///
/// A destination out of range, a call in the wrong [`State`], and dropping the conveyor during a
/// session each end the job, or the [query](crate::Pe::query) if there is one. Once a query has failed,
/// pushes are dropped, pulls find nothing, and `advance` returns false. The conveyor can begin again
/// in the next query.
pub struct Conveyor<'team, T> {
    team: &'team Team,
    engine: Engine,
    cursor: PullCursor,
    item: PhantomData<T>,
}

impl<'team, T: Item> Conveyor<'team, T> {
    /// Collective: makes a conveyor with the default options.
    #[track_caller]
    pub fn new(team: &'team Team) -> Result<Self> {
        Self::with_options(team, Options::new())
    }

    /// Collective: makes a conveyor, and reserves all the memory that it will ever use.
    #[track_caller]
    pub fn with_options(team: &'team Team, options: Options) -> Result<Self> {
        Engine::new(team, options, ItemType::one_way::<T>(), PerfCounters::new(team))
            .map(|engine| Self::around(team, engine))
    }

    /// Computes the hops, links and memory that a conveyor would get in a job of any size, without
    /// starting that job. `job`
    /// must set `pes`, and also `pes-per-node` if the job has several nodes.
    ///
    /// ```
    /// let job = windrow::Settings::default().with("pes", 65_536)?.with("pes-per-node", 32)?;
    /// let shape = windrow::Conveyor::<u64>::shape_in(&job, Default::default())?;
    /// assert_eq!((shape.hops, shape.links), (3, 128));
    /// # windrow::Result::Ok(())
    /// ```
    pub fn shape_in(job: &Settings, options: Options) -> Result<Shape> {
        let plan =
            Plan::choose(Topology::of(job), &options.or(job), ItemType::one_way::<T>().layout)?;
        Ok(plan.shape())
    }

    fn around(team: &'team Team, engine: Engine) -> Self {
        Self { team, engine, cursor: PullCursor::default(), item: PhantomData }
    }

    /// Between sessions, turns this into a conveyor of another type, with the same buffers.
    ///
    /// It is an error if the buffers cannot hold one such item.
    #[track_caller]
    pub fn reuse<U: Item>(mut self) -> Result<Conveyor<'team, U>> {
        self.engine.expect_between_sessions("reuse");
        self.check_room::<U>()?;
        Ok(Conveyor::around(self.team, self.engine))
    }

    fn check_room<U: Item>(&self) -> Result<()> {
        let Shape { hops, buffer_bytes, .. } = self.shape();
        let needed = ItemType::one_way::<U>().layout.footprint(hops > 1);
        if needed > buffer_bytes {
            let message = format!(
                "an item needs {needed} bytes, and a buffer has {buffer_bytes}; raise the buffer size"
            );
            return Err(Error::new(ErrorKind::Setting, message));
        }
        Ok(())
    }

    /// Collective: runs a whole session. Pushes each `(destination, item)`, and gives `receive` every
    /// batch that arrives at this PE. `receive` must make no collective call.
    ///
    /// ```
    /// let sums = windrow::run_threads(2, |pe| {
    ///     let mut sum = 0;
    ///     let items = (0..100_u64).map(|number| (number as usize % 2, number));
    ///     windrow::Conveyor::new(pe.world())?
    ///         .exchange(items, |numbers| sum += numbers.iter().sum::<u64>())?;
    ///     Ok(sum)
    /// })?;
    /// assert_eq!(sums, [2 * 2450, 2 * 2500]);
    /// # windrow::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn exchange(
        &mut self,
        items: impl IntoIterator<Item = (usize, T)>,
        receive: impl FnMut(Batch<'_, T>),
    ) -> Result<()> {
        self.session(items, receive)
    }

    /// As [`Conveyor::exchange`], for items of another type. It is an error if the buffers cannot hold
    /// one such item.
    #[track_caller]
    pub(crate) fn exchange_as<U: Item>(
        &mut self,
        items: impl IntoIterator<Item = (usize, U)>,
        receive: impl FnMut(Batch<'_, U>),
    ) -> Result<()> {
        self.check_room::<U>()?;
        self.session(items, receive)
    }

    #[track_caller]
    fn session<U: Item>(
        &mut self,
        items: impl IntoIterator<Item = (usize, U)>,
        mut receive: impl FnMut(Batch<'_, U>),
    ) -> Result<()> {
        self.cursor.begin(&mut self.engine, self.team, ItemType::one_way::<U>())?;
        let (mut source, runtime) = (ItemSource::new(items.into_iter()), &*self.team.runtime);
        loop {
            let done = self.engine.push_from::<U, false>(&mut source);
            self.engine.advance(done, WaitKind::Blocked);
            while let Some(batch) = self.take(usize::MAX) {
                let _handlers = runtime.enter_handlers();
                receive(batch);
            }
            if self.engine.try_complete() {
                return runtime.progress.check_query();
            }
        }
    }

    /// Collective: begins a session.
    #[track_caller]
    pub fn begin(&mut self) -> Result<()> {
        self.cursor.begin(&mut self.engine, self.team, ItemType::one_way::<T>())
    }

    /// Queues an item for the PE with this rank. Returns false if there is no room: then advance,
    /// pull, and push the item again.
    #[inline(always)]
    #[must_use = "the item was not pushed if this is false"]
    #[track_caller]
    pub fn push(&mut self, destination: usize, item: T) -> bool {
        self.engine.push::<T, false>(destination, item)
    }

    /// Pushes each `(destination, item)` until there is no room, and returns the pair that was not
    /// pushed. `None` means that all were pushed.
    #[must_use = "the item that is returned was not pushed"]
    #[track_caller]
    pub fn push_some(
        &mut self,
        items: &mut impl Iterator<Item = (usize, T)>,
    ) -> Option<(usize, T)> {
        for (destination, item) in items {
            if !self.push(destination, item) {
                return Some((destination, item));
            }
        }
        None
    }

    /// Pushes as many of `items` as there is room for to one PE, and returns how many.
    #[must_use = "the items past this count were not pushed"]
    #[track_caller]
    pub fn push_slice(&mut self, destination: usize, items: &[T]) -> usize {
        let mut rest = items.iter().map(|&item| (destination, item));
        let refused = self.push_some(&mut rest);
        items.len() - rest.len() - usize::from(refused.is_some())
    }

    /// Takes the next item that has arrived, if any.
    #[inline]
    #[track_caller]
    pub fn pull(&mut self) -> Option<T> {
        self.take::<T>(1).map(|batch| batch[0])
    }

    /// As [`Conveyor::pull`], with the rank that pushed the item. It needs [`Options::origin`].
    #[inline]
    #[track_caller]
    pub fn pull_with_origin(&mut self) -> Option<(usize, T)> {
        let batch = self.take::<T>(1)?;
        Some((batch.origin(0), batch[0]))
    }

    /// Takes all the remaining items of the next buffer that has arrived, without copying them.
    /// Returns `None`, never an empty batch, if there are no items.
    #[inline]
    #[track_caller]
    pub fn pull_batch(&mut self) -> Option<Batch<'_, T>> {
        self.take(usize::MAX)
    }

    /// Puts back the last `count` items of the last pull, so that the next pull gives them again.
    /// Do not call `advance` between the pull and this call.
    #[track_caller]
    pub fn unpull(&mut self, count: usize) {
        if !self.cursor.unpull(count) {
            let recent = self.cursor.recent;
            let what = format_args!("cannot unpull {count} items, as the last pull left {recent}");
            self.engine.runtime().misuse(what);
        }
    }

    /// Sends, forwards and receives buffers. Call this in a loop until it returns false, which ends
    /// the session. Pass `done` as true from when this PE has pushed its last item.
    ///
    /// When the PE can only wait for others, this call yields the core, and may sleep for up to
    /// 2 ms.
    #[track_caller]
    pub fn advance(&mut self, done: bool) -> bool {
        self.cursor.advance(&mut self.engine, done)
    }

    /// Where this PE is in the session.
    pub fn state(&self) -> State {
        self.engine.state()
    }

    /// The hops, links and memory that the conveyor was given.
    pub fn shape(&self) -> Shape {
        self.engine.shape()
    }

    /// What this PE has sent and received.
    pub fn statistics(&self) -> Statistics {
        self.engine.statistics()
    }

    /// The conveyor's performance variables, on this PE.
    pub fn monitor(&self) -> &Monitor {
        &self.engine.counters().monitor
    }

    /// Pulls up to `most` items.
    #[inline(always)]
    #[track_caller]
    fn take<U: Item>(&mut self, most: usize) -> Option<Batch<'_, U>> {
        self.cursor.refill(&mut self.engine);
        let PullCursor { buffer, origins, pulled, recent, .. } = &mut self.cursor;
        let buffer = buffer.as_ref()?;
        let rest = &buffer.items::<U>()[*pulled..];
        let items = &rest[..rest.len().min(most)];
        let origins = origins.get(*pulled..).unwrap_or_default();
        *recent = items.len();
        *pulled += items.len();
        let source = self.engine.has_origins().then_some(buffer.source());
        Some(Batch { items, origins, source, runtime: self.engine.runtime() })
    }
}

opaque_debug!([T: Item] Conveyor<'_, T>, |this| state: this.state(), shape: this.shape());
