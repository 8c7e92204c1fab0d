//! What a queue needs to know of each kind of op type. Users can name none of this.

use std::any::{TypeId, type_name};

use super::channel::Channel;
use super::channels::Channels;
use super::{Ops, list};
use crate::conveyor::{Item, ItemType};

/// An entry in a list of op types.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an op type",
    note = "implement `Op` for it, or list it as `Asking<_>`, `WithBytes<_>` or `Combining<_>`"
)]
pub trait Kind: 'static {
    /// The type by which a push finds this entry.
    type Pushed;
    type State<'a>: ?Sized;
    type Sends: Ops;

    fn describe() -> Description;

    /// Handles ops from one buffer, and any replies. False if no op could be handled.
    fn serve(channels: &mut Channels, index: usize, state: &mut Self::State<'_>) -> bool;
}

/// An op type of one size.
pub trait Fixed: Kind<Pushed: Item> {
    const REPLIES: bool = false;

    /// Pushes an op if that takes next to nothing, and says whether it did.
    #[inline(always)]
    fn offer(channel: &mut Channel, destination: usize, op: Self::Pushed) -> bool {
        match Self::REPLIES {
            true => channel.offer::<_, true>(destination, op),
            false => channel.offer::<_, false>(destination, op),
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

    /// Pushes ops until about one buffer has gone, and returns whether they have ended.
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

/// An op type, with its types erased.
pub struct Description {
    pub(super) name: Name,
    pub(super) item_type: ItemType,
    /// The op types that its handlers may push.
    pub(super) sends: Vec<Name>,
    /// If ops merge in a table: pushes all that it has.
    pub(super) evict: Option<fn(&mut Channel)>,
    /// Moves what it can from the backlog to the buffers.
    pub(super) drain: fn(&mut Channel),
    /// Pushes the records that a thread has handed over, which are like the backlog's.
    pub(super) unpack: fn(&mut Channel, &[u8]),
}

impl Description {
    /// Of an op type of one size that does not combine.
    pub(super) fn fixed<K: Fixed, const REPLIES: bool>(item_type: ItemType) -> Self {
        Self {
            name: Name::of::<K>(),
            item_type,
            sends: list::names::<K::Sends>(),
            evict: None,
            drain: Channel::drain::<K::Pushed, REPLIES>,
            unpack: Channel::unpack::<K::Pushed, REPLIES>,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Name {
    pub(super) id: TypeId,
    pub(super) text: &'static str,
}

impl Name {
    pub(super) fn of<K: 'static>() -> Self {
        Self { id: TypeId::of::<K>(), text: type_name::<K>() }
    }
}

/// The name of a type, without the paths of its parts.
pub(super) fn short(name: &str) -> String {
    let parts = name.split_inclusive(['<', '(', '[', ' ']);
    parts.filter_map(|part| part.rsplit("::").next()).collect()
}
