//! `Debug` for the public types whose fields are private state.

/// Implements `Debug` as the type's name, any fields that are listed, and `..`. Generic parameters go
/// in brackets before the type, and `|this|` names the value for the fields' expressions.
macro_rules! opaque_debug {
    ($([$($generics:tt)*])? $type:ident $(<$($argument:tt),*>)? $(, |$this:ident| $($field:ident: $value:expr),*)?) => {
        impl<$($($generics)*)?> std::fmt::Debug for $type $(<$($argument),*>)? {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                $(let $this = self;)?
                out.debug_struct(stringify!($type))
                    $($(.field(stringify!($field), &$value))*)?
                    .finish_non_exhaustive()
            }
        }
    };
}
