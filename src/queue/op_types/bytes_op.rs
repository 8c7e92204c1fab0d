//! Ops that carry a byte string: the [`BytesOp`] trait, and how a queue runs its handler.

use std::any::{TypeId, type_name};
use std::marker::PhantomData;

use super::{OpType, Ops, Outbox, describe_all};
use crate::conveyor::{Item, ItemType};
use crate::queue::channel::{Channel, Channels, Descriptor};

/// An op that carries a byte string, of any length up to [`MAX_OP_BYTES`]. A queue lists the op as
/// [`WithBytes`].
///
/// The op's own struct may be empty.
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
/// The bytes lie in a buffer that is reused after the handler returns, so a handler cannot keep a
/// reference to them:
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
///
/// [`MAX_OP_BYTES`]: crate::queue::MAX_OP_BYTES
pub trait BytesOp: Item {
    /// The state that the handler works on. This may borrow for `'a`.
    type State<'a>: ?Sized;
    /// The op types that the handler may push, as the queue lists them: one, a tuple, or `()`.
    type Sends: Ops;

    /// The handler, which runs on the op's target. The bytes have no particular alignment.
    fn apply(self, bytes: &[u8], state: &mut Self::State<'_>, out: &mut Outbox<'_, Self::Sends>);
}

/// Lists a [`BytesOp`] in a queue's type, as in `Queue<WithBytes<Append>>`.
#[derive(Debug)]
pub struct WithBytes<O>(PhantomData<O>);

impl<O: BytesOp> OpType for WithBytes<O> {
    type Pushed = Self;
    type State<'a> = O::State<'a>;
    type Sends = O::Sends;

    fn describe() -> Descriptor {
        Descriptor {
            type_id: TypeId::of::<Self>(),
            type_name: type_name::<Self>(),
            item_type: ItemType::elastic::<O>(),
            sends: describe_all::<O::Sends>,
            evict: None,
            drain: Channel::drain_bytes,
            unpack: Channel::unpack_bytes,
        }
    }

    fn serve(channels: &mut Channels, index: usize, state: &mut O::State<'_>) -> bool {
        let Some((buffer, first)) = channels.all[index].next_buffer() else { return false };
        let (mut out, mut next) = (Outbox::new(channels, index), first);
        while next < buffer.len() && out.next_quota().is_some() {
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
