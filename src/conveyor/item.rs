//! The types that a conveyor can carry.

use std::any::type_name;

use bytemuck::Pod;

use super::layout::{ITEM_ALIGN, ItemLayout};
use crate::rma::type_fingerprint;

/// Plain data: any [`Pod`] type of 1 byte to 128 KiB that is aligned to at most 64 bytes.
///
/// ```
/// windrow::plain_data! {
///     struct Visit {
///         vertex: u64,
///         depth: u32,
///         unused: u32, // Without this there would be padding, which `Pod` refuses.
///     }
/// }
///
/// windrow::run(|pe| windrow::Conveyor::<Visit>::new(pe.world()).map(drop))?;
/// # windrow::Result::Ok(())
/// ```
///
/// A tuple may have padding, so use an array or a struct:
///
/// ```compile_fail,E0277
/// fn carry<T: windrow::conveyor::Item>() {}
/// carry::<(u64, u32)>();
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not plain data, so it cannot travel between PEs",
    note = "use an array, or a struct inside `windrow::plain_data!`, which derives bytemuck's Pod",
    note = "fill any padding with a field of its own"
)]
pub trait Item: Pod {}

#[diagnostic::do_not_recommend]
impl<T: Pod> Item for T {}

const fn check<T>() {
    assert!(size_of::<T>() > 0, "an item must have at least one byte");
    // Items are passed by value, so a few must fit on a thread's stack.
    assert!(size_of::<T>() <= 128 << 10, "an item may have 128 KiB at most");
    assert!(align_of::<T>() <= ITEM_ALIGN, "an item may be aligned to 64 bytes at most");
}

/// What a session carries. All PEs must agree on it.
#[derive(Clone, Copy)]
pub(crate) struct ItemType {
    pub layout: ItemLayout,
    /// Identify the types of the item and of the reply, for the check that PEs agree.
    pub(super) fingerprints: [[u64; 2]; 2],
    /// What error messages call the items.
    pub(super) name: &'static str,
}

impl ItemType {
    /// Items of type `T` that get no reply.
    pub fn one_way<T: Item>() -> Self {
        const { check::<T>() };
        let fingerprints = [type_fingerprint::<T>(), [0; 2]];
        Self { layout: ItemLayout::fixed(size_of::<T>(), 0), fingerprints, name: type_name::<T>() }
    }

    /// Requests of type `Q` that get replies of type `R`.
    pub fn two_way<Q: Item, R: Item>() -> Self {
        const { (check::<Q>(), check::<R>()) };
        let layout = ItemLayout::fixed(size_of::<Q>(), size_of::<R>());
        let fingerprints = [type_fingerprint::<Q>(), type_fingerprint::<R>()];
        Self { layout, fingerprints, name: type_name::<fn(Q) -> R>() }
    }

    /// Items that are a `T`, which may have size zero, followed by any number of bytes.
    pub fn elastic<T: Item>() -> Self {
        let fingerprints = [type_fingerprint::<T>(), [0, 1]];
        Self { layout: ItemLayout::ELASTIC, fingerprints, name: type_name::<(T, &[u8])>() }
    }

    /// Items of which only the sizes are known.
    pub(super) fn untyped(layout: ItemLayout) -> Self {
        let name = match layout {
            ItemLayout { elastic: true, .. } => "elastic items",
            ItemLayout { reply_bytes: 0, .. } => "items",
            _ => "requests",
        };
        let sizes = [layout.item_bytes as u64, layout.reply_bytes as u64];
        Self { layout, fingerprints: [sizes, [layout.elastic.into(), 0]], name }
    }
}
