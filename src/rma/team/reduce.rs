//! Reductions over a team.

use std::any::type_name;
use std::hash::BuildHasher;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use rustc_hash::FxBuildHasher;

use super::tree::Fold;
use super::{Call, Team, type_fingerprint};
use crate::Result;

/// The bytes per member from which a reduction uses reduce-scatter and allgather instead of the tree.
/// The first threshold is for three or more members within a node. The second is for teams in a job
/// across nodes, and for two members, which send no more bytes through the tree than by scattering.
const MIN_SCATTER_BYTES: [usize; 2] = [2 << 10, 64 << 10];

/// How a reduction combines two values. Integer sums and products wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduce {
    /// The sum.
    Sum,
    /// The product.
    Product,
    /// The lesser value.
    Min,
    /// The greater value.
    Max,
    /// Bitwise and, of integers only.
    And,
    /// Bitwise or, of integers only.
    Or,
    /// Bitwise exclusive or, of integers only.
    Xor,
}

impl Reduce {
    fn name(self) -> &'static str {
        ["Sum", "Product", "Min", "Max", "And", "Or", "Xor"][self as usize]
    }
}

/// Combines each value of the second slice into the value at the same index of the first.
type Merge<T> = fn(&mut [T], &[T]);

#[inline(always)]
fn merge<T: Copy>(own: &mut [T], other: &[T], combine: impl Fn(T, T) -> T) {
    own.iter_mut().zip(other).for_each(|(own, &other)| *own = combine(*own, other));
}

mod sealed {
    pub trait Combine: Sized {
        /// The merge function for `op`, or `None` if `op` does not apply to the type.
        #[doc(hidden)]
        fn combiner(op: super::Reduce) -> Option<super::Merge<Self>>;
    }
}

/// A type that can be reduced: the integers up to 64 bits, `f32` and `f64`.
pub trait Number: Pod + sealed::Combine {}

macro_rules! numbers {
    ($($number:ty),* => $table:tt) => { $(numbers!(@ $number, $table);)* };
    (@ $number:ty, { $($op:ident => $function:expr),* }) => {
        impl Number for $number {}
        impl sealed::Combine for $number {
            #[inline]
            fn combiner(op: Reduce) -> Option<Merge<Self>> {
                let table: &[(Reduce, Merge<Self>)] =
                    &[$((Reduce::$op, |own, other| merge(own, other, $function))),*];
                table.iter().find(|row| row.0 == op).map(|row| row.1)
            }
        }
    };
}

numbers!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize => {
    Sum => Self::wrapping_add, Product => Self::wrapping_mul, Min => Ord::min, Max => Ord::max,
    And => |a, b| a & b, Or => |a, b| a | b, Xor => |a, b| a ^ b
});
numbers!(f32, f64 => {
    Sum => |a, b| a + b, Product => |a, b| a * b, Min => Self::min, Max => Self::max
});

