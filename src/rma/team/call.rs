//! The description of a collective call, which the members compare to detect mismatched calls.

use std::fmt;
use std::hash::BuildHasher;
use std::panic::Location;

use rustc_hash::FxBuildHasher;

/// A hash of the call's names, then the call's arguments, then zeros. It must be equal on all members.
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

    /// `caller` is the name of the [`Caller`] that this call is a part of.
    pub(super) fn signature(&self, caller: &str) -> Signature {
        let mut signature = Signature::default();
        // A call that the program makes itself, such as a session's, has no caller to hash.
        let of_caller = if caller.is_empty() { 0 } else { FxBuildHasher.hash_one(caller) };
        signature[0] = FxBuildHasher.hash_one(self.what) ^ of_caller.rotate_left(1);
        signature[1..][..self.arguments.len()].copy_from_slice(self.arguments);
        signature
    }
}

/// The call that the program itself has made, which may consist of many collectives.
#[derive(Clone, Copy, Default)]
pub(super) struct Caller {
    /// Words that complete "PE 3 ...", or none. The name is part of each collective's signature, so
    /// that no collective of the library's own can match one of the program's.
    pub name: &'static str,
    pub site: Option<&'static Location<'static>>,
}

impl Caller {
    /// What the PE is doing in `call`, for the message about a mismatch.
    pub fn describe(self, Call { what, text, .. }: &Call<'_>) -> String {
        let is_named = !what.starts_with(self.name);
        let name = if is_named { format!("{}, and ", self.name) } else { String::new() };
        let site = self.site.map(|site| format!(" (at {site})")).unwrap_or_default();
        format!("{name}{what}{text}{site}")
    }
}

/// Identifies an array, a conveyor or a queue in messages.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    /// Counts the team's allocations, from 1.
    pub(super) number: u64,
    pub(super) site: Option<&'static Location<'static>>,
}

impl Origin {
    pub fn number(self) -> u64 {
        self.number
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "from the team's allocation {}", self.number)?;
        self.site.map_or(Ok(()), |site| write!(out, " at {site}"))
    }
}

/// Two arguments that identify a type: its size and alignment, and a hash of its name. Soundness
/// rests only on the first, which is exact.
pub(crate) fn type_fingerprint<T>() -> [u64; 2] {
    let layout = (size_of::<T>() as u64) << 6 | u64::from(align_of::<T>().trailing_zeros());
    [layout, FxBuildHasher.hash_one(std::any::type_name::<T>())]
}
