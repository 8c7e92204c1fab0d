//! Where a handler pushes further ops.

use std::fmt;
use std::marker::PhantomData;

use super::channels::Channels;
use super::kind::Fixed;
use super::list::MOST_TYPES;
use super::{BytesOp, Has, HasBytes, Ops};
use crate::conveyor::Item;

const MOST_STRIDE: usize = 128;

/// Takes the ops that a handler pushes, which are of the types `L`. It never waits, and runs no
/// handler.
///
/// It cannot outlive the handler's call, and takes only the types that the op has declared:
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
    /// The channel of each type in `L`.
    sends: [u8; MOST_TYPES],
    /// The channel whose handlers these are, and its stages.
    index: usize,
    stages: u16,
    types: PhantomData<fn(L)>,
}

impl<'a, L: Ops> Outbox<'a, L> {
    /// For the handlers of the channel at `index`.
    #[inline]
    pub(super) fn new(channels: &'a mut Channels, index: usize) -> Self {
        let (sends, stages) = (channels.all[index].sends, channels.all[index].stages);
        Self { channels, sends, index, stages, types: PhantomData }
    }

    /// How many ops to handle next; none if a stage that they feed has a backlog. The number is low
    /// after that has happened, so that handlers which push much overshoot by little.
    #[inline]
    pub(super) fn allowance(&mut self) -> Option<usize> {
        if self.stages == 0 {
            return Some(usize::MAX);
        }
        let is_held_up = self.channels.any_backlog(self.stages);
        let stride = &mut self.channels.all[self.index].stride;
        let next = if is_held_up { 1 } else { (2 * *stride).min(MOST_STRIDE) };
        Some(std::mem::replace(stride, next)).filter(|_| !is_held_up)
    }

    /// Pushes an op to the PE with this rank.
    #[inline(always)]
    #[track_caller]
    pub fn push<O: Item, At>(&mut self, destination: usize, op: O)
    where
        L: Has<O, At>,
    {
        let index = usize::from(self.sends[L::INDEX]);
        if !L::Kind::offer(&mut self.channels.all[index], destination, op) {
            self.push_slowly::<L::Kind>(index, destination, op);
        }
    }

    #[inline(never)]
    #[track_caller]
    fn push_slowly<K: Fixed>(&mut self, index: usize, destination: usize, op: K::Pushed) {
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
        if !channel.offer_bytes(destination, op, bytes) {
            channel.push_bytes(destination, bytemuck::bytes_of(&op), bytes);
            self.channels.check_spill();
        }
    }
}

impl<L> fmt::Debug for Outbox<'_, L> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Outbox").finish_non_exhaustive()
    }
}
