//! bale's constructors. All make the same kind of conveyor, whose engine chooses its own shape.

use std::ffi::{CStr, c_int, c_void};

use windrow::conveyor::Options;

use super::Conveyor;
use super::elastic::Elastic;
use super::inline::InlineState;
use crate::fault::Name;
use crate::job::{Job, WORLD};

const QUIET: u64 = 0x04;
const PROGRESS: u64 = 0x10;
const COMPRESS: u64 = 0x40;

type NewConveyor = Option<Box<Conveyor>>;
/// An argument that the engine has no use for.
type Unused = *const c_void;

#[unsafe(no_mangle)]
static convey_version: [u8; 6] = *b"0.6.0\0";
/// A `convey_codec_t` whose name and functions are all null.
#[unsafe(no_mangle)]
static convey_standard_codec: [usize; 6] = [0; 6];

/// Makes a dormant conveyor, which is elastic if it has a `bound` on the length of an item.
fn make(name: &'static CStr, max_bytes: usize, bound: Option<usize>, options: u64) -> NewConveyor {
    let is_steady = options & PROGRESS != 0;
    let base = if options & COMPRESS != 0 { Options::new().packing() } else { Options::new() };
    Some(Box::new(Conveyor {
        inline: InlineState::EMPTY,
        engine: None,
        item_bytes: 0,
        counts: [0; 8],
        counts_at_reset: [0; 8],
        held: Default::default(),
        elastic: bound.map(Elastic::new),
        replies: None,
        options: if is_steady { base.steady() } else { base },
        max_bytes,
        is_steady,
        is_quiet: options & QUIET != 0,
        _keep_alive: Job::lock(Name::of(name)).keep_alive(WORLD),
    }))
}

/// As [`make`], for the constructors that take a shape. Returns `None` if the shape is invalid.
fn shaped(
    name: &'static CStr,
    capacity: usize,
    order: c_int,
    bound: Option<usize>,
    options: u64,
) -> NewConveyor {
    (capacity > 0 && (1..=3).contains(&order)).then(|| make(name, usize::MAX, bound, options))?
}

macro_rules! constructors {
    ($($name:ident($($parameter:tt: $kind:ty),*) => $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($parameter: $kind),*) -> NewConveyor {
            $body
        }
    )*};
}

constructors! {
    convey_new(max_bytes: usize, _: usize, _: Unused, options: u64)
        => make(c"convey_new", max_bytes, None, options);
    convey_new_elastic(bound: usize, max_bytes: usize, _: usize, _: Unused, options: u64)
        => make(c"convey_new_elastic", max_bytes, Some(bound), options);
    convey_new_simple(capacity: usize, _: Unused, _: Unused, options: u64)
        => shaped(c"convey_new_simple", capacity, 1, None, options);
    convey_new_twohop(capacity: usize, _: usize, _: Unused, options: u64)
        => shaped(c"convey_new_twohop", capacity, 2, None, options);
    convey_new_tensor(capacity: usize, order: c_int, _: usize, _: usize, _: Unused, options: u64)
        => shaped(c"convey_new_tensor", capacity, order, None, options);
    convey_new_etensor(capacity: usize, bound: usize, order: c_int, _: usize, _: usize, _: Unused, options: u64)
        => shaped(c"convey_new_etensor", capacity, order, Some(bound), options);
    biconvey_new(max_bytes: usize, _: usize, _: Unused, options: u64)
        => make(c"biconvey_new", max_bytes, None, options);
    biconvey_new_simple(capacity: usize, _: Unused, _: Unused, options: u64)
        => shaped(c"biconvey_new_simple", capacity, 1, None, options);
    biconvey_new_tensor(capacity: usize, order: c_int, _: usize, _: usize, _: Unused, options: u64)
        => shaped(c"biconvey_new_tensor", capacity, order, None, options);
}
