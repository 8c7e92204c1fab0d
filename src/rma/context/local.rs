//! The local side of an operation: the source of a put, or the destination of a get or a fetch.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::marker::PhantomData;

use bytemuck::Pod;

use crate::fabric::{Action, INJECT_BYTES};
use crate::tools::Kind;

/// Local memory that is lent to an operation for `'b`. The memory is valid for reads; a destination
/// is also valid for writes of any bytes.
#[derive(Clone, Copy)]
pub struct LocalBuffer<'b> {
    pub(super) start: *mut u8,
    pub(super) len: usize,
    pub(super) is_source: bool,
    /// If false, the memory stays valid until the context's next quiet, and no call waits for it.
    pub(super) is_blocking: bool,
    pub(super) borrow: PhantomData<&'b [u8]>,
}

impl<'b> LocalBuffer<'b> {
    #[inline(always)]
    fn new(start: *mut u8, len: usize, is_source: bool) -> Self {
        Self { start, len, is_source, is_blocking: true, borrow: PhantomData }
    }

    /// The source of a put.
    #[inline(always)]
    pub fn source<T: Pod>(from: &'b [T]) -> Self {
        Self::new(from.as_ptr().cast_mut().cast(), size_of_val(from), true)
    }

    /// The destination of a get or a fetch.
    #[inline(always)]
    pub fn destination<T: Pod>(into: &'b mut [T]) -> Self {
        Self::new(into.as_mut_ptr().cast(), size_of_val(into), false)
    }

    /// A destination that the program can read between calls.
    #[inline(always)]
    pub(crate) fn cell<T: Pod>(into: &'b Cell<T>) -> Self {
        Self::new(into.as_ptr().cast(), size_of::<T>(), false)
    }

    /// A source or a destination that a C program has given.
    ///
    /// # Safety
    ///
    /// `start` is valid for reads of `len` bytes, and for writes too unless it `is_source`. It stays
    /// so for `'b` if the operation `is_blocking`, and else until the context's next quiet.
    #[inline(always)]
    pub unsafe fn from_raw(
        start: *const u8,
        len: usize,
        is_source: bool,
        is_blocking: bool,
    ) -> Self {
        Self { is_blocking, ..Self::new(start.cast_mut(), len, is_source) }
    }

    /// Lets the operation go on after its call has returned.
    ///
    /// # Safety
    ///
    /// The memory stays borrowed until the context has quieted or the job has been aborted.
    #[inline(always)]
    pub(crate) unsafe fn non_blocking(self) -> Self {
        Self { is_blocking: false, ..self }
    }

    #[inline(always)]
    pub(super) fn kind(&self) -> Kind {
        if self.is_source { Kind::Put } else { Kind::Get }
    }

    /// The start of a destination, which must have `len` bytes.
    #[inline(always)]
    pub(crate) fn destination_of(&self, len: usize) -> *mut u8 {
        assert!(!self.is_source && self.len == len);
        self.start
    }

    /// Whether the call must wait for operations on pieces of this size to complete. The fabric
    /// copies a short put as it is posted.
    #[inline(always)]
    pub(super) fn needs_wait(&self, piece_bytes: usize) -> bool {
        self.is_blocking && !(self.is_source && piece_bytes <= INJECT_BYTES)
    }

    /// The put or the get of `bytes` at `offset` in the buffer.
    #[inline(always)]
    pub(super) fn action(&self, offset: usize, bytes: usize) -> Action {
        match self.start.wrapping_add(offset) {
            from if self.is_source => Action::Write { from, bytes, signal: None },
            into => Action::Read { into, bytes },
        }
    }
}
