//! A data queue with no handler: its items wait to be popped.

use std::collections::VecDeque;
use std::rc::Rc;

use bytemuck::{Pod, TransparentWrapper, Zeroable};

use super::channels::Spill;
use super::{Op, Options, Outbox, Queue};
use crate::Result;
use crate::conveyor::Item;
use crate::rma::{Size, Team};

/// A queue of items that their target pops, in order for each source.
///
/// A PE that has to wait, in `push` or `finish`, sets aside the items that come to it. Those count
/// against the [spill limit](Options::spill_limit). One that uses `try_push` and `pop` sets aside no
/// more than its buffers hold.
///
/// ```
/// let sums = windrow::run_threads(2, |pe| {
///     let mut queue = windrow::queue::PlainQueue::<u32>::new(pe.world())?;
///     (0..100).for_each(|number| queue.push(number as usize % 2, number));
///     queue.finish()?;
///     Ok(std::iter::from_fn(|| queue.pop()).sum::<u32>())
/// })?;
/// assert_eq!(sums, [2 * 2450, 2 * 2500]);
/// # windrow::Result::Ok(())
/// ```
pub struct PlainQueue<'team, T: Item> {
    queue: Queue<'team, Kept<T>>,
    inbox: Inbox<T>,
}

#[derive(Clone, Copy, Pod, TransparentWrapper, Zeroable)]
#[repr(transparent)]
struct Kept<T>(T);

struct Inbox<T> {
    items: VecDeque<T>,
    spill: Rc<Spill>,
}

impl<T: Item> Op for Kept<T> {
    type State<'a> = Inbox<T>;
    type Sends = ();

    fn apply(self, inbox: &mut Inbox<T>, out: &mut Outbox<()>) {
        Self::apply_all(&[self], inbox, out);
    }

    fn apply_all(items: &[Self], inbox: &mut Inbox<T>, _: &mut Outbox<()>) {
        inbox.spill.check(inbox.items.len() * size_of::<T>(), "items that were not popped");
        inbox.items.extend(Self::peel_slice(items));
    }
}

impl<'team, T: Item> PlainQueue<'team, T> {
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
        })
    }

    /// Pushes an item to the PE with this rank. It waits if there is no room.
    #[inline]
    #[track_caller]
    pub fn push(&mut self, destination: usize, item: T) {
        if !self.try_push(destination, item) {
            self.queue.push(&mut self.inbox, destination, Kept(item));
        }
    }

    /// Pushes an item unless there is no room. If it says false, pop, and push the item again.
    #[inline]
    #[must_use = "the item was not pushed if this is false"]
    #[track_caller]
    pub fn try_push(&mut self, destination: usize, item: T) -> bool {
        self.queue.try_push(destination, Kept(item))
    }

    /// Takes the next item that has come. If none has, it first makes [progress](Self::progress).
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        if self.inbox.items.is_empty() {
            self.progress();
        }
        self.inbox.items.pop_front()
    }

    /// As [`Queue::progress`]: sets aside the items that have come.
    pub fn progress(&mut self) {
        self.queue.progress(&mut self.inbox);
    }

    /// Collective: waits until every item of every PE can be popped.
    pub fn finish(&mut self) -> Result<()> {
        self.queue.finish(&mut self.inbox)
    }

    /// The items that are set aside, and can be popped with no progress.
    pub fn arrived(&self) -> usize {
        self.inbox.items.len()
    }

    /// As [`Queue::size`].
    pub fn size(&self) -> Size {
        self.queue.size()
    }
}