impl Team {
    /// Collective: replaces each value by its combination over all members. Every member gets
    /// exactly the same bits. A bitwise `op` on floats ends the job, or the
    /// [query](crate::Pe::query) if there is one.
    ///
    /// ```
    /// use windrow::rma::Reduce;
    ///
    /// windrow::run_threads(3, |pe| {
    ///     let mut flags = [1_u8 << pe.rank(), 0];
    ///     pe.world().reduce(Reduce::Or, &mut flags)?;
    ///     assert_eq!(flags, [0b111, 0]);
    ///     Ok(())
    /// })?;
    /// # windrow::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn reduce<T: Number>(&self, op: Reduce, values: &mut [T]) -> Result<()> {
        let _caller = self.enter();
        let Some(merge) = T::combiner(op) else {
            self.runtime.misuse(format_args!("{op:?} cannot reduce {}", type_name::<T>()))
        };
        self.reduce_by(op.name(), values, &merge, true)
    }

    /// As [`Team::reduce`], with an operation of the program's own, for a type of up to 4 KiB.
    /// `combine` must be associative and commutative, and make no collective call.
    ///
    /// ```
    /// // The greatest value, and the rank that has it.
    /// let winners = windrow::run_threads(3, |pe| {
    ///     let mut best = [[[5, 9, 2][pe.rank()], pe.rank()]];
    ///     pe.world().reduce_with(&mut best, Ord::max).map(|()| best[0])
    /// })?;
    /// assert_eq!(winners, [[9, 1]; 3]);
    /// # windrow::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn reduce_with<T: Pod>(&self, values: &mut [T], combine: impl Fn(T, T) -> T) -> Result<()> {
        let _caller = self.enter();
        const { assert!(size_of::<T>() <= 4096 && align_of::<T>() <= 128, "the type is too large") };
        let merge = |own: &mut [T], other: &[T]| {
            let _handlers = self.runtime.enter_handlers();
            merge(own, other, &combine);
        };
        self.reduce_by("", values, &merge, true)
    }

    /// Collective: a reduction that allocates no symmetric memory, for use by the allocator itself.
    pub(super) fn reduce_in_tree<T: Number>(&self, op: Reduce, values: &mut [T]) -> Result<()> {
        self.reduce_by(op.name(), values, &T::combiner(op).expect("`op` applies to `T`"), false)
    }

    /// Collective: reduces with `merge`. `op` is the operation's name for the mismatch check, and is
    /// empty for an operation of the program's own.
    pub(in crate::rma) fn reduce_by<T: Pod>(
        &self,
        op: &str,
        values: &mut [T],
        merge: &dyn Fn(&mut [T], &[T]),
        may_scatter: bool,
    ) -> Result<()> {
        let ([layout, name], count) = (type_fingerprint::<T>(), values.len());
        let how =
            std::fmt::from_fn(|out| if op.is_empty() { Ok(()) } else { write!(out, " ({op})") });
        let text = format_args!("{how} of {count} x {}", type_name::<T>());
        let arguments =
            &[layout, name, count as u64, FxBuildHasher.hash_one(op), may_scatter.into()];
        let call = Call { what: "waits in a reduction", arguments, text };
        let mut merge =
            |own: &mut [u8], other: &[u8]| merge(cast_slice_mut(own), cast_slice(other));
        let threshold =
            MIN_SCATTER_BYTES[usize::from(!self.runtime.job.all_mapped || self.size() == 2)];
        if may_scatter && self.size() > 1 && size_of_val(values) >= threshold * self.size() {
            return self.reduce_scatter_allgather(&call, values, &merge);
        }
        self.fold(&call, values, &mut merge)
    }

    /// Collective: each member reduces one share of the values, then sends its result to the others.
    fn reduce_scatter_allgather<T: Pod>(
        &self,
        call: &Call<'_>,
        values: &mut [T],
        merge: &dyn Fn(&mut [u8], &[u8]),
    ) -> Result<()> {
        let copy = <[u8]>::copy_from_slice;
        for chunk in values.chunks_mut(self.max_piece_len(size_of::<T>()) * self.size()) {
            let share_bytes = chunk.len().div_ceil(self.size()) * size_of::<T>();
            let (len, bytes) = (size_of_val(chunk), cast_slice_mut(chunk));
            let share =
                |rank: usize| len.min(rank * share_bytes)..len.min((rank + 1) * share_bytes);
            let own_share = |_| share(self.rank());
            self.exchange(call, bytes, share_bytes, [&share, &own_share], merge)?;
            self.exchange(call, bytes, share_bytes, [&own_share, &share], &copy)?;
        }
        Ok(())
    }

    /// Collective: the sum of the members' values.
    #[track_caller]
    pub fn sum<T: Number>(&self, value: T) -> Result<T> {
        self.reduce_one(Reduce::Sum, value)
    }

    /// Collective: the least of the members' values.
    #[track_caller]
    pub fn min<T: Number>(&self, value: T) -> Result<T> {
        self.reduce_one(Reduce::Min, value)
    }

    /// Collective: the greatest of the members' values.
    #[track_caller]
    pub fn max<T: Number>(&self, value: T) -> Result<T> {
        self.reduce_one(Reduce::Max, value)
    }

    #[track_caller]
    fn reduce_one<T: Number>(&self, op: Reduce, mut value: T) -> Result<T> {
        self.reduce(op, std::slice::from_mut(&mut value)).map(|()| value)
    }

    /// Collective: the wrapping sums of the members' counts. Calls `work` repeatedly while waiting.
    pub(crate) fn sum_while<const N: usize>(
        &self,
        call: &Call<'_>,
        mut counts: [u64; N],
        work: &mut dyn FnMut(),
    ) -> Result<[u64; N]> {
        self.fold(call, &mut counts, &mut SumWhile(work)).map(|()| counts)
    }
}

/// A sum of `u64`s that runs a function while it waits.
struct SumWhile<'a>(&'a mut dyn FnMut());

impl Fold for SumWhile<'_> {
    fn merge_child(&mut self, own: &mut [u8], child: &[u8]) {
        merge(cast_slice_mut(own), cast_slice(child), u64::wrapping_add);
    }

    fn while_waiting(&mut self) {
        (self.0)();
    }
}
