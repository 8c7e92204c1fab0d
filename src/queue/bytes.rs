//! Ops that carry any number of bytes.

use std::marker::PhantomData;

use super::channel::Channel;
use super::channels::Channels;
use super::kind::{Description, Kind, Name};
use super::{Ops, Outbox, list};
use crate::conveyor::{Item, ItemType};
use crate::error::size;

/// The most bytes that an op can carry: 1 GiB.
pub const MAX_OP_BYTES: usize = 1 << 30;
/// A record in a backlog is a destination and a length, and then the op and its bytes.
const HEAD_BYTES: usize = size_of::<[u32; 2]>();

/// An op that comes with bytes, from none to [`MAX_OP_BYTES`]. A queue lists it as
/// [`WithBytes`].
///
/// The op itself may be empty.
///
/// ```
/// use windrow::queue::{BytesOp, Outbox, Queue, WithBytes};
///
/// windrow::plain_data! { struct Append; }
///
/// impl BytesOp for Append {
///     type State<'a> = Vec<u8>;
///     type Sends = ();
///
///     fn apply(self, bytes: &[u8], log: &mut Vec<u8>, _: &mut Outbox<()>) {
///         log.extend(bytes);
///     }
/// }
///
/// windrow::run_threads(2, |pe| {
///     let (mut queue, mut log) = (Queue::<WithBytes<Append>>::new(pe.world())?, Vec::new());
///     for word in ["wind", "", "row"] {
///         queue.push_bytes(&mut log, 1 - pe.rank(), Append, word.as_bytes());
///     }
///     queue.finish(&mut log)?;
///     assert_eq!(log, b"windrow");
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
///
/// The bytes lie in a buffer that goes back to its sender, so a handler cannot keep them:
///
/// ```compile_fail
/// # use windrow::queue::{BytesOp, Outbox};
/// # windrow::plain_data! { struct Keep; }
/// impl BytesOp for Keep {
///     type State<'a> = Vec<&'a [u8]>;
///     type Sends = ();
///     fn apply(self, bytes: &[u8], kept: &mut Vec<&[u8]>, _: &mut Outbox<()>) {
///         kept.push(bytes);
///     }
/// }
/// ```
pub trait BytesOp: Item {
    /// What it works on. This may borrow for `'a`.
    type State<'a>: ?Sized;
    /// The op types that it may push, as the queue lists them: one, a tuple, or `()`.
    type Sends: Ops;

    /// Carries the op out, on its target. The bytes have no particular alignment.
    fn apply(self, bytes: &[u8], state: &mut Self::State<'_>, out: &mut Outbox<'_, Self::Sends>);
}

/// Stands for a [`BytesOp`] in a list of op types.
#[derive(Debug)]
pub struct WithBytes<O>(PhantomData<O>);

/// What an op takes in a buffer or a backlog, about.
pub(super) fn record_bytes(op: &[u8], bytes: &[u8]) -> usize {
    HEAD_BYTES + op.len() + bytes.len()
}

pub(super) fn append(records: &mut Vec<u8>, destination: usize, op: &[u8], bytes: &[u8]) {
    let head = [destination, op.len() + bytes.len()].map(|field| field as u32);
    [bytemuck::bytes_of(&head), op, bytes].iter().for_each(|part| records.extend_from_slice(part));
}

/// The destination and the item of the first record, if there is one.
fn first(records: &[u8]) -> Option<(usize, &[u8])> {
    let (head, rest) = records.split_at_checked(HEAD_BYTES)?;
    let [destination, length]: [u32; 2] = bytemuck::pod_read_unaligned(head);
    Some((destination as usize, &rest[..length as usize]))
}

pub(super) fn too_long(bytes: &[u8]) -> String {
    let (length, most) = (bytes.len(), size(MAX_OP_BYTES));
    format!("pushed an op with {length} bytes, and the limit is {most}")
}

impl Channel {
    #[inline]
    #[track_caller]
    pub(super) fn offer_bytes<O: Item>(&mut self, destination: usize, op: O, bytes: &[u8]) -> bool {
        self.backlog.is_empty()
            && self.engine.write_elastic(destination, [bytemuck::bytes_of(&op), bytes])
    }

    #[track_caller]
    pub(super) fn push_bytes(&mut self, destination: usize, op: &[u8], bytes: &[u8]) {
        if bytes.len() > MAX_OP_BYTES {
            self.engine.runtime().misuse(format_args!("{}", too_long(bytes)));
        }
        self.push_parts(destination, op, bytes);
    }

    #[track_caller]
    fn push_parts(&mut self, destination: usize, op: &[u8], bytes: &[u8]) {
        if !(self.backlog.is_empty() && self.engine.push_elastic(destination, [op, bytes])) {
            self.engine.check_destination(destination);
            let is_large = self.engine.is_large(op.len() + bytes.len());
            append(self.backlog.room(record_bytes(op, bytes), is_large), destination, op, bytes);
            self.waiting += 1;
        }
    }

    fn unpack_bytes(&mut self, mut records: &[u8]) {
        while let Some((destination, item)) = first(records) {
            self.push_parts(destination, &[], item);
            records = &records[record_bytes(&[], item)..];
        }
    }

    fn drain_bytes(&mut self) {
        while let Some((destination, item)) = self.backlog.front().and_then(first) {
            let length = item.len();
            if self.engine.is_large(length) {
                let take = || {
                    self.backlog
                        .remove(HEAD_BYTES + length)
                        .expect("a large item has a chunk to itself")
                };
                if !self.engine.push_large(destination, length, take) {
                    return;
                }
            } else if self.engine.push_elastic(destination, [&[], item]) {
                self.backlog.remove(HEAD_BYTES + length);
            } else {
                return;
            }
            self.waiting -= 1;
        }
    }
}

impl<O: BytesOp> Kind for WithBytes<O> {
    type Pushed = Self;
    type State<'a> = O::State<'a>;
    type Sends = O::Sends;

    fn describe() -> Description {
        Description {
            name: Name::of::<Self>(),
            item_type: ItemType::elastic::<O>(),
            sends: list::names::<O::Sends>(),
            evict: None,
            drain: Channel::drain_bytes,
            unpack: Channel::unpack_bytes,
        }
    }

    fn serve(channels: &mut Channels, index: usize, state: &mut O::State<'_>) -> bool {
        let Some((buffer, first)) = channels.all[index].take() else { return false };
        let (mut out, mut next) = (Outbox::new(channels, index), first);
        while next < buffer.len() && out.allowance().is_some() {
            let Channel { engine, handled, .. } = &mut out.channels.all[index];
            let Some((_, item)) = engine.read_elastic(&buffer, &mut next) else { break };
            *handled += 1;
            let (op, bytes) = item.split_at(size_of::<O>());
            bytemuck::pod_read_unaligned::<O>(op).apply(bytes, state, &mut out);
        }
        channels.all[index].put_back(buffer, next);
        next > first
    }
}
