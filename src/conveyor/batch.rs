//! Items borrowed from the buffer that they arrived in.

use std::fmt;
use std::ops::Deref;

use crate::rma::Runtime;

/// Items that arrived together. A batch dereferences to a slice, and can tell who pushed each item.
///
/// ```
/// use windrow::conveyor::{Conveyor, Options};
///
/// windrow::run_threads(3, |pe| {
///     let mut conveyor = Conveyor::with_options(pe.world(), Options::new().origin())?;
///     conveyor.exchange([(0, pe.rank())], |batch| assert_eq!(batch.origin(0), batch[0]))
/// })?;
/// # windrow::Result::Ok(())
/// ```
pub struct Batch<'a, T> {
    pub(super) items: &'a [T],
    /// The origin of each item; empty unless items are forwarded with their origins.
    pub(super) origins: &'a [u32],
    /// The rank that sent the buffer; `None` unless the conveyor was made with origins.
    pub(super) source: Option<usize>,
    pub(super) runtime: &'a Runtime,
}

impl<T> Batch<'_, T> {
    /// The rank that pushed the item at `index`.
    ///
    /// Make the conveyor with [`Options::origin`](super::Options::origin). Without that option, or with
    /// an index out of range, this call ends the job, or the [query](crate::Pe::query) if there is one.
    #[inline]
    #[track_caller]
    pub fn origin(&self, index: usize) -> usize {
        let (Some(source), count) = (self.source, self.items.len()) else {
            self.runtime.misuse(format_args!("asked for an origin without Options::origin; set that option when creating the conveyor"))
        };
        if index >= count {
            self.runtime.misuse(format_args!("asked for origin {index} of a batch of {count}"));
        }
        self.origins.get(index).map_or(source, |&origin| origin as usize)
    }
}

impl<T> Deref for Batch<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        self.items
    }
}

impl<'a, T> IntoIterator for Batch<'a, T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.items.iter()
    }
}

impl<T: fmt::Debug> fmt::Debug for Batch<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.items.fmt(out)
    }
}
