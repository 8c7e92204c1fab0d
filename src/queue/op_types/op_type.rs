//! What a queue needs from every op type: plain, asking, with bytes, or combining. The traits are
//! `pub` because public bounds mention them, but users cannot name them.

use std::any::{TypeId, type_name};

use super::{Ops, describe_all};
use crate::conveyor::{Item, ItemType};
use crate::queue::channel::{Channel, Channels, Descriptor};

/// An entry in a list of op types.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an op type",
    note = "implement `Op` for it, or list it as `Asking<_>`, `WithBytes<_>` or `Combining<_>`"
)]
pub trait OpType: 'static {
    /// The type by which a push finds this entry in a list: the op itself, or `WithBytes<O>`.
    type Pushed;
    /// The state that the handlers borrow.
    type State<'a>: ?Sized;
    /// The op types that the handlers may push.
    type Sends: Ops;

    fn describe() -> Descriptor;

    /// Runs the handlers on ops from one received buffer of the channel at `index`, or else on the
    /// replies that have arrived. Returns whether any op was handled; replies do not count.
    fn serve(channels: &mut Channels, index: usize, state: &mut Self::State<'_>) -> bool;
}

/// An op type whose ops all have the same size: any but `WithBytes`.
pub trait FixedSize: OpType<Pushed: Item> {
    /// Whether each op gets a reply.
    const REPLIES: bool = false;

    /// The fast path: pushes an op if that needs only a few stores, and returns whether it did.
    #[inline(always)]
    fn push_fast(channel: &mut Channel, destination: usize, op: Self::Pushed) -> bool {
        match Self::REPLIES {
            true => channel.push_fast::<_, true>(destination, op),
            false => channel.push_fast::<_, false>(destination, op),
        }
    }

    /// Pushes an op, to the backlog if need be.
    #[inline]
    #[track_caller]
    fn push(channel: &mut Channel, destination: usize, op: Self::Pushed) {
        match Self::REPLIES {
            true => channel.push::<_, true>(destination, op),
            false => channel.push::<_, false>(destination, op),
        }
    }

    /// Pushes ops until about one buffer has been sent, and returns whether `ops` has ended.
    #[inline]
    #[track_caller]
    fn push_some(
        channel: &mut Channel,
        ops: &mut impl Iterator<Item = (usize, Self::Pushed)>,
    ) -> bool {
        match Self::REPLIES {
            true => channel.push_some::<_, true>(ops),
            false => channel.push_some::<_, false>(ops),
        }
    }
}

/// Describes a fixed-size op type that does not combine. `REPLIES` must equal `K::REPLIES`.
pub(crate) fn describe_fixed<K: FixedSize, const REPLIES: bool>(item_type: ItemType) -> Descriptor {
    Descriptor {
        type_id: TypeId::of::<K>(),
        type_name: type_name::<K>(),
        item_type,
        sends: describe_all::<K::Sends>,
        evict: None,
        drain: Channel::drain::<K::Pushed, REPLIES>,
        unpack: Channel::unpack::<K::Pushed, REPLIES>,
    }
}
