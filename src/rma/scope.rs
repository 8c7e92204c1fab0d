//! Non-blocking puts and gets, whose buffers stay borrowed until they are complete.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};

use bytemuck::Pod;

use super::{Context, Signal, Symmetric};
use crate::fabric::panic_error;

/// Starts operations that are complete when [`Pe::scope`](super::Pe::scope) returns.
///
/// A buffer cannot be touched until then:
///
/// ```compile_fail,E0503
/// windrow::run(|pe| {
///     let (array, mut into) = (pe.alloc::<u64>(1)?, [0]);
///     pe.scope(|scope| {
///         scope.get(&array, 0, 0, &mut into);
///         into[0] += 1;
///     });
///     Ok(())
/// });
/// ```
pub struct Scope<'env> {
    context: &'env Context,
    /// Keeps `'env` from shrinking to a borrow that ends inside the scope.
    invariant: PhantomData<&'env mut &'env ()>,
}

impl<'env> Scope<'env> {
    pub(super) fn run<R>(context: &'env Context, body: impl FnOnce(&Self) -> R) -> R {
        let scope = Self { context, invariant: PhantomData };
        // Unwinding would free buffers that the fabric still uses; an abort makes it let go first.
        let result = panic::catch_unwind(AssertUnwindSafe(|| body(&scope)))
            .unwrap_or_else(|payload| context.abort(panic_error(&*payload, "")));
        context.quiet();
        result
    }

    /// Starts [`Symmetric::put_slice`].
    #[track_caller]
    pub fn put<T: Pod>(&self, array: &'env Symmetric<T>, pe: usize, index: usize, from: &'env [T]) {
        array.belongs_to(self.context);
        // SAFETY: `from` is borrowed until the scope has quieted this context.
        unsafe { array.start_put(pe, index, from, None) }
    }

    /// Starts [`Symmetric::put_with_signal`].
    #[track_caller]
    pub fn put_with_signal<T: Pod>(
        &self,
        array: &'env Symmetric<T>,
        pe: usize,
        index: usize,
        from: &'env [T],
        signal: Signal<'env>,
    ) {
        array.belongs_to(self.context);
        // SAFETY: `from` is borrowed until the scope has quieted this context.
        unsafe { array.start_put(pe, index, from, Some(signal)) }
    }

    /// Starts [`Symmetric::get_slice`].
    #[track_caller]
    pub fn get<T: Pod>(
        &self,
        array: &'env Symmetric<T>,
        pe: usize,
        index: usize,
        into: &'env mut [T],
    ) {
        array.belongs_to(self.context);
        // SAFETY: `into` is borrowed until the scope has quieted this context.
        unsafe { array.start_get(pe, index, into) }
    }
}
