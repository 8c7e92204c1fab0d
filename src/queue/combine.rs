//! Ops that merge at their sender.

use std::hash::Hash;
use std::marker::PhantomData;

use super::Op;
use super::backlog;
use super::channel::Channel;
use super::channels::Channels;
use super::kind::{Description, Fixed, Kind, Name};
use super::table::MOST_PENDING;

/// An [`Op`] that can stand for several with the same key and destination. It merges with those if
/// the queue lists it as [`Combining`].
///
/// Which ops merge is up to the queue, and they keep no order. Such an op has 4 KiB at most.
///
/// ```
/// use windrow::queue::{Combine, Combining, Op, Outbox, Queue};
///
/// windrow::plain_data! {
///     struct Add {
///         cell: u32,
///         amount: u32,
///     }
/// }
///
/// impl Op for Add {
///     type State<'a> = [u64];
///     type Sends = ();
///
///     fn apply(self, cells: &mut [u64], _: &mut Outbox<()>) {
///         cells[self.cell as usize] += u64::from(self.amount);
///     }
/// }
///
/// impl Combine for Add {
///     type Key = u32;
///
///     fn key(&self) -> u32 {
///         self.cell
///     }
///
///     fn merge(self, other: Self) -> Option<Self> {
///         Some(Self { amount: self.amount.checked_add(other.amount)?, ..self })
///     }
/// }
///
/// windrow::run_threads(2, |pe| {
///     let (mut queue, mut cells) = (Queue::<Combining<Add>>::new(pe.world())?, vec![0; 4]);
///     queue.push_all(&mut cells, (0..1000).map(|step| (step % 2, Add { cell: 3, amount: 1 })));
///     queue.finish(&mut cells)?;
///     assert_eq!((cells[3], queue.statistics().pushed), (1000, 2));
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
pub trait Combine: Op {
    /// What ops must share, besides their destination.
    type Key: Hash + Eq;

    /// Its key.
    fn key(&self) -> Self::Key;

    /// One op that does what this and a later one with its key do; `None` if there is no such op,
    /// as when a count would overflow. The queue also tries an op with itself, and drops the
    /// result.
    fn merge(self, later: Self) -> Option<Self>;
}

/// Stands for an op type that is to [`Combine`], in a list of op types.
#[derive(Debug)]
pub struct Combining<O>(PhantomData<O>);

impl<O: Combine> Combining<O> {
    fn unpack(channel: &mut Channel, records: &[u8]) {
        let mut ops = backlog::read_all(records);
        while !Self::push_some(channel, &mut ops) {}
    }

    fn insert_pending(channel: &mut Channel) {
        let mut pending = std::mem::take(&mut channel.table.pending);
        Self::unpack(channel, &pending);
        pending.clear();
        (channel.table.pending, channel.table.pending_ops) = (pending, 0);
    }

    fn evict(channel: &mut Channel) {
        Self::insert_pending(channel);
        let mut places = channel.table.lend::<O>(channel.engine.ranks());
        channel.push_all::<O, false>(places.evict_all());
        channel.table.take_back(places);
    }
}

impl<O: Combine> Kind for Combining<O> {
    type Pushed = O;
    type State<'a> = <O as Op>::State<'a>;
    type Sends = <O as Op>::Sends;

    fn describe() -> Description {
        // Groups of them are passed by value.
        const { assert!(size_of::<O>() <= 4 << 10, "an op that combines may have 4 KiB at most") };
        Description {
            name: Name::of::<Self>(),
            evict: Some(Self::evict),
            unpack: Self::unpack,
            ..O::describe()
        }
    }

    fn serve(channels: &mut Channels, index: usize, state: &mut Self::State<'_>) -> bool {
        O::serve(channels, index, state)
    }
}

impl<O: Combine> Fixed for Combining<O> {
    #[inline(always)]
    fn offer(channel: &mut Channel, destination: usize, op: O) -> bool {
        if channel.table.is_resting() {
            return O::offer(channel, destination, op);
        }
        let Channel { table, engine, .. } = channel;
        let has_room = destination < engine.ranks() && table.pending_ops < MOST_PENDING;
        if has_room {
            backlog::append(&mut table.pending, destination, op);
            table.pending_ops += 1;
        }
        has_room
    }

    fn push(channel: &mut Channel, destination: usize, op: O) {
        channel.engine.check_destination(destination);
        if channel.table.pending_ops == MOST_PENDING {
            Self::insert_pending(channel);
        }
        channel.table.wake(channel.engine.items_sent());
        if !Self::offer(channel, destination, op) {
            O::push(channel, destination, op);
        }
    }

    fn push_some(channel: &mut Channel, ops: &mut impl Iterator<Item = (usize, O)>) -> bool {
        channel.table.wake(channel.engine.items_sent());
        if channel.table.is_resting() {
            return O::push_some(channel, ops);
        }
        let mut places = channel.table.lend::<O>(channel.engine.ranks());
        let inserted = places.insert(ops);
        channel.table.judge(&inserted, channel.engine.items_sent());
        channel.push_all::<O, false>(places.leaving(&inserted));
        channel.table.take_back(places);
        inserted.ended
    }
}
