//! The description of a collective call, which the members compare to detect mismatched calls.

use std::fmt;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

/// A hash of [`Call::what`], then the call's arguments, then zeros. It must be equal on all members.
pub(super) type Signature = [u64; 14];

/// One PE's description of a collective call.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    /// The kind of call, as words that complete "PE 3 ...".
    pub what: &'a str,
    /// Everything else that the members must agree on: at most 13 words.
    pub arguments: &'a [u64],
    /// The arguments as text that follows `what`. It is formatted only after a mismatch.
    pub text: fmt::Arguments<'a>,
}

impl<'a> Call<'a> {
    /// A call with no arguments.
    pub fn plain(what: &'a str) -> Self {
        Self { what, arguments: &[], text: format_args!("") }
    }

    pub(super) fn signature(&self) -> Signature {
        let mut signature = Signature::default();
        signature[0] = FxBuildHasher.hash_one(self.what);
        signature[1..][..self.arguments.len()].copy_from_slice(self.arguments);
        signature
    }
}

/// Two arguments that identify a type: its size and alignment, and a hash of its name. Soundness
/// rests only on the first, which is exact.
pub(crate) fn type_fingerprint<T>() -> [u64; 2] {
    let layout = (size_of::<T>() as u64) << 6 | u64::from(align_of::<T>().trailing_zeros());
    [layout, FxBuildHasher.hash_one(std::any::type_name::<T>())]
}
