//! How the typed half of a queue describes an op type to its channel.

use std::any::TypeId;

use super::Channel;
use crate::conveyor::ItemType;

/// What a channel knows of its op type, with the Rust types erased.
pub struct Descriptor {
    /// Identifies the entry in the queue's list, such as `Asking<Q>` and not `Q`.
    pub(crate) type_id: TypeId,
    pub(crate) type_name: &'static str,
    pub(crate) item_type: ItemType,
    /// Describes the op types that the handlers may push. This is a function because those may
    /// include this op type.
    pub(crate) sends: fn() -> Vec<Descriptor>,
    /// If the op type combines: empties the combining table into the channel.
    pub(crate) evict: Option<fn(&mut Channel)>,
    /// Moves as many ops as fit from the backlog to the send buffers.
    pub(crate) drain: fn(&mut Channel),
    /// Pushes the records that a worker thread has made, which are in the backlog's format.
    pub(crate) unpack: fn(&mut Channel, &[u8]),
}

/// A type's name with every module path removed: `Asking<Degree>`.
pub(crate) fn short_type_name(name: &str) -> String {
    let parts = name.split_inclusive(['<', '(', '[', ' ']);
    parts.filter_map(|part| part.rsplit("::").next()).collect()
}
