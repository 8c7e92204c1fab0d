//! [`Outbox`], through which a handler pushes further ops.

use std::marker::PhantomData;

use super::{BytesOp, FixedSize, Has, HasBytes, Ops};
use crate::conveyor::Item;
use crate::queue::channel::{Channels, MAX_OP_TYPES};

/// The most ops that a channel handles between two checks of its downstream backlogs.
const MAX_QUOTA: usize = 128;

/// Lets a handler push further ops, of the types `L`. A push to an outbox never
/// waits, and runs no handler.
///
/// An outbox cannot outlive the handler's call, and takes only the types in the op's `Sends`:
///
/// ```compile_fail,E0277
/// # use windrow::queue::{Op, Outbox};
/// # windrow::plain_data! { struct Echo(u32); }
/// impl Op for Echo {
///     type State<'a> = ();
///     type Sends = ();
///     fn apply(self, _: &mut (), out: &mut Outbox<()>) {
///         out.push(0, self);
///     }
/// }
/// ```
pub struct Outbox<'a, L> {
    pub(super) channels: &'a mut Channels,
    /// For each op type in `L`, the index of its channel.
    sends: [u8; MAX_OP_TYPES],
    /// The index of the channel whose handlers are running.
    index: usize,
    /// A copy of that channel's bit set of downstream channels.
    downstream: u16,
    types: PhantomData<fn(L)>,
}

impl<'a, L: Ops> Outbox<'a, L> {
    /// An outbox for the handlers of the channel at `index`.
    #[inline]
    pub(super) fn new(channels: &'a mut Channels, index: usize) -> Self {
        let (sends, downstream) = (channels.all[index].sends, channels.all[index].downstream);
        Self { channels, sends, index, downstream, types: PhantomData }
    }

    /// How many ops to handle before asking again, or `None` while a downstream channel has a
    /// backlog. After such a pause the quota restarts at 1 and doubles, so handlers that push many
    /// ops each add little to that backlog.
    #[inline]
    pub(super) fn next_quota(&mut self) -> Option<usize> {
        if self.downstream == 0 {
            return Some(usize::MAX);
        }
        let is_blocked = self.channels.any_backlog(self.downstream);
        let quota = &mut self.channels.all[self.index].quota;
        let next = if is_blocked { 1 } else { (2 * *quota).min(MAX_QUOTA) };
        Some(std::mem::replace(quota, next)).filter(|_| !is_blocked)
    }

    pub(in crate::queue) fn runtime(&self) -> &crate::rma::Runtime {
        self.channels.all[self.index].engine.runtime()
    }

    /// Pushes an op to the PE with this rank.
    #[inline(always)]
    #[track_caller]
    pub fn push<O: Item, At>(&mut self, destination: usize, op: O)
    where
        L: Has<O, At>,
    {
        let index = usize::from(self.sends[L::INDEX]);
        if !L::Kind::push_fast(&mut self.channels.all[index], destination, op) {
            self.push_slow::<L::Kind>(index, destination, op);
        }
    }

    #[inline(never)]
    #[track_caller]
    fn push_slow<K: FixedSize>(&mut self, index: usize, destination: usize, op: K::Pushed) {
        K::push(&mut self.channels.all[index], destination, op);
        self.channels.check_spill();
    }

    /// Pushes an op, with a copy of `bytes`, to the PE with this rank.
    #[inline]
    #[track_caller]
    pub fn push_bytes<O: BytesOp, At>(&mut self, destination: usize, op: O, bytes: &[u8])
    where
        L: HasBytes<O, At>,
    {
        let channel = &mut self.channels.all[usize::from(self.sends[L::INDEX])];
        if !channel.push_bytes_fast(destination, op, bytes) {
            channel.push_bytes(destination, bytemuck::bytes_of(&op), bytes);
            self.channels.check_spill();
        }
    }
}

opaque_debug!([L] Outbox<'_, L>);
