//! Puts and gets of evenly spaced elements or blocks. Between nodes they travel in batches.
#![allow(unsafe_code)]

use bytemuck::Pod;

use super::Access;
use crate::fabric::{self, Action, Address, INJECT_BYTES, Operation};
use crate::tools::Kind;

/// Where the blocks of a strided put or get lie. All is counted in elements.
///
/// Blocks that overlap, or that pass the end of the array or of the slice, end the job.
///
/// ```
/// use windrow::rma::Strides;
///
/// // The middle column of a matrix of 3 x 3, and then its lower right corner.
/// windrow::run(|pe| {
///     let (matrix, mut column, mut corner) = (pe.alloc::<u8>(9)?, [0; 3], [0; 4]);
///     matrix.put_slice(0, 0, &[1, 2, 3, 4, 5, 6, 7, 8, 9]);
///     matrix.get_strided(0, 1, Strides::elements(3).remote(3), &mut column);
///     matrix.get_strided(0, 4, Strides::blocks(2, 2).remote(3), &mut corner);
///     assert_eq!((column, corner), ([2, 5, 8], [5, 6, 8, 9]));
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Strides {
    count: usize,
    block: usize,
    remote: usize,
    local: usize,
}

impl Strides {
    /// So many single elements, side by side.
    pub fn elements(count: usize) -> Self {
        Self::blocks(count, 1)
    }

    /// So many blocks of `len` elements, side by side.
    pub fn blocks(count: usize, len: usize) -> Self {
        Self { count, block: len, remote: len, local: len }
    }

    /// Sets the distance from the start of one block to that of the next, in the symmetric array.
    /// It is no less than a block.
    pub fn remote(self, stride: usize) -> Self {
        Self { remote: stride, ..self }
    }

    /// Sets the same distance in the local slice.
    pub fn local(self, stride: usize) -> Self {
        Self { local: stride, ..self }
    }

    /// From the first element to past the last.
    fn extent(&self, stride: usize) -> usize {
        let Some(last) = self.count.checked_sub(1).filter(|_| self.block > 0) else { return 0 };
        last.saturating_mul(stride).saturating_add(self.block)
    }
}

impl<T: Pod> Access<'_, T> {
    /// Stores blocks, the first at `index`. They have taken effect after the next quiet.
    #[track_caller]
    pub fn put_strided(&self, pe: usize, index: usize, strides: Strides, from: &[T]) {
        let bytes = strides.block.saturating_mul(size_of::<T>());
        let start = |offset: usize| from.as_ptr().cast::<u8>().wrapping_add(offset);
        let action = |offset| Action::Write { from: start(offset), bytes, signal: None };
        // SAFETY: the actions are on the slice. Short puts are copied, and long ones waited for.
        unsafe { self.stride(pe, index, strides, from.len(), action, bytes > INJECT_BYTES) }
    }

    /// Loads blocks, the first from `index`.
    #[track_caller]
    pub fn get_strided(&self, pe: usize, index: usize, strides: Strides, into: &mut [T]) {
        let (bytes, first) = (strides.block.saturating_mul(size_of::<T>()), into.as_mut_ptr());
        let action = |offset| Action::Read { into: first.cast::<u8>().wrapping_add(offset), bytes };
        // SAFETY: the actions are on the slice, and are waited for. Any bytes are a `T`.
        unsafe { self.stride(pe, index, strides, into.len(), action, true) }
    }

    /// # Safety
    ///
    /// `action` puts or gets the block at an offset in bytes of a slice of `len` elements, which can
    /// be used until that is complete.
    #[inline]
    #[track_caller]
    unsafe fn stride(
        &self,
        pe: usize,
        index: usize,
        strides: Strides,
        len: usize,
        action: impl Fn(usize) -> Action,
        waits: bool,
    ) {
        let Strides { count, block, remote, local } = strides;
        let (target, first) = (self.via.pe_of(pe), self.address(index, strides.extent(remote)));
        if count > 1 && remote.min(local) < block {
            self.view.pe_state.misuse(format_args!("the blocks of {strides:?} overlap"));
        } else if strides.extent(local) > len {
            self.view
                .pe_state
                .misuse(format_args!("{strides:?} is out of range in a slice of {len}"));
        } else if strides.extent(local) * size_of::<T>() == 0 {
            return;
        }
        let kind = if let Action::Write { .. } = action(0) { Kind::Put } else { Kind::Get };
        let places = (0..count)
            .map(|at| (at * remote * size_of::<T>(), action(at * local * size_of::<T>())));
        let Some(start) = self.mapped(pe, index) else {
            let operations = places.map(|(offset, action)| {
                let at = Address { offset: first.offset + offset, ..first };
                Operation { pe: target, at, width: Self::WIDTH, action }
            });
            // SAFETY: the caller's terms; all blocks are in range.
            return unsafe {
                self.via.perform(
                    (kind, target),
                    [count, count * block * size_of::<T>()],
                    operations,
                    waits,
                )
            };
        };
        self.count(kind, count);
        // SAFETY: as above.
        places.for_each(|(offset, action)| unsafe {
            match action {
                Action::Write { from, bytes, .. } => {
                    fabric::store(start.add(offset), from, bytes, Self::WIDTH)
                }
                Action::Read { into, bytes } => {
                    fabric::load(start.add(offset), into, bytes, Self::WIDTH)
                }
                _ => unreachable!("only puts and gets have strides"),
            }
        });
    }
}
