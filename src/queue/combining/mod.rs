//! Ops that merge at their sender: the [`Combine`] trait, and the pushes that go through a
//! combining table. The table is in `table.rs`; the channel's `Combiner` decides when to bypass it.

mod table;

use std::any::{TypeId, type_name};
use std::hash::Hash;
use std::marker::PhantomData;

use self::table::CombiningTable;
use super::channel::{Channel, Channels, Descriptor, MAX_PENDING, backlog};
use super::op_types::{FixedSize, Op, OpType};

/// An [`Op`] that the sender can merge with others that have the same key and destination, so that
/// fewer ops are sent. To turn merging on, list the type as [`Combining`] in the queue.
///
/// The queue may leave any ops unmerged, and may reorder them. The op may take up to 4 KiB.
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
    /// What two ops must have in common to merge, besides their destination.
    type Key: Hash + Eq;

    /// This op's key.
    fn key(&self) -> Self::Key;

    /// Returns one op with the effect of both `self` and `later`, which has the same key. Returns
    /// `None` if there is no such op, as when a count would overflow. Keep this function
    /// free of side effects: the queue may also call it on two copies of one op, and drop the result.
    fn merge(self, later: Self) -> Option<Self>;
}

/// Lists a [`Combine`] op in a queue's type, as in `Queue<Combining<Add>>`.
#[derive(Debug)]
pub struct Combining<O>(PhantomData<O>);

impl<O: Combine> Combining<O> {
    /// Pushes each of these backlog-format records through the table.
    fn unpack(channel: &mut Channel, records: &[u8]) {
        let mut ops = backlog::read_all(records);
        while !Self::push_some(channel, &mut ops) {}
    }

    /// Inserts the ops that were pushed one at a time into the table.
    fn insert_pending(channel: &mut Channel) {
        let mut pending = std::mem::take(&mut channel.combiner.pending);
        Self::unpack(channel, &pending);
        pending.clear();
        (channel.combiner.pending, channel.combiner.pending_ops) = (pending, 0);
    }

    /// Empties the table into the send buffers, or the backlog.
    fn evict(channel: &mut Channel) {
        Self::insert_pending(channel);
        let mut table =
            channel.combiner.take_table(|| CombiningTable::<O>::new(channel.engine.ranks()));
        channel.push_all::<O, false>(table.evict_all());
        let held = table.len();
        channel.combiner.put_table(table, held);
    }
}

impl<O: Combine> OpType for Combining<O> {
    type Pushed = O;
    type State<'a> = <O as Op>::State<'a>;
    type Sends = <O as Op>::Sends;

    fn describe() -> Descriptor {
        // The table passes groups of ops by value, on the stack.
        const { assert!(size_of::<O>() <= 4 << 10, "an op that combines may have 4 KiB at most") };
        Descriptor {
            type_id: TypeId::of::<Self>(),
            type_name: type_name::<Self>(),
            evict: Some(Self::evict),
            unpack: Self::unpack,
            ..O::describe()
        }
    }

    fn serve(channels: &mut Channels, index: usize, state: &mut Self::State<'_>) -> bool {
        O::serve(channels, index, state)
    }
}

impl<O: Combine> FixedSize for Combining<O> {
    #[inline(always)]
    fn push_fast(channel: &mut Channel, destination: usize, op: O) -> bool {
        if channel.combiner.is_bypassed() {
            return O::push_fast(channel, destination, op);
        }
        let Channel { combiner, engine, .. } = channel;
        let has_room = destination < engine.ranks() && combiner.pending_ops < MAX_PENDING;
        if has_room {
            backlog::append(&mut combiner.pending, destination, op);
            combiner.pending_ops += 1;
        }
        has_room
    }

    fn push(channel: &mut Channel, destination: usize, op: O) {
        channel.engine.check_destination(destination);
        if channel.combiner.pending_ops == MAX_PENDING {
            Self::insert_pending(channel);
        }
        channel.combiner.end_bypass_if_due(channel.engine.items_sent());
        if !Self::push_fast(channel, destination, op) {
            O::push(channel, destination, op);
        }
    }

    fn push_some(channel: &mut Channel, ops: &mut impl Iterator<Item = (usize, O)>) -> bool {
        channel.combiner.end_bypass_if_due(channel.engine.items_sent());
        if channel.combiner.is_bypassed() {
            return O::push_some(channel, ops);
        }
        let mut table =
            channel.combiner.take_table(|| CombiningTable::<O>::new(channel.engine.ranks()));
        let insertion = table.insert(ops);
        let sent = channel.engine.items_sent();
        channel.combiner.record_insertion(insertion.ops, insertion.outgoing, sent);
        channel.push_all::<O, false>(table.outgoing(&insertion));
        let held = table.len();
        channel.combiner.put_table(table, held);
        insertion.ended
    }
}
