//! What a PE says about a collective call, so that PEs which disagree find out.

use std::fmt;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

/// The words that must be equal on every PE.
pub(super) type Signature = [u64; 14];

/// One PE's account of a collective call.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    /// Names the kind of call, and completes "PE 3 ...".
    pub what: &'a str,
    /// Everything else that the PEs must agree on; fewer words than a signature has.
    pub arguments: &'a [u64],
    /// The terms in words, formatted only if the PEs disagree.
    pub text: fmt::Arguments<'a>,
}

impl<'a> Call<'a> {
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

/// Two terms that stand for a type. Soundness rests on the first, which is exact.
pub(crate) fn type_fingerprint<T>() -> [u64; 2] {
    let layout = (size_of::<T>() as u64) << 6 | u64::from(align_of::<T>().trailing_zeros());
    [layout, FxBuildHasher.hash_one(std::any::type_name::<T>())]
}
