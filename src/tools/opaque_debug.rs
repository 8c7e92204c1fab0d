//! `Debug` for the public types whose fields are private state.

/// Implements `Debug` as the type's name, any fields that are listed, and `..`.
macro_rules! opaque_debug {
    ($type:ident $(<$lifetime:lifetime>)? $(, $field:ident: $value:expr)*) => {
        impl std::fmt::Debug for $type $(<$lifetime>)? {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                out.debug_struct(stringify!($type))
                    $(.field(stringify!($field), &($value)(self)))*
                    .finish_non_exhaustive()
            }
        }
    };
}
