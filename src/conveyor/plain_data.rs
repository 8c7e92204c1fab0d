//! The macro [`plain_data!`](crate::plain_data), and the check that it makes at compile time. The
//! types here are public only for the macro's expansion, and are no part of the API.

use std::marker::PhantomData;

use bytemuck::Pod;

/// Makes each struct an [`Item`](crate::conveyor::Item), which every op must be. The macro adds
/// `#[repr(C)]`, and implements `Clone`, `Copy` and bytemuck's `Pod` and `Zeroable`.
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
/// A field is an integer, a float, another such struct, or an array of those. Any other field is
/// refused, and so is padding. The error names the field, and says what to use:
///
/// ```compile_fail,E0080
/// windrow::plain_data! { struct Visit { vertex: u64, depth: u32 } }
/// ```
///
/// A generic struct must be `#[repr(packed)]`. Give it a `plain_data!` of its own: every struct beside
/// a generic one gets bytemuck's errors, and works only if Cargo.toml does not rename `windrow`.
#[macro_export]
macro_rules! plain_data {
    ($($(#[$head:ident $($tail:tt)*])* $vis:vis struct $name:ident $body:tt $(;)?)*) => {$(
        $crate::__plain_struct! { [$(#[$head $($tail)*])*] $vis $name $body }
    )*};
    ($($item:item)*) => {$(
        $crate::__plain_struct! { @derive $item }
    )*};
}

/// Expands one struct of `plain_data!`.
#[doc(hidden)]
#[macro_export]
macro_rules! __plain_struct {
    // What the other rules cannot take apart is left to bytemuck, which has its own errors.
    (@derive $($item:tt)*) => {
        #[derive(Clone, Copy, $crate::bytemuck::Pod, $crate::bytemuck::Zeroable)]
        #[bytemuck(crate = "::windrow::bytemuck")]
        #[repr(C)]
        $($item)*
    };

    // Follows the attributes of a struct or a field. Expands `$code` if every `cfg` holds, or
    // `$derived` in its place if an attribute is meant for bytemuck.
    (@select [] { $($code:tt)* } $derived:tt) => { $($code)* };
    (@select [#[bytemuck $_:tt] $($rest:tt)*] $code:tt $derived:tt) => {
        $crate::__plain_struct! { @select [$($rest)*] $derived $derived }
    };
    (@select [#[zeroable $_:tt] $($rest:tt)*] $code:tt $derived:tt) => {
        $crate::__plain_struct! { @select [$($rest)*] $derived $derived }
    };
    (@select [#[deprecated $($_:tt)*] $($rest:tt)*] { $($code:tt)* } $derived:tt) => {
        $crate::__plain_struct! { @select [$($rest)*] { #[allow(deprecated)] $($code)* } $derived }
    };
    (@select [#[cfg $condition:tt] $($rest:tt)*] $code:tt $derived:tt) => {
        #[cfg $condition]
        $crate::__plain_struct! { @select [$($rest)*] $code $derived }
    };
    (@select [
        #[cfg_attr(
            $key:ident $(= $value:literal)? $(($($list:tt)*))?,
            $($($path:ident)::+ $(($($arguments:tt)*))? $(= $text:expr)?),* $(,)?
        )]
        $($rest:tt)*
    ] $code:tt $derived:tt) => {
        #[cfg($key $(= $value)? $(($($list)*))?)]
        $crate::__plain_struct! {
            @select [$(#[$($path)::+ $(($($arguments)*))?])* $($rest)*] $code $derived
        }
        #[cfg(not($key $(= $value)? $(($($list)*))?))]
        $crate::__plain_struct! { @select [$($rest)*] $code $derived }
    };
    // Documentation is skipped in strides, to stay within the compiler's limit on recursion.
    (@select [
        #[doc = $a:tt] #[doc = $b:tt] #[doc = $c:tt] #[doc = $d:tt]
        #[doc = $e:tt] #[doc = $f:tt] #[doc = $g:tt] #[doc = $h:tt] $($rest:tt)*
    ] $code:tt $derived:tt) => {
        $crate::__plain_struct! { @select [$($rest)*] $code $derived }
    };
    (@select [#$_:tt $($rest:tt)*] $code:tt $derived:tt) => {
        $crate::__plain_struct! { @select [$($rest)*] $code $derived }
    };

    (@define [$($attribute:tt)*] { $($definition:tt)* } $name:ident
        $($field_attributes:tt $($field:ident)?: $type:ty,)*
    ) => {
        $crate::__plain_struct! { @select [$($attribute)*] {
            const _: () = {
                const __WINDROW_CHECKED: usize = {
                    use $crate::conveyor::plain_data as __plain_data;
                    use __plain_data::NotPlain as _;
                    let __check = &mut __plain_data::Check::new::<$name>(::core::stringify!($name));
                    $($crate::__plain_struct! { @select $field_attributes {{
                        // Only a field that exists may be counted.
                        $(let _ = ::core::mem::offset_of!($name, $field);)?
                        __check.field::<$type>(
                            ::core::stringify!($($field)?),
                            ::core::stringify!($type),
                            __plain_data::Probe::<$type>::IS_PLAIN,
                        );
                    }} { ::core::compile_error!("put bytemuck's attributes on the struct"); } })*
                    if let ::core::option::Option::Some(__fault) = __check.fault() {
                        ::core::panic!("{}", __fault);
                    }
                    0
                };
                // A field such as a `String` would get a second error, about `Copy`. The compiler
                // drops that error if the impl's bound has the check's error. The check may itself
                // ask whether the struct is `Copy`, so the bound has the check only if the struct has
                // a niche, which plain data never has.
                trait __Bound { type Checked; }
                impl __Bound for [(); 0] { type Checked = (); }
                impl __Bound for [(); 1] {
                    type Checked = <[(); __WINDROW_CHECKED] as $crate::conveyor::plain_data::Passed>::Unit;
                }
                impl ::core::marker::Copy for $name
                where
                    <[(); $crate::conveyor::plain_data::has_niche::<$name>() as usize] as __Bound>::Checked:
                        ::core::marker::Copy
                {}
                impl ::core::clone::Clone for $name {
                    #[inline]
                    fn clone(&self) -> Self {
                        *self
                    }
                }
                // SAFETY: the check has found that every field is `Pod`, and so may be zero.
                unsafe impl $crate::bytemuck::Zeroable for $name {}
                // SAFETY: the struct is `repr(C)`, and the check has found only `Pod` fields and no padding.
                unsafe impl $crate::bytemuck::Pod for $name {}
            };
            $($attribute)*
            #[repr(C)]
            $($definition)*
        } {
            $crate::__plain_struct! { @derive $($attribute)* $($definition)* }
        } }
    };

    ($attributes:tt $vis:vis $name:ident {
        $($(#[$head:ident $($tail:tt)*])* $field_vis:vis $field:ident: $type:ty),* $(,)?
    }) => {
        $crate::__plain_struct! { @define $attributes
            { $vis struct $name { $($(#[$head $($tail)*])* $field_vis $field: $type),* } }
            $name $([$(#[$head $($tail)*])*] $field: $type,)*
        }
    };
    ($attributes:tt $vis:vis $name:ident (
        $($(#[doc = $doc:tt])* $field_vis:vis $type:ty),* $(,)?
    )) => {
        $crate::__plain_struct! { @define $attributes
            { $vis struct $name($($(#[doc = $doc])* $field_vis $type),*); }
            $name $([]: $type,)*
        }
    };
    ($attributes:tt $vis:vis $name:ident ;) => {
        $crate::__plain_struct! { @define $attributes { $vis struct $name; } $name }
    };
    ([$($attribute:tt)*] $vis:vis $name:ident { $($fields:tt)* }) => {
        $crate::__plain_struct! { @derive $($attribute)* $vis struct $name { $($fields)* } }
    };
    ([$($attribute:tt)*] $vis:vis $name:ident $fields:tt) => {
        $crate::__plain_struct! { @derive $($attribute)* $vis struct $name $fields; }
    };
}

/// `Probe::<T>::IS_PLAIN` tells whether `T` is `Pod`: the inherent constant exists only then, and is
/// chosen before the constant of [`NotPlain`].
#[derive(Debug)]
pub struct Probe<T>(PhantomData<T>);

impl<T: Pod> Probe<T> {
    pub const IS_PLAIN: bool = true;
}

pub trait NotPlain {
    const IS_PLAIN: bool = false;
}

impl<T> NotPlain for Probe<T> {}

/// Whether some pattern of bits is not a `T`, as with a pointer that cannot be null.
pub const fn has_niche<T>() -> bool {
    size_of::<Option<T>>() == size_of::<T>()
}

/// Turns the check's constant into a type. If the constant has an error, so has the type.
pub trait Passed {
    type Unit;
}

impl Passed for [(); 0] {
    type Unit = ();
}

/// Follows the fields of a `repr(C)` struct in order, and words the first fault.
#[derive(Debug)]
pub struct Check {
    name: &'static str,
    size: usize,
    align: usize,
    /// The number of fields so far, the name of the last, and the sum of their sizes.
    fields: usize,
    last_field: &'static str,
    end: usize,
    not_plain: Text,
    padding: Text,
}

impl Check {
    pub const fn new<T>(name: &'static str) -> Self {
        let (size, align, not_plain, padding) =
            (size_of::<T>(), align_of::<T>(), Text::EMPTY, Text::EMPTY);
        Self { name, size, align, fields: 0, last_field: "", end: 0, not_plain, padding }
    }

    /// Takes the next field. In a tuple struct, `name` is empty.
    pub const fn field<T>(&mut self, name: &'static str, type_name: &str, is_plain: bool) {
        // A packed struct lowers the alignment of its fields to its own.
        let align = if align_of::<T>() < self.align { align_of::<T>() } else { self.align };
        self.note_padding(self.end.next_multiple_of(align));
        if !is_plain && self.not_plain.len == 0 {
            let text = self.not_plain.add("the ").field(name, self.fields).add(" of `");
            text.add(self.name).add("` is not plain data, so it cannot travel between PEs. ");
            text.add("In place of `").add(type_name).add(
                "`, use an integer, a float, an array of those, or another struct of `plain_data!`. \
                 Send text or a list as the bytes of a `BytesOp`",
            );
        }
        (self.fields, self.last_field, self.end) =
            (self.fields + 1, name, self.end + size_of::<T>());
    }

    /// Notes that the next field, or the end of the struct, is at `offset`.
    const fn note_padding(&mut self, offset: usize) {
        if offset != self.end && self.padding.len == 0 {
            let bytes = offset.abs_diff(self.end);
            let text = self.padding.add("`").add(self.name).add("` has padding after its ");
            text.field(self.last_field, self.fields.saturating_sub(1));
            text.add(", so it cannot travel between PEs. Fill the gap with a field of type `[u8; ");
            text.number(bytes).add("]`, or use fields of one size");
        }
    }

    /// The message, if the struct is not plain data. Call this after the last field.
    pub const fn fault(&mut self) -> Option<&str> {
        self.note_padding(self.size);
        // Replacing a field moves the padding, so a field that is not plain comes first.
        let text = if self.not_plain.len > 0 { &self.not_plain } else { &self.padding };
        match str::from_utf8(text.bytes.split_at(text.len).0) {
            _ if text.len == 0 => None,
            Ok(message) => Some(message),
            Err(_) => unreachable!(),
        }
    }
}

/// A string that can be built at compile time, where `format!` does not work.
#[derive(Debug)]
struct Text {
    bytes: [u8; 1024],
    len: usize,
}

impl Text {
    const EMPTY: Self = Self { bytes: [0; _], len: 0 };

    /// Appends `part`, unless there is no room for all of it.
    const fn add(&mut self, part: &str) -> &mut Self {
        let free = self.bytes.split_at_mut(self.len).1;
        if let Some((room, _)) = free.split_at_mut_checked(part.len()) {
            room.copy_from_slice(part.as_bytes());
            self.len += part.len();
        }
        self
    }

    const fn number(&mut self, number: usize) -> &mut Self {
        if number >= 10 {
            self.number(number / 10);
        }
        self.add("0123456789".split_at(number % 10).1.split_at(1).0)
    }

    const fn field(&mut self, name: &str, index: usize) -> &mut Self {
        self.add("field `");
        if name.is_empty() { self.number(index) } else { self.add(name) }.add("`")
    }
}
