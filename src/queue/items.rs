//! A data queue with no handler: its items wait to be popped.

use std::collections::VecDeque;
use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;

use super::channels::{Channels, Spill};
use super::kind::{Description, Fixed, Kind};
use super::{Options, Pusher, Queue};
use crate::Result;
use crate::conveyor::engine::Manifest;
use crate::conveyor::{Item, Shape, Statistics};
use crate::rma::{Size, Team};
use crate::tools::Monitor;

/// A queue of items that their target pops, in order for each source.
///
/// A PE that has to wait, in `push` or `finish`, sets aside the items that come to it. Those count
/// against the [spill limit](Options::spill_limit). One that uses `try_push`, `pop` and
/// `finish_with` sets aside no more than its buffers hold.
///
/// ```
/// let sums = windrow::run_threads(2, |pe| {
///     let mut queue = windrow::queue::ItemQueue::<u32>::new(pe.world())?;
///     queue.push_all((0..100).map(|number| (number as usize % 2, number)));
///     queue.finish()?;
///     Ok(std::iter::from_fn(|| queue.pop()).sum::<u32>())
/// })?;
/// assert_eq!(sums, [2 * 2450, 2 * 2500]);
/// # windrow::Result::Ok(())
/// ```
pub struct ItemQueue<'team, T: Item> {
    queue: Queue<'team, Items<T>>,
    inbox: Inbox<T>,
    /// The items of the inbox that were pushed before the last `finish`, until `pop` has said that
    /// there are no more.
    finished: Option<usize>,
}

struct Inbox<T> {
    items: VecDeque<T>,
    spill: Rc<Spill>,
}

impl<T: Item> Inbox<T> {
    fn set_aside(&mut self) -> impl FnMut(&[T]) {
        |items| {
            self.spill.check(self.items.len() * size_of::<T>(), "items that were not popped");
            self.items.extend(items);
        }
    }
}

/// What an [`ItemQueue`]'s [`Pusher`] has in place of a list of op types.
#[derive(Debug)]
pub struct Items<T>(PhantomData<T>);

impl<T: Item> Kind for Items<T> {
    type Pushed = T;
    type State<'a> = dyn FnMut(&[T]) + 'a;
    type Sends = ();

    fn describe() -> Description {
        Description::fixed::<Self, false>(Manifest::one_way::<T>())
    }

    fn serve(channels: &mut Channels, index: usize, receive: &mut Self::State<'_>) -> bool {
        let channel = &mut channels.all[index];
        let Some((arrival, _)) = channel.take() else { return false };
        receive(arrival.items());
        channel.handled += arrival.count as u64;
        channel.engine.inlet.release(arrival);
        true
    }
}

impl<T: Item> Fixed for Items<T> {}

impl<'team, T: Item> ItemQueue<'team, T> {
    /// Collective: makes a queue with the default options.
    pub fn new(team: &'team Team) -> Result<Self> {
        Self::with_options(team, Options::new())
    }

    /// Collective: makes a queue, and reserves its buffers.
    pub fn with_options(team: &'team Team, options: Options) -> Result<Self> {
        let queue = Queue::named(team, options, std::any::type_name::<T>())?;
        Ok(Self {
            inbox: Inbox { items: VecDeque::new(), spill: queue.channels.spill.clone() },
            queue,
            finished: None,
        })
    }

    /// Pushes an item to the PE with this rank. It waits if there is no room.
    #[inline]
    #[track_caller]
    pub fn push(&mut self, destination: usize, item: T) {
        if !self.try_push(destination, item) {
            self.queue.push(&mut self.inbox.set_aside(), destination, item);
        }
    }

    /// Pushes each `(destination, item)`. That is faster than a loop of pushes.
    #[track_caller]
    pub fn push_all(&mut self, items: impl IntoIterator<Item = (usize, T)>) {
        self.queue.push_all(&mut self.inbox.set_aside(), items);
    }

    /// Pushes an item unless there is no room. If it says false, pop, and push the item again.
    #[inline]
    #[must_use = "the item was not pushed if this is false"]
    #[track_caller]
    pub fn try_push(&mut self, destination: usize, item: T) -> bool {
        self.queue.try_push(destination, item)
    }

    /// Takes the next item that has come. If none has, it first makes [progress](Self::progress).
    ///
    /// After a `finish`, it gives `None` once between the items from before that and any later
    /// ones.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        if let Some(left) = self.finished {
            self.finished = left.checked_sub(1);
            self.finished?;
        } else if self.inbox.items.is_empty() {
            self.progress();
        }
        self.inbox.items.pop_front()
    }

    /// As [`Queue::progress`]: sets aside the items that have come.
    pub fn progress(&mut self) {
        self.queue.progress(&mut self.inbox.set_aside());
    }

    /// As [`Queue::flush`]: sends every buffer now, full or not.
    pub fn flush(&mut self) {
        self.queue.flush(&mut self.inbox.set_aside());
    }

    /// Collective: waits until every item of every PE can be popped.
    pub fn finish(&mut self) -> Result<()> {
        self.queue.finish(&mut self.inbox.set_aside())?;
        self.finished = Some(self.inbox.items.len());
        Ok(())
    }

    /// As [`ItemQueue::finish`], but gives `receive` the items that were not popped, as they come.
    pub fn finish_with(&mut self, mut receive: impl FnMut(&[T])) -> Result<()> {
        let (older, newer) = self.inbox.items.as_slices();
        [older, newer].into_iter().filter(|items| !items.is_empty()).for_each(&mut receive);
        self.inbox.items.clear();
        self.finished = Some(0);
        self.queue.finish(&mut receive)
    }

    /// As [`Queue::share`]. It gives `receive` the items that come meanwhile, which are newer than
    /// any that are set aside.
    #[track_caller]
    pub fn share<R: Send>(
        &mut self,
        mut receive: impl FnMut(&[T]),
        body: impl FnOnce(Pusher<'_, Items<T>>) -> R + Send,
    ) -> R {
        self.queue.share(&mut receive, body)
    }

    /// The items that are set aside, and can be popped with no progress.
    pub fn arrived(&self) -> usize {
        self.inbox.items.len()
    }

    /// As [`Queue::size`].
    pub fn size(&self) -> Size {
        self.queue.size()
    }

    /// The hops, links and memory that the queue was given.
    pub fn shape(&self) -> Shape {
        self.queue.shape()
    }

    /// What this PE has sent and received.
    pub fn statistics(&self) -> Statistics {
        self.queue.statistics()
    }

    /// The queue's performance variables, on this PE.
    pub fn monitor(&self) -> &Monitor {
        self.queue.monitor()
    }
}

impl<T: Item> fmt::Debug for ItemQueue<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("ItemQueue")
            .field("arrived", &self.arrived())
            .field("size", &self.size())
            .finish_non_exhaustive()
    }
}
