//! Ops that merge at their sender.

use std::hash::Hash;
use std::marker::PhantomData;

use super::Op;
use super::backlog::record_bytes;
use super::channel::Channel;
use super::channels::Channels;
use super::kind::{Description, Fixed, Kind, Name};
use super::table::Stop;

/// Room for the ops that a bulk push evicts at one time: well within the first-level cache.
const SPARE_BYTES: usize = 12 << 10;
/// A bulk push that merges nearly all fills no buffer, so it also stops after filling this often.
const MOST_ROUNDS: usize = 16;

/// An [`Op`] that can stand for several with the same key and destination. It merges with those if
/// the queue lists it as [`Combining`].
///
/// Which ops merge is up to the queue, and they keep no order.
///
/// ```
/// use windrow::bytemuck::{Pod, Zeroable};
/// use windrow::queue::{Combine, Combining, Op, Outbox, Queue};
///
/// #[derive(Clone, Copy, Pod, Zeroable)]
/// #[bytemuck(crate = "windrow::bytemuck")]
/// #[repr(C)]
/// struct Add {
///     cell: u32,
///     amount: u32,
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

    /// One op that does what this and a later one with its key do; `None` if there is no such op.
    fn merge(self, later: Self) -> Option<Self>;
}

/// Stands for an op type that is to [`Combine`], in a list of op types.
pub struct Combining<O>(PhantomData<O>);

impl<O: Combine> Kind for Combining<O> {
    type Pushed = O;
    type State<'a> = <O as Op>::State<'a>;
    type Sends = <O as Op>::Sends;

    fn describe() -> Description {
        Description {
            name: Name::of::<Self>(),
            evict: Some(|channel| {
                let records = channel.table.take_all(record_bytes::<O>());
                channel.unpack::<O, false>(&records);
            }),
            unpack: |channel, records| {
                let mut ops = super::backlog::read_all(records);
                while !Self::push_some(channel, &mut ops) {}
            },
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
        let Channel { table, backlog, engine, .. } = channel;
        (destination < engine.plan.routes.ranks && !table.is_window_over())
            && table.insert(destination, op, |destination, op| {
                backlog.is_empty() && engine.write::<O, false>(destination, op)
            })
    }

    fn push(channel: &mut Channel, destination: usize, op: O) {
        channel.engine.link_to(destination);
        channel.table.judge(channel.engine.outlet.items);
        let mut evicted = Some((destination, op));
        if !channel.table.is_resting() {
            evicted = None;
            channel.table.insert(destination, op, |to, old| evicted.replace((to, old)).is_none());
        }
        if let Some((destination, op)) = evicted {
            O::push(channel, destination, op);
        }
    }

    fn push_some(channel: &mut Channel, ops: &mut impl Iterator<Item = (usize, O)>) -> bool {
        let (buffers, ranks) = (channel.engine.outlet.buffers, channel.engine.plan.routes.ranks);
        for _ in 0..MOST_ROUNDS {
            channel.table.judge(channel.engine.outlet.items);
            if channel.table.is_resting() {
                return O::push_some(channel, ops);
            }
            let mut spare = std::mem::take(&mut channel.table.spare);
            spare.resize(SPARE_BYTES.max(record_bytes::<O>()), 0);
            let (bytes, stop) = channel.table.insert_all(ops, ranks, &mut spare);
            channel.unpack::<O, false>(&spare[..bytes]);
            channel.table.spare = spare;
            match stop {
                Stop::Ended => return true,
                Stop::Stray(destination) => _ = channel.engine.link_to(destination),
                Stop::Full
                    if channel.engine.outlet.buffers == buffers && channel.backlog.is_empty() => {}
                Stop::Full => break,
            }
        }
        false
    }
}
