//! The inner loops, which copy items between a program's memory and the open buffer of each link.
//!
//! Throughout, the constant `REPLIES` says whether the items are requests, whose links must be
//! recorded in a [`ReplyOrder`].

#[cfg(target_arch = "x86_64")]
mod avx512;
mod forward;
mod lanes;
mod merge;
mod reply_order;
mod scatter;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;

pub(super) use forward::forward;
pub(crate) use lanes::GROUP;
pub(super) use lanes::Lanes;
pub(super) use merge::merge;
pub(super) use reply_order::ReplyOrder;
pub(super) use scatter::{ItemBytes, UntypedItem, scatter, write_one};
