//! The types that a conveyor can carry.

use bytemuck::Pod;

use super::buffer::{ITEM_ALIGN, ItemLayout};
use super::elastic::WORD_BYTES;
use super::engine::ItemType;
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

/// Makes each struct an [`Item`], as an op must be: `#[repr(C)]`, `Clone`, `Copy` and bytemuck's
/// `Pod` and `Zeroable`. The dependency must have its own name, `windrow`.
///
/// ```
/// windrow::plain_data! {
///     #[derive(Debug, PartialEq)]
///     pub struct Visit { vertex: u64, depth: u64 }
///     struct Add(u64);
/// }
///
/// windrow::run(|pe| windrow::Conveyor::<Visit>::new(pe.world()).map(drop))?;
/// # windrow::Result::Ok(())
/// ```
///
/// A struct with padding is refused, so fill any with a field:
///
/// ```compile_fail
/// windrow::plain_data! { struct Visit { vertex: u64, depth: u32 } }
/// ```
#[macro_export]
macro_rules! plain_data {
    ($($item:item)*) => {$(
        #[derive(Clone, Copy, $crate::bytemuck::Pod, $crate::bytemuck::Zeroable)]
        #[bytemuck(crate = "::windrow::bytemuck")]
        #[repr(C)]
        $item
    )*};
}

const fn check<T>() {
    assert!(size_of::<T>() > 0, "an item must have at least one byte");
    // Items are passed by value, so a few must fit on a thread's stack.
    assert!(size_of::<T>() <= 128 << 10, "an item may have 128 KiB at most");
    assert!(align_of::<T>() <= ITEM_ALIGN, "an item may be aligned to 64 bytes at most");
}

impl ItemType {
    pub(crate) fn one_way<T: Item>() -> Self {
        const { check::<T>() };
        let layout = ItemLayout { item_bytes: size_of::<T>(), reply_bytes: 0, elastic: false };
        Self {
            layout,
            arguments: [type_fingerprint::<T>(), [0; 2]],
            name: std::any::type_name::<T>(),
        }
    }

    /// Of items that are a `T`, which may be empty, and then any bytes.
    pub(crate) fn elastic<T: Item>() -> Self {
        let layout = ItemLayout { item_bytes: WORD_BYTES, reply_bytes: 0, elastic: true };
        let name = std::any::type_name::<(T, &[u8])>();
        Self { layout, arguments: [type_fingerprint::<T>(), [0, 1]], name }
    }

    pub(crate) fn two_way<Q: Item, R: Item>() -> Self {
        const { (check::<Q>(), check::<R>()) };
        let layout =
            ItemLayout { item_bytes: size_of::<Q>(), reply_bytes: size_of::<R>(), elastic: false };
        let name = std::any::type_name::<fn(Q) -> R>();
        Self { layout, arguments: [type_fingerprint::<Q>(), type_fingerprint::<R>()], name }
    }
}
