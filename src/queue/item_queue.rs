//! [`ItemQueue`]: a data queue with no handler, whose items wait at their target to be popped.

use std::marker::PhantomData;

use super::channel::{Channels, Descriptor};
use super::inbox::Inbox;
use super::op_types::{FixedSize, OpType, describe_fixed};
use super::{Options, Pusher, Queue};
use crate::Result;
use crate::conveyor::{Item, ItemType, Shape, Statistics};
use crate::rma::{Size, Team};
use crate::tools::Monitor;

/// A queue with no handlers: the target pops the items. Items from one PE arrive in order.
///
/// While a PE waits in `push` or `finish`, it stores the items that arrive for it. Stored items
/// count against the [spill limit](Options::spill_limit). A PE that uses only `try_push`, `pop` and
/// `finish_with` stores no more than its buffers hold.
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
}

/// The type parameter of the [`Pusher`] that [`ItemQueue::share`] makes.
#[derive(Debug)]
pub struct Items<T>(PhantomData<T>);

impl<T: Item> OpType for Items<T> {
    type Pushed = T;
    type State<'a> = dyn FnMut(&[T]) + 'a;
    type Sends = ();

    fn describe() -> Descriptor {
        describe_fixed::<Self, false>(ItemType::one_way::<T>())
    }

    fn serve(channels: &mut Channels, index: usize, receive: &mut Self::State<'_>) -> bool {
        let channel = &mut channels.all[index];
        let Some((buffer, _)) = channel.next_buffer() else { return false };
        receive(buffer.items());
        channel.stop_handler_clock();
        channel.handled += buffer.len() as u64;
        channel.engine.release(buffer);
        true
    }
}

impl<T: Item> FixedSize for Items<T> {}

impl<'team, T: Item> ItemQueue<'team, T> {
    /// Collective: makes a queue with the default options.
    #[track_caller]
    pub fn new(team: &'team Team) -> Result<Self> {
        Self::with_options(team, Options::new())
    }

    /// Collective: makes a queue, and reserves its buffers.
    #[track_caller]
    pub fn with_options(team: &'team Team, options: Options) -> Result<Self> {
        let queue = Queue::named(team, options, std::any::type_name::<T>())?;
        Ok(Self { inbox: Inbox::new(&queue), queue })
    }

    /// Pushes an item to the PE with this rank, and waits if there is no room.
    #[inline]
    #[track_caller]
    pub fn push(&mut self, destination: usize, item: T) {
        if !self.try_push(destination, item) {
            self.queue.push(&mut |items| self.inbox.store(items), destination, item);
        }
    }

    /// Pushes each `(destination, item)`. This is faster than a loop of pushes.
    #[track_caller]
    pub fn push_all(&mut self, items: impl IntoIterator<Item = (usize, T)>) {
        self.queue.push_all(&mut |items| self.inbox.store(items), items);
    }

    /// Pushes an item if there is room. If the call returns false, pop the items that have arrived,
    /// and then try again.
    #[inline]
    #[must_use = "the item was not pushed if this is false"]
    #[track_caller]
    pub fn try_push(&mut self, destination: usize, item: T) -> bool {
        self.queue.try_push(destination, item)
    }

    /// Takes the next item that has arrived. If none has, first makes [progress](Self::progress).
    ///
    /// After a `finish`, `pop` returns `None` once, between the items that were pushed before the
    /// `finish` and any later items.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        if self.inbox.needs_progress() {
            self.progress();
        }
        self.inbox.pop()
    }

    /// As [`Queue::progress`]: stores the items that have arrived, for `pop`.
    #[track_caller]
    pub fn progress(&mut self) {
        self.queue.progress(&mut |items| self.inbox.store(items));
    }

    /// As [`Queue::flush`]: sends every buffer now, full or not.
    #[track_caller]
    pub fn flush(&mut self) {
        self.queue.flush(&mut |items| self.inbox.store(items));
    }

    /// Collective: waits until every item that any PE has pushed is at its target, ready to pop.
    #[track_caller]
    pub fn finish(&mut self) -> Result<()> {
        self.queue.finish(&mut |items| self.inbox.store(items))?;
        self.inbox.mark_finished();
        Ok(())
    }

    /// As [`ItemQueue::finish`], but stores nothing: `receive` gets the items that are already
    /// stored, and then the others as they arrive.
    #[track_caller]
    pub fn finish_with(&mut self, mut receive: impl FnMut(&[T])) -> Result<()> {
        while self.inbox.arrived() > 0 {
            self.inbox.pop_many(usize::MAX, &mut receive);
        }
        self.inbox.mark_finished();
        self.queue.finish(&mut receive)
    }

    /// As [`Queue::reset`]. The stored items are discarded too.
    #[track_caller]
    pub fn reset(&mut self) -> Result<()> {
        self.queue.reset(&mut |_| {})?;
        self.inbox = Inbox::new(&self.queue);
        Ok(())
    }

    /// As [`Queue::share`]. `receive` gets the items that arrive meanwhile, which are newer than
    /// any stored items.
    #[track_caller]
    pub fn share<R: Send>(
        &mut self,
        mut receive: impl FnMut(&[T]),
        body: impl FnOnce(Pusher<'_, Items<T>>) -> R + Send,
    ) -> R {
        self.queue.share(&mut receive, body)
    }

    /// The number of stored items, which `pop` can return without making progress.
    pub fn arrived(&self) -> usize {
        self.inbox.arrived()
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

opaque_debug!([T: Item] ItemQueue<'_, T>, |this| arrived: this.arrived(), size: this.size());
