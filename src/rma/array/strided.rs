//! Puts and gets of evenly spaced elements or blocks. Between nodes the blocks travel in batches.

use bytemuck::Pod;

use super::Access;
use crate::rma::context::{Blocks, LocalBuffer};

/// Where the blocks of a strided put or get lie. Lengths and strides count elements.
///
/// Blocks that overlap, or that pass the end of the array or of the slice, end the job, or the
/// [query](crate::Pe::query) if there is one.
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
    /// `count` single elements, side by side.
    pub fn elements(count: usize) -> Self {
        Self::blocks(count, 1)
    }

    /// `count` blocks of `len` elements, side by side.
    pub fn blocks(count: usize, len: usize) -> Self {
        Self { count, block: len, remote: len, local: len }
    }

    /// Sets the distance from the start of one block to the start of the next in the symmetric
    /// array. The distance is at least the length of a block.
    pub fn remote(self, stride: usize) -> Self {
        Self { remote: stride, ..self }
    }

    /// Sets the distance from the start of one block to the start of the next in the local slice.
    pub fn local(self, stride: usize) -> Self {
        Self { local: stride, ..self }
    }

    /// The elements from the start of the first block to the end of the last.
    fn extent(&self, stride: usize) -> usize {
        let Some(last) = self.count.checked_sub(1).filter(|_| self.block > 0) else { return 0 };
        last.saturating_mul(stride).saturating_add(self.block)
    }
}

impl<T: Pod> Access<'_, T> {
    /// Stores blocks, the first at `index`. The stores have taken effect after the next quiet.
    #[track_caller]
    pub fn put_strided(&self, pe: usize, index: usize, strides: Strides, from: &[T]) {
        self.transfer_strided(pe, index, strides, from.len(), LocalBuffer::source(from));
    }

    /// Loads blocks, the first from `index`.
    #[track_caller]
    pub fn get_strided(&self, pe: usize, index: usize, strides: Strides, into: &mut [T]) {
        self.transfer_strided(pe, index, strides, into.len(), LocalBuffer::destination(into));
    }

    /// `buffer` has `len` elements.
    #[inline(always)]
    #[track_caller]
    fn transfer_strided(
        &self,
        pe: usize,
        index: usize,
        strides: Strides,
        len: usize,
        buffer: LocalBuffer<'_>,
    ) {
        let (Strides { count, block, remote, local }, pe_state) = (strides, self.view.pe_state);
        self.start.context.pe_of(pe);
        let span = self.span(index, strides.extent(remote));
        if count > 1 && remote.min(local) < block {
            pe_state.misuse(format_args!("the blocks of {strides:?} overlap"));
        } else if strides.extent(local) > len {
            pe_state.misuse(format_args!("{strides:?} is out of range in a slice of {len}"));
        } else if strides.extent(local) * size_of::<T>() > 0 {
            // The strides of a single block are unchecked and unused, so they may wrap.
            let [bytes, local_stride, remote_stride] =
                [block, local, remote].map(|elements| elements.wrapping_mul(size_of::<T>()));
            span.transfer_blocks(pe, buffer, Blocks { count, bytes, local_stride, remote_stride });
        }
    }
}
