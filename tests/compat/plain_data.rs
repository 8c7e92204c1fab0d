//! Every form of struct that `plain_data!` accepts, under the strictest lints.
#![forbid(unsafe_code, unused_imports, unused_attributes)]
#![deny(deprecated)]
#![allow(dead_code)]

use std::marker::PhantomData;

use windrow::bytemuck::{Pod, Zeroable, bytes_of};

const WORDS: usize = 2;

macro_rules! word {
    () => {
        u64
    };
}

windrow::plain_data! {}

windrow::plain_data! {
    /// Attributes and visibilities are kept.
    #[derive(Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
    #[non_exhaustive]
    pub(crate) struct Named {
        /// A field's documentation.
        pub first: u8,
        #[cfg(false)]
        absent: String,
        pub(in crate::plain_data) rest: [u8; 3],
        #[doc = concat!("a", "b")]
        r#type: u32,
    }
    struct Nested(pub(crate) Named, [f32; WORDS],);
    struct Unit;
    struct NoFields {}
    struct NoElements();
    #[derive(Debug, PartialEq)]
    #[repr(packed)]
    struct Packed { small: u8, large: u64 }
    #[repr(packed(2))]
    struct Halves { small: u16, large: u64 }
    #[repr(align(16))]
    struct Aligned([word!(); WORDS]);
    struct Linked { next: Index<Linked>, marker: PhantomData<Linked>, last: [u32; 0] }
    struct Tree { children: Generic<Index<Tree>, 2> }
    #[cfg(false)]
    struct Absent(String);
    #[cfg_attr(true, derive(Debug), cfg(false))]
    struct AlsoAbsent(String);
    #[cfg_attr(any(), cfg(false))]
    #[cfg_attr(target_os = "linux", repr(packed), doc = "Packed on Linux.")]
    #[rustfmt::skip]
    struct Conditional { small: u8, #[cfg_attr(all(), cfg(false))] absent: u8, large: u16 }
    #[bytemuck(crate = "windrow::bytemuck")]
    struct ForBytemuck(u32);
    #[zeroable(bound = "")]
    struct ForZeroable(u32);
    struct Aging { #[deprecated = "no longer read"] old: u32 }
}

windrow::plain_data! {
    #[repr(packed)]
    struct Index<T>(u32, PhantomData<T>);
    #[repr(packed)]
    struct Generic<T, const N: usize = 1> where T: Copy { values: [T; N] }
    struct Bounded(u16) where u16: Copy;
}

windrow::plain_data! { struct WithAttributes(#[cfg(false)] String, #[allow(dead_code)] u16); }

macro_rules! forwarded {
    ($(#[$attribute:meta])* $vis:vis $name:ident: $type:ty; $item:item) => {
        windrow::plain_data! { $(#[$attribute])* $vis struct $name { value: $type } }
        windrow::plain_data! { $item }
    };
}
forwarded! { #[derive(Debug)] pub(crate) FromParts: u32; struct FromItem(u64); }
forwarded! { FromNames: [u8; 3]; struct FromUnit; }

fn size<T: Pod>() -> usize {
    bytes_of(&T::zeroed()).len()
}

#[test]
fn every_form_of_struct_is_plain_data() {
    windrow::plain_data! {
        #[cfg(true)]
        struct Local { value: u16 }
    }
    macro_rules! assert_sizes {
        ($($type:ty = $bytes:literal),*) => { $(assert_eq!(size::<$type>(), $bytes);)* };
    }
    assert_sizes! {
        Nested = 16, Unit = 0, NoFields = 0, NoElements = 0, Packed = 9, Halves = 10, Aligned = 16,
        Linked = 4, Conditional = 3, ForBytemuck = 4, ForZeroable = 4, Aging = 4, Generic<u32> = 4,
        Bounded = 2, WithAttributes = 2, FromParts = 4, FromItem = 8, FromNames = 3, Local = 2,
        Tree = 8
    }
    let named = Named { first: 1, rest: [2, 3, 4], ..Zeroable::zeroed() };
    assert_eq!(bytes_of(&named), [1, 2, 3, 4, 0, 0, 0, 0]);
}
